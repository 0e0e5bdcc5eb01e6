"""Telling when a camera shows nothing, or nothing new, so that a clear road would be a lie."""

from collections import Counter
from functools import cached_property

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.frames.clock import FrameClock
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.freezing import FreezeWatch
from lucc_perception.frames.made_up import made_up_cells
from lucc_perception.geometry.resizing import resize_mask

_SAMPLE = (504, 140)
_ROWS = (63, 140)  # fine enough downwards for a thin streak
_GRID = (126, 70)  # coarse enough to average out a sensor's noise
_BLACK, _WHITE = 14, 245
_LIT_SHARE, _BURNT_SHARE = 0.01, 0.85
_EDGE, _EDGE_SHARE = 3.0, 0.004
_NIGHT = 24  # up to this, a real picture can be one grey
_CARD_LEVELS, _CARD_SHARE = 5, 0.78


class Sample:
    """A BGR picture in grey, at one size whatever its own, for all the checks.

    `ignored` is true, at any resolution, where the picture does not count.
    """

    def __init__(self, image: Array, ignored: Array | None = None) -> None:
        # Picking pixels keeps their noise, and reads little of a large frame.
        picked = cv2.resize(image, _SAMPLE, interpolation=cv2.INTER_NEAREST)
        grey = cv2.cvtColor(picked, cv2.COLOR_BGR2GRAY)
        self._ignored = ignored
        self._rows = cv2.resize(grey, _ROWS)
        self._cells = cv2.resize(cv2.resize(grey, None, fx=0.5, fy=0.5), _GRID)
        self.pixels = self._watched(np.ascontiguousarray(grey[::2, ::2]))
        self.cells = self._watched(self._cells)

    def _watched(self, values: Array) -> Array:
        if self._ignored is None:
            return values
        return np.asarray(values * ~resize_mask(self._ignored, values.shape[::-1]))

    @cached_property
    def blind(self) -> str | None:
        """Return "black", "blinded", "covered" or "blank", or None for a camera that sees."""
        # A difference of two blurs answers to things, but not to noise or to a glow through tape.
        fine = cv2.GaussianBlur(self._cells.astype(np.float32), (0, 0), 0.8)
        grey, edges = self._cells, np.abs(fine - cv2.GaussianBlur(fine, (0, 0), 1.2))
        if self._ignored is not None:
            watched = ~resize_mask(self._ignored, _GRID)
            grey, edges = grey[watched], edges[watched]
        shares = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel() / grey.size
        if shares[_BLACK + 1 :].sum() < _LIT_SHARE:
            return "black"
        if shares[_WHITE + 1 :].sum() > _BURNT_SHARE:
            return "blinded"
        if np.count_nonzero(edges > _EDGE) < _EDGE_SHARE * edges.size:
            return "covered"
        # A recorder's card is a few lines of text, or a logo on one colour.
        one_colour = np.convolve(shares[_NIGHT + 1 : _WHITE + 1], np.ones(_CARD_LEVELS)).max()
        steps = cv2.absdiff(self._cells[:, 1:], self._cells[:, :-1]).max(1)
        is_bare = np.count_nonzero(steps < _CARD_LEVELS) > _CARD_SHARE * len(steps)
        is_bare &= shares[: _NIGHT + 1].sum() < 0.5
        return "blank" if is_bare or one_colour > _CARD_SHARE else None

    @cached_property
    def made_up(self) -> Array:
        """Return true, at a resolution of its own, on a decoder's streaks and fills."""
        return made_up_cells(self._rows)


class SightWatch:
    """Follows one camera: `blind` and `frozen` are of its latest frame."""

    def __init__(self) -> None:
        self._clock, self._freeze = FrameClock(), FreezeWatch()
        self.blind: str | None = None
        self.frozen = False
        self.faults: Counter[str] = Counter()  # frames, by what was wrong with them

    def check(self, frame: Frame, ignored: Array | None = None) -> Sample:
        """Take the camera's next frame, and return its sample."""
        self._clock.tick(frame.stamp_ns or 0)
        sample = Sample(frame.image, ignored)
        frozen = self._freeze.is_frozen(sample.pixels, sample.cells, self._clock.seconds)
        self.blind, self.frozen = sample.blind, frozen and not sample.blind
        if self.blind or self.frozen:
            self.faults[self.blind or "frozen"] += 1
        return sample
