"""Leaving a camera's frames unread in DDS while they would only be dropped."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup

_SHUT_SECONDS = 1.0  # at most, so that the camera's rate and health stay known


class FrameGate(MutuallyExclusiveCallbackGroup):
    """The callback group of a subscription whose queue in DDS keeps only the newest message.

    Reading a frame wakes the executor and copies the pixels. While the gate is shut, the
    executor does not wait for that subscription at all.
    """

    def __init__(self, is_wanted: Callable[[], bool]) -> None:
        super().__init__()
        self._is_wanted = is_wanted
        self._stamp_ns: int | None = None
        self._period_ns, self._measured_at, self._was_shut = 0, -_SHUT_SECONDS, False

    def can_execute(self, entity: Any) -> bool:
        """Tell the executor whether to read."""
        shut = time.monotonic() < self._measured_at + _SHUT_SECONDS and not self._is_wanted()
        self._was_shut |= shut
        return not shut and bool(super().can_execute(entity))

    def holds_newer(self, read_at: float) -> bool:
        """Tell whether a frame has probably come since the one that was read at this time."""
        return self._was_shut and time.monotonic() - read_at > self._period_ns / 1e9

    def count_unread(self, stamp_ns: int) -> int:
        """Note a frame that was read, and tell from its stamp how many before it were not."""
        step = 0 if self._stamp_ns is None else stamp_ns - self._stamp_ns
        was_shut, self._was_shut, self._stamp_ns = self._was_shut, False, stamp_ns
        if not 0 < step < 2e9 * _SHUT_SECONDS:
            return 0
        if was_shut:
            return max(round(step / self._period_ns) - 1, 0)
        self._period_ns, self._measured_at = step, time.monotonic()
        return 0
