"""Which cells of the road are known to be free."""

from collections.abc import Iterable

import cv2
import numpy as np

from lucc_perception.anomaly.maps import AnomalyMaps
from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.networks.synboost.labels import FIRST_ROAD_USER, ROAD

SMALLEST_OBSTACLE = 0.3  # metres: road is free only where a cube of this side would be found
SMALLEST_PIXELS = 7  # the side, at the working size, from which most obstacles are found
_SEEN = 0.6
_DOUBT = 0.6  # of the threshold: a score above this is no obstacle, but no free road either
_LEAST_FILL = 0.4  # of a tile's height, below which a panorama is shrunk too far to show obstacles
_SOME_ROAD = 0.05  # of the picture
_MOST_UPHILL = 0.25  # of the road's pixels, that a hill may lift above the horizon
_HIGHEST_CAMERA = 4.0  # metres
_STRAY_ROAD = 0.01  # of the road's cells, that may be mistakes above it
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def least_cells_a_metre(maps: AnomalyMaps) -> float:
    """Return the resolution that the ground needs for the smallest obstacle to be found."""
    cells_a_pixel = maps.grid[0] / maps.layout.fit.content[0]
    return SMALLEST_PIXELS * cells_a_pixel / SMALLEST_OBSTACLE


def surely_near_cells(maps: AnomalyMaps) -> Array:
    """Return the ground that is resolved, whatever the lens and pitch, from any vehicle's height.

    A metre spans as many cells as the ground is below the horizon, over the camera's height. The
    horizon is no lower than the road's far end.
    """
    road = np.count_nonzero(maps.label_cells == ROAD, axis=1).cumsum()
    far_end = road.searchsorted(_STRAY_ROAD * road[-1])
    rows = np.arange(len(road)) >= far_end + _HIGHEST_CAMERA * least_cells_a_metre(maps)
    return np.broadcast_to(rows[:, None], maps.label_cells.shape)


def check_road_is_on_the_ground(maps: AnomalyMaps, on_ground: Array) -> None:
    """Refuse a calibration under which much of the road would lie above the horizon."""
    road = (maps.label_cells == ROAD) & (maps.visibility_cells >= _SEEN) & ~maps.ignored_cells
    if road.mean() > _SOME_ROAD and on_ground[road].mean() < 1 - _MOST_UPHILL:
        raise LuccError(
            "the calibration puts much of the road above the horizon; check the pitch's sign, "
            "the rotation, and that the focal length is in pixels"
        )


def seen_cells(maps: AnomalyMaps) -> Array:
    """Return where the picture is good enough to show an obstacle."""
    fit = maps.layout.fit
    if fit.content[1] < _LEAST_FILL * min(fit.working[1], fit.source[1]):
        return np.zeros(maps.grid[::-1], bool)
    return np.asarray(cv2.erode(maps.visibility_cells, _NEIGHBOURS) >= _SEEN)


def free_cells(maps: AnomalyMaps, seen: Array, blocked: Iterable[Array]) -> Array:
    """Return the road that is `seen`, holds nothing doubtful, and is in no `blocked` box."""
    # The neighbours count, since the enlarged mask mixes them in.
    calm = cv2.dilate(maps.score_cells, _NEIGHBOURS) < _DOUBT * maps.threshold
    free = (maps.label_cells == ROAD) & seen & calm & ~maps.ignored_cells
    for left, top, right, bottom in map(maps.cells_of, blocked):
        free[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
    return np.asarray(free)


def road_cells(maps: AnomalyMaps, seen: Array) -> Array:
    """Return the road, and what may be road: it is low in the picture and cannot be made out."""
    low = np.arange(maps.grid[1])[:, None] >= maps.grid[1] / 2
    blank = low & ~seen & (maps.label_cells < FIRST_ROAD_USER)
    return np.asarray(((maps.label_cells == ROAD) | blank) & ~maps.ignored_cells)
