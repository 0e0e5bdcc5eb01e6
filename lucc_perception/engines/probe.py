"""Drawn and rendered streets, on which new engines are calibrated, checked and timed."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.frames.images import read_image
from lucc_perception.geometry.resizing import Size, resize_image

# Shadow, front, side, lid and tape.
_BOX = (
    (((0, 47), (50, 47), (80, 36), (60, 30)), (60, 58, 57)),
    (((0, 10), (50, 10), (50, 45), (0, 45)), (55, 115, 180)),
    (((50, 10), (62, 0), (62, 33), (50, 45)), (35, 75, 120)),
    (((0, 10), (14, 0), (62, 0), (50, 10)), (85, 155, 220)),
    (((21, 26), (21, 10), (34, 0), (41, 0), (29, 10), (29, 26)), (170, 205, 225)),
)


def _draw_boxes(image: Array, places: Sequence[tuple[Any, Any, float]]) -> None:
    for (left, top, scale), (corners, colour) in itertools.product(places, _BOX):
        cv2.fillPoly(image, [(np.array(corners) * scale + (left, top)).astype(np.int32)], colour)


def probe_image(size: Size, seed: int = 0, boxes: int = 1) -> Array:
    """Return a BGR road under a sky, with cardboard boxes lying on it."""
    rng = np.random.default_rng(seed)
    image = np.full((280, 560, 3), (60, 115, 75), np.uint8)
    image[:110] = np.linspace((225, 175, 130), (240, 225, 210), 110)[:, None]
    cv2.fillPoly(image, [np.array([(265, 110), (295, 110), (560, 280), (0, 280)])], (105, 102, 100))
    for top in range(120, 280, 40):
        cv2.line(image, (280, top), (280, top + 18), (225, 225, 225), top // 70)
    places: list[tuple[Any, Any, float]] = [(rng.integers(300, 340), 190, 1.0)]
    places += [(rng.integers(20, 520), rng.integers(120, 260), 0.35) for _ in range(boxes - 1)]
    _draw_boxes(image, places[:boxes])
    grain = rng.normal(0, 4, image.shape)
    return resize_image(np.clip(image + grain, 0, 255).astype(np.uint8), size)


def rendered_streets() -> Array:
    """Return 4 x 280 x 504 x 3 BGR: two views from a car and two from a pole, with traffic."""
    return read_image(Path(__file__).with_name("streets.jpg")).reshape(4, 280, 504, 3)


def street_with_box(size: Size) -> Array:
    """Return an obstacle on a street whose labels, unlike a drawing's, are not left to rounding."""
    image = cv2.flip(rendered_streets()[0], 1)  # not quite a picture of the calibration
    _draw_boxes(image, [(240, 190, 1.0)])
    return resize_image(image, size)


def calibration_inputs(images: Sequence[Array]) -> list[dict[str, Array]]:
    """Return rendered pictures one at a time, as they are and with a sunny day's contrast."""
    sunny = [cv2.addWeighted(image, 2, image, 0, -128) for image in images]
    return [{"image": image[None]} for image in (*images, *sunny)]


def calibration_streets(size: Size = (504, 280)) -> list[dict[str, Array]]:
    """Return the rendered streets as such inputs."""
    return calibration_inputs([resize_image(street, size) for street in rendered_streets()])
