"""The set-up script's decisions, with real venvs and a double of pip."""

import os
import platform
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = (
    "cat",
    "cksum",
    "cp",
    "dirname",
    "find",
    "flock",
    "grep",
    "mv",
    "rm",
    "sed",
    "sort",
    "tr",
    "uname",
)
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="the wheels are for x86-64")


class Machine:
    """A clone, and a PATH that has neither a driver nor a toolkit until one is added."""

    def __init__(self, folder):
        self.folder, self.clone = folder, folder / "a clone"
        self.venv = self.clone / ".venv"
        shutil.copytree(ROOT / "scripts", self.clone / "scripts")
        shutil.copy(ROOT / ".python-version", self.clone)
        for name in ("lucc_perception", "launch", "config", "../bin", "../site/pip"):
            (self.clone / name).mkdir(parents=True)
        for name in ("setup.py", "package.xml", "../site/pip/__init__.py"):
            (self.clone / name).touch()
        shutil.copy(ROOT / "test/support/pip_double.py", folder / "site/pip/__main__.py")
        for tool in TOOLS:
            (folder / "bin" / tool).symlink_to(shutil.which(tool))
        script = self.clone / "scripts/environment.sh"
        script.write_text(script.read_text().replace("-m venv", "-m venv --without-pip"))

    def add(self, program, output=""):
        (self.folder / "bin" / program).write_text(f"#!/bin/sh\necho {output}\n")
        (self.folder / "bin" / program).chmod(0o755)

    def source_ros(self):
        (self.folder / "site/rclpy.py").touch()
        return {"ROS_DISTRO": "unknown"}  # none that /opt/ros may hold

    def prepare(self, extras="openvino", **variables):
        """Call it as the manual of 0.2.0 does, without `set -e`."""
        return self.run("-c", f"source scripts/environment.sh && prepare {extras}", **variables)

    def run(self, *arguments, **variables):
        """Run bash, and return what pip installed."""
        (log := self.folder / "pip.log").write_text("")
        environment = {
            "PATH": self.folder / "bin",
            "PYTHON": os.path.realpath(sys.executable),
            "PYTHONPATH": self.folder / "site",
            "PYTHONDONTWRITEBYTECODE": "1",
            "CUDA_HOME": self.folder / "cuda",
            "PIP_LOG": log,
        }
        self.last = subprocess.run(
            [shutil.which("bash"), *arguments],
            cwd=self.clone,
            env=environment | variables,
            capture_output=True,
            text=True,
            check=False,
            start_new_session=True,  # the double of pip may signal its process group
        )
        return "\n".join(x for x in log.read_text().splitlines() if x.startswith("install"))

    def contents(self):
        return {
            x: x.read_bytes() for x in self.venv.rglob("*") if x.is_file() and not x.is_symlink()
        }

    def module(self, name):
        return next(self.venv.glob(f"lib/*/site-packages/{name}.py")).read_text()


