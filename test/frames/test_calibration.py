import cv2
import numpy as np
import pytest
from footage import header, make_bag, message, numbered, read, record_video
from scipy.spatial.transform import Rotation

from lucc_perception.errors import LuccError
from lucc_perception.frames.calibration_files import read_calibration
from lucc_perception.frames.message_types import CAMERA_INFO, TF_MESSAGE
from lucc_perception.frames.sources import open_sources
from lucc_perception.geometry.ground import Ground

MATRIX = np.array([[50.0, 0, 31], [0, 51, 32], [0, 0, 1]])
DISTORTION = np.array([-0.2, 0.1, 1e-3, 0])
ROS = """image_width: 64
image_height: 48
camera_matrix: {rows: 3, cols: 3, data: [50., 0, 31, 0, 51, 32, 0, 0, 1]}
distortion_coefficients: {rows: 1, cols: 4, data: [-0.2, 0.1, 1e-3, 0]}
"""
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [50, 51, 31, 32]
  distortion_model: radtan
  distortion_coeffs: [-0.2, 0.1, 0.001, 0]
  resolution: [64, 48]
  rostopic: /left/image_raw
"""
ECHOED = """height: 48
width: 64
distortion_model: plumb_bob
D: [-0.2, 0.1, 0.001, 0]
K: [50, 0, 31, 0, 51, 32, 0, 0, 1]
---
"""


def opencv(flag=0):
    file = cv2.FileStorage(".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    fields = {"image_width": 64, "image_height": 48, "fisheye_model": flag}
    fields |= {"camera_matrix": MATRIX, "distortion_coefficients": DISTORTION[:, None]}
    for name, value in fields.items():
        file.write(name, value)
    return file.releaseAndGetString()


@pytest.mark.parametrize(
    ("text", "model"),
    [
        (ROS, "plumb_bob"),
        ("\ufeff" + ROS.replace("\n", "\r\n"), "plumb_bob"),
        (ROS + "camera_model: equidistant", "equidistant"),
        (ROS + "camera_model: pinhole\ndistortion_model: equidistant", "equidistant"),
        (ECHOED, "plumb_bob"),
        (opencv(), "plumb_bob"),
        ("%YAML:1.0\n" + opencv(1).partition("\n")[2], "equidistant"),
        (KALIBR, "plumb_bob"),
        (KALIBR.replace("radtan", "equidistant"), "equidistant"),
        (
            KALIBR + KALIBR.replace("cam0", "cam1").replace("left", "x").replace("50", "9"),
            "plumb_bob",
        ),
    ],
)
def test_files_as_their_tools_write_them(tmp_path, text, model):
    (tmp_path / "left.yaml").write_bytes(text.encode())
    lens, ground = read_calibration(tmp_path / "left.yaml")
    assert (lens.size, lens.model, ground) == ((64, 48), model, None)
    assert np.array_equal(lens.matrix, MATRIX)
    assert np.array_equal(lens.distortion, DISTORTION)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no camera_matrix"),
        (ROS.replace("image_width", "w"), "it has no image_width"),
        (ROS.replace("-0.2", "nan"), "distortion_coefficients needs only finite"),
        (ROS + "camera_height: 1,4\ncamera_pitch: 2", "camera_height holds something"),
        (ROS + "camera_height: 1.4", "no camera_pitch"),
        (ROS + "camera_height: 1400\ncamera_pitch: 2", "height is 1400.*metres"),
        (ROS + "camera_model: mei", "'mei'"),
        (KALIBR.replace("pinhole", "omni"), "'omni'"),
        (KALIBR + KALIBR.replace("cam0", "cam1"), "cam0, cam1"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(LuccError, match=cause):
        read_calibration(tmp_path / "a.yaml")


def test_a_video_carries_the_file_beside_it_even_if_that_is_unusable(tmp_path):
    video = record_video(tmp_path / "a.mp4", range(1))
    (tmp_path / "a.yaml").write_text(ROS + "camera_height: 1.4\ncamera_pitch: 3")
    view = read(video)[0][0].view
    assert (view.name, view.lens.size, view.ground.height) == ("a", (64, 48), 1.4)
    assert not open_sources([tmp_path]).left_out
    (tmp_path / "a.yaml").write_text("{")
    assert "a.yaml: not a camera calibration" in read(video)[0][0].view.problem


def info(tick=0, scale=1):
    roi = message("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
    matrices = scale * MATRIX, np.eye(3), np.column_stack([2 * MATRIX, np.zeros(3)])
    fields = 64, 64, "plumb_bob", DISTORTION, *(matrix.ravel() for matrix in matrices), 0, 0, roi
    return message(CAMERA_INFO, header(tick), *fields)


def tf(parent, child, height=0.0, turn=(0, 0, 0, 1), tick=0):
    shift = message("geometry_msgs/msg/Vector3", 0.5, 0, height)
    pose = message(
        "geometry_msgs/msg/Transform", shift, message("geometry_msgs/msg/Quaternion", *turn)
    )
    stamped = message("geometry_msgs/msg/TransformStamped", header(tick, parent), child, pose)
    return message(TF_MESSAGE, [stamped])


def pitched(degrees):
    return Rotation.from_euler("y", degrees, degrees=True).as_quat()


OPTICAL = tf("mount", "camera", turn=(-0.5, 0.5, -0.5, 0.5))


def views(tmp_path, topics, storage="MCAP", topic="/cam/image/compressed", frames=3, **arguments):
    bag = make_bag(tmp_path / "a.bag", {topic: [numbered(0)] * frames} | topics, storage)
    return [frame.view for frame in open_sources([bag], **arguments)[0]]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3", "ROS1"])
def test_a_bag_gives_lens_and_ground_though_they_are_recorded_later(tmp_path, storage):
    static = [OPTICAL, tf("/base_footprint", "mount", 1.4, pitched(5))]
    infos = [info(1), info(1), info(2, scale=3)]
    seen = views(tmp_path, {"/cam/camera_info": infos, "/tf_static": static}, storage)
    assert [view.lens.matrix[0, 0] for view in seen] == [50, 50, 150]
    assert seen[0].ground.height == pytest.approx(1.4 - 0.5 * np.sin(np.radians(5)))
    assert seen[0].ground.down == pytest.approx(Ground.from_pitch(1.4, 5).down)


def test_a_moving_camera_is_placed_at_each_stamp(tmp_path):
    moving = [tf("odom", "mount", 2 + tick / 10, pitched(tick), tick) for tick in (0, 4)]
    static = [OPTICAL, tf("odom", "floor", 1)]
    topics = {"/cam/camera_info": [info()], "/tf_static": static, "/tf": moving}
    seen = views(tmp_path, topics, topic="/cam/image_rect", frames=16, ground_frame="floor")
    for tick, view in enumerate(seen[:5]):
        lever = 0.5 * np.sin(np.radians(tick))
        assert view.ground.height == pytest.approx(1 + tick / 10 - lever, abs=1e-4)
        assert view.ground.down == pytest.approx(Ground.from_pitch(1, tick).down, abs=1e-4)
    assert (seen[0].lens.matrix[0, 0], len(seen[0].lens.distortion)) == (100, 0)
    assert "no TF for mount within a second" in seen[-1].problem


def mounted(height):
    return [tf("base_footprint", "camera", height, (-0.5, 0.5, -0.5, 0.5))]


@pytest.mark.parametrize("name", ["tf_static", "tf"])
@pytest.mark.parametrize(
    ("heights", "own"),
    [
        ({"/fleet/r1": 1, "/fleet/r2": 2}, 1),
        ({"/fleet/r2": 2, "/fleet/r1": 1, "/fleet": 3, "": 4, "/fleet/r": 5}, 1),
        ({"/fleet": 3, "/fleet/r10": 2, "": 4}, 3),
        ({"": 4, "/fleet/r2": 2, "/fleet/r1/arm": 5}, 4),
        ({"/fleet/r2": 2}, None),
    ],
)
def test_a_camera_takes_the_tf_of_the_nearest_namespace_that_has_any(tmp_path, name, heights, own):
    topics = {f"{namespace}/{name}": mounted(height) for namespace, height in heights.items()}
    topics["/fleet/r1/cam/camera_info"] = [info()]
    (view,) = views(tmp_path, topics, topic="/fleet/r1/cam/image/compressed", frames=1)
    assert (view.ground and round(view.ground.height)) == own


def test_each_robot_has_its_own_tf_and_borrows_no_link_that_it_lacks(tmp_path):
    topics = {"/tf_static": mounted(4), "/a/tf_static": mounted(1), "/b/tf": mounted(2)}
    topics["/c/tf"] = [tf("odom", "base_footprint")]
    for robot in "abc":
        topics |= {f"/{robot}/image": [numbered(0)], f"/{robot}/camera_info": [info()]}
    seen = {one.topic[1]: one.view for one in read(make_bag(tmp_path / "bag", topics))[0]}
    assert [seen[robot].ground.height for robot in "ab"] == pytest.approx([1, 2])
    assert seen["c"].problem == "no TF from base_footprint to 'camera' in /c"


@pytest.mark.parametrize(
    ("topics", "problem"),
    [
        ({}, "no CameraInfo on /cam/camera_info"),
        ({"/cam/camera_info": [info(scale=0)]}, "not calibrated"),
        ({"/cam/camera_info": [info()], "/tf_static": [OPTICAL]}, "no TF from base_footprint"),
        ({"/cam/camera_info": [info()], "/tf": [tf("base_footprint", "camera", 1)]}, "optical"),
    ],
)
def test_an_unusable_calibration_does_not_stop_the_frames(tmp_path, topics, problem):
    assert [problem in view.problem for view in views(tmp_path, topics)] == [True] * 3
