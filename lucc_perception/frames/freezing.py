"""Telling a picture that has frozen from a working camera's view of a still scene."""

from collections import deque

import cv2
import numpy as np

from lucc_perception.arrays import Array

FROZEN_SECONDS = 2.0
_BUFFERS = 8  # a stalled driver may go round this many old pictures
_MOVED_LEVELS, _MOVED_SHARE = 6, 0.03  # over an encoder's ripple, and over a clock's digits
_NOISY_SHARE = 0.05  # of the pixels that are neither crushed nor burnt out
_UNCLIPPED = (20, 250)
_REPEAT_SECONDS = 0.09  # a recorder pads a slow camera by repeating its pictures
_ROUNDING = 1e-6


class FreezeWatch:
    """A working camera shows a new scene now and then, or new noise most of the time.

    An encoder that is fed one picture also changes pixels, but mostly at keyframes, and back to
    values that they have had.
    """

    def __init__(self) -> None:
        self._scenes: deque[Array] = deque(maxlen=_BUFFERS)
        self._noises: deque[Array] = deque(maxlen=_BUFFERS)
        self._stuck: list[Array] = []  # the last scene may be a little short of the frozen picture
        self._moved_at = self._noise_at = 0.0
        self._lately: deque[tuple[float, bool]] = deque()  # each frame's time, and if it was noisy

    def is_frozen(self, pixels: Array, cells: Array, seconds: float) -> bool:
        """Take a picture's grey `pixels`, not averaged, its averaged `cells`, and a steady time."""
        if self._is_new_scene(cells):
            self._scenes.append(cells)
            self._moved_at = seconds
        if self._is_new_noise(pixels):
            self._noises.append(pixels)
            self._noise_at = seconds
        self._lately.append((seconds, seconds - self._noise_at < _REPEAT_SECONDS))
        start = seconds - FROZEN_SECONDS + _ROUNDING
        while self._lately[0][0] < start:
            self._lately.popleft()
        noisy = sum(noisy for _, noisy in self._lately)
        frozen = self._moved_at < start and 2 * noisy < len(self._lately)
        self._stuck = (self._stuck or [cells]) if frozen else []
        return frozen

    def _is_new_scene(self, cells: Array) -> bool:
        return all(
            np.count_nonzero(cv2.absdiff(cells, old) > _MOVED_LEVELS) > _MOVED_SHARE * cells.size
            for old in (*self._scenes, *self._stuck)
        )

    def _is_new_noise(self, pixels: Array) -> bool:
        new = np.ones(pixels.shape, bool)
        for old in self._noises:
            new &= pixels != old
        unclipped = np.count_nonzero((pixels > _UNCLIPPED[0]) & (pixels < _UNCLIPPED[1]))
        return bool(np.count_nonzero(new) > _NOISY_SHARE * unclipped)
