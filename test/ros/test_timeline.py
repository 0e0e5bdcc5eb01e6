import json
from itertools import islice
from pathlib import Path

import pytest

pytest.importorskip("rclpy")

from lucc_perception.frames.sources import open_sources
from lucc_perception.geometry.ground import Ground
from lucc_perception.ros.replay.timeline import timeline

pytestmark = pytest.mark.ros
SAMPLE = Path(__file__).parents[2] / "sample"


def test_the_list_of_a_replay_has_each_videos_pose(lucc):
    assert json.loads(lucc("play", SAMPLE / "dash.mp4", "--list")[1]) == {
        "/dash/image_raw": {"height": 1.4, "pitch": 2.862, "frame": "base_footprint"}
    }


def test_a_videos_height_and_pitch_come_first_as_tf():
    pytest.importorskip("tf2_msgs")
    (video,) = sources = open_sources([SAMPLE / "pole1.mp4"])
    mounting, info, image = islice(timeline(sources, 1), 3)
    assert (mounting.topic, info.topic) == ("/tf_static", "/pole1/camera_info")
    (pose,) = mounting.message.transforms
    assert (pose.header.frame_id, pose.child_frame_id) == (
        "base_footprint",
        image.message.header.frame_id,
    )
    turn = pose.transform.rotation
    ground = Ground.from_pose(pose.transform.translation.z, turn.x, turn.y, turn.z, turn.w)
    assert ground.height == video.view.ground.height
    assert ground.down == pytest.approx(video.view.ground.down)
