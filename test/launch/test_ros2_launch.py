"""The launch files under the real `ros2 launch`."""

import os
import re
import shutil
import signal
import subprocess
from dataclasses import fields
from itertools import islice
from pathlib import Path

import pytest
import yaml
from aged_gallery import aged_gallery
from footage import make_bag, make_video, street

from lucc_perception.frames.sources import open_sources
from lucc_perception.reid.gallery.store import read_gallery
from lucc_perception.ros.nodes.settings import NODE_SETTINGS

if not shutil.which("ros2"):
    pytest.skip("needs ros2 launch", allow_module_level=True)

from sensor_msgs.msg import Image, PointCloud2

pytestmark = [pytest.mark.slow, pytest.mark.ros]
SAMPLE = Path(__file__).parents[2] / "sample"
MASK = "/camera/image_raw/anomaly/mask"
SUPERVISED = f"""
import sys
sys.path.append({str(SAMPLE.parent / "launch")!r})
from launch import LaunchDescription
from launch.actions import ExecuteProcess
from lucc_supervisor import Supervisor

def generate_launch_description():
    supervisor = Supervisor()
    supervisor.nodes["/node"] = ExecuteProcess(cmd=["sleep", "600"], name="node")
    supervisor.viewer = ExecuteProcess(cmd=["sleep", "2"], name="viewer")
    supervisor.replay = ["true"]
    return LaunchDescription(supervisor.start())
"""
ROBOT = """<launch>
  <executable cmd="sleep 600" name="motors"/>
  {}
</launch>"""
INCLUDE = """<group>{}<include file="$(find-pkg-share lucc_perception)/launch/anomaly.launch.py">
  {}</include></group>"""


class Launch:
    def __init__(self, folder, *arguments):
        self._log, self._temporary = folder / "launch.log", folder / "temporary"
        self._temporary.mkdir()
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                ["ros2", "launch", "--noninteractive", *arguments],
                stdout=log,
                stderr=log,
                start_new_session=True,
                env=os.environ | {"TMPDIR": str(self._temporary), "ROS_LOG_DIR": str(folder)},
            )

    @property
    def log(self):
        return self._log.read_text()

    def ended(self):
        return self.process.poll() is not None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self.ended():
            self.process.send_signal(signal.SIGINT)
        self.process.wait(60)
        print(self.log)
        assert not list(filter(Path.is_file, self._temporary.rglob("*")))


def ours(folder, file, **arguments):
    words = (f"{name}:={value}" for name, value in arguments.items())
    return Launch(folder, "lucc_perception", f"{file}.launch.py", *words)


def included(namespace, **arguments):
    push = (
        f'<let name="namespace" value="{namespace}"/><push-ros-namespace namespace="{namespace}"/>'
    )
    return INCLUDE.format(
        push, "".join(f'<arg name="{x}" value="{y}"/>' for x, y in arguments.items())
    )


def robot(folder, *includes):
    (folder / "robot.launch.xml").write_text(ROBOT.format("".join(includes)))
    return Launch(folder, folder / "robot.launch.xml")


def test_a_replay_outlives_a_failed_node_and_ends_with_its_bag(peer, tmp_path):
    (tmp_path / "p.yaml").write_text(
        "anomaly_node: {ros__parameters: {cameras: [/other], profile: wrong, ignore_masks: []}}\n"
        "reid_node: {ros__parameters: {backend: wrong}}\n"
    )
    masks, bag = peer.listen("/cam/anomaly/mask", Image), tmp_path / "bag"
    make_bag(bag, {"/cam": [street()] * 3})
    arguments = {"bag": bag, "params": tmp_path / "p.yaml", "profile": "fast", "lock_step": True}
    with ours(tmp_path, "perception", **arguments) as launch:
        peer.until(launch.ended)
    assert [mask.header.stamp.nanosec for mask in masks][-3:] == [0, 10**8, 2 * 10**8]
    assert "backend is 'wrong'" in launch.log
    assert launch.process.returncode == 1


def test_a_videos_calibration_gives_metres_even_without_tf(peer, tmp_path):
    (tmp_path / "p.yaml").write_text("/**: {ros__parameters: {ground_frame: none, profile: fast}}")
    frames = islice(open_sources([SAMPLE / "dash.mp4"])[0], 30, 35)
    video = make_video(tmp_path / "dash.mp4", [frame.image for frame in frames])
    shutil.copy(SAMPLE / "dash.yaml", tmp_path)
    clouds = peer.listen("/dash/image_raw/anomaly/obstacles", PointCloud2)
    with ours(tmp_path, "anomaly", bag=video, params=tmp_path / "p.yaml", lock_step=True) as launch:
        peer.until(launch.ended)
    assert clouds[-1].width > 0
    assert launch.process.returncode == 0


@pytest.mark.parametrize("job", NODE_SETTINGS)
def test_every_parameter_on_the_launch_line_reaches_its_node(peer, tmp_path, job):
    def other(default):
        return "7" if isinstance(default, str | tuple) else type(default)(not default)

    wanted = {one.name: other(one.default) for one in fields(NODE_SETTINGS[job])}
    (shows := tmp_path / "show").write_text('eval cat "\\${$#}"')  # the node's last argument
    with ours(tmp_path, job, **wanted, **{"launch-prefix": f"sh {shows}"}) as launch:
        peer.until(launch.ended)
    given = yaml.safe_load("\n".join(re.findall(r"^\[\w+-1\] (.*)", launch.log, re.MULTILINE)))
    # As text, 1, 1.0 and True differ, as they do to ROS.
    assert yaml.safe_dump(given[f"/{job}_node"]["ros__parameters"]) == yaml.safe_dump(wanted)


