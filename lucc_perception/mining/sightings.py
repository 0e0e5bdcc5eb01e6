"""The objects in one looked-at frame: how sure, how much in the way, and what they look like."""

from dataclasses import dataclass

import cv2
import numpy as np

from lucc_perception.anomaly.footing import Footing
from lucc_perception.anomaly.maps import AnomalyMaps
from lucc_perception.anomaly.patches import coverage, patch_features
from lucc_perception.anomaly.result import AnomalyResult
from lucc_perception.arrays import Array
from lucc_perception.geometry.turning import turn_image
from lucc_perception.networks.synboost.labels import FIRST_ROAD_USER, ROAD

_MOST_SIGHTINGS = 12  # the largest of a frame
_JOIN_CELLS = 5  # parts of the mask that are nearer than this are one object
_HALF_SURE_CELLS = 16  # a quarter of one of the segmenter's patches
_OFF_ROAD, _AT_THE_EDGE = 0.15, 0.7  # how much in the way, against 1 for the road straight ahead


@dataclass(frozen=True, eq=False)
class Sighting:
    """One object in one frame, in the frame's own pixels."""

    box: Array  # left, top, right, bottom
    mask: Array  # true on the object, at the box's size
    score: float  # the highest
    sure: float
    in_the_way: float
    on_road: bool
    range: float | None
    descriptor: Array  # of unit length

    @property
    def merit(self) -> float:
        """Return how well this frame makes the case for the object."""
        return self.sure * self.in_the_way

    def mask_in(self, shape: tuple[int, ...]) -> Array:
        """Return 255 on the object in a frame of this shape."""
        left, top, right, bottom = self.box
        whole = np.zeros(shape[:2], np.uint8)
        whole[top:bottom, left:right][self.mask] = 255
        return whole


def _road_share(maps: AnomalyMaps, window: tuple[slice, slice]) -> float:
    shown = (maps.score_cells[window] < maps.threshold) & ~maps.ignored_cells[window]
    shown &= maps.label_cells[window] < FIRST_ROAD_USER  # what they stand on is unknown
    return float(np.mean(maps.label_cells[window][shown] == ROAD)) if shown.any() else 0.5


def _in_the_way(maps: AnomalyMaps, box: Array) -> float:
    """Rate the road on both sides of an object's foot, and how near and how central it is."""
    left, top, right, bottom = maps.cells_of(box)
    margin, middle = max((right - left) // 2, 6), (left + right) // 2
    rows = slice(bottom - (bottom - top) // 2, bottom + margin // 2)
    sides = slice(max(left - margin, 0), middle), slice(middle, right + margin)
    road = min(_road_share(maps, (rows, side)) for side in sides)
    aside = max(left / maps.grid[0] - 0.5, 0.5 - right / maps.grid[0], 0) * 2
    road_end = (maps.label_cells == ROAD).any(1).argmax()
    far = np.clip((maps.grid[1] - bottom) / (maps.grid[1] - road_end), 0, 1)
    off_path = max(aside, far) ** 2
    return float(np.interp(road, (0, 1), (_OFF_ROAD, 1)) * (1 - (1 - _AT_THE_EDGE) * off_path))


def _range_in(result: AnomalyResult, box: Array) -> float | None:
    inside = {
        one.number
        for one in result.confirmed or ()
        if (one.region.box[:2] >= box[:2]).all() and (one.region.box[2:] <= box[2:]).all()
    }
    return min((x.range for x in result.obstacles or () if x.number in inside), default=None)


def sightings_in(result: AnomalyResult) -> list[Sighting]:
    """Take a result with the extra `features`."""
    maps = result.maps
    if result.blind or not maps.regions:
        return []
    across, down = (_JOIN_CELLS * maps.cell_size).round().clip(1).astype(int)
    reach = turn_image(np.ones((down, across), np.uint8), -maps.layout.turns)
    _, parts, facts, _ = cv2.connectedComponentsWithStats(cv2.dilate(maps.mask, reach))
    features, footing, found = patch_features(maps), Footing(maps), []
    # Otherwise the frame's light, and a few loud channels, would make all its objects alike.
    mean, spread = features.mean((0, 1)), features.std((0, 1)).clip(1e-3)
    for part in 1 + np.argsort(-facts[1:, cv2.CC_STAT_AREA], kind="stable")[:_MOST_SIGHTINGS]:
        whole = (parts == part) & (maps.mask > 0)
        left, top, width, height = cv2.boundingRect(whole.view(np.uint8))
        box, window = (
            np.array([left, top, left + width, top + height]),
            np.s_[top : top + height, left : left + width],
        )
        mask = whole[window].copy()
        scores = maps.score[window][mask]
        cells = len(scores) / np.prod(maps.cell_size)
        on_road = footing.of(box).on_road
        weights = coverage(maps, whole) ** 2
        pooled = np.tensordot(weights / weights.sum(), features, 2)
        pooled = (pooled - mean) / spread
        found.append(
            Sighting(
                box,
                mask,
                float(scores.max()),
                float(np.percentile(scores, 75) * cells / (cells + _HALF_SURE_CELLS)),
                _in_the_way(maps, box) if on_road else _OFF_ROAD,
                on_road,
                _range_in(result, box),
                pooled / max(np.linalg.norm(pooled), 1e-6),
            )
        )
    return found
