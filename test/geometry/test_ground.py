from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lucc_perception.errors import LuccError
from lucc_perception.geometry.ground import Ground, GroundProjection
from lucc_perception.geometry.lens import Lens, is_rectified

SIZE, MATRIX = (1280, 720), np.array([[1000.0, 0, 639.5], [0, 1000, 359.5], [0, 0, 1]])
PLAIN = Lens(SIZE, MATRIX, np.zeros(5))
# The optical frame of a camera that looks ahead, in a frame with x ahead and z up.
AHEAD = Rotation.from_quat([-0.5, 0.5, -0.5, 0.5])


def on_ground(projection, pixel):
    return projection.ground.hit(projection.rays(pixel), projection.max_range)[0]


@given(
    st.floats(5, 29),
    st.floats(-0.3, 0.3),
    st.floats(1, 4),
    st.floats(-2, 15),
    st.floats(-5, 5),
    st.booleans(),
)
def test_a_point_of_the_ground_is_found_through_any_lens_and_pose(
    ahead, side, height, pitch, roll, fisheye
):
    pose = Rotation.from_euler("xy", [roll, pitch], degrees=True) * AHEAD
    point = pose.inv().apply([ahead, side * ahead, -height])
    distortion = np.array([0.1, -0.02, 0, 0] if fisheye else [-0.2, 0.05, 0.001, -0.002, 0])
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    pixel = project(point[None, None], np.zeros(3), np.zeros(3), MATRIX, distortion)[0][0]
    lens = Lens(SIZE, MATRIX, distortion, "equidistant" if fisheye else "plumb_bob")
    binned = GroundProjection(lens, Ground.from_pose(height, *pose.as_quat()), (640, 360), 50)
    assert on_ground(binned, (pixel + 0.5) / 2 - 0.5) == pytest.approx(point, abs=0.02)
    level = Rotation.from_euler("y", pitch, degrees=True) * AHEAD
    assert Ground.from_pitch(height, pitch).down == pytest.approx(
        Ground.from_pose(height, *level.as_quat()).down
    )


def test_a_box_by_hand_and_what_is_out_of_range():
    calibration = GroundProjection(PLAIN, Ground.from_pitch(1.5, 0), SIZE, 30)
    shape = calibration.stand_up(np.array([590, 460, 690, 510.0]))
    assert (*shape.foot, shape.width, shape.height) == pytest.approx((0, 1.5, 10, 1, 0.5))
    assert calibration.stand_up(np.array([590, 380, 690, 400.0])) is None
    assert calibration.stand_up(np.array([590, 100, 690, 200.0])) is None


def test_unusable_calibrations_are_named():
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    blank = SimpleNamespace(width=640, height=480, k=[0.0] * 9, d=[], distortion_model="", roi=roi)
    with pytest.raises(LuccError, match="not calibrated"):
        Lens.from_camera_info(blank, rectified=False)
    with pytest.raises(LuccError, match="1280x720, not 640x480"):
        GroundProjection(PLAIN, Ground.from_pitch(1, 0), (640, 480), 30)


def info(size=SIZE, matrix=MATRIX, d=(), model="plumb_bob", roi=(0, 0, 0, 0)):
    window = SimpleNamespace(x_offset=roi[0], y_offset=roi[1], width=roi[2], height=roi[3])
    return SimpleNamespace(
        width=size[0], height=size[1], k=matrix.ravel(), d=d, distortion_model=model, roi=window
    )


@pytest.mark.parametrize(
    "wrong", [info(size=(640, 360)), info(matrix=np.diag([0.5, 0.5, 1]) @ MATRIX)]
)
def test_binning_applied_twice_gives_no_metres(wrong):
    with pytest.raises(LuccError, match="principal point"):
        GroundProjection(
            Lens.from_camera_info(wrong, False), Ground.from_pitch(1, 0), (640, 360), 30
        )


@pytest.mark.parametrize(
    ("given", "size", "pixel"),
    [
        (info(roi=(600, 400, 640, 320)), (640, 320), (39.5, 109.5)),
        (info(d=[0.0] * 6), SIZE, (639.5, 509.5)),
        (info(d=[0.0] * 8, model="equidistant"), SIZE, (639.5, 359.5 + 1000 * np.arctan(0.15))),
    ],
)
def test_a_corner_of_the_sensor_and_trailing_zeros_are_fine(given, size, pixel):
    lens = Lens.from_camera_info(given, rectified=False)
    ground = GroundProjection(lens, Ground.from_pitch(1.5, 0), size, 30)
    assert on_ground(ground, np.array([pixel])) == pytest.approx((0, 1.5, 10), abs=1e-4)


def test_which_topics_are_rectified():
    names = ("image_rect", "image_rect_color/compressed", "image_color_corrected", "direct/image")
    assert [is_rectified(f"/camera/{name}") for name in names] == [True, True, False, False]
