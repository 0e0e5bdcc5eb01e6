"""The anomaly pipeline with its real networks."""

import shutil
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from costmap import Costmap, feed
from footage import street
from rendered_drive import BOX, SIZE, RenderedDrive

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.evaluation.hidden_obstacles import hide_obstacle
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.sources import open_sources
from lucc_perception.geometry.camera import Camera
from lucc_perception.geometry.turning import turn_image, turned_size
from lucc_perception.model_store import SHIPPED_WEIGHTS

pytestmark = pytest.mark.slow
DASH = Path(__file__).parents[2] / "sample/dash.mp4"


@pytest.fixture(scope="module")
def pipeline():
    with closing(AnomalyPipeline(AnomalySettings(profile="fast"))) as opened:
        yield opened


@pytest.fixture(scope="module")
def dash():
    return list(open_sources([DASH])[0])


def test_the_sample_gives_one_obstacle_free_road_and_no_ray_through_the_box(pipeline, dash):
    results = pipeline.update(dash[44:60])[2:]
    for result in results:
        (box,) = result.obstacles
        rays = result.clear_road
        through = np.abs(rays[:, 0] / rays[:, 2] - box.centre[0] / box.centre[2]) < 0.2 / box.range
        assert rays[through, 2].max() < box.range + 0.2 < rays[:, 2].max()
        assert result.unseen_share < 0.2


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_camera_on_its_side_or_upside_down_by_pose_or_by_setting(pipeline, dash, turns):
    frame = replace(dash[50], stamp_ns=None)
    lens, size = frame.view.lens, turned_size(frame.view.lens.size, turns)
    matrix = lens.matrix.copy()
    matrix[:2, 2] = np.subtract(size, 1) / 2
    view = replace(frame.view, lens=replace(lens, size=size, matrix=matrix))
    mounted = replace(frame, image=turn_image(frame.image, -turns))
    upright, *others = pipeline.update(
        [
            frame,
            replace(mounted, view=replace(view, ground=view.ground.rolled(turns))),
            replace(mounted, view=replace(view, rotation=90 * turns)),
        ]
    )
    for other in others:
        assert np.array_equal(turn_image(other.mask, turns), upright.mask)
        assert np.array_equal(turn_image(other.free, turns), upright.free)
        assert other.obstacles[0].range == pytest.approx(upright.obstacles[0].range)


def test_a_panorama_keeps_its_obstacle(pipeline, dash):
    box, clear = dash[45].image, cv2.flip(dash[45].image[:, :330], 1)
    panorama = np.hstack([*[clear[:, ::-1], clear] * 3, box, *[clear[:, ::-1], clear] * 3])
    single, wide = pipeline.process(box), pipeline.process(panorama)
    assert wide.smallest_obstacle <= single.smallest_obstacle + 2
    assert wide.mask[:, 1980:2780][single.mask > 0].mean() > 128


