"""Free, obstacle or unknown, and the rays that clear a costmap."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scenes import CAR, LEVEL, ROAD, SIZE, SKY, VEGETATION, Drive, Scene, result_of

from lucc_perception.anomaly.interpreter import Interpreter
from lucc_perception.anomaly.maps import AnomalyMaps
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.frames.frame import Frame
from lucc_perception.geometry.camera import Camera
from lucc_perception.geometry.ground import Ground
from lucc_perception.geometry.layout import Layout
from lucc_perception.geometry.lens import Lens
from lucc_perception.geometry.turning import turned_size

BOX = (0.6, 0.5, 0.6)


def test_free_needs_road_that_is_seen_calm_and_not_ignored():
    scene = Scene()
    scene.labels[300:320, 50:100] = VEGETATION
    scene.visibility[300:320, 150:200] = 0.4
    scene.score[300:320, 250:300], scene.score[300:320, 350:400] = 0.4, 0.9
    scene.ignored = np.zeros(SIZE[::-1], bool)
    scene.ignored[300:320, 450:500] = True
    result = result_of(scene, Camera())
    assert result.free[310, 75::100].tolist() == [0, 0, 0, 0, 0, 255]
    assert result.unseen[310, 75::100].tolist() == [0, 255, 0, 0, 0, 0]
    assert not (result.free & result.mask).any()
    with pytest.raises(ValueError, match="read-only"):
        result.free[0] = 0


def test_road_is_free_only_as_far_as_a_small_obstacle_would_be_found():
    reaches = []
    for focal in (500, 250):
        lens = replace(LEVEL.lens, matrix=LEVEL.lens.matrix * (focal / 500, focal / 500, 1))
        result = result_of(Scene(), replace(LEVEL, lens=lens))
        reaches.append(result.clear_road[np.abs(result.clear_road[:, 0]).argmin(), 2])
    # 30 cm spans 7 pixels there.
    assert reaches == pytest.approx([500 * 0.3 / 7, 250 * 0.3 / 7], rel=0.1)


def test_a_covered_road_is_mostly_unseen_whatever_it_is_labelled():
    scene = Scene()
    assert not result_of(scene).is_mostly_unseen
    scene.visibility[:, :400], scene.labels[:, :400] = 0, VEGETATION
    assert result_of(scene).is_mostly_unseen


def test_rays_stop_at_a_region_that_awaits_confirmation_or_is_missed_once():
    drive = Drive()
    for scene in (Scene().add(0, 10, BOX), Scene()):
        result = drive.see(scene)
        ahead = np.abs(result.clear_road[:, 0] / result.clear_road[:, 2]) < 0.025
        assert not result.obstacles
        assert 9 < result.clear_road[ahead, 2].max() < 10


def test_the_blind_strip_by_hand_and_rays_that_a_costmap_would_trace_through_it():
    # The lowest row sees 1.5 m x 500 / 180 ahead, and the corners 1.19 times as far.
    assert result_of(Scene()).blind_range == pytest.approx(1.5 * 500 / 180 * 1.187, rel=0.03)
    hooded = Scene()
    hooded.ignored = np.indices(SIZE[::-1])[0] >= 280
    assert result_of(hooded).blind_range == pytest.approx(7.5 * 1.187, rel=0.05)
    assert not len(result_of(hooded).clear_road)
    assert len(result_of(hooded, raytrace_min_range=9.5).clear_road) > 500


def test_a_frozen_picture_or_a_stale_stamp_stops_clearing_only():
    drive, scene = Drive(), Scene().add(0, 10, BOX)
    results = [drive.see(scene, frozen=True) for _ in range(3)]
    stale = drive.see(scene, stale=True)
    for result in (results[-1], stale):
        assert (len(result.obstacles), len(result.clear_road), result.mask.any()) == (1, 0, True)
    assert not results[-1].free.any()
    assert len(drive.see(scene).clear_road)


def lists_of(result):
    return [result.confirmed, result.obstacles, result.obstacle_points, result.road_users]


@pytest.mark.parametrize("fault", ["frozen", "hidden", "hidden but for a speck"])
def test_where_no_road_is_seen_an_empty_list_is_unknown_and_what_is_found_stays(fault):
    def see(scene):
        scene.visibility[:] = fault == "frozen"
        scene.visibility[330:345, 300:340] = fault != "hidden"
        return Drive(confirm_frames=1).see(scene, frozen=fault == "frozen")

    assert [len(found) for found in lists_of(result_of(Scene()))] == [0] * 4
    empty = see(Scene())
    assert all(found is None for found in lists_of(empty))
    assert not empty.free.any()
    boxed = see(Scene().add(0, 10, BOX))
    assert (len(boxed.obstacles), boxed.mask.any(), boxed.road_users) == (1, True, None)
    passed = see(Scene().add(3, 10, (1.8, 1.5, 4), CAR, 0))
    assert passed.obstacles is None
    assert len(passed.road_users)


@pytest.mark.parametrize(
    "lost", [{"ground": None}, {"lens": None}, {"ground": Ground.from_pitch(1.5, -25)}]
)
def test_a_camera_that_loses_its_calibration_frees_no_road_until_it_is_back(lost):
    drive = Drive()
    before = drive.see(Scene())
    drive.camera = replace(LEVEL, **lost)
    assert not drive.see(Scene()).free.any()
    drive.camera = LEVEL
    assert before.free.any()
    assert np.array_equal(drive.see(Scene()).free, before.free)


@given(height=st.floats(0.3, 4), pitch=st.floats(0, 15), focal=st.floats(300, 1200))
def test_a_camera_whose_tf_has_never_come_frees_only_what_it_would_with_it(height, pitch, focal):
    lens = replace(LEVEL.lens, matrix=np.array([[focal, 0, 319.5], [0, focal, 179.5], [0, 0, 1]]))
    scene, horizon = Scene(), max(round(180 - focal * np.tan(np.radians(pitch))), 0)
    scene.labels[horizon:] = ROAD
    known = result_of(scene, Camera(lens=lens, ground=Ground.from_pitch(height, pitch))).free
    unknown = result_of(scene, Camera(lens=lens)).free
    assert unknown.any()
    assert not (unknown & ~known).any()


def test_a_blind_camera_knows_nothing():
    result = Drive().see(Scene().add(0, 9, BOX, CAR, 0), blind="black")
    parts = (result.confirmed, result.obstacle_points, result.road_users, result.clear_road)
    assert all(part is None for part in parts)
    assert not result.free.any()


@given(
    seed=st.integers(0, 10**6),
    height=st.floats(0.4, 4),
    pitch=st.floats(0, 50),
    roll=st.floats(-0.15, 0.15),
    turns=st.integers(0, 3),
    fisheye=st.booleans(),
)
def test_beyond_the_blind_strip_no_ray_crosses_a_pixel_that_is_not_free(
    seed, height, pitch, roll, turns, fisheye
):
    rng, size = np.random.default_rng(seed), turned_size((960, 540), turns)
    matrix = np.array([[650.0, 0, size[0] / 2 + 9], [0, 650, size[1] / 2 - 6], [0, 0, 1]])
    distortion = np.array([0.05, -0.01, 0, 0] if fisheye else [-0.15, 0.03, 0.001, 0, 0])
    lens = Lens(size, matrix, distortion, "equidistant" if fisheye else "plumb_bob")
    down = cv2.Rodrigues(np.array([0, 0, roll]))[0] @ Ground.from_pitch(height, pitch).down
    ground = Ground(down, height).rolled(turns)
    score, visibility = np.zeros((160, 288), np.float32), np.ones((80, 144), np.float32)
    labels, ignored = np.zeros((80, 144), np.int32), np.zeros(size[::-1], bool)
    labels[: max(round(36 - 2 * pitch), 0)] = SKY
    for values, value in ((score, 0.9), (visibility, 0), (labels, CAR), (ignored, True)):
        for row, column in rng.integers(values.shape, size=(5, 2)):
            values[row : row + rng.integers(1, 9), column : column + rng.integers(1, 9)] = value
    outputs = {"score": score, "labels": labels, "visibility": visibility}
    maps = AnomalyMaps(outputs, Layout(size, (504, 280), turns), 0.5, ignored)
    frame = Frame(np.zeros((4, 4, 3), np.uint8), "", view=Camera(lens=lens, ground=ground))
    result = Interpreter().interpret(frame, maps, AnomalySettings(raytrace_min_range=100))

    ends = result.clear_road[::7]
    ends = ends[ground.ranges(ends) > result.blind_range]
    assume(len(ends) > 10)  # from a high, level camera, the blind strip is nearly all there is
    share = np.linspace(result.blind_range / ground.ranges(ends), 1, 150)[..., None]
    points = (ground.down * height + share * ground.level(ends)).reshape(-1, 1, 3)
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    pixels = project(points, np.zeros(3), np.zeros(3), matrix, distortion)[0]
    pixels = pixels.reshape(-1, 2).round().astype(int)
    assert ((pixels >= 0) & (pixels < size)).all()
    assert result.free[pixels[:, 1], pixels[:, 0]].all()
