"""The gallery's side: it runs the identity service for many clients."""

import logging
import math
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lucc_perception.reid.embedder import Embedder
from lucc_perception.reid.identity.service import IdentityService
from lucc_perception.reid.observation import Answer, Assignment, Batch, Observation
from lucc_perception.reid.presence import Event, Presence, Stay, departures
from lucc_perception.reid.sharing import wire
from lucc_perception.reid.sharing.report import REMEMBERED_SECONDS, Report, clock_warnings

logger = logging.getLogger(__name__)

GONE_SECONDS = 120.0  # of silence, after which a client's vehicles have left
MOST_CLIENTS = 1000
_UNHEARD_NUMBERS = 1000  # that a lost gallery may have given out since it last told a client
_MOST_SKIPPED = 2**30  # a number must fit the 32 bits of a point cloud's field
_LONGEST_WAIT = 1.0  # of a longer one between two requests, the rest is the link's silence
Replies = list[tuple[str, bytes]]  # each with its `wire.reply_channel`


@dataclass(eq=False)
class _Client:
    request: wire.Request  # its latest, without the contents
    heard_at: float
    has_joined: bool = False  # the service has its live tracks
    has_left: bool = False  # their departures have been announced
    has_stopped: bool = False
    sequence: int = 0  # of the last request that was applied
    sent: tuple[Assignment, ...] = ()  # in reply to that
    unsent: list[Assignment] = field(default_factory=list)
    refusal: str = ""
    applied_at: float = math.inf

    @property
    def parting(self) -> Batch:
        """Name what was decided as its tracks were ended for it. No sender's name has a space."""
        return Batch(f"{self.request.sender} parting", 1)


