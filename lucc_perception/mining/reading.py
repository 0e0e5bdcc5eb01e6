"""Reading a unit's recording, and telling damage in it from a read error that has passed.

The readers' errors cannot tell: FFmpeg takes a failed read for the end of the file. So whatever was
not read in full is read again on every run, which needs no networks and little decoding.
"""

from collections.abc import Iterator
from dataclasses import replace

from lucc_perception.errors import FrameError
from lucc_perception.frames.cameras import Cameras
from lucc_perception.frames.frame import Frame, Shot, Skipped
from lucc_perception.frames.sources import open_alone
from lucc_perception.frames.videos import VideoSource
from lucc_perception.mining.store import Record
from lucc_perception.mining.units import Job, Unit


def _lost_footage(record: Record) -> bool:
    return any(item["lost"] for item in record["left_out"])


def is_in_doubt(record: Record) -> bool:
    """Tell whether a part of a unit's files could not be read."""
    return _lost_footage(record) or bool(record.get("bad_calibrations"))


class Reading:
    """One pass through a recording, with its cameras as the settings have them."""

    def __init__(self, job: Job, unit: Unit) -> None:
        self.sources = open_alone(unit.found, job.topics, job.settings.ground_frame)
        names = {alias: name for one in self.sources for alias, name in one.names.items()}
        self.cameras = Cameras(job.settings, names, job.settings.ignore_masks, some=True)
        views = (one.view for one in self.sources if isinstance(one, VideoSource))
        self._bad_calibrations = [view.problem for view in views if view.problem]
        self._broken: dict[str, set[int]] = {}

    def shots(self) -> Iterator[Shot | Skipped]:
        """Yield those of every camera."""
        return (shot for source in self.sources for shot in source.shots())

    def load(self, shot: Shot) -> Frame | Skipped:
        """Return a shot's frame, or why there is none."""
        frame = shot.load()
        if isinstance(frame, Frame):
            view = self.cameras.of(frame)
            try:
                view.ignored(frame.image.shape[1::-1])
                return replace(frame, view=view)
            except FrameError as error:  # it does not suit its ignore mask
                frame = Skipped(frame.name, str(error), frame.source, 1)
        self._broken.setdefault(shot.camera, set()).add(shot.index)
        return frame

    def failures(self) -> Record:
        """Return what a unit's record must hold, for a later reading to try it again."""
        broken = {camera: sorted(frames) for camera, frames in self._broken.items()}
        return {"broken_frames": broken, "bad_calibrations": self._bad_calibrations}

    def gives_more(self, record: Record) -> bool:
        """Tell whether anything can be read now that could not when the record was made."""
        if set(record.get("bad_calibrations", ())).difference(self._bad_calibrations):
            return True
        if not _lost_footage(record):
            return False
        broken = {name: set(frames) for name, frames in record.get("broken_frames", {}).items()}
        frames, still_lost = 0, False
        for shot in self.shots():
            if isinstance(shot, Skipped):
                still_lost |= shot.lost
                continue
            frames += 1
            if shot.index in broken.get(shot.camera, ()):
                if isinstance(self.load(shot), Frame):
                    return True
                still_lost = True
        return frames > record["counts"]["frames"] or not still_lost
