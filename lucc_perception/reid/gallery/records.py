"""Reading what a gallery holds."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from lucc_perception.errors import LuccError
from lucc_perception.frames.timebase import STAMPS, Timebase, iso_time
from lucc_perception.reid.observation import Answer, Assignment, Batch, Merge


@dataclass(frozen=True)
class Sighting:
    """One vehicle's passage through one camera."""

    number: int
    identity: int
    camera: str
    first_ns: int  # the frames' own stamps; for a video, from its start
    last_ns: int
    recorded: float  # when it began by the computer's clock, in seconds since 1970
    kind: str | None = None  # the detector's class, such as "truck"
    motion: str | None = None  # "moving" or "parked"
    timebase: Timebase = field(default_factory=Timebase)

    @property
    def clock_ns(self) -> tuple[int, int] | None:
        """Return the clock times at which it began and ended, if they are known."""
        first, last = map(self.timebase.clock_ns, (self.first_ns, self.last_ns))
        return None if first is None or last is None else (first, last)

    @property
    def clock_source(self) -> str:
        """Return what `clock_ns` rests on."""
        return self.timebase.source_at(self.clock_ns and self.first_ns)

    def as_json(self) -> dict[str, Any]:
        """Return it as commands and answers give it, with None for what is unknown."""
        first, last = self.clock_ns or (None, None)
        recorded = datetime.fromtimestamp(self.recorded).astimezone()
        return {
            "sighting": self.number,
            "camera": self.camera,
            "first_ns": self.first_ns,
            "last_ns": self.last_ns,
            "recorded": recorded.isoformat(timespec="seconds"),
            "in": iso_time(first),
            "out": iso_time(last),
            "clock": self.clock_source,
            "type": self.kind,
            "motion": self.motion,
        }


class Records:
    """The part of a gallery that reports and commands may use: it changes nothing."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def last_sighting(self) -> int:
        """Return the highest sighting number, or 0."""
        return self._database.execute("SELECT coalesce(max(id), 0) FROM sightings").fetchone()[0]

    def _sightings(self, condition: str, *values: Any) -> list[Sighting]:
        rows = self._database.execute(
            "SELECT id, identity, camera, first_ns, last_ns, recorded, "
            "kind, motion, clock, clock_offset_ns FROM sightings "
            f"LEFT JOIN details ON sighting = id WHERE {condition} ORDER BY identity, id",
            values,
        )
        return [Sighting(*x[:8], Timebase(x[8] or STAMPS, x[9] or 0)) for x in rows]  # type: ignore[call-arg]

    def sightings(self, identities: Sequence[int] = (), after: int = 0) -> list[Sighting]:
        """Return the sightings numbered above `after`, of the given identities or of all."""
        if not identities:
            return self._sightings("id > ?", after)
        resolved = json.dumps(list(map(self.resolve, identities)))
        return self._sightings(
            "+id > ? AND identity IN (SELECT value FROM json_each(?))", after, resolved
        )

    def latest_sightings(self, count: int) -> list[Sighting]:
        """Return the sightings that began last."""
        return sorted(self.sightings(after=self.last_sighting() - count), key=lambda x: x.number)

    def sighting_at(self, identity: int, camera: str, first_ns: int) -> Sighting | None:
        """Return the sighting of a published number that began then and there, if it is stored."""
        condition = "identity = ? AND camera = ? AND first_ns = ?"
        found = self._sightings(condition, self.standing_for(identity), camera, first_ns)
        return found[-1] if found else None

    def histories(self, identities: Sequence[int] = ()) -> list[dict[str, Any]]:
        """Return the given identities, or all, with their aliases and sightings, ready for JSON."""
        entries: dict[int, dict[str, Any]] = {}
        for one in self.sightings(identities):
            if one.identity not in entries:
                query = "SELECT id FROM identities WHERE merged_into = ?"
                aliases = [alias for (alias,) in self._database.execute(query, (one.identity,))]
                entries[one.identity] = {
                    "identity": one.identity,
                    "aliases": aliases,
                    "sightings": [],
                }
            entries[one.identity]["sightings"].append(one.as_json())
        return list(entries.values())

    def aliases(self) -> dict[int, int]:
        """Return the numbers that were merged, each with the identity that it now stands for."""
        query = "SELECT id, merged_into FROM identities WHERE merged_into > 0"
        return dict(self._database.execute(query))

    def standing_for(self, identity: int) -> int | None:
        """Return the identity that a published number stands for, or None if it is forgotten."""
        query = "SELECT coalesce(merged_into, id) FROM identities WHERE id = ?"
        row = self._database.execute(query, (str(identity),)).fetchone()
        return row[0] if row else None

    def resolve(self, identity: int) -> int:
        """Return the identity that a published number stands for."""
        if (resolved := self.standing_for(identity)) is None:
            raise LuccError(f"the gallery has no identity {identity}")
        return resolved

    def answers_to(self, batch: Batch) -> list[Answer] | None:
        """Return what a sender's last batch was answered; none for an older one, None for a new."""
        query = "SELECT sequence, answers FROM senders WHERE name = ?"
        row = self._database.execute(query, (batch.sender,)).fetchone()
        if row is None or row[0] < batch.sequence:
            return None
        stored = json.loads(row[1]) if row[0] == batch.sequence else []
        return [Merge(**one) if "into" in one else Assignment(**one) for one in stored]

    def crops(self, sighting: int) -> list[bytes]:
        """Return a sighting's JPEG crops, the best first."""
        query = """SELECT jpeg FROM views JOIN crops ON view = id
            WHERE sighting = ? ORDER BY quality DESC"""
        return [jpeg for (jpeg,) in self._database.execute(query, (sighting,))]

    def strip(self, sighting: int, only_trusted: bool = False) -> list[bytes]:
        """Return JPEG crops from all along a sighting, in order; none before it has ended."""
        query = "SELECT jpeg FROM strips WHERE sighting = ? AND trusted >= ? ORDER BY id"
        return [jpeg for (jpeg,) in self._database.execute(query, (sighting, only_trusted))]
