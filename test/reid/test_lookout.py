from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from lucc_perception.engines.probe import rendered_streets
from lucc_perception.frames.frame import Frame
from lucc_perception.reid import pipeline
from lucc_perception.reid.settings import ReidSettings
from lucc_perception.reid.tracking.lookout import Lookout, Need

STREET = cv2.resize(rendered_streets()[0], (800, 448))
PAINT = cv2.resize(np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype="u1"), (120, 90))
NOTHING, STEP, INTERVAL = np.empty((0, 5), np.float32), 40_000_000, 0.15


def with_car(left):
    image = STREET.copy()
    image[300:390, left : left + 120] = PAINT
    return image, np.array([[left, 300, left + 120, 390, 1]], np.float32)


def exposed(image, gain, noise, seed):
    grain = noise * np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    return (image * np.float32(gain) + grain).clip(0, 255).astype("u1")


def looks(frames, interval=INTERVAL, step=STEP):
    """Return the numbers of the frames that the detector is asked to see."""
    lookout, asked = Lookout(), []
    for number, (image, boxes) in enumerate(frames):
        if lookout.see(image, number * step, interval):
            asked.append(number)
            lookout.take(boxes)
    return asked


@pytest.mark.parametrize(("gain", "noise"), [(1, 2), (0.15, 4)])
def test_noise_and_exposure_are_no_change_but_a_small_faint_vehicle_is(gain, noise):
    faint = STREET.copy()
    faint[350:364, 390:408] = cv2.add(faint[350:364, 390:408], (0, 0, 45, 0))
    scenes = [STREET] * 8 + [faint]
    frames = [(exposed(x, gain * (1 - n / 99), noise, n), NOTHING) for n, x in enumerate(scenes)]
    assert looks(frames) == [0, 8]


def test_a_speck_counts_only_beside_a_known_vehicle(monkeypatch):
    speck = np.zeros((90, 160), bool)
    speck[40, 100:104] = speck[0, 0] = True
    monkeypatch.setattr("lucc_perception.reid.tracking.lookout.changed_cells", lambda *_: speck)
    assert looks([(STREET, NOTHING)] * 5) == [0]
    assert looks([with_car(100)] * 5) == [0, 4]


def test_a_still_picture_is_looked_at_every_two_seconds_and_with_no_interval_always():
    frames = [with_car(100)] * 12
    assert looks(frames, step=10 * STEP) == [0, 5, 10]
    assert looks(frames, interval=0) == list(range(12))


def test_a_creeping_vehicle_keeps_its_box():
    lookout = Lookout()
    for number in range(60):
        image, boxes = with_car(100 + number // 3)
        if lookout.see(image, number * STEP, INTERVAL):
            lookout.take(boxes)
        assert np.abs(lookout.boxes - boxes).max() <= 4


@pytest.mark.parametrize(("settled", "need"), [(False, Need.DUE), (True, Need.NONE)])
def test_a_new_vehicle_is_detected_again_when_its_cut_box_leaves_the_edge(settled, need):
    lookout, (image, boxes) = Lookout(), with_car(8)
    lookout.see(image, 0, INTERVAL)
    lookout.take(boxes)
    assert lookout.see(with_car(10)[0], STEP, INTERVAL, settled) == Need.NONE
    assert lookout.see(with_car(20)[0], 2 * STEP, INTERVAL, settled) == need


def test_a_followed_vehicle_needs_fewer_looks_than_one_that_the_detector_has_not_found():
    frames = [with_car(100 + 4 * number) for number in range(14)]
    assert looks(frames) == [0, 8]
    assert looks((image, NOTHING) for image, _ in frames) == [0, 4, 8, 12]
    assert looks(frames[:4], step=5 * STEP) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("stamp_ns", "width"), [(0, 800), (STEP, 800), (12 * STEP, 800), (2 * STEP, 640)]
)
def test_nothing_is_carried_over_a_rewind_a_gap_or_a_new_size(stamp_ns, width):
    lookout, (image, boxes) = Lookout(), with_car(100)
    lookout.see(image, STEP, INTERVAL)
    lookout.take(boxes)
    assert lookout.see(with_car(110)[0][:, :width], stamp_ns, INTERVAL) == Need.URGENT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("most", "turns"),
    [(0, [[]] * 4), (1, [[0], [1], [2], [0]]), (2, [[0, 1], [2, 0], [1, 0], [2, 0]])],
)
def test_a_caller_that_is_behind_gets_the_detections_it_allows_and_cameras_take_turns(
    monkeypatch, most, turns
):
    seen = []

    def detect_all(images):
        seen.append([int(image[0, 0, 0]) for image in images])
        return [NOTHING] * len(images)

    detector = SimpleNamespace(detect_all=detect_all, close=list, loaded=None)
    monkeypatch.setattr(pipeline, "VehicleDetector", lambda *_: detector)
    ours = pipeline.ReidPipeline(ReidSettings(detect_interval=INTERVAL))
    for number in range(5):
        images = [with_car(100 + 20 * number)[0] for _ in range(3)]
        for camera, image in enumerate(images):
            image[0, 0] = camera
        frames = [Frame(x, str(n), stamp_ns=number * 5 * STEP) for n, x in enumerate(images)]
        assert ours.is_cheap("0", number * 5 * STEP) == (number > 0)
        assert len(ours.update(frames, most_detected=most)) == 3
    ours.close()
    assert seen == [[0, 1, 2], *turns]
