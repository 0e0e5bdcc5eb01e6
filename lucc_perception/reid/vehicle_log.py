"""Every frame's vehicles, kept on disk until their identities are final."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

from lucc_perception.frames.frame import Frame
from lucc_perception.frames.timebase import iso_time
from lucc_perception.reid.observation import Answer, Merge
from lucc_perception.reid.vehicle import Vehicle


class FinalIdentities:
    """What each track's identity has become, after late decisions and merges."""

    def __init__(self) -> None:
        self._assigned: dict[int, int | None] = {}
        self._confirmed: dict[int, int] = {}
        self._merged: dict[int, int] = {}

    def note(self, answer: Answer) -> None:
        """Take a decision, as the pipeline's `on_answer`."""
        if isinstance(answer, Merge):
            self._merged[answer.identity] = answer.into
        else:
            self._assigned[answer.track] = answer.identity

    def see(self, vehicles: Sequence[Vehicle]) -> None:
        """Take a frame's results, which may confirm earlier boxes."""
        self._confirmed |= {one.confirms: one.track for one in vehicles if one.confirms}

    def apply(self, vehicle: Vehicle) -> Vehicle:
        """Return an earlier result under its final track and identity."""
        track = self._confirmed.get(vehicle.track, vehicle.track)
        identity = self._assigned.get(track)
        while identity in self._merged:
            identity = self._merged[identity]
        undecided = None if identity else vehicle.undecided
        return replace(vehicle, track=track, identity=identity, undecided=undecided)


class VehicleLog(ExitStack):
    """Only the answers stay in memory. The files have no names; only this object reads them."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._files: dict[str, IO[bytes]] = {}
        self._final = FinalIdentities()
        self.note = self._final.note
        self.clocks: dict[str, dict[str, str | None]] = {}  # each camera's first clock time

    @property
    def cameras(self) -> list[str]:
        """Return the cameras that have had a frame."""
        return list(self._files)

    def add(self, frame: Frame, vehicles: Sequence[Vehicle]) -> None:
        """Append a frame."""
        if frame.camera not in self._files:
            file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 (this stack closes it)
            self._files[frame.camera] = self.enter_context(file)
            start = iso_time(frame.clock_ns)
            self.clocks[frame.camera] = {"source": frame.clock_source, "start": start}
        self._final.see(vehicles)
        pickle.dump((frame.index, vehicles), self._files[frame.camera])

    def undecided(self) -> dict[str, int]:
        """Count the tracks that got no identity, by their last reason."""
        frames = (vehicles for camera in self.cameras for _, vehicles in self.read(camera))
        reasons = {x.track: x.undecided for vehicles in frames for x in vehicles if x.undecided}
        return dict(Counter(reasons.values()).most_common())

    def read(self, camera: str) -> Iterator[tuple[int, list[Vehicle]]]:
        """Yield each frame's index and vehicles, under their final identities."""
        file = self._files[camera]
        end = file.seek(0, 2)
        file.seek(0)
        while file.tell() < end:
            index, vehicles = pickle.load(file)
            yield index, list(map(self._final.apply, vehicles))
