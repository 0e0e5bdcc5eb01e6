"""`lucc doctor`."""

import argparse
import importlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

from lucc_perception.cli.models import ModelSettings, chosen_models, describe_engines
from lucc_perception.cli.options import Commands, add_settings, read_settings
from lucc_perception.engines.exported_graphs import find_export
from lucc_perception.engines.loading import COMPILERS
from lucc_perception.engines.nvidia_driver import has_nvidia_gpu
from lucc_perception.errors import LuccError, first_line
from lucc_perception.reid.gallery.search_index import SearchIndex
from lucc_perception.ros.environment import (
    PACKAGE,
    PROFILE_VARIABLES,
    config_folder,
    middleware,
    profile_variable,
    transport_problem,
)

# A name, whether the main jobs need it, a test that describes it or raises, and the fix.
Check = tuple[str, bool, Callable[[], str], str]


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("doctor", help="check this machine, and say how to fix it")
    add_settings(parser, ModelSettings)
    parser.set_defaults(run=_run)


def _present(*modules: str) -> str:
    if missing := [name for name in modules if not find_spec(name)]:
        raise LuccError(f"{', '.join(missing)} not installed")
    return ", ".join(modules)


def _ros() -> str:
    # In a process of its own, which rcl ends if RMW_IMPLEMENTATION is not installed.
    modules = "rclpy.node, sensor_msgs.msg, diagnostic_msgs.msg, visualization_msgs.msg"
    _output(sys.executable, "-c", f"import sys; sys.tracebacklimit = 0; import {modules}")
    return os.environ.get("ROS_DISTRO", "rclpy without a sourced distribution")


def _gpu() -> str:
    if not has_nvidia_gpu():
        raise LuccError("no NVIDIA driver with a GPU was found")
    return "the NVIDIA driver answers"


def _faiss() -> str:
    faiss = importlib.import_module("faiss")
    return f"{faiss.__version__}, searching on the {'GPU' if SearchIndex(1).on_gpu else 'CPU'}"


def _output(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    if done.returncode:
        raise LuccError(" ".join((done.stderr or done.stdout).split())[-300:])
    return done.stdout.strip()


def _launch() -> str:
    """Try what `ros2 launch` will, in its Python and then in that of the package that it finds."""
    if not shutil.which("ros2"):
        raise LuccError("there is no ros2 on PATH")
    prefix = _output("ros2", "pkg", "prefix", PACKAGE)
    # The whole launch, with `true` in the place of each node.
    _output("ros2", "launch", "--launch-prefix=true", PACKAGE, "perception.launch.py")
    _output(f"{prefix}/bin/lucc", "play", "--help")
    return f"{shutil.which('ros2')} runs the launch files of {prefix}"


def _transport() -> str:
    if problem := transport_problem():
        raise LuccError(problem)
    router = ", which needs its router, rmw_zenohd" if middleware(os.environ) == "zenoh" else ""
    return (os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp") + router


def _driver_profile() -> str:
    for name in (profile_variable(os.environ), PROFILE_VARIABLES[0]):  # ROS still reads the old one
        if file := os.environ.get(name):
            if "segment_size" not in Path(file).read_text():
                raise LuccError(f"{file} leaves shared memory at its small default")
            return file
    raise LuccError("a best-effort camera driver started from this shell loses most large frames")


def _graphs(settings: ModelSettings) -> str:
    """Tell what engines can be built from."""
    if exported := [name for name, model in chosen_models(settings).items() if find_export(model)]:
        return f"exported: {'; '.join(exported)}"
    return _present("torch", "timm", "transformers", "onnxscript")


def _checks(settings: ModelSettings) -> Iterator[Check]:
    rosdep = "rosdep install --from-paths . --ignore-src"
    chosen = os.environ.get("RMW_IMPLEMENTATION")
    install = f"; install {chosen}, or unset RMW_IMPLEMENTATION" if chosen else ""
    yield "ROS 2", False, _ros, f"source /opt/ros/<distro>/setup.bash; {rosdep}{install}"
    yield "ROS extras", False, lambda: _present("vision_msgs", "tf2_ros"), rosdep
    yield (
        "Launch",
        bool(shutil.which("ros2")),
        _launch,
        f"source ROS 2, then export AMENT_PREFIX_PATH={sys.prefix}:$AMENT_PREFIX_PATH",
    )
    yield "Middleware", False, _transport, "see docs/launch.md, under Large frames"
    if middleware(os.environ) == "fastrtps":
        export = f"export {profile_variable(os.environ)}={config_folder() / 'fastdds.xml'}"
        yield "DDS profile", False, _driver_profile, f"for the driver, {export}"
    yield "GPU", False, _gpu, "install the NVIDIA driver, or go on with the CPU"
    if has_nvidia_gpu():
        yield (
            "TensorRT",
            False,
            lambda: COMPILERS["tensorrt"]().identity,
            "scripts/setup, which names what it lacks",
        )
    yield "OpenVINO", False, lambda: COMPILERS["openvino"]().identity, "pip install '.[openvino]'"
    yield (
        "Graphs",
        True,
        lambda: _graphs(settings),
        "scripts/setup, or --weights with an export",
    )
    yield "FAISS", True, _faiss, "pip install faiss-cpu"
    stages = ("dissimilarity", "cohort")
    yield (
        "Weights",
        True,
        lambda: ", ".join(map(settings.store.digest, stages)),
        "reinstall, or check --weights",
    )
    yield "Engines", False, lambda: describe_engines(settings), "lucc build"


def _run(options: argparse.Namespace) -> int:
    failed = False
    for name, needed, test, fix in _checks(read_settings(options, ModelSettings)):
        try:
            print(f"ok    {name}: {test()}")
        except Exception as error:  # whatever goes wrong is the finding
            print(f"{'FAIL' if needed else 'warn'}  {name}: {first_line(error)}\n      fix: {fix}")
            failed |= needed
    return int(failed)
