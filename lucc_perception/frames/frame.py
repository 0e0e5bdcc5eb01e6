"""The frame that every source gives, and the size limit they share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from lucc_perception.arrays import Array
from lucc_perception.errors import FrameError
from lucc_perception.frames.timebase import Timebase
from lucc_perception.geometry.camera import Camera

MAX_PIXELS = 8192 * 8192


@dataclass(frozen=True)
class Frame:
    """One picture and where it came from."""

    image: Array  # height x width x 3, uint8, BGR
    camera: str  # names a sequence; empty for an independent photo
    index: int = 0  # position in its camera, from 0, counting broken frames
    name: str = ""  # unique among the inputs and safe as a file stem
    stamp_ns: int | None = None
    topic: str = ""  # with `frame_id`: as a bag recorded them, or made up for a video
    frame_id: str = ""
    source: str = ""  # the path of the file or bag
    view: Camera = field(default_factory=Camera)  # its lens and pose, where they are known
    timebase: Timebase = field(default_factory=Timebase)  # by default, the stamp may be a date
    smeared: bool = False  # built on a lost or damaged frame, so parts of it may show the past

    @property
    def clock_ns(self) -> int | None:
        """Return when it was taken, in nanoseconds since 1970, or None if that is unknown."""
        return self.timebase.clock_ns(self.stamp_ns)

    @property
    def clock_source(self) -> str:
        """Return what `clock_ns` rests on: "stamps", "creation time", "site" or "unknown"."""
        return self.timebase.source_at(self.stamp_ns)


@dataclass(frozen=True)
class Skipped:
    """A part of the input that gave no frame."""

    name: str
    reason: str
    source: str = ""  # the path of the file or bag
    frames: int = 0  # how many it stands for; 0 if none, or if that is unknown
    lost: bool = True  # False where no footage is missing, as for a depth topic or a text file


@dataclass(frozen=True, eq=False)
class Shot:
    """A frame that costs little until it is loaded. Load it within seconds of footage, or never."""

    camera: str
    index: int
    stamp_ns: int | None
    load: Callable[[], Frame | Skipped]


def frame_name(camera: str, index: int) -> str:
    """Return the `Frame.name` of a camera's frame."""
    return f"{camera}_{index:06d}"


def loaded(shots: Iterable[Shot | Skipped]) -> Iterator[Frame | Skipped]:
    """Load every shot."""
    return (one if isinstance(one, Skipped) else one.load() for one in shots)


def check_size(width: int, height: int) -> None:
    """Refuse an empty or oversized frame before memory is spent on it."""
    if width <= 0 or height <= 0:
        raise FrameError(f"the frame is empty ({width}x{height})")
    if width * height > MAX_PIXELS:
        raise FrameError(f"{width}x{height} is over the limit of {MAX_PIXELS:,} pixels")
