import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_a_fault_is_named_with_its_fix(lucc, tmp_path):
    assert lucc("doctor")[0] == 0
    status, output, _ = lucc("doctor", "--weights", tmp_path)
    assert status == 1
    assert f"FAIL  Weights: {tmp_path}" in output
    assert "fix: reinstall" in output


@pytest.mark.slow
def test_a_middleware_that_is_not_installed_is_one_finding_among_the_rest():
    done = subprocess.run(
        [Path(sys.executable).with_name("lucc"), "doctor"],
        env=os.environ | {"RMW_IMPLEMENTATION": "rmw_absent_cpp"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "warn  ROS 2" in done.stdout
    assert "install rmw_absent_cpp" in done.stdout
    assert "ok    Weights" in done.stdout
    assert "fastdds" not in done.stdout


@pytest.mark.slow
@pytest.mark.ros
@pytest.mark.skipif(not shutil.which("ros2"), reason="needs ros2 launch")
def test_a_launch_file_that_ros2_cannot_load_is_a_failure(lucc, tmp_path, monkeypatch):
    index = tmp_path / "share/ament_index/resource_index/packages"
    for folder in (index, tmp_path / "share/lucc_perception"):
        folder.mkdir(parents=True)
    (index / "lucc_perception").touch()
    (folder / "perception.launch.py").write_text("import only_in_the_venv\n")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path), prepend=":")
    status, output, _ = lucc("doctor")
    assert status == 1
    assert "FAIL  Launch" in output
    assert "only_in_the_venv" in output
