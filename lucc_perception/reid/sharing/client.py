"""A pipeline's side of a shared gallery."""

import logging
import math
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from lucc_perception.reid.embedder import Embedder
from lucc_perception.reid.observation import Answer, Assignment, Observation
from lucc_perception.reid.presence import Presence
from lucc_perception.reid.sharing import wire
from lucc_perception.reid.sharing.outbox import Outbox
from lucc_perception.reid.sharing.report import REMEMBERED_SECONDS, Report, clock_warnings
from lucc_perception.reid.views import ENOUGH_CROPS

logger = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.5
_SLOWEST_LINK = 100_000  # bytes a second: a repeat must not overtake a request on its way
_FLUSH_SECONDS = 0.7


class GalleryClient:
    """`Identities` from a `GalleryServer`, over a link that may lose, repeat and delay messages.

    One request is under way at a time, and is repeated until it is answered. Give every reply to
    `receive`, and call `poll` several times a second; any thread may.

    Args:
        node: Its name in the server's reports.
        cameras: All that it will observe.
        send: Hands a request to the link.
        queue_bytes: How much may wait.
        patience: Seconds for which `observe` waits for a decision. With less than the round trip,
            a vehicle gets its identity a frame later.
        clock_ns: The clock that stamps the frames; 0 while that is unknown.
        now: Seconds on a steady clock.

    """

    def __init__(
        self,
        node: str,
        cameras: Sequence[str],
        send: Callable[[bytes], None],
        queue_bytes: int,
        patience: float,
        clock_ns: Callable[[], int] = time.time_ns,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._node, self._cameras, self._send = node, tuple(cameras), send
        self._patience, self._clock_ns, self._now = patience, clock_ns, now
        self._sender, self._weights = uuid.uuid4().hex, ""
        self._changed = threading.Condition()
        self._outbox, self._closed = Outbox(queue_bytes), False
        self._flying: wire.Contents | None = None
        self._sequence, self._flying_since, self._send_at = 0, 0.0, -math.inf
        self._answers: list[Answer] = []
        # The live tracks as the server has acknowledged them, for a server that starts anew.
        self._presence, self._must_resume = Presence(), False
        self._looks: dict[tuple[str, int], list[wire.Look]] = {}
        self._applied: wire.Reply | None = None  # the latest reply that applied a request
        self._highest_number, self._withholds = 0, False
        self._server: wire.Reply | None = None  # its latest
        self._heard_at = self._applied_at = self._dropped_at = self._rival_at = -math.inf
        self._rival: wire.Reply | None = None  # the first of another server
        self._dropped, self._drop_reason, self._rival_since, self._clock_ahead_s = 0, "", 0.0, 0.0

    @property
    def is_reachable(self) -> bool:
        """Tell whether the server has lately applied a request."""
        return self._now() - self._applied_at < wire.SILENT_SECONDS

    @property
    def waiting(self) -> int:
        """Return how many observations the server has yet to acknowledge."""
        with self._changed:
            return len(self._outbox) + (len(self._flying.observations) if self._flying else 0)

    def start(self, embedder: Embedder) -> None:
        """Begin to call the server."""
        self._weights = embedder.weights_id
        self.poll()

    def observe(self, observations: Sequence[Observation], _: float = 0) -> list[Answer]:
        """Queue observations, and return the assignments that have come since the last call."""
        packed = list(map(wire.PackedObservation.of, observations))
        with self._changed:
            if self._closed:
                return []
            self._queue(packed)
            if self.is_reachable and any(seen.look for one in packed for seen in one.visible):
                # Counted from the oldest request, so that a cut link holds up only one frame.
                left = self._flying_since + self._patience - self._now()
                self._changed.wait_for(lambda: not self.waiting, left)
            self._withhold_numbers()
            answers, self._answers = self._answers, []
        return answers

    def _withhold_numbers(self) -> None:
        """A gallery without a file may have restarted unheard, and be giving out our numbers."""
        withholds = bool(self._applied and self._applied.is_volatile and not self.is_reachable)
        if withholds != self._withholds or (withholds and self._answers):
            self._withholds = withholds
            self._answers += [
                Assignment(one.camera, one.track, None if withholds else one.identity)
                for one in self._presence
                if one.identity
            ]

    def close(self) -> None:
        """End every track, and wait a moment for the server to take what is left."""
        with self._changed:
            if self._closed or not self._weights:
                self._closed = True
                return
            self._closed = True
            self._outbox.note_loss()
            self._queue([wire.PackedObservation(camera, 0) for camera in self._cameras])
            if self.is_reachable:
                self._changed.wait_for(lambda: not self.waiting, _FLUSH_SECONDS)
            if self.waiting:
                logger.warning("stopping with %d observations unacknowledged", self.waiting)

    def _queue(self, observations: Sequence[wire.PackedObservation]) -> None:
        if dropped := sum(map(self._outbox.put, observations)):
            self._count_dropped(dropped, "the queue overflowed; raise gallery_queue_mb")
        self.poll()

    def _count_dropped(self, count: int, reason: str) -> None:
        if self._now() - self._dropped_at > REMEMBERED_SECONDS:
            logger.warning("observations for the gallery are being dropped: %s", reason)
        self._dropped += count
        self._dropped_at, self._drop_reason = self._now(), reason

    def poll(self) -> None:
        """Send the next request, a repeat or a heartbeat, if one is due."""
        with self._changed:
            now = self._now()
            if self._flying is None and (self._outbox or (now >= self._send_at and self._is_on())):
                observations = self._outbox.take()
                self._flying = wire.Contents(observations, None, self._closed and not self._outbox)
                self._sequence += 1
                self._flying_since = self._send_at = now
            if self._flying and now >= self._send_at:
                data = wire.encode(self._request(self._flying))
                self._send_at = now + _HEARTBEAT_SECONDS + len(data) / _SLOWEST_LINK
                self._send(data)

    def _is_on(self) -> bool:
        return bool(self._weights) and not self._closed

    def _request(self, contents: wire.Contents) -> wire.Request:
        if not (self._server and self._now() - self._heard_at < wire.SILENT_SECONDS):
            # Only calling: no crops go out until a server has answered.
            server, contents = None, wire.Contents()
        else:
            server, tracks = self._server.server, self._live_tracks() if self._must_resume else None
            contents = wire.Contents(contents.observations, tracks, contents.is_last)
        numbered_by = self._applied.server if self._applied else None
        contents = replace(contents, highest_number=self._highest_number, numbered_by=numbered_by)
        return wire.Request(
            format=wire.FORMAT,
            sender=self._sender,
            node=self._node,
            cameras=self._cameras,
            weights=self._weights,
            server=server,
            sequence=self._sequence,
            sent_ns=self._clock_ns(),
            clock_ahead_s=self._clock_ahead_s,
            dropped=self._dropped,
            contents=wire.encode(contents),
        )

    def _live_tracks(self) -> tuple[wire.LiveTrack, ...]:
        stays = list(self._presence)
        each = wire.MOST_LOOKS // 4 // max(len(stays), 1)
        return tuple(
            wire.LiveTrack(
                *(key := (one.camera, one.track)),
                one.first_ns,
                one.last_ns,
                one.identity,
                one.kind,
                tuple(self._looks.get(key, ())[:each]),
            )
            for one in stays
        )

    def receive(self, data: bytes) -> None:
        """Take a reply. One that is malformed, old or meant for another client changes nothing."""
        with suppress(wire.MalformedError), self._changed:
            reply = wire.decode(data, wire.Reply)
            if reply.sender == self._sender and self._is_from_our_server(reply):
                self._take(reply)
                self.poll()
                self._changed.notify_all()

    def _is_from_our_server(self, reply: wire.Reply) -> bool:
        """Keep to one server for as long as it answers."""
        ours, now = self._server, self._now()
        if ours and ours.server != reply.server and now - self._heard_at < wire.SILENT_SECONDS:
            if not self._rival or self._rival.server != reply.server:
                self._rival, self._rival_since = reply, now
            self._rival_at = now
            return False
        return True

    def _take(self, reply: wire.Reply) -> None:
        now = self._now()
        if reply.sequence != self._sequence or self._flying is None:
            return
        was_calling = now - self._heard_at >= wire.SILENT_SECONDS
        self._server, self._heard_at = reply, now
        if reply.sent_ns and reply.clock_ns:
            # The server read its clock between our two readings; only the rest is certain.
            ahead_ns = max(reply.sent_ns - reply.clock_ns, 0) + min(
                self._clock_ns() - reply.clock_ns, 0
            )
            self._clock_ahead_s = ahead_ns / 1e9
        if reply.outcome == "resume" and (was_calling or not self._must_resume):
            self._must_resume, self._send_at = True, now
        elif reply.outcome == "applied":
            self._acknowledge(self._flying.observations, reply)
            self._flying, self._must_resume, self._applied_at = None, False, now
            self._send_at = now + _HEARTBEAT_SECONDS
        elif reply.outcome == "rejected":
            self._count_dropped(len(self._flying.observations), f"rejected: {reply.reason}")
            self._outbox.note_loss()
            self._flying = None

    def _acknowledge(self, sent: Sequence[wire.PackedObservation], reply: wire.Reply) -> None:
        assignments = [one for one in reply.assignments if one.camera in self._cameras]
        self._answers += assignments
        self._highest_number = max(self._highest_number, reply.highest_number)
        self._applied = reply
        self._presence.follow([one.outline() for one in sent], assignments)
        for one in sent:
            for seen in one.visible:
                if seen.look:
                    looks = [*self._looks.get((one.camera, seen.track), ()), seen.look]
                    looks.sort(key=lambda look: -look.quality)
                    self._looks[one.camera, seen.track] = looks[:ENOUGH_CROPS]
        stays = self._presence.stays
        self._looks = {key: looks for key, looks in self._looks.items() if key[1] in stays[key[0]]}

    def report(self) -> Report:
        """Say how the link is."""
        with self._changed:
            now, server = self._now(), self._server
            report = Report()
            if not self.is_reachable:
                heard = server and now - self._heard_at < wire.SILENT_SECONDS and server.reason
                state = f"refused by {server.node}: {heard}" if server and heard else "unreachable"
                report.errors.append(f"gallery {state}; new vehicles stay undecided")
            if now - self._dropped_at < REMEMBERED_SECONDS:
                report.errors.append(f"{self._dropped} observations dropped: {self._drop_reason}")
            # Unless ours has answered since, the other may be its successor.
            rival = self._rival if self._rival_since < self._heard_at else None
            if (
                server
                and rival
                and rival.server != server.server
                and now - self._rival_at < wire.SILENT_SECONDS
            ):
                report.errors.append(f"two galleries answer, {server.node} and {rival.node}")
            report.warnings.extend(clock_warnings(self._node, self._clock_ahead_s))
            report.values.update(
                gallery=server.node if server else "none yet",
                queued=self.waiting,
                queued_mb=f"{self._outbox.size / 2**20:.2f}",
                dropped_observations=self._dropped,
                clock_ahead_s=f"{self._clock_ahead_s:.3f}",
            )
            return report
