import json
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from lucc_perception.ros import environment as tuning
from lucc_perception.ros.environment import dds_environment, loopback_environment, transport_problem
from lucc_perception.ros.nodes.settings import NODE_SETTINGS

ROOT = Path(__file__).parents[2]
OLD_PROFILE, PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"


@pytest.mark.parametrize(
    ("environment", "profile"),
    [
        ({}, "fastdds.xml"),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_LOCALHOST_ONLY": "0"}, "fastdds.xml"),
        ({"ROS_LOCALHOST_ONLY": "1"}, "fastdds_loopback.xml"),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, "fastdds_loopback.xml"),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "robot"}, None),
        ({PROFILE: "mine.xml"}, None),
        ({OLD_PROFILE: "mine.xml"}, None),
    ],
)
def test_a_users_network_is_neither_widened_nor_narrowed(environment, profile):
    assert dds_environment(environment | {"ROS_DISTRO": "kilted"}, Path()).get(PROFILE) == profile


@pytest.mark.parametrize(
    ("distribution", "variable"),
    [("humble", OLD_PROFILE), ("jazzy", OLD_PROFILE), ("lyrical", PROFILE), ("rolling", PROFILE)],
)
def test_each_ros_gets_the_one_variable_that_it_reads_without_a_warning(distribution, variable):
    sourced = {"ROS_DISTRO": distribution}
    assert list(dds_environment(sourced, Path())) == [variable]
    assert loopback_environment(sourced, Path(), 55).keys() & {OLD_PROFILE, PROFILE} == {variable}


@pytest.mark.parametrize(("version", "variable"), [("7.1.6", OLD_PROFILE), ("9.1.2", PROFILE)])
def test_wheels_name_no_distribution_and_go_by_version(tmp_path, monkeypatch, version, variable):
    (tmp_path / "ros_rclpy-0.dist-info").mkdir()
    (tmp_path / "ros_rclpy-0.dist-info/METADATA").write_text(f"Name: ros-rclpy\nVersion: {version}")
    monkeypatch.syspath_prepend(tmp_path)
    assert list(dds_environment({}, Path())) == [variable]


def test_zenoh_gets_neither_settings_nor_advice_for_fast_dds(monkeypatch):
    monkeypatch.setattr(tuning, "SHARED_MEMORY", Path("/missing"))
    assert "fastdds.xml" in tuning.transport_advice()
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_zenoh_cpp")
    assert not dds_environment({"RMW_IMPLEMENTATION": "rmw_zenoh_cpp"}, Path())
    assert "dds" not in tuning.transport_advice().lower()


@pytest.mark.parametrize(("version", "is_named"), [("9.3.3", 0), ("9.4.8", 1), ("9.4.10", 0)])
def test_lyricals_first_fast_dds_layer_is_named(tmp_path, monkeypatch, version, is_named):
    (folder := tmp_path / "share/rmw_fastrtps_cpp").mkdir(parents=True)
    (folder / "package.xml").write_text(f"<package><version>{version}</version></package>")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path), prepend=":")
    assert ("upgrade it to 9.4.9" in str(transport_problem())) == is_named


def test_cyclone_gets_its_own_settings_unless_the_user_has_some():
    cyclone = {"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp"}
    assert dds_environment(cyclone, Path("/c")) == {"CYCLONEDDS_URI": "file:///c/cyclonedds.xml"}
    assert not dds_environment(cyclone | {"CYCLONEDDS_URI": "mine.xml"}, Path("/c"))


def test_a_small_receive_buffer_is_named_under_cyclone(monkeypatch, tmp_path):
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_cyclonedds_cpp")
    monkeypatch.setattr(tuning, "RECEIVE_BUFFER_LIMIT", limit := tmp_path / "rmem_max")
    assert transport_problem() is None
    limit.write_text("212992\n")
    assert "net.core.rmem_max is 212992" in transport_problem()
    limit.write_text("67108864\n")
    assert transport_problem() is None


@pytest.mark.slow
@pytest.mark.ros
@pytest.mark.parametrize("sender", ["player", "driver"])
def test_large_frames_arrive_in_dockers_default_shared_memory(
    small_shared_memory, sender, tmp_path
):
    pytest.importorskip("rclpy")
    counter = ROOT / "test/support/frame_counter.py"
    output = small_shared_memory(f"TMPDIR={tmp_path} {sys.executable} {counter} {sender}")
    result = json.loads(output)  # Fast DDS would print here that it has no shared memory
    assert min(result["received"]) >= 27  # of 30; a busy machine may cost a best-effort frame
    assert "of 64 MB free" in result["problem"]
    assert not list(tmp_path.iterdir())


def test_the_demo_stays_on_loopback_whatever_is_set():
    wide = {
        "ROS_DISTRO": "lyrical",
        PROFILE: "mine.xml",
        "ROS_STATIC_PEERS": "robot",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
    }
    environment = loopback_environment(wide, Path(), 55)
    assert (environment[PROFILE], environment["ROS_DOMAIN_ID"]) == ("fastdds_loopback.xml", "55")
    assert "ROS_STATIC_PEERS" not in environment


@pytest.mark.parametrize("settings", NODE_SETTINGS.values())
def test_every_parameter_is_in_the_manual_with_its_default(settings):
    rows = {
        row.split("`")[1]: row
        for row in (ROOT / "docs/nodes.md").read_text().splitlines()
        if row.startswith("| `")
    }
    for declared in fields(settings):
        default = (
            ", ".join(declared.default)
            if isinstance(declared.default, tuple)
            else str(declared.default)
        )
        assert default.lower() in rows[declared.name].split("|")[2].lower()
