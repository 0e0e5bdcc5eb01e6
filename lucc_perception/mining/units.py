"""Splitting the inputs into units of work, each known by its files and the settings."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from lucc_perception import __version__
from lucc_perception.anomaly.model import provenance
from lucc_perception.files import files_fingerprint
from lucc_perception.frames.calibration_files import calibration_beside
from lucc_perception.frames.discovery import Discovery, Video
from lucc_perception.frames.frame import Skipped
from lucc_perception.frames.recordings import Recording
from lucc_perception.frames.topics import absolute
from lucc_perception.mining.settings import UNUSED, MiningSettings
from lucc_perception.mining.store import Record, UnitStore

# The weights count by their contents, and the rest change no event.
_NOT_IN_SIGNATURE = ("backend", "backbones", "weights", "segmenter", *UNUSED)


def _named_files(value: object) -> Iterator[Path]:
    """Yield the files that a setting names, as FILE or CAMERA=FILE."""
    for entry in map(str, value if isinstance(value, tuple) else [value]):
        paths = (Path(text).expanduser() for text in (entry, entry.partition("=")[2].strip()))
        yield from filter(os.path.isfile, paths)


def signature_of(settings: MiningSettings, topics: Sequence[str]) -> Record:
    """Describe all that events depend on, other than their recording."""
    values = {f.name: getattr(settings, f.name) for f in fields(settings)}
    values = {name: value for name, value in values.items() if name not in _NOT_IN_SIGNATURE}
    files = [file for value in values.values() for file in _named_files(value)]
    signature = values | {
        "version": __version__,
        "weights": provenance(settings),
        "topics": sorted(set(map(absolute, topics))),
        "files": {str(x): hashlib.sha256(x.read_bytes()).hexdigest()[:16] for x in files},
    }
    return dict(json.loads(json.dumps(signature)))


@dataclass(frozen=True)
class Job:
    """What every unit of a run shares. Paths may be relative to `directory`."""

    settings: MiningSettings
    topics: tuple[str, ...]
    signature: Record
    store: UnitStore
    directory: Path


@dataclass(frozen=True)
class Unit:
    """One photo, video or bag."""

    found: Path | Video | Recording
    key: str
    size: int  # bytes, which stand for the time that it takes

    @property
    def path(self) -> Path:
        """Return its path, as it was given."""
        return _path_of(self.found)


class Units(list[Unit]):
    """The units of some inputs, and in `left_out` what else is there."""

    left_out: list[Skipped]


def _path_of(found: Path | Video | Recording) -> Path:
    return found if isinstance(found, Path) else found.path


def _files_of(found: Path | Video | Recording) -> list[Path]:
    if isinstance(found, Video):
        beside = (calibration_beside(found.path, stream) for stream in range(found.streams))
        return [found.path, *filter(os.path.isfile, filter(None, beside))]
    return [found] if isinstance(found, Path) else found.files


def plan_units(inputs: Sequence[Path], signature: Record) -> Units:
    """Find the recordings. One that is given twice counts once."""
    discovery, by_key = Discovery(inputs, go_on=True), dict[str, Unit]()
    settings, left_out = json.dumps(signature, sort_keys=True), discovery.left_out
    for found in discovery.found:
        path = _path_of(found)
        try:
            files = [file.resolve() for file in _files_of(found)] or [path.resolve()]
            fingerprint, size = files_fingerprint(files), sum(x.stat().st_size for x in files)
        except OSError as error:
            left_out.append(Skipped(path.name, f"{path}: {error.strerror}", str(path)))
            continue
        key = hashlib.sha256((settings + fingerprint).encode()).hexdigest()[:16]
        by_key.setdefault(key, Unit(found, key, max(size, 1)))
    units = Units(by_key.values())
    units.left_out = left_out
    return units
