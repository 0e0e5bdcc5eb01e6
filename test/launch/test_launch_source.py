"""`ros2` runs launch files in the system's Python, which has none of the package's libraries."""

import ast
import json
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from lucc_perception.ros.nodes.settings import NODE_SETTINGS

FOLDER = Path(__file__).parents[2] / "launch"
FILES = sorted(FOLDER.rglob("*.py"))
ROS = {"ament_index_python", "launch", "launch_ros", "rclpy"}
ALLOWED = {*ROS, "yaml", *sys.stdlib_module_names, *(file.stem for file in FILES)}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_only_ros_pyyaml_the_standard_library_and_each_other(file):
    nodes = list(ast.walk(ast.parse(file.read_text())))
    modules = [x.name for node in nodes if isinstance(node, ast.Import) for x in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert modules
    # importlib and runpy would hide an import from this test.
    assert {name.split(".")[0] for name in modules} <= ALLOWED - {"importlib", "runpy"}


def test_launch_is_told_of_every_parameter_and_has_no_argument_of_its_own_by_that_name(lucc):
    described = json.loads(lucc("parameters")[1])
    tree = ast.parse((FOLDER / "lucc_description.py").read_text())
    tables = [x for x in tree.body if ast.unparse(x).startswith(("OTHERS =", "WITH_CAMERAS ="))]
    own = {name for table in tables for name in ast.literal_eval(table.value)}
    assert {"params", "bag"} <= own
    for job, settings in NODE_SETTINGS.items():
        assert described[job].keys() == {one.name for one in fields(settings)} - own
