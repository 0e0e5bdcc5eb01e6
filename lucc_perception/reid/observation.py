"""All that passes between the cameras' trackers and the identity service: plain, immutable data."""

from dataclasses import dataclass, field

from lucc_perception.arrays import Array
from lucc_perception.frames.timebase import Timebase
from lucc_perception.geometry.pose import Position
from lucc_perception.reid.views import Crop, View


@dataclass(frozen=True)
class Seen:
    """One track in one frame, with a view and its crop if the box was embedded."""

    track: int  # never used twice in a camera
    view: View | None = None
    crop: Crop | None = None
    position: Position | None = None  # at the site, if the camera has a pose
    kind: str | None = None  # such as "car", by the track's boxes so far
    # Left, top, right, bottom, to tell parked from moving; None if the camera moves.
    box: Array | None = None


@dataclass(frozen=True)
class Observation:
    """One camera's tracks at one moment. A track that is neither visible nor lost has ended."""

    camera: str
    stamp_ns: int
    visible: tuple[Seen, ...] = ()
    lost: frozenset[int] = frozenset()
    timebase: Timebase = field(default_factory=Timebase)


@dataclass(frozen=True)
class Batch:
    """Names observations that may be sent twice. A sender's numbers rise, and may skip."""

    sender: str  # another at each start
    sequence: int


@dataclass(frozen=True)
class Assignment:
    """A track has this identity, from its first frame on. It may have ended already."""

    camera: str
    track: int
    identity: int | None  # None takes back one that a shared gallery cannot vouch for
    replaces: int | None = None  # the same vehicle's lost track, which must not be resumed


@dataclass(frozen=True)
class Merge:
    """Two identities are one vehicle; `identity` stays as an alias of `into`."""

    identity: int
    into: int


Answer = Assignment | Merge