@pytest.mark.parametrize("kind", ["mud", "darkness", "drop"])
def test_a_hidden_road_is_unknown(pipeline, shared_data, kind):
    image = next(iter(open_sources([shared_data / "clips/highway.mp4"])[0])).image
    height, width = image.shape[:2]
    ahead = np.zeros((height, width), bool)
    ahead[round(0.55 * height) : round(0.85 * height), width // 3 : 2 * width // 3] = True
    assert pipeline.process(image).free[ahead].any()
    result = pipeline.process(hide_obstacle(image, ahead, kind, np.random.default_rng(0)))
    assert not result.free[ahead].any()
    assert result.is_mostly_unseen


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize("fill", [None, 128])
def test_what_a_decoder_made_up_is_never_free(pipeline, dash, fill, turns):
    image = turn_image(dash[10].image, -turns).copy()
    frame = Frame(image, "", view=Camera(rotation=90 * turns))
    damage = np.s_[len(image) * 2 // 3 :]
    assert pipeline.update([frame])[0].free[damage].any()
    image[damage] = fill or image[damage][0].copy()
    (result,) = pipeline.update([frame])
    assert result.free.any()
    assert not result.free[damage].any()


def test_a_frame_that_builds_on_a_lost_packet_frees_nothing_and_keeps_its_obstacle(pipeline, dash):
    (result,) = pipeline.update([replace(dash[50], stamp_ns=None, smeared=True)])
    assert (result.free.any(), len(result.clear_road), len(result.obstacles)) == (False, 0, 1)


def test_a_card_in_place_of_the_camera_frees_nothing_and_lists_nothing(pipeline):
    bars = np.uint8([[(192, 192, 192), (0, 192, 192), (90, 90, 90), (192, 0, 0), (0, 0, 192)]])
    for background in (bars, bars[:, 2:3], bars * 0):
        card = cv2.resize(background, (800, 448), interpolation=cv2.INTER_NEAREST)
        cv2.putText(card, "NO SIGNAL 07:15:00", (150, 330), 0, 1.5, (255, 255, 255), 3)
        result = pipeline.process(card)
        assert not result.free.any()
        assert result.confirmed != ()


def test_a_frozen_camera_frees_nothing_after_2_s(pipeline, dash):
    frames = [replace(dash[0], camera="stuck", stamp_ns=second * 10**9) for second in range(3)]
    states = [(one.frozen, one.free.any(), one.obstacles) for one in pipeline.update(frames)]
    assert states == [(False, True, ()), (False, True, ()), (True, False, None)]


def test_a_box_on_the_highway_is_confirmed_in_its_third_frame(pipeline, shared_data):
    frames = list(islice(open_sources([shared_data / "clips/highway.mp4"])[0], 100, 107))
    for step, frame in enumerate(frames[2:]):
        x, y = 480 + 2 * step, 400 + 6 * step
        cv2.ellipse(frame.image, (x, y), (26, 17), 0, 0, 360, (25, 25, 28), -1)  # a tyre, lying
        cv2.ellipse(frame.image, (x, y - 6), (22, 9), 0, 0, 360, (60, 60, 64), -1)
        cv2.ellipse(frame.image, (x, y - 6), (12, 5), 0, 0, 360, (170, 170, 175), -1)
    results = pipeline.update(frames)
    numbers = [[one.number for one in result.confirmed if one.on_road] for result in results]
    assert numbers == [[]] * 4 + [numbers[4]] * 3
    assert len(numbers[4]) == 1
    assert results[0].free[400:, 300:700].mean() > 0.95 * 255  # smooth asphalt


def test_cameras_of_one_batch_do_not_affect_each_other(pipeline):
    pictures = {"box": street(), "dark": street((300, 200)) * 0}
    for tick in range(3):
        frames = [Frame(image, name, stamp_ns=tick * 10**8) for name, image in pictures.items()]
        box, dark = pipeline.update(frames)
    assert (len(box.confirmed), box.blind, dark.confirmed, dark.blind) == (1, None, None, "black")
    assert dark.mask.all()


def test_frames_that_begin_before_the_last_has_ended_get_the_same_results(pipeline):
    def frames(camera):
        return [[Frame(street(seed=n // 4), camera, stamp_ns=n * 10**8)] for n in range(5)]

    begun = list(map(pipeline.start, frames("overlapping")))
    found = [finish()[0] for finish in begun]
    for ours, (theirs,) in zip(found, map(pipeline.update, frames("in turn")), strict=True):
        assert np.array_equal(ours.score, theirs.score)
        assert ours.confirmed == theirs.confirmed
    assert [len(one.confirmed) for one in found[:3]] == [0, 0, 1]


def test_a_weights_folder_of_0_2_0_gets_free_space_too(pipeline, tmp_path):
    for stage in ("segmentation", "synthesis", "dissimilarity"):
        shutil.copy(SHIPPED_WEIGHTS / f"{stage}.safetensors", tmp_path)
    with closing(AnomalyPipeline(AnomalySettings(profile="fast", weights=str(tmp_path)))) as old:
        free = old.process(street()).free
    assert free.any()
    assert np.array_equal(free, pipeline.process(street()).free)


@pytest.mark.parametrize("taken_away_at", [0, 13])
def test_a_rendered_drive_into_a_costmap(pipeline, shared_data, opengl, taken_away_at):
    drive, costmap = RenderedDrive(shared_data / "vehicles_3d", 3, 1, 2, True, SIZE), Costmap()
    for come, frame in islice(drive.frames(taken_away_at), 30 if taken_away_at else None):
        feed(costmap, *pipeline.update([replace(frame, camera=f"dash{taken_away_at}")]), come)
        marks, ahead = costmap.marks(), BOX[0, 0] - come
        lane = marks[np.abs(marks[:, 1]) < 1.75]
        off = np.linalg.norm(np.maximum(BOX[0] - lane, lane - BOX[1]).clip(0), axis=1)
        assert (off < 0.3).sum() >= 18 or not taken_away_at <= ahead < 27  # its whole width
        assert off.max(initial=0) < (1.3 if ahead > 6 else 0.6)  # far ranges are a few % short
    assert len(lane) == 0 if taken_away_at else ahead < 1
