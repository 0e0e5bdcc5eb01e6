"""Telling a picture that has frozen from a working camera's view of a still scene."""

from collections import deque

import cv2
import numpy as np

from lucc_perception.arrays import Array

FROZEN_SECONDS = 2.0
_BUFFERS = 8  # a stalled driver may go round this many old pictures
_MOVED_LEVELS, _MOVED_SHARE = 6, 0.015  # over an encoder's ripple
_TEXT_SHARE = 0.1  # of the rows
_PLAIN_SHARE, _NOISY_SHARE = 0.25, 0.03  # of the pixels, and of those
_TO_LIVE, _TO_THAW = 0.5, 0.75  # shares of the frames that must be noisy
_TILES = (9, 7)
_UNCLIPPED = (20, 250)
_REPEAT_SECONDS = 0.09  # a recorder pads a slow camera by repeating its pictures
_ROUNDING = 1e-6


class FreezeWatch:
    """A working camera shows a new scene now and then, or new noise most of the time.

    An encoder that is fed one picture also changes pixels, but mostly in fine detail, at keyframes,
    and back to values that they have had. Noise is new in plain areas too, all over the picture.
    """

    def __init__(self) -> None:
        self._scenes: deque[Array] = deque(maxlen=_BUFFERS)
        self._noises: deque[Array] = deque(maxlen=_BUFFERS)
        self._stuck: list[Array] = []  # the last scene may be a little short of the frozen picture
        self._moved_at = self._noise_at = 0.0
        self._lately: deque[tuple[float, bool]] = deque()  # each frame's time, and if it was noisy
        self._noisy = 0  # how many of those were

    def is_frozen(self, pixels: Array, cells: Array, seconds: float) -> bool:
        """Take a picture's grey `pixels`, not averaged, its averaged `cells`, and a steady time."""
        if self._is_new_scene(cells):
            self._scenes.append(cells)
            self._noises.append(pixels)  # or its first repeat would pass for new noise
            self._moved_at = seconds
        elif self._is_new_noise(pixels):
            self._noises.append(pixels)
            self._noise_at = seconds
        is_noisy = seconds - self._noise_at < _REPEAT_SECONDS
        self._lately.append((seconds, is_noisy))
        self._noisy += is_noisy
        start = seconds - FROZEN_SECONDS + _ROUNDING
        while self._lately[0][0] < start:
            self._noisy -= self._lately.popleft()[1]
        needed = _TO_THAW if self._stuck else _TO_LIVE
        frozen = self._moved_at < start and self._noisy < needed * len(self._lately)
        self._stuck = (self._stuck or [cells]) if frozen else []
        return frozen

    def _is_new_scene(self, cells: Array) -> bool:
        return all(_has_moved(cells, old) for old in (*self._stuck, *reversed(self._scenes)))

    def _is_new_noise(self, pixels: Array) -> bool:
        plain = _plain_pixels(pixels)
        new = plain.copy()
        for old in self._noises:
            new &= pixels != old
        plain_shares, new_shares = (
            cv2.resize(np.negative(one.view(np.uint8)), _TILES, interpolation=cv2.INTER_AREA)
            for one in (plain, new)
        )
        judged = plain_shares > 255 * _PLAIN_SHARE / 2
        noisy = new_shares[judged] > _NOISY_SHARE * plain_shares[judged]
        return bool(2 * np.count_nonzero(noisy) > len(noisy))


def _has_moved(cells: Array, old: Array) -> bool:
    """The busiest rows do not count, since they may be a clock or a ticker."""
    moved, least = cv2.absdiff(cells, old) > _MOVED_LEVELS, _MOVED_SHARE * cells.size
    if not least < (count := np.count_nonzero(moved)) <= least + _TEXT_SHARE * cells.size:
        return bool(count > least)
    return bool(np.sort(moved.sum(1))[: -round(_TEXT_SHARE * len(cells))].sum() > least)


def _plain_pixels(pixels: Array) -> Array:
    """Return the smoothest of the pixels that are neither crushed nor burnt out."""
    unclipped = (pixels > _UNCLIPPED[0]) & (pixels < _UNCLIPPED[1])
    detail = cv2.boxFilter(cv2.absdiff(pixels, np.roll(pixels, 1, 1)), -1, (9, 3), normalize=False)
    counts = cv2.calcHist([detail], [0], unclipped.view(np.uint8), [256], [0, 256]).cumsum()
    return np.asarray(unclipped & (detail <= int(counts.searchsorted(_PLAIN_SHARE * counts[-1]))))
