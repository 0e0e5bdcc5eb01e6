"""Telling when a camera shows nothing, or nothing new, so that a clear road would be a lie."""

import zlib
from collections import Counter, deque

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.frames.clock import FrameClock
from lucc_perception.frames.frame import Frame
from lucc_perception.geometry.resizing import resize_image, resize_mask

FROZEN_SECONDS = 2.0
_BUFFERS = 8  # a stalled driver may go round this many old pictures
_GRID = (126, 70)  # coarse enough to average out a sensor's noise
_BLACK, _WHITE = 14, 245
_LIT_SHARE, _BURNT_SHARE = 0.01, 0.85
_EDGE, _EDGE_SHARE = 3.0, 0.004


def blindness(image: Array, ignored: Array | None = None) -> str | None:
    """Return "black", "blinded" or "covered", or None for a camera that sees.

    `ignored` is true, at any resolution, where the picture does not count.
    """
    grey = cv2.cvtColor(resize_image(image, _GRID), cv2.COLOR_BGR2GRAY).astype(np.float32)
    # A difference of two blurs answers to things, but not to noise or to a glow through tape.
    fine = cv2.GaussianBlur(grey, (0, 0), 0.8)
    edges = np.abs(fine - cv2.GaussianBlur(fine, (0, 0), 1.2))
    if ignored is not None:
        watched = ~resize_mask(ignored, _GRID)
        grey, edges = grey[watched], edges[watched]
    if np.mean(grey > _BLACK) < _LIT_SHARE:
        return "black"
    if np.mean(grey > _WHITE) > _BURNT_SHARE:
        return "blinded"
    return "covered" if np.mean(edges > _EDGE) < _EDGE_SHARE else None


class FreezeWatch:
    """Notices a camera that sends one picture, or the same few, over and over."""

    def __init__(self) -> None:
        # The checksums of each recent picture: of some rows, and of all if it was read whole.
        self._recent: deque[tuple[int, int | None]] = deque(maxlen=_BUFFERS)
        self._since = 0.0

    def is_frozen(self, image: Array, seconds: float) -> bool:
        """Take a camera's next picture and its time on a steady clock."""
        sample = zlib.crc32(image[:: max(len(image) // 16, 1)].tobytes())
        alike = {whole for rows, whole in self._recent if rows == sample}
        # Only a picture that looks like an old one is worth reading whole.
        checksum = zlib.crc32(np.ascontiguousarray(image).data) if alike else None
        if checksum not in alike:
            self._recent.append((sample, checksum))
            if alike != {None}:
                self._since = seconds
        return seconds - self._since >= FROZEN_SECONDS - 1e-6


class SightWatch:
    """Both checks on one camera: `blind` and `frozen` are of its latest frame."""

    def __init__(self) -> None:
        self._clock, self._freeze = FrameClock(), FreezeWatch()
        self.blind: str | None = None
        self.frozen = False
        self.faults: Counter[str] = Counter()  # frames, by what was wrong with them

    def check(self, frame: Frame) -> None:
        """Take the camera's next frame."""
        self._clock.tick(frame.stamp_ns or 0)
        self.blind = blindness(frame.image)
        self.frozen = self._freeze.is_frozen(frame.image, self._clock.seconds)
        if self.blind or self.frozen:
            self.faults[self.blind or "frozen"] += 1
