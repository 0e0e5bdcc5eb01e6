"""Where a camera's picture differs from an earlier one, beyond its noise, sway and exposure."""

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.geometry.resizing import shrink

_LONGEST_SIDE = 160  # in cells
_SMALLEST_VEHICLE = np.ones((2, 2), np.uint8)  # what shows of one that is far away, at night
_CONTRAST = 0.045  # of the picture's highlights, so that the dark asks for less
_NOISE_TIMES = 18  # the lower quartile of the differences, which makes six standard deviations
_LEAST, _MOST = 1.5, 16  # grey levels
_MOST_GAIN = 1.25
_SWAY = 0.5  # cells by which a pole may move the picture


def coarse(image: Array) -> Array:
    """Return the BGR cells that are compared, with most of the noise averaged away."""
    return cv2.blur(shrink(image, _LONGEST_SIDE).astype(np.float32), (3, 3))


def _sample(cells: Array) -> Array:
    return cells[::3, ::3]


def changed_cells(before: Array, after: Array) -> Array:
    """Compare two results of `coarse`. Where in doubt, a cell has changed."""
    gain = np.median((_sample(after) + 1) / (_sample(before) + 1))
    expected = before * np.float32(np.clip(gain, 1 / _MOST_GAIN, _MOST_GAIN))
    difference = np.abs(after - expected)
    noise = _NOISE_TIMES * np.percentile(_sample(difference), 25)
    limit = np.clip(max(noise, _CONTRAST * np.percentile(_sample(before), 99)), _LEAST, _MOST)
    slopes = cv2.morphologyEx(expected, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) / 2
    blue, green, red = np.moveaxis(difference - _SWAY * slopes > limit, 2, 0)
    return np.asarray(blue | green | red)


def could_be_a_vehicle(changed: Array) -> bool:
    """Tell whether a change is more than specks, such as rain or insects."""
    return bool(cv2.erode(changed.view(np.uint8), _SMALLEST_VEHICLE, borderValue=[0]).any())
