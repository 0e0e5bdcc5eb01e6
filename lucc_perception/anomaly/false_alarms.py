"""Finding the threshold that gives a wanted rate of false alarms on a clean drive."""

import math

import cv2
import numpy as np

from lucc_perception.anomaly.result import AnomalyResult
from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.frames.frame import Frame
from lucc_perception.networks.synboost.labels import ROAD

_STEPS = 10_000
_LEAST_FRAMES, _PHOTO_FRAMES = 100, 5  # a photo of another place is worth several frames of one


def road_with_its_marks(labels: Array) -> Array:
    """Return the road with its holes filled: what raises an alarm is seldom labelled road."""
    road = (labels == ROAD).view(np.uint8)
    outlines, _ = cv2.findContours(road, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return np.asarray(cv2.fillPoly(road, outlines, (1,))).view(bool)


def _place(frame: Frame) -> str:
    return frame.source if frame.stamp_ns is None else f"{frame.name} of {frame.source}"


class FalseAlarms:
    """Counts, for every threshold, the `frames` with an alarm on the road, or its `pixels`."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._counts = np.zeros(_STEPS + 1, np.int64)
        self.frames = self._photos = 0
        self._worst = (0.0, "")

    def add(self, frame: Frame, result: AnomalyResult) -> None:
        """Count a frame, unless it shows no road, or nothing new."""
        road, ignored = road_with_its_marks(result.image("labels")), result.maps.ignored
        scores = result.score[road if ignored is None else road & ~ignored]
        if scores.size and not result.blind and not result.frozen:
            counted = scores if self._unit == "pixels" else scores.max(keepdims=True)
            self._counts += np.bincount((counted * _STEPS).astype(np.intp), minlength=_STEPS + 1)
            self.frames += 1
            self._photos += frame.stamp_ns is None
            self._worst = max(self._worst, (float(counted.max()), _place(frame)))

    def check(self, rate: float, fitted: float) -> None:
        """Refuse a drive that cannot give a safe threshold. `fitted` is the weights' own."""
        for_rate = math.ceil(1 / rate) if rate and self._unit == "frames" else 0
        needed = max(_LEAST_FRAMES - (_PHOTO_FRAMES - 1) * self._photos, for_rate)
        if self.frames < needed:
            raise LuccError(
                f"the drive is too short: {self.frames} frames show a road, and {needed} are needed"
            )
        if (threshold := self.threshold_for(rate)) > (fitted + 1) / 2:
            raise LuccError(
                f"the drive is not clean: a threshold of {threshold} would hide real obstacles. "
                f"Look at {self._worst[1]}; cut out what lies on the road, or mask the hood"
            )

    def _rates(self) -> Array:
        return np.asarray(self._counts[::-1].cumsum()[::-1] / self._counts.sum())

    def rate_at(self, threshold: float) -> float:
        """Return the share of false alarms at a threshold."""
        return float(self._rates()[round(threshold * _STEPS)])

    def threshold_for(self, rate: float) -> float:
        """Return the lowest threshold that gives no more than this share; 1 if none does."""
        steps = np.flatnonzero(self._rates()[1:] <= rate) + 1  # 0 would stand for the default
        return int(steps.min(initial=_STEPS)) / _STEPS