@pytest.fixture
def machine(tmp_path):
    if Path("/etc/nv_tegra_release").exists():
        pytest.skip("the script would see this Jetson")
    return Machine(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("step", ["[metrics]", "trackers", "--force-reinstall"])
def test_a_failed_install_fails_and_is_tried_again(machine, step):
    machine.prepare("metrics", PIP_FAILS=step)
    assert machine.last.returncode == 1
    assert step in machine.prepare("metrics")
    assert machine.last.returncode == 0
    assert not machine.prepare("metrics")


@pytest.mark.slow
def test_a_vehicle_gets_nothing_that_only_a_metric_needs(machine):
    assert "trackers" not in machine.prepare()


@pytest.mark.slow
@pytest.mark.parametrize("remade", [False, True])
@pytest.mark.parametrize("end", ["", "SIGINT", "SIGKILL"])
def test_a_set_up_that_fails_leaves_the_venv_as_it_was(machine, remade, end):
    machine.prepare()
    before = machine.contents()
    (machine.clone / "setup.py").write_text("# a later release")
    ros = machine.source_ros() if remade else {}
    assert "[openvino]" in machine.prepare(PIP_FAILS="--force-reinstall", PIP_SIGNAL=end, **ros)
    assert machine.last.returncode
    if end == "SIGKILL":  # only the next run can clear up
        machine.prepare(PYTHON="missing")
    assert machine.contents() == before
    assert [x.name for x in machine.clone.glob(".venv*")] == [".venv"]
    machine.prepare(**ros)
    assert machine.last.returncode == 0
    assert [x.name for x in machine.clone.glob(".venv*")] == [".venv"]


@pytest.mark.slow
def test_a_second_ctrl_c_does_not_stop_the_undoing(machine):
    machine.prepare()
    before = machine.contents()
    (machine.clone / "setup.py").write_text("# a later release")
    (machine.folder / "bin/rm").unlink()
    machine.add(
        "rm", f'; [ "$2" = "{machine.venv}" ] && kill -INT 0; exec {shutil.which("rm")} "$@"'
    )
    machine.prepare(PIP_FAILS="--force-reinstall", PIP_SIGNAL="SIGINT")
    assert machine.contents() == before


@pytest.mark.parametrize("python", ["missing", shutil.which("true"), sys.executable])
def test_a_python_that_cannot_work_is_refused_at_once(machine, python):
    (machine.clone / ".python-version").write_text("3.9")  # so this one is too new
    assert not machine.prepare(PYTHON=python)
    assert machine.last.stderr == f"PYTHON is {python}, which is no Python from 3.10 to 3.9.\n"
    assert (machine.last.returncode, machine.venv.exists()) == (1, False)


@pytest.mark.slow
def test_extras_are_checked_and_taken_as_they_are_typed(machine):
    shutil.copy(ROOT / "setup.py", machine.clone)
    for wrong in ("metrcs", "--help", "openvino,tensor"):
        assert not machine.run("scripts/setup", wrong)
        assert "tensorrt-runtime, openvino, openvino-runtime" in machine.last.stderr
        assert machine.last.returncode == 2
    assert "[dev,train,cluster]" in machine.run("scripts/setup", "dev, train", "cluster")


@pytest.mark.slow
def test_the_python_of_the_version_file_is_found_or_named(machine):
    (machine.clone / ".python-version").write_text("3.99\r\n")
    machine.add("python3", "another version")
    machine.add("python3.99", "a shim; exit 127")
    assert not machine.prepare(PYTHON="")
    assert (machine.last.returncode, machine.venv.exists()) == (1, False)
    (line,) = machine.last.stderr.splitlines()
    assert "uv python install 3.99" in line
    (machine.folder / ".local/bin").mkdir(parents=True)
    (machine.folder / ".local/bin/python3.99").symlink_to(os.path.realpath(sys.executable))
    assert "[openvino]" in machine.prepare(PYTHON="", HOME=machine.folder)
    assert (machine.venv / "bin/python").samefile(sys.executable)


@pytest.mark.slow
@x86_only
def test_the_venv_is_made_anew_for_another_ros_python_or_folder(machine):
    def is_remade(**variables):
        (machine.venv / "marker").touch()
        installed = machine.prepare(**variables)
        assert ("ros-rclpy" in installed) == (bool(installed) and "ROS_DISTRO" not in variables)
        return "[openvino]" in installed and not (machine.venv / "marker").exists()

    machine.prepare()
    assert not is_remade()
    ros = machine.source_ros()
    assert is_remade(**ros)
    assert "include-system-site-packages = true" in (machine.venv / "pyvenv.cfg").read_text()
    assert not is_remade(**ros, PYTHON=machine.venv / "bin/python")  # once it is activated
    assert not is_remade()  # the shell may only have forgotten to source it
    assert "made with ROS 2 unknown" in machine.last.stderr
    (machine.venv / "ros-distro").unlink()
    assert is_remade()
    assert is_remade(
        PYTHON=shutil.copy(os.path.realpath(sys.executable), machine.folder),
        PYTHONHOME=sys.base_prefix,
    )
    machine.prepare()
    machine.clone = machine.clone.rename(machine.folder / "moved")
    machine.venv = machine.clone / ".venv"
    assert is_remade()


@pytest.mark.slow
def test_a_python_that_cannot_run_the_sourced_ros_is_refused(machine):
    assert not machine.prepare(ROS_DISTRO="jazzy")
    assert "cannot import rclpy" in machine.last.stderr
    assert machine.last.returncode == 1


@pytest.mark.slow
@x86_only
@pytest.mark.parametrize(("driver", "build"), [("535.183.01", "cu12"), ("580.65.06", "cu13")])
def test_tensorrt_suits_the_driver_and_stays_with_gpu_faiss(machine, driver, build):
    machine.add("nvidia-smi", driver)
    machine.add("nvcc")
    installed = machine.prepare()
    assert installed.count("tensorrt-") == installed.count(f"tensorrt-{build}") == 1
    (machine.clone / "setup.py").write_text("# a later release")
    installed = machine.prepare()
    assert "[openvino]" in installed
    assert "LUCC_SYSTEM_TENSORRT" in installed
    assert "faiss-" not in installed
    assert "StandardGpuResources" in machine.module("faiss")


@pytest.mark.slow
@x86_only
def test_what_the_gpu_lacks_is_named_and_tried_again(machine):
    machine.add("nvidia-smi", "580.65.06")
    assert "pycuda" not in machine.prepare(PIP_FAILS="faiss-gpu")
    assert "needs the CUDA toolkit" in machine.last.stderr
    assert machine.last.returncode == 0
    assert machine.module("faiss") == ""
    machine.add("nvcc")
    assert "pycuda" in machine.prepare()
    assert "StandardGpuResources" in machine.module("faiss")
    assert not machine.prepare()


@pytest.mark.parametrize(
    ("system", "jetson", "expected"),
    [
        ({"numpy": "1.21.5"}, False, ["numpy<2"]),
        ({"numpy": "2.2.4", "torch": "2.9.0"}, False, []),
        (
            {"numpy": "1.21.5", "torch": "2.5.0a0+872d972e41.nv24.8", "torchvision": "0.20.0a0"},
            True,
            [
                "numpy<2",
                "torch==2.5.0a0+872d972e41.nv24.8",
                "torchvision==0.20.0a0",
                "transformers<5",
            ],
        ),
        ({"torch": "2.5.0a0"}, True, ["torch==2.9.1", "torchvision==0.24.1"]),
        (
            {"torch": "2.3.0", "torchvision": "0.18.0"},
            True,
            ["torch==2.9.1", "torchvision==0.24.1"],
        ),
        (
            {"torch": "2.10.0a0+nv25.11", "torchvision": "0.25.0a0"},
            True,
            ["torch==2.10.0a0+nv25.11", "torchvision==0.25.0a0"],
        ),
    ],
)
def test_the_systems_packages_are_kept_where_they_are_new_enough(
    tmp_path, monkeypatch, system, jetson, expected
):
    constraints = runpy.run_path(str(ROOT / "scripts/constraints.py"))["constraints"]
    for name, version in system.items():
        (tmp_path / f"{name}-0.dist-info").mkdir()
        (tmp_path / f"{name}-0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path)])
        assert list(constraints(True, jetson)) == ["setuptools<80", *expected]
        assert not list(constraints(False, False))


@pytest.mark.slow
def test_executables_that_the_systems_python_builds_run_in_the_venv(machine):
    machine.prepare()
    for name in ("setup.py", "lucc_perception/__init__.py"):
        shutil.copy(ROOT / name, machine.clone / name)
    subprocess.run(
        [os.path.realpath(sys.executable), "setup.py", "-q", "install_scripts", "-d", "built"],
        cwd=machine.clone,
        env={"PYTHONPATH": str(Path(find_spec("setuptools").origin).parents[1])},
        check=True,
    )
    assert f"{machine.venv}/bin/python" in (machine.clone / "built/lucc").read_text().split("\n")[0]


def test_ros_and_python_agree_on_the_version():
    version = runpy.run_path(str(ROOT / "lucc_perception/__init__.py"))["__version__"]
    assert f"<version>{version}</version>" in (ROOT / "package.xml").read_text()
