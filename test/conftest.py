import importlib
import os
import random
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

from lucc_perception.engines.nvidia_driver import has_nvidia_gpu
from lucc_perception.engines.openvino_backend import OpenVinoCompiler
from lucc_perception.errors import LuccError
from lucc_perception.ros.environment import loopback_environment

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"

# Set before any ROS process starts: no test may reach another machine or a user's own nodes.
_confined = loopback_environment(
    os.environ, ROOT / "config", random.SystemRandom().randrange(40, 100)
)
os.environ.clear()
os.environ.update(_confined)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_nvidia_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the validation data is not beside this checkout")
    return SHARED_DATA


@pytest.fixture
def caplog(caplog):
    """Quieting NNCF also raises the level of pytest's handler, which all tests share."""
    caplog.handler.setLevel(0)
    return caplog


@pytest.fixture
def lucc(capsys):
    """Run the command in this process; return its status, output and messages."""
    from lucc_perception.cli.main import main  # noqa: PLC0415

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def exact_reader():
    """OpenVINO, which is in FP32 unless asked for `half`: only a graph's own rounding shows."""
    return OpenVinoCompiler()


@pytest.fixture
def peer():
    from peers import Peer  # noqa: PLC0415 (skips where there is no rclpy)

    peer = Peer()
    yield peer
    peer.close()


@pytest.fixture
def small_shared_memory():
    """Return what runs a shell line with Docker's 64 MB /dev/shm, and returns its output."""
    container = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-ec"]
    prepare = "ip link set lo up; mount -t tmpfs -o size=64m shm /dev/shm; set +e"
    if subprocess.run([*container, prepare], capture_output=True, check=False).returncode:
        pytest.skip("needs `ip`, and mount and network namespaces")
    return lambda line: subprocess.check_output(
        [*container, f"{prepare}; {line}"], text=True, timeout=120
    )


@pytest.fixture(scope="session")
def opengl():
    from lucc_perception.datasets.rendering.renderer import Renderer  # noqa: PLC0415

    importlib.import_module("timm")  # loaded after Mesa's LLVM, its Triton crashes
    try:
        return Renderer()
    except LuccError as error:
        pytest.skip(str(error))
