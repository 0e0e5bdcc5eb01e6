"""Whether a vehicle drove by or was parked, from its boxes in a camera that stands still."""

from collections.abc import Sequence

MOVING, PARKED = "moving", "parked"
_SHIFT = 0.15  # of a box's side
_STOP_NS = 60 * 10**9  # longer than a wait at a barrier
_WATCHED_NS = 2 * 10**9  # for which one that never moves must be seen


class Motion:
    """`state` is `PARKED` if it never moved or once stood for a minute; None if too brief."""

    def __init__(self, state: str | None = None) -> None:
        self.state, self._has_stopped = state, state == PARKED
        self._box: Sequence[float] = ()  # where it has stood since `_since_ns`
        self._since_ns = 0

    def add(self, stamp_ns: int, box: Sequence[float] | None) -> None:
        """Take the next box; None while the camera moves, which is noticed only after a moment."""
        if box is None:
            self._box, self.state = (), PARKED if self._has_stopped else None
            return
        if not self._box or _has_moved(self._box, box):
            if self._box and not self._has_stopped:
                self.state = MOVING
            self._box, self._since_ns = box, stamp_ns
        stood_ns = stamp_ns - self._since_ns
        self._has_stopped |= stood_ns >= _STOP_NS
        if self._has_stopped or (self.state is None and stood_ns >= _WATCHED_NS):
            self.state = PARKED


def _has_moved(old: Sequence[float], new: Sequence[float]) -> bool:
    """Two opposite edges must shift, since a vehicle that passes in front shifts one."""
    return any(
        min(abs(new[low] - old[low]), abs(new[high] - old[high])) > _SHIFT * (old[high] - old[low])
        for low, high in ((0, 2), (1, 3))
    )
