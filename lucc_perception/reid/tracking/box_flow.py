"""Carrying one camera's detections along with the picture, until the detector runs again."""

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.geometry.resizing import Size, size_of
from lucc_perception.reid.tracking.crops import cut_sides

_STEPS = np.linspace(0.25, 0.75, 4)
_GRID = np.stack(np.meshgrid(_STEPS, _STEPS), 2).reshape(-1, 2)  # the middle is seldom background
_PAIRS = np.triu_indices(len(_GRID), 1)
_LEAST_POINTS = 4
_MOST_GROWTH = 1.15  # in one frame
_AT_EDGE = 0.004  # with a crop's wider margin, whole vehicles would stick to the edge


def _moved(boxes: Array, before: Array, after: Array) -> Array:
    """Shift and scale each box as most of its points went. A lost point is NaN in `after`."""
    earlier, later = (
        np.linalg.norm(x[:, _PAIRS[0]] - x[:, _PAIRS[1]], axis=2) for x in (before, after)
    )
    growth = np.nanmedian(later / earlier, 1, keepdims=True).clip(1 / _MOST_GROWTH, _MOST_GROWTH)
    shift = np.nanmedian(after - before * growth[..., None], 1)
    return np.asarray(boxes * growth + np.tile(shift, 2))


class BoxFlow:
    """Detections as N x (left, top, right, bottom, ...), moved by sparse optical flow.

    They are in the pixels of a frame of `size`. The pictures may be smaller copies of such frames.
    """

    def __init__(self, image: Array, size: Size, detections: Array) -> None:
        self._size, self._grey = size, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        self._detections = detections

    def carry(self, image: Array) -> Array:
        """Return the boxes in the next frame, without those that could not be followed."""
        earlier, self._grey = self._grey, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        if not len(self._detections):
            return self._detections
        boxes, scale = self._detections[:, :4], np.divide(size_of(earlier), self._size)
        before = boxes[:, None, :2] + _GRID * (boxes[:, None, 2:] - boxes[:, None, :2])
        points = (before * scale).reshape(-1, 2).astype(np.float32)
        ends, status, _ = cv2.calcOpticalFlowPyrLK(
            earlier, self._grey, points, points.copy(), winSize=(13, 13), maxLevel=3
        )
        after, found = ends.reshape(before.shape) / scale, status.reshape(len(boxes), -1) > 0
        followed = np.flatnonzero(found.sum(1) >= _LEAST_POINTS)
        after[~found] = np.nan
        moved = _moved(boxes[followed], before[followed], after[followed])
        # More of a vehicle that is cut off comes into view, so that side of its box stays.
        at_edge = cut_sides(boxes[followed], self._size, _AT_EDGE)
        self._detections = self._detections[followed]
        self._detections[:, :4] = np.where(at_edge, boxes[followed], moved)
        return self._detections