class GalleryServer:
    """Applies each request once, and answers only when that is committed. Not for threads.

    Args:
        node: Its name in the clients' reports.
        service: Over the gallery.
        weights: Those of the gallery's embeddings.
        on_cameras: Hears of a client's cameras before their first observation.
        clock_ns: The clock that the clients' are compared with; 0 while that is unknown.
        now: Seconds on a steady clock.
        is_volatile: The gallery has no file, so clients may hold the numbers of an earlier one.

    """

    def __init__(
        self,
        node: str,
        service: IdentityService,
        weights: Embedder,
        on_cameras: Callable[[Sequence[str]], None] = lambda _: None,
        clock_ns: Callable[[], int] = time.time_ns,
        now: Callable[[], float] = time.monotonic,
        is_volatile: bool = False,
    ) -> None:
        self._node, self._service, self._weights = node, service, weights
        self._on_cameras, self._clock_ns, self._now = on_cameras, clock_ns, now
        self._name = uuid.uuid4().hex
        self._clients: dict[str, _Client] = {}  # the one that was heard last comes last
        self._owners: dict[str, _Client] = {}  # by camera
        self._presence = Presence()
        self._events: list[Event] = []
        self._present: list[tuple[Stay, int]] = []  # with their identities, as last committed
        self._is_volatile = is_volatile
        # The numbers that are left to an earlier server's vehicles; and so far as is committed.
        self._skipped = self._surely_skipped = list[tuple[str | None, range]]()
        # By then every client has either called, or ceased to publish an earlier gallery's numbers.
        self._opens_at = now() + wire.SILENT_SECONDS if is_volatile else -math.inf
        self._malformed, self._malformed_at, self._flaw = 0, -math.inf, ""

    def handle(self, messages: Iterable[bytes]) -> tuple[Replies, list[Event]]:
        """Apply requests in one commit. Call it each second, also with none.

        After an error nothing of them is stored; call `fail`.
        """
        self._events = []
        with self._service.transaction():
            replies = [self._reply(one, **self._answer(one)) for one in self._read(messages)]
            for client in set(self._owners.values()):
                if self._now() - client.heard_at > GONE_SECONDS:
                    self._part(client)
        self._present = [(x, x.identity) for x in self._presence if x.identity and not x.is_away]
        self._surely_skipped = self._skipped
        return replies, self._events

    def fail(self, messages: Iterable[bytes], reason: str) -> tuple[Replies, list[Event]]:
        """Forget every track, as the service has, and tell the senders to try again.

        The vehicles leave, and arrive again when their clients' tracks can be stored.
        """
        events = departures(replace(x, identity=known, is_away=False) for x, known in self._present)
        self._clients = {
            sender: _Client(one.request, one.heard_at, has_left=True, has_stopped=one.has_stopped)
            for sender, one in self._clients.items()
        }
        self._owners, self._presence, self._present = {}, Presence(), []
        self._skipped = self._surely_skipped
        refusals = [self._reply(x, outcome="refused", reason=reason) for x in self._read(messages)]
        return refusals, events

    def _read(self, messages: Iterable[bytes]) -> Iterator[wire.Request]:
        for data in messages:
            try:
                yield wire.decode(data, wire.Request)
            except wire.MalformedError as error:
                self._count_malformed(str(error))

    def _count_malformed(self, flaw: str) -> None:
        self._malformed += 1
        self._malformed_at, self._flaw = self._now(), flaw

    def _reply(self, request: wire.Request, reason: str = "", **fields: Any) -> tuple[str, bytes]:
        reply = wire.Reply(
            server=self._name,
            node=self._node,
            sender=request.sender,
            sequence=request.sequence,
            sent_ns=request.sent_ns,
            clock_ns=self._clock_ns(),
            reason=reason[:1000].encode(errors="replace").decode(),
            **fields,
        )
        return wire.reply_channel(request.cameras), wire.encode(reply)

    def _answer(self, request: wire.Request) -> dict[str, Any]:
        """Return the fields of the reply."""
        client = self._client(request)
        refusal = self._refusal(request, client)
        if refusal and refusal != client.refusal:
            logger.warning("refused: %s", refusal)
        client.refusal = refusal
        if refusal:
            return {"outcome": "refused", "reason": refusal}
        try:
            if not client.has_joined:
                self._skip_numbers(wire.contents_of(request))
            is_early = self._now() < self._opens_at
            if is_early or request.server != self._name or request.sequence < client.sequence:
                return {"outcome": "resume"}
            if request.sequence > client.sequence:
                if not self._apply(request, client):
                    return {"outcome": "resume"}
                client.sequence, client.sent = request.sequence, tuple(client.unsent)
                client.unsent = []
        except wire.MalformedError as error:
            self._count_malformed(f"from {request.node}: {error}")
            return {"outcome": "rejected", "reason": str(error)}
        return {
            "outcome": "applied",
            "assignments": client.sent,
            "highest_number": self._service.highest_number,
            "is_volatile": self._is_volatile,
        }

    def _skip_numbers(self, contents: wire.Contents) -> None:
        """A client that knows of higher numbers had them from a gallery that has been lost."""
        ours, told = self._service.highest_number, contents.highest_number
        if ours < told <= _MOST_SKIPPED:
            self._service.skip_numbers(highest := told + _UNHEARD_NUMBERS)
            self._skipped = [*self._skipped, (contents.numbered_by, range(ours + 1, highest + 1))]

    def _client(self, request: wire.Request) -> _Client:
        request = wire.without_contents(request)
        client = self._clients.pop(request.sender, None) or _Client(request, 0)
        if request.cameras != client.request.cameras:
            self._part(client)
        client.request, client.heard_at = request, self._now()
        if len(self._clients) >= MOST_CLIENTS:
            self._part(
                self._clients.pop(min(self._clients, key=lambda x: self._clients[x].has_joined))
            )
        self._clients[request.sender] = client
        return client

    def _refusal(self, request: wire.Request, client: _Client) -> str:
        if request.format != wire.FORMAT:
            return (
                f"{request.node} runs another release (format {request.format}, not {wire.FORMAT})"
            )
        if request.weights != self._weights.weights_id:
            return (
                f"{request.node} has other weights ({request.weights}) than the gallery "
                f"({self._weights.weights_id})"
            )
        for camera in request.cameras:
            owner = self._owners.get(camera, client)
            if owner is not client and self._now() - owner.heard_at < wire.SILENT_SECONDS:
                return (
                    f"{request.node} has the camera {camera}, and so has {owner.request.node}; "
                    "give each camera a topic of its own"
                )
        return ""

    def _apply(self, request: wire.Request, client: _Client) -> bool:
        """Apply a request, unless the client's live tracks must come first."""
        batch = Batch(request.sender, request.sequence)
        if not client.has_joined and (stored := self._service.answers_to(batch)) is not None:
            client.unsent += [x for x in stored if isinstance(x, Assignment)]  # before a restart
            return True
        contents, dimensions = wire.contents_of(request), self._weights.cohort.shape[1]
        observations = [one.unpack(dimensions) for one in contents.observations]
        if not client.has_joined:
            if contents.live_tracks is None:
                return False
            self._join(client, contents, dimensions)
        waited = min(max(self._now() - client.applied_at, 0), _LONGEST_WAIT)
        client.applied_at = self._now()
        heard = {one.camera for one in observations}
        self._events += self._presence.wait((x for x in request.cameras if x not in heard), waited)
        if observations:
            self._spread(observations, self._service.observe(observations, batch=batch))
        if contents.is_last:
            client.has_stopped = True
            self._part(client)
        return True

    def _join(self, client: _Client, contents: wire.Contents, dimensions: int) -> None:
        cameras, tracks = client.request.cameras, contents.live_tracks or ()
        theirs = [numbers for server, numbers in self._skipped if server == contents.numbered_by]
        looks = [[look.unpack(one.camera, dimensions) for look in one.looks] for one in tracks]
        for camera in cameras:
            if owner := self._owners.get(camera):
                owner.has_stopped = True  # most likely this is its restart
                self._part(owner)
        self._on_cameras(cameras)
        self._owners |= dict.fromkeys(cameras, client)
        client.has_joined, client.has_stopped = True, False
        untold = self._service.answers_to(client.parting) or ()
        decided = {(x.camera, x.track): x.identity for x in untold if isinstance(x, Assignment)}
        for one, views in zip(tracks, looks, strict=True):
            facts = (one.camera, one.track, one.first_ns, one.last_ns)
            identity = one.identity or decided.get(facts[:2])
            is_foreign = any((identity or 0) in numbers for numbers in theirs)
            answers = self._service.resume(*facts, identity, views, is_foreign)
            if one.identity and not answers:  # it was forgotten, or is now another vehicle's
                client.unsent.append(Assignment(one.camera, one.track, None))
            # A stay without an identity is announced when it gets one.
            announced = one.identity if answers and not client.has_left else None
            self._presence.stays[one.camera][one.track] = Stay(*facts, announced, one.kind)
            self._spread([], answers)
        logger.info("%s has joined with %s", client.request.node, ", ".join(cameras))

    def _part(self, client: _Client) -> None:
        """End a client's tracks, and free its cameras."""
        cameras = [camera for camera, owner in self._owners.items() if owner is client]
        farewells = [Observation(camera, 0) for camera in cameras]
        if answers := self._service.observe(farewells):
            self._service.keep_answers(client.parting, answers)  # it may come back after a restart
        self._spread(farewells, answers)
        for camera in cameras:
            del self._owners[camera]
        client.has_joined, client.has_left = False, client.has_left or client.has_joined

    def _spread(self, observations: Sequence[Observation], answers: Sequence[Answer]) -> None:
        """A merge may reassign the tracks of any client."""
        self._events += self._presence.follow(observations, answers)
        for answer in answers:
            if isinstance(answer, Assignment) and answer.camera in self._owners:
                self._owners[answer.camera].unsent.append(answer)

    def report(self) -> Report:
        """Say how the clients are."""
        now, report, active = self._now(), Report(), 0
        for client in self._clients.values():
            request, silence = client.request, now - client.heard_at
            if silence < wire.SILENT_SECONDS and not client.has_stopped:
                active += client.has_joined
                report.errors.extend([f"refused: {client.refusal}"] * bool(client.refusal))
                report.warnings.extend(clock_warnings(request.node, request.clock_ahead_s))
            elif client.has_joined:
                report.warnings.append(f"{request.node} has been silent for {silence:.0f} s")
        if now - self._malformed_at < REMEMBERED_SECONDS:
            report.warnings.append(f"malformed messages were ignored, the last: {self._flaw}")
        report.values.update(
            nodes=active,
            cameras=len(self._owners),
            vehicles_in_view=sum(map(len, self._presence.stays.values())),
            dropped_observations=sum(one.request.dropped for one in self._clients.values()),
            malformed=self._malformed,
        )
        return report
