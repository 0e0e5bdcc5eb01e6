"""Whether a camera itself is on the move, so that its boxes tell nothing of a vehicle's motion."""

import math

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.geometry.resizing import size_of

_WIDTH = 320
_CORNERS, _LEAST_CORNERS = 60, 8
_REACH, _SWAY = 6, 2  # pixels at that width: of a corner's patch, and by which a pole may move it
_ALIKE = 0.8  # a correlation, which a change of exposure leaves alone
_CONTRAST = 5  # grey levels; an encoder wipes out fainter specks
_STAYING = 0.65  # of the corners; a drive keeps the far ones, which are about half
_CHECK_SECONDS, _COMPARED_SECONDS = 0.3, 2.0


class CameraMotion:
    """A camera moves if many corners of a recent frame's background have left their place."""

    def __init__(self) -> None:
        self._grey: Array = np.empty(0, np.uint8)
        self._corners: list[list[int]] = []
        self._checked_at = self._taken_at = self._moved_at = -math.inf

    def is_moving(self, image: Array, boxes: Array, seconds: float) -> bool:
        """Take a frame with its vehicles, at a time that only goes forwards."""
        if len(boxes) and seconds - self._checked_at >= _CHECK_SECONDS:
            self._checked_at = seconds
            self._check(image, boxes[:, :4] * _WIDTH / size_of(image)[0], seconds)
        return seconds - self._moved_at <= _COMPARED_SECONDS

    def _check(self, image: Array, boxes: Array, seconds: float) -> None:
        width, height = size_of(image)
        # By way of twice the size, which is far quicker than to average every pixel.
        size = (2 * _WIDTH, 2 * max(round(height * _WIDTH / width), 1))
        grey = cv2.pyrDown(cv2.cvtColor(cv2.resize(image, size), cv2.COLOR_BGR2GRAY))
        background, margin = np.zeros_like(grey), _REACH + _SWAY
        background[margin:-margin, margin:-margin] = 1
        for left, top, right, bottom in (
            (boxes + margin * np.array([-1, -1, 1, 1])).clip(0).astype(int)
        ):
            background[top:bottom, left:right] = 0
        age = seconds - self._taken_at if grey.shape == self._grey.shape else math.inf
        if age <= 2 * _COMPARED_SECONDS and self._has_moved(grey, background):
            self._moved_at = seconds
        elif age < _COMPARED_SECONDS:
            return
        corners = cv2.goodFeaturesToTrack(grey, _CORNERS, 0.02, 12, mask=background)
        points = [] if corners is None else corners[:, 0].astype(int).tolist()
        self._corners = [x for x in points if _around(grey, x[0], x[1], _REACH).std() >= _CONTRAST]
        self._grey, self._taken_at = grey, seconds

    def _has_moved(self, grey: Array, background: Array) -> bool:
        stayed = [
            cv2.matchTemplate(
                _around(grey, x, y, _REACH + _SWAY),
                _around(self._grey, x, y, _REACH),
                cv2.TM_CCOEFF_NORMED,
            ).max()
            > _ALIKE
            for x, y in self._corners
            if background[y, x]
        ]
        return len(stayed) >= _LEAST_CORNERS and bool(np.mean(stayed) < _STAYING)


def _around(grey: Array, x: int, y: int, reach: int) -> Array:
    return grey[y - reach : y + reach + 1, x - reach : x + reach + 1]
