import cv2
import numpy as np
import pytest
from footage import street

from lucc_perception.engines.probe import probe_image
from lucc_perception.frames.health import FreezeWatch, blindness


def noisy(image, sigma=6):
    grain = np.random.default_rng(0).normal(0, sigma, (360, 640, 3))
    return np.clip(image + grain, 0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (noisy(3), "black"),
        (noisy(street() * 8.0), "blinded"),
        (noisy(np.linspace((20, 30, 90), (60, 90, 220), 640), 15), "covered"),  # a finger
        (cv2.GaussianBlur(street(), (0, 0), 25), "covered"),  # frost
        (probe_image((640, 360), boxes=0), None),
        (noisy(street() * 0.3), None),  # dusk
        (noisy(street() * 0.35 + 150), None),  # mist
    ],
)
def test_what_counts_as_blind(image, expected):
    assert blindness(image) == expected


def test_a_hood_that_stays_in_view_does_not_hide_a_covered_lens():
    image, hood = noisy(90), np.zeros((360, 640), bool)
    image[200:, 300:], hood[180:, 280:] = street()[200:, 300:], True
    assert (blindness(image), blindness(image, hood)) == (None, "covered")


def test_a_camera_is_frozen_only_while_not_one_pixel_changes():
    watch, image = FreezeWatch(), street()
    assert [watch.is_frozen(image, second) for second in range(3)] == [False, False, True]
    image[7, 9] += 1
    assert [watch.is_frozen(image, second) for second in range(3, 6)] == [False, False, True]


@pytest.mark.parametrize(("buffers", "frozen"), [(2, True), (8, True), (40, False)])
@pytest.mark.parametrize("row", [0, 7])  # one that is sampled, and one that is not
def test_a_camera_that_goes_round_a_few_old_pictures_is_frozen(buffers, frozen, row):
    watch, image, states = FreezeWatch(), street(), []
    for tick in range(100):
        image[row, 9] = tick % buffers
        states.append(watch.is_frozen(image, tick / 30))
    assert not any(states[:60])
    assert states[80:] == [frozen] * 20
