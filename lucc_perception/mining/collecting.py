"""From finished units to a run's results: `events.jsonl`, the report and the COCO files."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lucc_perception.drawing.mining_report import Card, Origin, write_mining_report
from lucc_perception.frames.frame import Skipped
from lucc_perception.frames.timebase import iso_time
from lucc_perception.mining.coco import write_coco
from lucc_perception.mining.event_ids import former_ids
from lucc_perception.mining.ranking import Ranking
from lucc_perception.mining.store import CLIP, CLOSE_UP, FRAME, MASK, Record, UnitStore
from lucc_perception.mining.units import Unit, Units

_EXAMPLES = 5  # of a group, on its card


@dataclass
class Summary:
    """What the units add up to."""

    counts: Counter[str] = field(default_factory=Counter)
    left_out: list[Skipped] = field(default_factory=list)
    uncalibrated: list[str] = field(default_factory=list)  # cameras with no ranges, and why
    backends: set[str] = field(default_factory=set)
    topics: set[str] = field(default_factory=set)
    absent_cameras: set[str] | None = None  # that a setting names, and no recording has

    def add(self, unit: Unit, record: Record) -> None:
        """Count a finished unit."""
        self.counts.update(record["counts"] | {"recordings": 1, "events": len(record["events"])})
        for item in (Skipped(**item) for item in record["left_out"]):
            named = item.reason.startswith(item.source)
            reason = item.reason if named else f"{unit.path}: {item.reason}"
            self.left_out.append(replace(item, reason=reason, source=str(unit.path)))
        for camera, reason in record.get("no_geometry", {}).items():
            self.uncalibrated.append(f"{unit.path}{camera and ', '}{camera}: {reason}")
        self.backends.add(record["backend"])
        self.topics.update(record["topics"])
        absent = set(record["absent_cameras"])
        self.absent_cameras = (
            absent if self.absent_cameras is None else self.absent_cameras & absent
        )

    @property
    def lost(self) -> list[Skipped]:
        """Return the footage that could not be read."""
        return [item for item in self.left_out if item.lost]


def _located(event: Record, unit: Unit, store: UnitStore) -> Record:
    files = {
        name: store.picture(event["id"], kind).relative_to(store.out).as_posix()
        for name, kind in (("image", FRAME), ("mask", MASK))
    }
    where = {"id": event["id"], "source": str(unit.path), "time": iso_time(event["clock_ns"])}
    return where | event | files


def collect(
    folder: Path, store: UnitStore, units: Units, failed: Mapping[str, Skipped], top: int
) -> Summary:
    """Write every event into `folder`, and the report and COCO files of the `top` groups."""
    summary, groups = Summary(left_out=list(units.left_out)), dict[int, list[Record]]()
    with Ranking(str(folder)) as ranking, (folder / "events.jsonl").open("w") as lines:
        for unit in units:
            # The others were checked, or written, by this run.
            record = (store.whole_record if unit.key in failed else store.record)(unit.key)
            if record is None:
                gone = Skipped(unit.path.name, f"{unit.path}: its results are gone", str(unit.path))
                summary.left_out.append(failed.get(unit.key, gone))
                continue
            summary.add(unit, record)
            if events := [_located(event, unit, store) for event in record["events"]]:
                ranking.add(events, store.descriptors(unit.key))
        for event in ranking.best_first():
            print(json.dumps(event), file=lines)
            summary.counts["groups"] = max(summary.counts["groups"], event["group"])
            if event["group"] <= top:
                groups.setdefault(event["group"], []).append(event)
                _thin(groups[event["group"]])
    write_coco(folder, store, [events[0] for events in groups.values()])
    cards = [
        Card(
            events,
            store.picture(events[0]["id"], CLIP),
            [store.picture(event["id"], CLOSE_UP) for event in events],
        )
        for events in groups.values()
    ]
    lost = [item.reason for item in summary.lost]
    shown = [event for events in groups.values() for event in events]
    former = former_ids(store, shown, {unit.key for unit in units})
    origin = Origin(store.out.resolve(), store.keys_with_events(), former)
    write_mining_report(
        folder / "report.html", cards, summary.counts, lost, summary.uncalibrated, origin
    )
    return summary


def _thin(events: list[Record]) -> None:
    """Keep a group's best few, from as many recordings as there are: those teach the most."""
    if len(events) > _EXAMPLES:
        sources = [event["source"] for event in events]
        repeats = [n for n, source in enumerate(sources) if source in sources[:n]]
        del events[repeats[-1] if repeats else -1]
