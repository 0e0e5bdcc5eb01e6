"""`gallery_node`."""

import logging
import queue
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import UInt8MultiArray

from lucc_perception.errors import first_line
from lucc_perception.frames.topics import TRANSPORTS
from lucc_perception.reid.embedder import Embedder
from lucc_perception.reid.search import describe_photo
from lucc_perception.reid.sharing.report import Report
from lucc_perception.reid.sharing.server import MOST_CLIENTS, GalleryServer, Replies
from lucc_perception.reid.sharing.wire import MOST_BYTES
from lucc_perception.reid.tracking.detection import VehicleDetector
from lucc_perception.ros.nodes.diagnostics import log_failure
from lucc_perception.ros.nodes.gallery_link import (
    REPLY_QOS,
    bytes_message,
    gallery_diagnostics,
    link_topics,
)
from lucc_perception.ros.nodes.owned_gallery import OwnedGallery
from lucc_perception.ros.nodes.parameters import Parameters
from lucc_perception.ros.nodes.running import run_node
from lucc_perception.ros.nodes.settings import GalleryNodeSettings

logger = logging.getLogger(__name__)

_REPORT_SECONDS = 1.0
_MOST_WAITING = 256  # requests; a client repeats one that found no room


class GalleryNode(Node):
    """Runs the identity service for `reid_node`s. Requests arrive on the executor, for a worker."""

    def __init__(self) -> None:
        super().__init__("gallery_node")
        self.parameters = Parameters(self, GalleryNodeSettings)
        self.parameters.locked = True
        self._requests_topic, self._replies_prefix = link_topics(
            self, self.parameters.current.gallery_topics
        )
        self._site = self.parameters.current.read_site()
        self._travel_times: dict[tuple[str, str], tuple[float, float]] = {}
        self._camera_names: dict[str, str] = {}
        self._waiting: queue.Queue[bytes] = queue.Queue(_MOST_WAITING)
        self._channels: dict[str, Any] = {}  # the one that was used last comes last
        self._report, self._failure = Report(), ""
        self._owned: OwnedGallery | None = None
        self._stopping = threading.Event()

    def start(self) -> None:
        """Open the gallery and begin to serve."""
        settings = self.parameters.current
        if not settings.gallery:
            logger.warning("gallery is not set, so a restart forgets all vehicles")
        site = self._site and replace(self._site, travel_times=self._travel_times)
        embedder = Embedder(settings, lazy=not settings.answer_queries)
        self._owned = owned = OwnedGallery(self, settings, site)
        owned.start(embedder)
        if settings.answer_queries:
            self._answer_queries(owned, embedder)
        with owned.use() as local:
            server = GalleryServer(
                self.get_fully_qualified_name(),
                local.service,
                embedder,
                self._fit_site,
                lambda: self.get_clock().now().nanoseconds,
                is_volatile=not settings.gallery,
            )
        threading.Thread(target=self._serve, args=(owned, server), daemon=True).start()
        self.create_subscription(UInt8MultiArray, self._requests_topic, self._take, MOST_CLIENTS)
        diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(
            _REPORT_SECONDS,
            lambda: diagnostics.publish(gallery_diagnostics(self, self._report)),
            clock=Clock(clock_type=ClockType.STEADY_TIME),
        )
        logger.info("serving on %s, for the weights %s", self._requests_topic, embedder.weights_id)

    def _answer_queries(self, owned: OwnedGallery, embedder: Embedder) -> None:
        settings = self.parameters.current
        detector = VehicleDetector(settings) if settings.detector else None
        owned.answer_queries(
            lambda photo: describe_photo(photo, embedder, detector),
            lambda: self.parameters.current.match_threshold,
        )

    def _fit_site(self, cameras: Sequence[str]) -> None:
        """Only as nodes join does it become known which topics the site's names stand for."""
        if self._site:
            endings = ("", *(f"/{transport}" for transport in TRANSPORTS))
            self._camera_names |= {one + end: one for one in cameras for end in endings}
            self._travel_times.clear()
            self._travel_times.update(self._site.renamed(self._camera_names).travel_times)

    def _take(self, message: UInt8MultiArray) -> None:
        with suppress(queue.Full):
            # One byte too many is enough to refuse it.
            self._waiting.put_nowait(message.data[: MOST_BYTES + 1].tobytes())

    def _serve(self, owned: OwnedGallery, server: GalleryServer) -> None:
        while not self._stopping.is_set():
            messages = []
            with suppress(queue.Empty):
                messages.append(self._waiting.get(timeout=_REPORT_SECONDS))
            messages += [self._waiting.get() for _ in range(self._waiting.qsize())]
            try:
                with owned.use() as local:
                    local.service.match_threshold = self.parameters.current.match_threshold
                    replies, events = server.handle(messages)
                    owned.announce(events)
                    self._send(replies)
                self._failure = ""
            except Exception as error:  # the clients keep their observations until it is mended
                if self._stopping.is_set():
                    return
                if first_line(error) != self._failure:
                    log_failure(self, error)
                self._failure = first_line(error)
                replies, events = server.fail(messages, self._failure)
                owned.announce(events)
                self._send(replies)
            self._report = self._findings(owned, server.report())

    def _send(self, replies: Replies) -> None:
        for channel, data in replies:
            self._channels[channel] = self._channels.pop(channel, None) or self.create_publisher(
                UInt8MultiArray, self._replies_prefix + channel, REPLY_QOS
            )
            self._channels[channel].publish(bytes_message(data))
            if len(self._channels) > MOST_CLIENTS:
                self.destroy_publisher(self._channels.pop(next(iter(self._channels))))

    def _findings(self, owned: OwnedGallery, report: Report) -> Report:
        report.errors.extend(filter(None, [self._failure]))
        report.warnings.extend(x for x in owned.warnings if x != self._failure)
        named = {camera for link in self._travel_times for camera in link}
        if unknown := sorted(named - set(self._camera_names.values())):
            report.warnings.append(f"the site names {', '.join(unknown)}, which no node has")
        return report

    def close_gallery(self) -> None:
        """Stop serving. The clients' tracks stay open, for the next start to carry on with."""
        self._stopping.set()
        if self._owned:
            self._owned.close()


def main() -> None:
    """Run the node."""
    run_node(GalleryNode, GalleryNode.start, GalleryNode.close_gallery)
