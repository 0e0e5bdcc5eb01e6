"""Playing cameras to running nodes, and timing each frame from publish to receive."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from sensor_msgs.msg import Image

from lucc_perception.ros.messages.common import header_of
from lucc_perception.ros.replay.player import RECEIPTS, Player


def camera_topics(count: int) -> list[str]:
    """Name some cameras."""
    return [f"/camera{number}/image_raw" for number in range(count)]


class Receipt(NamedTuple):
    """A node's answer to a frame."""

    topic: str
    at: float
    age: float  # seconds since the frame was sent


class Traffic:
    """`answers[job]` holds what has come from a node, in order."""

    def __init__(self, player: Player, topics: Sequence[str]) -> None:
        self._player = player
        self._publishers = [player.node.create_publisher(Image, topic, 1) for topic in topics]
        self.answers: dict[str, list[Receipt]] = defaultdict(list)
        for topic, (output, kind) in itertools.product(topics, RECEIPTS.items()):
            note = partial(self._note, output.split("/")[0], topic)
            player.node.create_subscription(kind, f"{topic}/{output}", note, 10)

    def _note(self, job: str, topic: str, message: Any) -> None:
        now = time.monotonic()
        self.answers[job].append(Receipt(topic, now, now - float(message.header.frame_id)))

    def send(self, camera: int, message: Image, stamp_ns: int) -> None:
        """Publish a frame. The stamp is the footage's, so `frame_id` carries the time sent."""
        message.header = header_of(stamp_ns, repr(time.monotonic()))
        self._publishers[camera].publish(message)

    def flood(
        self, frame_at: Callable[[int, int], tuple[Image, int]], rate: float, seconds: float
    ) -> Iterator[int]:
        """Publish `frame_at(camera, tick)` on all cameras, and yield each tick."""
        start, tick = time.monotonic(), 0
        while time.monotonic() < start + seconds:
            for camera in range(len(self._publishers)):
                self.send(camera, *frame_at(camera, tick))
            yield tick
            tick += 1
            self._player.spin_until(
                lambda: False, max(start + tick / rate - time.monotonic(), 0.002)
            )
