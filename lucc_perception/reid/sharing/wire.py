"""What passes between a client and the server: MessagePack, checked field by field on arrival."""

import hashlib
import io
from collections.abc import Iterable
from typing import Annotated, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Meta
from PIL import Image

from lucc_perception.errors import FrameError, LuccError, first_line
from lucc_perception.frames.images import decode_image
from lucc_perception.geometry.pose import Position
from lucc_perception.networks.aaver.landmarks import CROP_SIDE, ORIENTATIONS
from lucc_perception.reid.gallery.store import jpeg_of
from lucc_perception.reid.observation import Assignment, Observation, Seen
from lucc_perception.reid.views import ENOUGH_CROPS, View

FORMAT = 2  # `Request`, and a `Reply` that refuses, never change, so that any release reads them
SILENT_SECONDS = 3.0  # after which either side counts as unreachable
MOST_BYTES, MOST_LOOKS, MOST_TRACKS = 32 * 2**20, 2000, 1000

Number = Annotated[int, Meta(ge=1, le=2**62)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Stamp = Annotated[int, Meta(ge=-(2**31) * 10**9, le=2**31 * 10**9)]
Real = Annotated[float, Meta(ge=-1e12, le=1e12)]
Name = Annotated[str, Meta(pattern=r"\A[\w/.-]{1,256}\Z")]
Kind = Annotated[str, Meta(max_length=100)]
T = TypeVar("T")


class MalformedError(LuccError):
    """A message breaks the format or its limits."""


class _Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Look(_Message, frozen=True):
    """A view with its crop."""

    embedding: bytes  # little-endian float32
    orientation: Annotated[int, Meta(ge=0, lt=len(ORIENTATIONS))]
    quality: Annotated[float, Meta(ge=0.001, le=1)]
    jpeg: Annotated[bytes, Meta(max_length=2**18)]

    def unpack(self, camera: str, dimensions: int) -> tuple[View, bytes]:
        """Return the view and the crop."""
        if len(self.embedding) != 4 * dimensions:
            raise MalformedError(f"an embedding does not have {dimensions} numbers")
        embedding = np.frombuffer(self.embedding, "<f4")
        if not (np.abs(embedding) <= 1.01).all() or abs(np.linalg.norm(embedding) - 1) > 0.01:
            raise MalformedError("an embedding is not of unit length")
        try:
            with Image.open(io.BytesIO(self.jpeg), formats=["JPEG"]) as header:
                if max(header.size) > CROP_SIDE:
                    raise MalformedError(f"a crop is larger than {CROP_SIDE} pixels")
            decode_image(self.jpeg)  # it is stored as it came, and must open again
        except (FrameError, OSError, ValueError, Image.DecompressionBombError) as error:
            raise MalformedError("a crop is damaged") from error
        return View(embedding, self.orientation, self.quality, camera), self.jpeg


class PackedSeen(_Message, frozen=True):
    """A `Seen`."""

    track: Number
    kind: Kind | None = None
    box: tuple[Real, Real, Real, Real] | None = None
    position: tuple[Real, Real, Real, Real, Real] | None = None  # x, y; the covariance's xx, xy, yy
    look: Look | None = None

    @classmethod
    def of(cls, seen: Seen) -> "PackedSeen":
        """Compress the crop, and turn arrays into numbers."""
        look, place = None, seen.position
        if (view := seen.view) and seen.crop is not None:
            embedding = view.embedding.astype("<f4").tobytes()
            look = Look(embedding, view.orientation, float(view.quality), jpeg_of(seen.crop))
        box = None if seen.box is None else np.asarray(seen.box, float).tolist()
        position = np.append(place.xy, place.covariance.flat[[0, 1, 3]]).tolist() if place else None
        return cls(seen.track, seen.kind, box, position, look)

    def unpack(self, camera: str, dimensions: int) -> Seen:
        """Undo `of`."""
        view, crop = self.look.unpack(camera, dimensions) if self.look else (None, None)
        position = None
        if self.position:
            x, y, xx, xy, yy = self.position
            if xx <= 0 or xx * yy - xy**2 <= 1e-12 * xx * yy:
                raise MalformedError("a position's covariance is not positive definite")
            position = Position(np.array([x, y]), np.array([[xx, xy], [xy, yy]]))
        box = np.array(self.box) if self.box else None
        if box is not None and (box[2:] <= box[:2]).any():
            raise MalformedError("a box has no area")
        return Seen(self.track, view, crop, position, self.kind, box)


class PackedObservation(_Message, frozen=True):
    """An `Observation` of a live camera."""

    camera: Name
    stamp_ns: Stamp
    visible: Annotated[tuple[PackedSeen, ...], Meta(max_length=MOST_TRACKS)] = ()
    lost: frozenset[Number] = frozenset()

    @classmethod
    def of(cls, one: Observation) -> "PackedObservation":
        """Pack every track."""
        return cls(one.camera, one.stamp_ns, tuple(map(PackedSeen.of, one.visible)), one.lost)

    def unpack(self, dimensions: int) -> Observation:
        """Undo `of`."""
        if len({seen.track for seen in self.visible}) < len(self.visible):
            raise MalformedError("a track is in one frame twice")
        visible = tuple(seen.unpack(self.camera, dimensions) for seen in self.visible)
        return Observation(self.camera, self.stamp_ns, visible, self.lost)

    def outline(self) -> Observation:
        """Return only which tracks it has."""
        visible = tuple(Seen(seen.track, kind=seen.kind) for seen in self.visible)
        return Observation(self.camera, self.stamp_ns, visible, self.lost)


class LiveTrack(_Message, frozen=True):
    """What a server that has started anew must know of a track to carry on with it."""

    camera: Name
    track: Number
    first_ns: Stamp
    last_ns: Stamp
    identity: Number | None
    kind: Kind | None
    looks: Annotated[tuple[Look, ...], Meta(max_length=ENOUGH_CROPS)]


class Contents(_Message, frozen=True):
    """The observations of a request, in order. A heartbeat has none."""

    observations: Annotated[tuple[PackedObservation, ...], Meta(max_length=10_000)] = ()
    live_tracks: tuple[LiveTrack, ...] | None = None  # before those observations; sent on demand
    is_last: bool = False  # the client is stopping
    highest_number: Count = 0  # that any server has told the client of
    numbered_by: Name | None = None  # the server whose numbers it holds


class Request(_Message, frozen=True):
    """A client repeats it under the same `sequence` until it is answered."""

    format: Number
    sender: Name  # new at each start of a client
    node: Name
    cameras: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=1000)]
    weights: Name
    server: Name | None  # the only one that may apply it
    sequence: Number
    sent_ns: Stamp  # by the client's clock
    clock_ahead_s: Real  # of the server's, as the client has measured it
    dropped: Count  # observations, since the client's start
    contents: bytes


