"""What the nodes share, in this process and without engines."""

from types import SimpleNamespace

import pytest

pytest.importorskip("rclpy")

import rclpy
from geometry_msgs.msg import TransformStamped
from rclpy.parameter import Parameter
from rclpy.time import Time

from lucc_perception.errors import LuccError
from lucc_perception.ros.messages.common import header_of
from lucc_perception.ros.nodes import camera_node
from lucc_perception.ros.nodes.calibration import Transforms
from lucc_perception.ros.nodes.gallery_node import GalleryNode
from lucc_perception.ros.nodes.settings import NodeSettings

pytestmark = pytest.mark.ros


@pytest.fixture
def started():
    rclpy.init(args=[])
    nodes = []
    yield lambda node: nodes.append(node) or node
    for node in nodes:
        node.destroy_node()
    rclpy.shutdown()


def test_a_failure_is_no_longer_reported_once_the_node_is_configured(started, monkeypatch):
    errors, reports = [LuccError("no engine")], []

    def rig(*_):
        if errors:
            raise errors.pop()
        return SimpleNamespace(running=False)

    monkeypatch.setattr(camera_node, "CameraRig", rig)
    node = started(camera_node.CameraNode("mended", NodeSettings, None))
    monkeypatch.setattr(node._diagnostics, "publish", reports.append)
    for _ in range(2):
        node.trigger_configure()
        node._report()
    assert [x.status[0].message for x in reports] == ["not active: no engine", "not active"]


def test_a_node_without_a_lifecycle_asks_for_a_restart(started):
    (result,) = started(GalleryNode()).set_parameters([Parameter("capacity", value=500)])
    assert (result.successful, result.reason) == (False, "capacity can change only by a restart")


def above(parent, child, height, seconds=0):
    pose = TransformStamped(header=header_of(seconds * 10**9, parent), child_frame_id=child)
    pose.transform.translation.z = height
    return pose


@pytest.fixture
def transforms(started):
    pytest.importorskip("tf2_ros")
    simulated = [Parameter("use_sim_time", value=True)]
    transforms = Transforms(started(rclpy.create_node("poses", parameter_overrides=simulated)))
    transforms.listen()
    transforms._buffers[""].set_transform_static(above("ground", "optical", 1.5), "test")
    return transforms


def test_poses_follow_a_replay_that_starts_again(transforms):
    for seconds, height in ((100, 1.0), (5, 2.0)):
        transforms._node.get_clock().set_ros_time_override(Time(seconds=seconds))
        transforms._buffers[""].set_transform(above("map", "ground", height, seconds), "test")
        pose = transforms.lookup("map", header_of(seconds * 10**9, "optical"))
        assert pose.translation.z == height + 1.5


def test_a_negative_stamp_has_no_pose(transforms):
    with pytest.raises(LuccError, match="negative stamp"):
        transforms.lookup("ground", header_of(-1, "optical"))


def test_a_frame_id_may_begin_with_a_slash(transforms):
    assert transforms.lookup("/ground", header_of(1, "/optical")).translation.z == 1.5
