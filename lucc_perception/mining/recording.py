"""Mining one recording."""

import time
from collections.abc import Iterable
from dataclasses import asdict

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.arrays import Array
from lucc_perception.frames.bags import BagSource
from lucc_perception.frames.frame import Frame, Shot, Skipped
from lucc_perception.mining.event_ids import EventIds
from lucc_perception.mining.looker import Looker
from lucc_perception.mining.passages import Passage
from lucc_perception.mining.reading import Reading
from lucc_perception.mining.store import Record, events_in
from lucc_perception.mining.units import Job, Unit
from lucc_perception.mining.watch import Watch

_PROGRESS_SECONDS = 2.0
_NAMED = 20  # parts of one recording that are left out; the rest are counted


def _describe(passage: Passage) -> Record:
    frame, sighting = passage.best.frame, passage.best.sighting
    timed = frame.stamp_ns is not None
    times = {"start": passage.start, "at": passage.best.seconds, "end": passage.latest.seconds}
    return {
        "camera": frame.camera or None,
        "frame": frame.index,
        "stamp_ns": frame.stamp_ns,
        "clock_ns": frame.clock_ns,
        "clock_source": frame.clock_source,
        **{name: round(seconds, 3) if timed else None for name, seconds in times.items()},
        "sightings": passage.sightings,
        "width": frame.image.shape[1],
        "height": frame.image.shape[0],
        "rotation": 90 * (frame.view.turns % 4),
        "box": sighting.box.tolist(),
        "area": int(sighting.mask.sum()),
        "on_road": sighting.on_road,
        "range": sighting.range and round(sighting.range, 2),
        "score": round(sighting.score, 4),
        "sure": round(passage.sure, 4),
        "in_the_way": round(sighting.in_the_way, 4),
    }


class RecordingMiner:
    """Takes a unit from its files to its record. The pipeline has no cameras of its own."""

    def __init__(self, job: Job, unit: Unit, pipeline: AnomalyPipeline) -> None:
        self._job, self._unit, self._pipeline = job, unit, pipeline
        self._reading = Reading(job, unit)
        self._ids = EventIds(unit.key, events_in(job.store.record(unit.key)))
        self._events: list[Record] = []
        self._descriptors: list[Array] = []
        self._left_out: dict[str, Skipped] = {}
        self._more_lost = 0

    def run(self) -> None:
        """Mine it, and write it to the store."""
        store, key = self._job.store, self._unit.key
        lookers, watches = dict[str, Looker](), dict[str, Watch]()
        total, frames, noted = sum(x.total for x in self._reading.sources), 0, time.monotonic()
        for shot in self._reading.shots():
            if isinstance(shot, Skipped):
                self._leave_out(shot)
                continue
            if shot.camera not in watches:
                lookers[shot.camera] = looker = Looker(self._pipeline)
                watches[shot.camera] = Watch(self._load, looker.look, self._job.settings.looks)
            self._keep(watches[shot.camera].add(shot))
            frames += 1
            if total and time.monotonic() > noted + _PROGRESS_SECONDS:
                store.note_progress(key, min(frames / total, 1))
                noted = time.monotonic()
        for watch in watches.values():
            self._keep(watch.finish())
        counts = {
            "frames": frames,
            "seconds": round(sum(watch.seconds for watch in watches.values()), 3),
            "looks": sum(looker.looks for looker in lookers.values()),
            "network_runs": sum(looker.runs for looker in lookers.values()),
            "blind_looks": sum(looker.blind for looker in lookers.values()),
        }
        no_geometry = {name: one.no_geometry for name, one in lookers.items() if one.no_geometry}
        more = {"counts": counts, "no_geometry": no_geometry}
        store.write(key, self._record() | more, self._descriptors)

    def _record(self) -> Record:
        bags = [source for source in self._reading.sources if isinstance(source, BagSource)]
        for item in (item for bag in bags for item in bag.damage()):
            self._leave_out(item)  # the last frames' calibration is read after the last shot
        path, left_out = self._unit.path, list(self._left_out.values())
        if self._more_lost:
            reason = f"{path}: {self._more_lost} more parts are lost"
            left_out.append(Skipped(path.name, reason, str(path)))
        left_out += [item for bag in bags for item in bag.left_out]
        if bags and not bags[0].topics:
            left_out.append(Skipped(path.name, f"{path}: no camera images", str(path), lost=False))
        return {
            "source": str(path),
            "settings": self._job.signature,
            "backend": self._pipeline.loaded.identity,
            "absent_cameras": sorted(self._reading.cameras.absent),
            "topics": [topic for bag in bags for topic in bag.topics],
            "left_out": [asdict(item) for item in left_out],
            **self._reading.failures(),
            "events": self._events,
        }

    def _leave_out(self, item: Skipped) -> None:
        if len(self._left_out) < _NAMED:
            self._left_out[item.reason] = item
        elif item.reason not in self._left_out:
            self._more_lost += item.lost

    def _load(self, shot: Shot) -> Frame | None:
        if isinstance(frame := self._reading.load(shot), Frame):
            return frame
        self._leave_out(frame)
        return None

    def _keep(self, passages: Iterable[Passage]) -> None:
        for passage in passages:
            event = _describe(passage)
            name = self._ids.claim(event, passage.best)
            self._job.store.write_pictures(name, passage)
            self._events.append({"id": name} | event)
            self._descriptors.append(passage.best.sighting.descriptor.astype("float16"))
