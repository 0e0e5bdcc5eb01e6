"""Robots whose TF has the same frame names, live and in a replay."""

import pytest
from footage import make_bag, numbered

pytest.importorskip("tf2_ros")

from geometry_msgs.msg import Quaternion, TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from lucc_perception.frames.message_types import TF_MESSAGE, typestore
from lucc_perception.frames.sources import open_sources
from lucc_perception.ros.messages.common import header_of
from lucc_perception.ros.nodes.calibration import LiveCalibration, Transforms
from lucc_perception.ros.replay.timeline import timeline

pytestmark = pytest.mark.ros


def mounted(height):
    pose = TransformStamped(header=header_of(10**9, "ground"), child_frame_id="camera")
    pose.transform.translation.z = float(height)
    pose.transform.rotation = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)
    return TFMessage(transforms=[pose])


@pytest.mark.parametrize("name", ["tf_static", "tf"])
def test_each_live_camera_takes_the_tf_of_its_nearest_namespace(peer, name):
    transforms, qos = Transforms(peer.node), QoSProfile(depth=1)
    qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
    transforms.listen()
    cameras = [
        LiveCalibration(peer.node, f"{robot}/cam/image", transforms, lambda: None)
        for robot in ("/fleet/r1", "/fleet/r10", "/other")
    ]
    publishers = {
        height: peer.node.create_publisher(TFMessage, f"{namespace}/{name}", qos)
        for namespace, height in {"/fleet/r1": 1, "/fleet": 2, "": 3, "/r2": 4}.items()
    }

    def heights():
        grounds = (one.at(header_of(10**9, "camera"), "ground").ground for one in cameras)
        found = [ground and round(ground.height) for ground in grounds]
        assert all(height in (None, own) for own, height in enumerate(found, 1))
        return all(found)

    def publish():
        for height, publisher in publishers.items():
            publisher.publish(mounted(height))
        for camera in cameras:
            camera.refresh()

    peer.until(heights, publish)
    peer.node.destroy_publisher(publishers[1])
    peer.until(lambda: not peer.node.count_publishers(f"/fleet/r1/{name}"))
    assert heights()


def test_a_replay_advertises_a_robots_tf_before_its_first_frame(tmp_path):
    nothing = typestore().types[TF_MESSAGE]([])
    bag = make_bag(tmp_path / "bag", {"/r1/image": [numbered(0)], "/r1/tf": [nothing]})
    topics = [item.topic for item in timeline(open_sources([bag]), 1)]
    assert topics[:2] == ["/r1/tf", "/r1/image"]
