"""What a worker process runs, on this machine or in a cluster."""

import os
import threading
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.errors import LuccError, first_line
from lucc_perception.frames.cameras import CameraSettings
from lucc_perception.mining.reading import Reading
from lucc_perception.mining.recording import RecordingMiner
from lucc_perception.mining.units import Job, Unit, signature_of

# These differ between recordings, so they come with each frame.
_NO_CAMERAS: dict[str, Any] = {"ignore_masks": ()} | {
    declared.name: () for declared in fields(CameraSettings) if declared.default == ()
}


class _Engines:
    """The one pipeline of this process, which lasts from unit to unit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()  # in case a worker was started with several threads
        self._held: tuple[Job, AnomalyPipeline] | None = None

    def pipeline(self, job: Job) -> AnomalyPipeline:
        if self._held and self._held[0] == job:
            return self._held[1]
        own = signature_of(job.settings, job.topics)
        if others := [name for name in own if own[name] != job.signature.get(name)]:
            raise LuccError(f"a worker differs from this computer in its {', '.join(others)}")
        if self._held:
            self._held[1].close()
            self._held = None
        self._held = job, AnomalyPipeline(replace(job.settings, **_NO_CAMERAS))
        return self._held[1]


_ENGINES = _Engines()


def _enter(job: Job) -> None:
    with suppress(OSError):  # a worker needs the directory only if a path is relative
        os.chdir(job.directory)
    if not os.access(job.store.settings_file, os.R_OK):
        raise LuccError(
            f"a worker cannot see {job.store.out}; they must share a file system and a user"
        )


def _stands(job: Job, unit: Unit) -> bool:
    """Tell whether the store has all that can be read of a recording."""
    if not (record := job.store.whole_record(unit.key)):
        return False
    with suppress(Exception):  # mining it names the cause
        return not Reading(job, unit).gives_more(record)
    return False


def mine_unit(job: Job, unit: Unit) -> str | None:
    """Mine a recording into the store, or return why not. What would fail every unit raises."""
    with _ENGINES.lock:
        _enter(job)
        if _stands(job, unit):
            return None
        pipeline = _ENGINES.pipeline(job)
        try:
            RecordingMiner(job, unit, pipeline).run()
        except Exception as error:  # no recording, whatever it holds, may end the run
            reason = first_line(error)
            return reason if reason.startswith(str(unit.path)) else f"{unit.path}: {reason}"
        finally:
            job.store.note_progress(unit.key, None)
    return None
