"""One camera of a rig: its input, its calibration, its output topics and its health."""

import time
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node
from rclpy.publisher import PublisherEventCallbacks
from rclpy.qos import QoSProfile

from lucc_perception.errors import FrameError
from lucc_perception.frames.decoder import Picture
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.topics import camera_of
from lucc_perception.geometry.resizing import size_of
from lucc_perception.ros.messages.common import header_of
from lucc_perception.ros.nodes.calibration import LiveCalibration, Transforms
from lucc_perception.ros.nodes.diagnostics import CameraHealth
from lucc_perception.ros.nodes.feed import Feed
from lucc_perception.ros.nodes.freshness import STALE_SECONDS, Freshness
from lucc_perception.ros.nodes.gate import FrameGate
from lucc_perception.ros.nodes.job import Answer, Arrival, Job
from lucc_perception.ros.nodes.mailbox import Mailbox
from lucc_perception.ros.nodes.settings import NodeSettings

_BACKLOG_BYTES = 70_000_000  # in a node
# The executor goes through every event handler each time that a frame wakes it.
_NO_EVENTS = PublisherEventCallbacks(use_default_callbacks=False)


class Waiting(NamedTuple):
    """A picture on its way to the worker."""

    picture: Picture
    companion: Any
    arrived: float


class LiveCamera:
    """`prepare` runs on the worker, `publish` on the thread behind it, all else on the executor."""

    def __init__(self, node: Node, topic: str, job: Job[Any], transforms: Transforms) -> None:
        self.topic, self.name = topic, camera_of(topic)
        self._node, self._job = node, job
        self.health, self._freshness = CameraHealth(), Freshness(node)
        self._calibration = LiveCalibration(node, topic, transforms, self.health.count_info)
        self._needs_tf = job.cameras.named(self.name).ground is None
        if self._needs_tf:
            transforms.listen()
        self._publishers = {
            output: node.create_publisher(
                kind, f"{self.name}/{output}", QoSProfile(depth=2), event_callbacks=_NO_EVENTS
            )
            for output, kind in job.outputs.items()
        }
        self._feed: Feed | None = None
        self._no_geometry: str | None = None
        self._backlog = 0  # until the frames' size is known

    def start(
        self,
        companion: tuple[str, Collection[str]] | None,
        mailbox: Mailbox["LiveCamera", Waiting],
        share: float,
    ) -> None:
        """Subscribe, and put each picture into the mailbox, with a `share` of its memory."""
        self._backlog_bytes = int(share * _BACKLOG_BYTES)
        gate = self._gate = FrameGate(lambda: mailbox.wants(self))

        def deliver(picture: Picture, message: Any) -> None:
            age = self._freshness.age(picture.stamp_ns)
            stale = abs(age) > STALE_SECONDS
            waiting = Waiting(picture, message, time.monotonic())
            dropped = mailbox.put(self, waiting, self._backlog)
            self.health.count_arrival(
                dropped, age if stale else None, gate.count_unread(picture.stamp_ns)
            )

        lost = self.health.count_lost
        self._feed = Feed(self._node, self.topic, companion, deliver, self._skip, lost, gate)

    def is_outdated(self, waiting: Waiting) -> bool:
        """Tell whether a newer frame lies unread in DDS."""
        return self._gate.holds_newer(waiting.arrived)

    def refresh(self) -> None:
        """Follow the publishers, which may come, go or change. Call it several times a second."""
        self._freshness.beat()
        if self._feed:
            self._calibration.refresh()
            for subscription in self._feed.subscriptions:
                subscription.refresh()

    def stop(self) -> None:
        """Unsubscribe from the frames."""
        for subscription in self._feed.subscriptions if self._feed else ():
            subscription.close()
        self._feed = None

    def close(self) -> None:
        """Withdraw the output topics."""
        self._calibration.subscription.close()
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _wanted(self) -> list[str]:
        return [name for name, pub in self._publishers.items() if pub.get_subscription_count()]

    def _skip(self, error: FrameError) -> None:
        if self.health.count_broken(str(error)):
            self._node.get_logger().warning(f"{self.topic}: skipped a frame: {error}")

    def prepare(self, waiting: Waiting, settings: NodeSettings) -> Arrival | None:
        """Decode and calibrate a picture; None if it is broken, or nobody needs it."""
        picture, wanted = waiting.picture, self._wanted()
        if self._job.needs_listeners and not wanted:
            self.health.note_findings((), (), {})
            return None
        header = header_of(picture.stamp_ns, picture.frame_id)
        published = self._calibration.at(header, settings.ground_frame if self._needs_tf else None)
        view = self._job.cameras.named(self.name, published)
        try:
            image = picture.bgr()
            view.ignored(size_of(image))  # a frame that misfits its mask must not fail the batch
        except FrameError as error:
            self._skip(error)
            return None
        self._backlog = min(self._job.backlog, self._backlog_bytes // image.nbytes)
        frame = Frame(
            image,
            self.name,
            stamp_ns=picture.stamp_ns,
            topic=self.topic,
            view=view,
            smeared=picture.is_smeared(),
        )
        return Arrival(frame, header, wanted, waiting.companion)

    def _send(self, waiting: Waiting, answer: Answer) -> bool:
        """Publish, and tell whether as stale. A stall may come before any one of the messages."""

        def if_stale() -> Callable[[], Mapping[str, Any]] | None:
            stale = self._freshness.is_stale(waiting.picture.stamp_ns, waiting.arrived)
            return answer.if_stale if stale else None

        instead = if_stale()
        messages = (instead or answer.messages)()
        for output in list(messages):
            if not instead and (instead := if_stale()):
                messages = instead()
            if output in messages:
                self._publishers[output].publish(messages[output])
        return instead is not None

    def publish(self, waiting: Waiting, answer: Answer, pipeline_seconds: float) -> None:
        """Send a frame's messages, and keep what it showed for the diagnostics."""
        stale, problem = self._send(waiting, answer), None
        if answer.no_geometry and set(self._wanted()) & set(self._job.in_metres):
            problem = f"no geometry: {answer.no_geometry}"
            if problem != self._no_geometry:
                self._node.get_logger().warning(f"{self.topic}: {problem}")
        self._no_geometry, warnings = problem, [*answer.warnings, *filter(None, [problem])]
        warnings += ["stale results, which clear no costmap"] * stale
        self.health.note_findings(answer.errors, warnings, answer.values)
        latency = time.monotonic() - waiting.arrived  # first, so that it never exceeds the age
        age = self._freshness.age(waiting.picture.stamp_ns)
        self.health.count_result(pipeline_seconds, latency, age)

    def status(self, node_name: str) -> DiagnosticStatus:
        """Report on a camera that has been started."""
        assert self._feed is not None
        job = self._job
        cautions = list(dict.fromkeys(model.warning for model in job.models if model.warning))
        status = self.health.status(self._feed.problem, not self._wanted(), cautions, job.backend)
        status.name, status.hardware_id = f"{node_name}: {self.topic}", self.topic
        status.message = f"{self.topic}: {status.message}"
        return status
