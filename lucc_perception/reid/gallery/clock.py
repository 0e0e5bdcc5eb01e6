"""The gallery's own time, by which sightings age. Setting the computer's clock does not move it.

Within one boot it follows the kernel's steady clock, also between two runs. Only the computer's
clock can tell how long the gap between two boots was, and it is believed once it has settled.
"""

import sqlite3
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lucc_perception.frames.timebase import is_clock_time
from lucc_perception.reid.gallery.schema import LAST_STORED

HOLD_SECONDS = 30.0  # for which the clock must not have jumped
BOOT_SECONDS = 300.0  # in which NTP may have yet to set it
_JUMP_SECONDS = 2.0
_SAVE_SECONDS = 60.0
_LEAST_GAP = 0.1  # parts the sightings before a gap from those after it


@cache
def boot_id() -> str:
    """Name this boot of this computer; where the kernel does not, this process."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return uuid.uuid4().hex


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # unlike `monotonic`, it counts a suspend


class _State(NamedTuple):
    """The table `clock`. A lead is the computer's clock minus the gallery's time."""

    boot: str
    uptime: float
    now: float
    lead: float = 0.0
    lead_since: float = 0.0  # when the clock last jumped
    believed_lead: float = 0.0  # when the last gap was measured
    parting_lead: float = 0.0  # when the open gap began
    gap_at: float | None = None  # when a gap began that has yet to be measured

    @property
    def gap(self) -> float | None:
        """Return the open gap's length by the clock; None if that says it has not begun.

        Either earlier lead may have been wrong, so take the one that erases least.
        """
        if self.gap_at is None or not is_clock_time(round((self.now + self.lead) * 1e9)):
            return None
        gaps = (self.lead - self.believed_lead, self.lead - self.parting_lead)
        return min((max(gap, 0) for gap in gaps if gap > -_JUMP_SECONDS), default=None)

    def advanced(self) -> "_State":
        """Read the computer's clocks."""
        uptime, clock = _uptime(), time.time()
        if self.boot == boot_id() and uptime >= self.uptime:
            state = self._replace(uptime=uptime, now=self.now + uptime - self.uptime)
            if abs(clock - state.now - self.lead) < _JUMP_SECONDS:
                return state
        else:
            state = self._replace(
                boot=boot_id(),
                uptime=uptime,
                now=self.now + _LEAST_GAP,
                # A boot that was too short to measure its gap hands that on to the next.
                parting_lead=self.lead if self.gap is None else self.parting_lead,
                gap_at=self.now + _LEAST_GAP / 2 if self.gap_at is None else self.gap_at,
            )
        return state._replace(lead=clock - state.now, lead_since=state.now)

    @property
    def has_settled(self) -> bool:
        """Tell whether the clock can be believed. Short boots add up."""
        running = max(self.uptime, self.now - (self.gap_at or self.now))
        return running >= BOOT_SECONDS and self.now - self.lead_since >= HOLD_SECONDS


class GalleryClock:
    """Call `keep` at the end of each transaction, and `reload` after a rollback."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._kept: _State | None = None
        self._state: _State | None = None

    def reload(self) -> None:
        """Go back to what is stored."""
        self._state = None

    def _read(self) -> _State:
        if self._state is None:
            row = self._database.execute("SELECT * FROM clock").fetchone()
            self._kept = _State(*row) if row else None
            self._state = self._kept or self._first_state()
        self._state = self._state.advanced()
        return self._state

    def _first_state(self) -> _State:
        query = f"SELECT min({LAST_STORED}) FROM sightings"
        if (oldest := self._database.execute(query).fetchone()[0]) is None:
            return _State(boot_id(), _uptime(), time.time())
        return _State("", 0, oldest)  # format 1 kept no time, so all since then is a gap

    def now(self) -> float:
        """Return the gallery's time, in seconds."""
        return self._read().now

    def stamp(self) -> tuple[float, float]:
        """Return the computer's clock, and its lead, for a sighting that is stored now."""
        clock = time.time()
        return clock, clock - self.now()

    def doubts(self, age: float) -> bool:
        """Tell whether a sighting has reached `age` only by a clock that has yet to settle."""
        state = self._read()
        query = f"""SELECT 1 FROM sightings WHERE {LAST_STORED} > ?1 AND {LAST_STORED} <= ?1 + ?2
            AND (clock_lead IS NULL OR {LAST_STORED} < ?3)"""
        values = (state.now - age, state.gap or 0, state.gap_at)
        return bool(self._database.execute(query, values).fetchone())

    def keep(self) -> None:
        """Measure an open gap if that can be done now, and store the time when it is due."""
        state = self._read()
        if (gap := state.gap) is not None and state.has_settled:
            state = self._state = self._close_gap(state, gap)
        kept = self._kept
        if (
            self._database.in_transaction  # no sighting may be later than the stored time
            or kept is None
            or state.lead_since != kept.lead_since
            or state.now - kept.now >= _SAVE_SECONDS
        ):
            self._database.execute("DELETE FROM clock")
            self._database.execute("INSERT INTO clock VALUES (?, ?, ?, ?, ?, ?, ?, ?)", state)
            self._kept = state

    def _close_gap(self, state: _State, gap: float) -> _State:
        """Move the time on, and with it the sightings that were stored after the gap."""
        now, lead = state.now + gap, state.lead - gap
        self._database.execute(  # those of format 1 have no lead, and stay as they are
            f"UPDATE sightings SET clock_lead = clock_lead - ? WHERE {LAST_STORED} >= ?",
            (gap, state.gap_at),
        )
        self._database.execute(  # format 1 took the word of a clock that was ahead
            f"""UPDATE sightings SET clock_lead = {LAST_STORED} - ?1
            WHERE {LAST_STORED} > ?1 AND clock_lead IS NULL""",
            (now,),
        )
        return _State(state.boot, state.uptime, now, lead, state.lead_since + gap, lead, lead)
