"""A drawn street, on which new engines are checked and timed."""

import cv2
import numpy as np

from lucc_perception.frames.frame import Array
from lucc_perception.frames.geometry import Size, resize_image


def probe_image(size: Size, seed: int = 0) -> Array:
    """Return a BGR road under a sky, with a bright box lying on it."""
    rng = np.random.default_rng(seed)
    image = np.full((280, 560, 3), (60, 115, 75), np.uint8)
    image[:110] = np.linspace((225, 175, 130), (240, 225, 210), 110)[:, None]
    cv2.fillPoly(image, [np.array([(265, 110), (295, 110), (560, 280), (0, 280)])], (105, 102, 100))
    for top in range(120, 280, 40):
        cv2.line(image, (280, top), (280, top + 18), (225, 225, 225), top // 70)
    left = int(rng.integers(300, 340))
    cv2.rectangle(image, (left, 190), (left + 60, 235), (30, 60, 220), -1)
    cv2.rectangle(image, (left + 22, 190), (left + 36, 235), (40, 200, 235), -1)
    grain = rng.normal(0, 4, image.shape)
    return resize_image(np.clip(image + grain, 0, 255).astype(np.uint8), size)
