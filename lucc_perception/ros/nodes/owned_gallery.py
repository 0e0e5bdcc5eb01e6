"""What a node does that owns the gallery: decisions, events, queries and retention."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from rclpy.node import Node

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError, first_line
from lucc_perception.reid.embedder import Appearance, Embedder
from lucc_perception.reid.identities import LocalIdentities
from lucc_perception.reid.observation import Answer, Observation
from lucc_perception.reid.presence import Event, Presence, departures, merged
from lucc_perception.reid.search import search
from lucc_perception.reid.settings import GallerySettings
from lucc_perception.reid.site import Site
from lucc_perception.ros.nodes.events import KEPT_MERGES, EventPublisher
from lucc_perception.ros.nodes.queries import QueryDesk

logger = logging.getLogger(__name__)

TOP = 5  # identities in an answer
_MAINTAIN_SECONDS = 1.0


class OwnedGallery:
    """`Identities` that any thread may use, and close while another is busy in the networks.

    Attributes:
        warnings: The gallery's, for diagnostics.

    """

    is_reachable = True

    def __init__(self, node: Node, settings: GallerySettings, site: Site | None) -> None:
        self._node, self._lock, self._closed = node, threading.RLock(), threading.Event()
        self._presence = Presence()
        self._failure: Exception | None = None
        self.warnings: Sequence[str] = ()
        self._resources = ExitStack()
        self._local = LocalIdentities(settings, site)
        self._events = EventPublisher(node, 86400 * settings.retention_days)
        self._local.gallery.on_erasure = self._events.note_erasure
        self._resources.callback(self._events.close)
        self._resources.callback(self._local.close)

    @contextmanager
    def use(self) -> Iterator[LocalIdentities]:
        """Have the gallery to oneself. A failure of its upkeep is raised here, once."""
        with self._lock:
            failure, self._failure = self._failure, None
            if failure or self._closed.is_set():
                raise failure or LuccError("the gallery is closed")
            yield self._local

    def start(self, embedder: Embedder) -> None:
        """Load the gallery, publish its merges for late subscribers, and begin its upkeep."""
        with self.use() as local:
            local.start(embedder)
            local.service.maintain()  # what ran out meanwhile is never published
            aliases = sorted(local.gallery.aliases().items())[-KEPT_MERGES:]
            self.announce(merged(*pair) for pair in aliases)
        threading.Thread(target=self._maintain, name="upkeep", daemon=True).start()

    def answer_queries(
        self, describe: Callable[[Array], Appearance], match_threshold: Callable[[], float]
    ) -> None:
        """Begin to answer. The gallery is not held while `describe` looks at a photo."""

        def look_up(photo: Array) -> list[dict[str, Any]]:
            appearance = describe(photo)
            with self._lock:
                return search(self._local.gallery, appearance, match_threshold(), TOP)

        with self.use():
            self._resources.callback(QueryDesk(self._node, look_up).close)

    def observe(self, observations: Sequence[Observation], match_threshold: float) -> list[Answer]:
        """Decide for this node's own cameras, and announce what follows."""
        with self._lock:
            if self._closed.is_set():
                return []
            try:
                with self.use() as local:
                    answers = local.observe(observations, match_threshold)
            except BaseException:
                self._lose_tracks()
                raise
            self.announce(self._presence.follow(observations, answers))
            return answers

    def announce(self, events: Iterable[Event]) -> None:
        """Publish events, unless it has been closed."""
        with self._lock:
            if not self._closed.is_set():
                self._events.publish(events)

    def _lose_tracks(self) -> None:
        """After an error the service has forgotten them, so nothing else would end them."""
        lost, self._presence = self._presence, Presence()
        self.announce(departures(lost))

    def _is_stored(self, event: Event) -> bool:
        gallery, identity = self._local.gallery, event["identity"]
        if event["event"] == "merged":
            return bool(gallery.standing_for(identity))
        return bool(gallery.sighting_at(identity, event["camera"], event["first_ns"]))

    def _maintain(self) -> None:
        while not self._closed.wait(_MAINTAIN_SECONDS):
            with self._lock:
                if self._closed.is_set():
                    return
                try:
                    self.announce(self._presence.wait(self._presence.stays, _MAINTAIN_SECONDS))
                    self._local.service.maintain()
                    self._events.drop_erased(self._is_stored)
                    self.warnings = self._local.gallery.warnings()
                except Exception as error:  # it belongs to the thread that uses the gallery
                    if self.warnings != [first_line(error)]:
                        logger.warning("%s", first_line(error))
                    self._failure, self.warnings = error, [first_line(error)]
                    self._lose_tracks()

    def close(self) -> None:
        """End the tracks of this node's own cameras, and close the file."""
        self._local.gallery.interrupt()  # a start may hold the lock for hours
        with self._lock, self._resources:
            try:
                if farewells := [Observation(camera, 0) for camera in self._presence.stays]:
                    self.observe(farewells, self._local.service.match_threshold)
            finally:
                self._closed.set()
