"""Prints the pip constraints that fit a venv to the Python that runs this.

With `--system` the venv sees this Python's packages, as it must under ROS 2.
"""

import re
import sys
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

LEAST_TORCH = (2, 5)  # as in setup.py


def installed(name: str) -> str:
    """Return a package's version, or nothing."""
    try:
        return version(name)
    except PackageNotFoundError:
        return ""


def constraints(system: bool, jetson: bool) -> Iterator[str]:
    """Yield one requirement a line."""
    if system:
        yield "setuptools<80"  # colcon, which the venv then sees, asks for this
    numpy, torch, vision = (
        installed(x) if system else "" for x in ("numpy", "torch", "torchvision")
    )
    if numpy.startswith("1."):
        yield "numpy<2"  # ROS's and OpenCV's binaries take any NumPy 1, and no NumPy 2
    release = tuple(map(int, re.findall(r"\d+", torch)[:2]))
    if vision and release >= LEAST_TORCH:
        yield from (f"torch=={torch}", f"torchvision=={vision}")
        if release <= (2, 6):  # NVIDIA's 2.6.0a0 too is below what transformers 5 runs with
            yield "transformers<5"
    elif jetson:
        # Exporting needs no GPU, and later aarch64 wheels bring gigabytes of CUDA for servers.
        yield from ("torch==2.9.1", "torchvision==0.24.1")


if __name__ == "__main__":
    print(*constraints("--system" in sys.argv, Path("/etc/nv_tegra_release").exists()), sep="\n")
