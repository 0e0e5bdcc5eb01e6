"""Joining the sightings of one object, from frames that may be far apart, into its passage."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.frames.frame import Frame
from lucc_perception.geometry.boxes import ious
from lucc_perception.geometry.pairing import best_pairs
from lucc_perception.mining.sightings import Sighting

_LEAST_FIT = 0.45
_GLIMPSE = 0.6  # how sure a single sighting is that the frames beside it do not bear out


@dataclass(frozen=True, eq=False)
class Seen:
    """A sighting, with its frame and its time in seconds from the camera's first frame."""

    sighting: Sighting
    frame: Frame
    seconds: float


@dataclass(eq=False)
class Passage:
    """One object, for as long as it is in view. However long that is, it holds two frames."""

    best: Seen
    latest: Seen
    start: float
    sightings: int = 1
    doubted: bool = False  # another frame was near enough in time to show it again
    clip: list[tuple[float, Array]] = field(default_factory=list)  # small frames round the best

    def add(self, seen: Seen) -> None:
        """Take another sighting, earlier or later."""
        self.sightings += 1
        self.start = min(self.start, seen.seconds)
        if seen.seconds > self.latest.seconds:
            self.latest = seen
        if seen.sighting.merit > self.best.sighting.merit:
            self.best, self.clip = seen, []

    @property
    def is_glimpse(self) -> bool:
        """Tell whether it was seen just once, and could have been seen more."""
        return self.sightings == 1 and self.doubted

    @property
    def is_event(self) -> bool:
        """Tell whether it is worth keeping. A glimpse beside the road is not."""
        return self.best.sighting.on_road or not self.is_glimpse

    @property
    def sure(self) -> float:
        """Return from 0 to 1 how sure it is that something is there."""
        return self.best.sighting.sure * (_GLIMPSE if self.is_glimpse else 1)


def _fits(sightings: Sequence[Sighting], earlier: Sequence[Sighting], frame: Frame) -> Array:
    """Go by looks, since a near object crosses the picture in a second; then by place."""
    boxes, others = (np.array([one.box for one in some], float) for some in (sightings, earlier))
    shifts = (boxes[:, None] - others).reshape(len(boxes), -1, 2, 2).mean(2)
    distances = np.linalg.norm(shifts, axis=2) / np.hypot(*frame.image.shape[:2])
    alike = np.inner([one.descriptor for one in sightings], [one.descriptor for one in earlier])
    return np.asarray(alike + (ious(boxes, others) - distances) / 2)


def follow(
    passages: Sequence[Passage], sightings: Sequence[Sighting], frame: Frame, seconds: float
) -> list[Passage]:
    """Add a frame's sightings to the passages that they continue, and return those they begin."""
    unmatched = {place: Seen(one, frame, seconds) for place, one in enumerate(sightings)}
    if passages and sightings:
        fits = _fits(sightings, [one.latest.sighting for one in passages], frame) - _LEAST_FIT
        for row, column in best_pairs(fits):
            passages[column].add(unmatched.pop(row))
    return [Passage(seen, seen, seconds) for seen in unmatched.values()]
