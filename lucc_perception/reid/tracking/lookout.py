"""Deciding which of a camera's frames the detector must see, and giving the others their boxes."""

from enum import IntEnum

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.geometry.boxes import areas
from lucc_perception.geometry.resizing import shrink, size_of
from lucc_perception.reid.tracking.box_flow import BoxFlow
from lucc_perception.reid.tracking.changes import changed_cells, coarse, could_be_a_vehicle
from lucc_perception.reid.tracking.crops import MIN_SIDE, cut_sides
from lucc_perception.reid.tracking.detection import tidy
from lucc_perception.reid.tracking.track import GAP_SECONDS

_LONGEST_SIDE = 640
_STILL_SECONDS = 2.0  # after which even a picture that has not changed is looked at again
_CARRY_SECONDS = 1.0
_CALM_TIMES = 2  # the interval, while nothing changes but the vehicles that are being followed
_MARGIN = 0.3  # of a box's sides, for its shadow


class Need(IntEnum):
    """How much a frame needs the detector."""

    NONE = 0
    DUE = 1  # its carried boxes will do if there is no time
    URGENT = 2  # it has no boxes


class Lookout:
    """For each frame of one camera: `see`, and `take` the detector's boxes if it has run.

    Attributes:
        boxes: The latest frame's, as the detector gives them.
        exact: Whether they are where the detector put them, and not carried along.
        detected_ns: The stamp of the last frame that the detector saw.

    """

    def __init__(self) -> None:
        self.boxes = self._detected = np.empty((0, 5), np.float32)
        self.exact = self._still = False
        self.detected_ns = self._latest_ns = 0
        self._size = self._detected_size = (0, 0)

    def can_spare_detector(self, stamp_ns: int) -> bool:
        """Tell, without its picture, whether a frame is likely to need no urgent detection."""
        return self._still or (any(self._detected_size) and self._can_carry(stamp_ns))

    def _can_carry(self, stamp_ns: int) -> bool:
        limits = self._latest_ns + GAP_SECONDS * 1e9, self.detected_ns + _CARRY_SECONDS * 1e9
        return self._latest_ns < stamp_ns < min(limits)

    def see(self, image: Array, stamp_ns: int, interval: float, settled: bool = True) -> Need:
        """Take the next frame, and find its boxes without the detector if that can be done.

        `settled` says that no vehicle in view is waiting for an identity.
        """
        follows = size_of(image) == self._detected_size and stamp_ns > self._latest_ns
        can_carry, step = self._can_carry(stamp_ns), (stamp_ns - self._latest_ns) / 1e9
        waited = (stamp_ns - self.detected_ns) / 1e9
        self._size, self._latest_ns, self._still = size_of(image), stamp_ns, False
        self._small = shrink(image, _LONGEST_SIDE)
        self._cells = coarse(self._small)
        if not (follows and interval and waited < _STILL_SECONDS):
            return Need.URGENT
        changed = changed_cells(self._detected_cells, self._cells)
        # A distant vehicle that is known moves by specks; one that arrives is larger.
        if not (changed.any() if len(self._detected) else could_be_a_vehicle(changed)):
            self._still = True
            self._start_from(self._detected)
            return Need.NONE
        if not can_carry:
            return Need.URGENT
        self.boxes, self.exact = tidy(self._flow.carry(self._small), image), False
        if not settled and self._count_cut(self.boxes) < self._count_cut(self._detected):
            return Need.DUE  # a box that has left the edge may hold only a part of its vehicle
        calm = settled and step < interval and waited < _CALM_TIMES * interval
        return Need.NONE if waited < interval or (calm and self._explains(changed)) else Need.DUE

    def take(self, detections: Array) -> None:
        """Take what the detector found in the latest frame."""
        self._detected, self._detected_cells = detections, self._cells
        self.detected_ns, self._detected_size = self._latest_ns, self._size
        self._start_from(detections)

    def _start_from(self, detections: Array) -> None:
        self.boxes, self.exact = detections, True
        self._flow = BoxFlow(self._small, self._size, detections)

    def _count_cut(self, detections: Array) -> int:
        boxes = detections[:, :4]
        return int(cut_sides(boxes[areas(boxes) >= MIN_SIDE**2], self._size).sum())

    def _explains(self, changed: Array) -> bool:
        """Tell whether all that has changed lies where the vehicles were, or are now."""
        if len(self.boxes) < len(self._detected):
            return False
        boxes = np.vstack([self._detected[:, :4], self.boxes[:, :4]])
        boxes *= np.tile(np.divide(size_of(changed), self._size), 2)
        margins = _MARGIN * (boxes[:, 2:] - boxes[:, :2]) + 2
        elsewhere = changed.copy()
        for left, top, right, bottom in (
            (boxes + np.hstack([-margins, margins])).clip(0).astype(int)
        ):
            elsewhere[top:bottom, left:right] = False
        return not elsewhere.any()