def test_our_arguments_leave_the_defaults_of_a_later_include_alone(peer, tmp_path):
    (tmp_path / "robot.launch.xml").write_text(
        '<launch><include file="$(find-pkg-share lucc_perception)/launch/anomaly.launch.py">'
        '<arg name="backend" value="wrong"/></include><arg name="autostart" default="theirs"/>'
        '<executable cmd="echo autostart=$(var autostart)" output="screen"/></launch>'
    )
    with Launch(tmp_path, tmp_path / "robot.launch.xml") as launch:
        peer.until(launch.ended)
    assert "autostart=theirs" in launch.log


def test_an_open_viewer_keeps_the_nodes_up_after_a_replay(peer, tmp_path):
    (tmp_path / "supervised.launch.py").write_text(SUPERVISED)
    with Launch(tmp_path, tmp_path / "supervised.launch.py") as launch:
        peer.until(launch.ended)
    assert re.findall(r"(\w+)-\d\]: process has", launch.log) == ["play", "viewer", "node"]
    assert launch.process.returncode == 0


@pytest.mark.skipif(bool(shutil.which("rviz2")), reason="RViz is installed")
def test_a_missing_rviz_costs_only_rviz(peer, tmp_path):
    with ours(tmp_path, "anomaly", rviz=True, profile="fast") as launch:
        peer.until(lambda: peer.node.count_publishers(MASK) or launch.ended())
        assert not launch.ended()
    assert "rviz2 is not installed" in launch.log


@pytest.mark.parametrize(
    ("arguments", "causes"),
    [
        ({"backend": "wrong", "bag": SAMPLE / "dash.mp4"}, ["backend is 'wrong'"]),
        ({"bag": "missing.mcap"}, ["missing.mcap: no such file"]),
        ({"respawn": "maybe"}, ["use true or false"]),
        ({"retention_days": "30d"}, ["retention_days is '30d'; give a number"]),
        ({"confirm_frames": "2.5"}, ["confirm_frames is '2.5'; give a whole number"]),
        ({"backend": "wrong", "ground_fram": "map"}, ["did you mean ground_frame?"]),
        ({"backend": "wrong", "bag": SAMPLE / "dash.mp4", "cameras": "a"}, ["a, only /dash/"]),
        ({"namespace": "1st"}, ["namespace", "1st"]),
    ],
)
def test_a_launch_without_a_working_node_ends_with_status_1(peer, tmp_path, arguments, causes):
    with ours(tmp_path, "perception", **arguments) as launch:
        peer.until(launch.ended)
    assert all(cause in launch.log for cause in causes)
    assert "Traceback" not in launch.log
    assert launch.process.returncode == 1


def test_two_robots_get_their_own_cameras_from_one_file(peer, tmp_path):
    (tmp_path / "p.yaml").write_text(
        "/robot1/anomaly_node: {ros__parameters: {cameras: [front]}}\n"
        "/robot2/anomaly_node: {ros__parameters: {cameras: [rear]}}\n"
        "/**: {ros__parameters: {profile: fast}}\n"
    )

    def owners(camera):
        publishers = peer.node.get_publishers_info_by_topic(f"{camera}/anomaly/mask")
        return [info.node_namespace for info in publishers]

    includes = (included(name, params=tmp_path / "p.yaml") for name in ("robot1", "robot2"))
    with robot(tmp_path, *includes) as launch:
        peer.until(lambda: owners("/robot1/front") == ["/robot1"] or launch.ended())
        peer.until(lambda: owners("/robot2/rear") == ["/robot2"] or launch.ended())
        assert not owners("/robot1/rear") + owners("/robot2/front")
    assert launch.process.returncode == 0


def test_nothing_of_ours_stops_a_robots_launch(peer, tmp_path):
    bag = make_bag(tmp_path / "bag", {"/cam": [street()]})
    includes = (
        included("replay", bag=bag, profile="fast"),
        included("failing", backend="wrong"),
        included("refused", params="missing.yaml"),
        included("respawning", profile="again", respawn="true"),
    )
    with robot(tmp_path, *includes) as launch:
        peer.until(lambda: launch.log.count("process has finished cleanly") == 2 or launch.ended())
        peer.until(lambda: launch.log.count("profile is 'again'") > 1 or launch.ended())
        assert launch.log.count("backend is 'wrong'") == 1
        assert "missing.yaml" in launch.log
        assert launch.log.count("[motors-1]") == 1  # started, and neither signalled nor ended
        assert not launch.ended()
    assert launch.process.returncode == 0


def test_a_gallery_and_a_node_in_another_namespace_find_each_other(peer, tmp_path):
    (tmp_path / "other").mkdir()
    with (
        ours(tmp_path, "gallery", gallery=tmp_path / "g.db", namespace="office") as gallery,
        ours(tmp_path / "other", "reid", shared_gallery=True, namespace="gate") as node,
    ):
        status = peer.status("running", name="/gate/reid_node: gallery")
        assert {x.key: x.value for x in status.values}["gallery"] == "/office/gallery_node"
        assert peer.node.count_publishers("/office/reid/events")
        assert not peer.node.count_publishers("/gate/reid/events")
    assert (gallery.process.returncode, node.process.returncode) == (0, 0)
    assert [path.name for path in tmp_path.glob("g.db*")] == ["g.db"]


def test_retention_days_as_an_argument_erases_old_sightings(peer, tmp_path):
    path = aged_gallery(tmp_path / "g.db")

    def cameras():
        with read_gallery(path) as gallery:
            return [one.camera for one in gallery.sightings()]

    with ours(tmp_path, "gallery", gallery=path, retention_days=30) as launch:
        peer.until(lambda: "serving" in launch.log or launch.ended())
        peer.until(lambda: len(cameras()) < 2 or launch.ended())
    assert cameras() == ["29 days ago"]
