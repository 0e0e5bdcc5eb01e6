"""Where imports may point."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "lucc_perception"
LAYERS = [
    "frames",
    "networks",
    "engines",
    "anomaly reid",
    "drawing",
    "training evaluation nodes",
    "cli",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module.split(".")
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize("folder", LEVEL)
def test_imports_point_down_and_only_nodes_know_ros(folder):
    for path in (PACKAGE / folder).rglob("*.py"):
        for top, *rest in imports(path):
            assert top != "rclpy" or folder == "nodes", path
            if top == "lucc_perception" and rest:
                assert LEVEL.get(rest[0], -1) <= LEVEL[folder], path
