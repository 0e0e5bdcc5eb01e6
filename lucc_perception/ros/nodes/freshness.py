"""Whether a frame still tells of the present."""

import math
import time

from rclpy.node import Node

STALE_SECONDS = 2.0
_STALL_SECONDS = 1.0  # without a `beat`
_CATCH_UP_SECONDS = 0.5  # in which DDS hands over what came during a stall


class Freshness:
    """Judges stamps by the node's clock. The executor calls `beat` several times a second.

    Simulated time is only as new as the last /clock that the executor has read. After a stall it
    is as old as the frames, and cannot show their age. The time that a frame has taken cannot
    either, since a replay in lock step waits for a slow machine.
    """

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._beat, self._caught_up = math.inf, -math.inf
        self._doubted_ns: int | None = None  # the clock then; DDS may have dropped what followed

    def beat(self) -> None:
        """Note that the executor is running."""
        now = time.monotonic()
        if now - self._beat > _STALL_SECONDS:
            self._caught_up = now + _CATCH_UP_SECONDS
        if now < self._caught_up:
            self._doubted_ns = self._clock.now().nanoseconds
        self._beat = now

    def age(self, stamp_ns: int) -> float:
        """Return the seconds since a stamp; 0 while simulated time has not begun."""
        now_ns = self._clock.now().nanoseconds
        return (now_ns - stamp_ns) / 1e9 if now_ns else 0.0

    def is_stale(self, stamp_ns: int, arrived: float) -> bool:
        """Tell whether a frame is now too old or too far ahead, or its age is unknown."""
        stalled = time.monotonic() - self._beat > _STALL_SECONDS or arrived < self._caught_up
        lagging = stalled or self._clock.now().nanoseconds == self._doubted_ns
        unknown = lagging and self._clock.ros_time_is_active
        return unknown or abs(self.age(stamp_ns)) > STALE_SECONDS
