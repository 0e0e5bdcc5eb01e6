"""Installs with both `colcon build` and `pip install`."""

import os
import runpy
import sys
from pathlib import Path

from setuptools import find_packages, setup

NAME = "lucc_perception"
# Exporting a graph and training need these; running or building from exported graphs does not.
# JetPack 6's torch calls itself 2.5.0a0, which sorts below 2.5.
TORCH = ["torch>=2.5.0a0", "torchvision>=0.20.0a0", "timm>=1.0.16"]
EXPORT = [*TORCH, "onnxscript>=0.5", "openvino>=2025.1", "transformers>=4.52"]
OPENVINO = ["nncf>=3", "openvino>=2025.1"]
CLUSTER = ["distributed>=2024.1"]
# What `trackers` needs. It also asks for NumPy 2 and a second OpenCV, though it works without
# them, so it is installed apart with --no-deps.
METRICS = ["requests", "rich", "supervision>=0.30"]
VENV_PYTHON = Path(__file__).resolve().parent / ".venv/bin/python"

# colcon usually runs in the system's Python, which lacks what scripts/setup has installed.
if VENV_PYTHON.exists() and not (Path(sys.executable).parents[1] / "pyvenv.cfg").exists():
    sys.executable = str(VENV_PYTHON)  # setuptools starts the executables with it


def unless_provided(library: str, requirement: str) -> list[str]:
    """Leave out a wheel that would hide or overwrite another build of the same library."""
    return [] if os.environ.get(f"LUCC_SYSTEM_{library}") else [requirement]


TENSORRT = ["pycuda", *unless_provided("TENSORRT", "tensorrt>=10.3; platform_machine == 'x86_64'")]


def files(pattern: str) -> list[str]:
    """List files beside this one, as the relative paths that colcon requires."""
    return sorted(str(path) for path in Path().glob(pattern))


setup(
    name=NAME,
    version=runpy.run_path(f"{NAME}/__init__.py")["__version__"],
    description="Real-time anomaly masks and vehicle re-identification for ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={
        NAME: [
            str(path.relative_to(NAME))
            for path in Path(NAME).rglob("*")
            if path.is_file() and path.suffix not in (".py", ".pyc")
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", files("launch/*.py")),
        (f"share/{NAME}/config", files("config/*.*")),
        # `ros2 launch` looks here, and pip puts no entry point here.
        (f"lib/{NAME}", files("scripts/libexec/*")),
    ],
    install_requires=[
        "av>=14.1",
        *unless_provided("FAISS", "faiss-cpu"),
        "filelock",
        "jinja2",
        "lap>=0.5.12",
        "mcap",
        "msgspec>=0.18.5",
        "numpy>=1.26",
        "onnx>=1.17",
        *unless_provided("OPENCV", "opencv-python-headless>=4.5"),
        "pillow",
        "pyyaml",
        "rosbags>=0.10.11",
        "safetensors",
        "scipy",
        "tqdm",
        "zstandard",
    ],
    extras_require={
        "tensorrt": [*EXPORT, *TENSORRT],
        "tensorrt-runtime": TENSORRT,
        "openvino": [*EXPORT, *OPENVINO],
        "openvino-runtime": OPENVINO,
        "train": [*TORCH, "moderngl", "trimesh>=4.6"],
        "cluster": CLUSTER,
        "metrics": METRICS,
        "dev": [
            *CLUSTER,
            *METRICS,
            "hypothesis",
            "mypy",
            "pycocotools",
            "pytest",
            "ruff",
            "scikit-learn",
            "selenium",
            "tensorrt-rtx; platform_machine == 'x86_64'",
            "types-PyYAML",
            "types-tqdm",
        ],
    },
    entry_points={
        "console_scripts": [
            f"lucc = {NAME}.cli.main:main",
            f"anomaly_node = {NAME}.ros.nodes.anomaly_node:main",
            f"reid_node = {NAME}.ros.nodes.reid_node:main",
            f"gallery_node = {NAME}.ros.nodes.gallery_node:main",
        ]
    },
)
