"""Which cameras' stamps can be compared, once a clock has stepped back."""

import itertools
from collections import defaultdict

from lucc_perception.frames.clock import FrameClock

_AGREEING_NS = 500_000_000


class Eras:
    """Stamps compare only within an era. A camera whose clock never steps back stays in era 0.

    One that does begins an era of its own, and leaves that once its stamps agree with another
    camera's: when its clock is right again, or the others follow, as they do when a bag loops.
    """

    def __init__(self) -> None:
        self._clocks: dict[str, FrameClock] = defaultdict(FrameClock)
        self._eras: dict[str, int] = {}
        self._numbers = itertools.count(1)
        self._last: tuple[str, int] | None = None  # the camera that reported last, and its stamp

    def of(self, camera: str) -> int:
        """Return the era of a camera's latest stamp."""
        return self._eras.get(camera, 0)

    def tick(self, camera: str, stamp_ns: int) -> None:
        """Take the stamps of all cameras, as they come."""
        self._clocks[camera].tick(stamp_ns)
        if self._clocks[camera].rewound:
            self._eras[camera] = next(self._numbers)
        if self._last and abs(stamp_ns - self._last[1]) <= _AGREEING_NS:
            other = self._last[0]
            self._eras[camera] = self._eras[other] = min(self.of(camera), self.of(other))
        self._last = camera, stamp_ns