class Reply(_Message, frozen=True):
    """`resume` asks for the live tracks. What is `refused` may be sent again, unlike `rejected`."""

    server: Name  # new at each start of a server
    node: Name
    sender: Name
    sequence: Number
    sent_ns: Stamp  # the request's
    clock_ns: Stamp  # the server's
    outcome: Literal["applied", "resume", "refused", "rejected"]
    reason: Annotated[str, Meta(max_length=1000)] = ""
    assignments: tuple[Assignment, ...] = ()
    highest_number: Count = 0  # that the gallery has given out
    is_volatile: bool = False  # the gallery has no file


encode = msgspec.msgpack.encode


def decode(data: bytes, kind: type[T]) -> T:
    """Read a message. Nothing in it can name a type or run code."""
    if len(data) > MOST_BYTES:
        raise MalformedError(f"it is larger than {MOST_BYTES // 2**20} MiB")
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise MalformedError(first_line(error)[:200]) from error


def contents_of(request: Request) -> Contents:
    """Read a request's contents, which may tell only of its own cameras."""
    contents = decode(request.contents, Contents)
    observations, tracks = contents.observations, contents.live_tracks or ()
    if not {x.camera for x in observations} | {x.camera for x in tracks} <= set(request.cameras):
        raise MalformedError("it tells of a camera that is not its sender's")
    looks = sum(bool(seen.look) for one in observations for seen in one.visible)
    if looks + sum(len(one.looks) for one in tracks) > MOST_LOOKS:
        raise MalformedError(f"it has more than {MOST_LOOKS} crops")
    if len(tracks) > MOST_TRACKS * len(request.cameras):
        raise MalformedError(f"it has more than {MOST_TRACKS} tracks a camera")
    return contents


def without_contents(request: Request) -> Request:
    """Return what is worth keeping of a request."""
    return msgspec.structs.replace(request, contents=b"")


def reply_channel(cameras: Iterable[str]) -> str:
    """Name where the client with these cameras listens. It stays the same across restarts."""
    return "c" + hashlib.sha256(" ".join(sorted(cameras)).encode()).hexdigest()[:16]
