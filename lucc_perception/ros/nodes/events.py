"""`reid/events`."""

import json
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Set

import rclpy
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from lucc_perception.reid.presence import Event

# A Fast DDS reader that is sent more than 5,000 at once loses some for good.
KEPT_EVENTS, KEPT_MERGES = 1000, 4000
_FLUSH = Duration(seconds=0.1)
_LONGEST_LIFESPAN = 2**31 - 2  # seconds, in DDS
_GRACE_SECONDS = 1.0  # an event is published a moment after its sighting is stored
IsStored = Callable[[Event], bool]


class _Writer:
    """A publisher, and what late subscribers can still get from it."""

    def __init__(self, node: Node, depth: int, lifespan: float = math.inf) -> None:
        self._node, self._lifespan = node, lifespan
        self._qos = QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        if math.isfinite(lifespan):
            self._qos.lifespan = Duration(seconds=lifespan)
        self._kept: deque[tuple[float, Event]] = deque(maxlen=depth)  # with when each runs out
        self._publisher = node.create_publisher(String, "reid/events", self._qos)

    def publish(self, event: Event) -> None:
        self._kept.append((time.monotonic() + self._lifespan, event))
        self._publisher.publish(String(data=json.dumps(event)))

    def drop_erased(self, is_stored: IsStored, suspects: Set[int]) -> list[Event]:
        """DDS takes back no single message, so drop all for one. Return the others, if so."""
        soon = time.monotonic() + _GRACE_SECONDS
        if all(is_stored(x) for end, x in self._kept if end > soon and x["identity"] in suspects):
            return []
        others = [event for _, event in self._kept if is_stored(event)]
        self._kept.clear()
        self.close()
        self._publisher = self._node.create_publisher(String, "reid/events", self._qos)
        return others

    def close(self) -> None:
        self._publisher.wait_for_all_acked(_FLUSH)
        self._node.destroy_publisher(self._publisher)


class EventPublisher:
    """Merges have a writer of their own, so that traffic cannot push them out of its history.

    DDS lets arrivals and departures run out with their sightings, after `retention_s`.
    """

    def __init__(self, node: Node, retention_s: float = 0) -> None:
        has_lifespans = "zenoh" not in rclpy.get_rmw_implementation_identifier()
        runs_out = has_lifespans and 0 < retention_s < _LONGEST_LIFESPAN
        self._traffic = _Writer(node, KEPT_EVENTS, retention_s if runs_out else math.inf)
        self._merges = _Writer(node, KEPT_MERGES)
        self._has_retention = retention_s > 0
        self._suspects: set[int] = set()  # the numbers whose kept events may be of erased sightings

    def publish(self, events: Iterable[Event]) -> None:
        """Send events that have been committed."""
        for event in events:
            (self._merges if event["event"] == "merged" else self._traffic).publish(event)
            if self._has_retention and event["event"] == "left":
                self._suspects.add(event["identity"])  # a silent node's may outlast its sighting

    def note_erasure(self, identities: Set[int]) -> None:
        """Have `drop_erased` look up the events of these numbers."""
        self._suspects |= identities

    def drop_erased(self, is_stored: IsStored) -> None:
        """Keep what has been erased from late subscribers."""
        suspects, self._suspects = self._suspects, set()
        if suspects:
            # To hear of a merge twice does no harm, but an arrival would be counted twice.
            self._traffic.drop_erased(is_stored, suspects)
            self.publish(self._merges.drop_erased(is_stored, suspects))

    def close(self) -> None:
        """Let the last events get out, and withdraw the topic."""
        self._traffic.close()
        self._merges.close()
