"""The folder in which each finished recording is kept, so that no run does it again."""

import json
import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from lucc_perception.arrays import Array
from lucc_perception.drawing.event_pictures import close_up, looping_clip
from lucc_perception.errors import LuccError
from lucc_perception.files import atomic_path, make_private_folder
from lucc_perception.frames.images import write_image
from lucc_perception.geometry.turning import turn_image
from lucc_perception.mining.passages import Passage

Record = dict[str, Any]  # as in a JSON file
FRAME, MASK, CLOSE_UP, CLIP = "frame.jpg", "mask.png", "close.jpg", "clip.webp"
_EVENT_ID = re.compile(r"([0-9a-f]{16})-(\d{1,9})")
_DESCRIPTORS = "descriptors.npy"
_FORMAT = "lucc unit 2"  # a record of 0.3.0 names none, and lacks `checksums` and `retired`


def events_in(record: Record | None) -> list[Record]:
    """Return a unit's events, and the retired ones: found before, and not when it was redone."""
    return [*record["events"], *record.get("retired", ())] if record else []


def _decodes(picture: Path) -> bool:
    with suppress(Exception), Image.open(picture) as image:  # each format fails in its own way
        image.load()
        return True
    return False


def _write(path: Path, contents: bytes) -> None:
    make_private_folder(path.parent)
    with atomic_path(path) as scratch:
        scratch.write_bytes(contents)


@dataclass(frozen=True)
class UnitStore:
    """A unit is one recording under one set of settings, and its key names both.

    Every file is written whole, and a unit's record last. Two workers that are given the same
    unit write the same files.
    """

    out: Path

    @property
    def folder(self) -> Path:
        """Return where it all is: hidden, so that no command takes it for footage."""
        return self.out / ".units"

    @property
    def settings_file(self) -> Path:
        """Return where the settings of the latest run are."""
        return self.folder / "settings.json"

    def write_settings(self, signature: Record) -> None:
        """Begin a run."""
        _write(self.settings_file, json.dumps(signature, indent=1).encode())

    def picture(self, event: str, kind: str) -> Path:
        """Return an event's `FRAME`, `MASK`, `CLOSE_UP` or `CLIP`."""
        if not (parts := _EVENT_ID.fullmatch(event)):
            raise LuccError(f"{event[:40]!r} is not the id of an event")
        return self.folder / parts[1] / f"{parts[2]}-{kind}"

    def _pictures(self, events: Iterable[Record]) -> list[Path]:
        return [
            self.picture(x["id"], kind) for x in events for kind in (FRAME, MASK, CLOSE_UP, CLIP)
        ]

    def _files(self, key: str, record: Record) -> list[Path]:
        """Return all that a unit's events need."""
        events = record["events"]
        return [*self._pictures(events), self.folder / key / _DESCRIPTORS] if events else []

    def write_pictures(self, event: str, passage: Passage) -> None:
        """Keep the best frame and its mask as recorded, and upright pictures for the report."""
        image, turns = passage.best.frame.image, passage.best.frame.view.turns
        mask = passage.best.sighting.mask_in(image.shape)
        write_image(self.picture(event, FRAME), image)
        write_image(self.picture(event, MASK), mask)
        image, mask = turn_image(image, turns), turn_image(mask, turns)
        small = cv2.imencode(".jpg", close_up(image, mask), [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
        _write(self.picture(event, CLOSE_UP), small.tobytes())
        _write(self.picture(event, CLIP), looping_clip(passage.clip, mask))

    def write(self, key: str, record: Record, descriptors: Sequence[Array]) -> None:
        """Finish a unit, which has a descriptor for each of its `events`.

        Events that only an earlier record has are kept, since a review may name them.
        """
        if descriptors:
            with atomic_path(self.folder / key / _DESCRIPTORS) as scratch:
                np.save(scratch, np.array(descriptors, np.float16))
        earlier, ids = self.record(key) or {}, {event["id"] for event in record["events"]}
        checksums = {file.name: zlib.crc32(file.read_bytes()) for file in self._files(key, record)}
        more = {
            "format": _FORMAT,
            "retired": [event for event in events_in(earlier) if event["id"] not in ids],
            "checksums": earlier.get("checksums", {}) | checksums,
        }
        _write(self.folder / f"{key}.json", json.dumps(record | more).encode())

    def record(self, key: str) -> Record | None:
        """Return a unit's record, if it has one. Its other files are not checked."""
        with suppress(OSError, ValueError, KeyError, TypeError, LuccError):
            record: Record = json.loads((self.folder / f"{key}.json").read_bytes())
            self._files(key, record)
            return record
        return None

    def whole_record(self, key: str) -> Record | None:
        """Return a unit's record, unless the unit is unfinished, or a file is lost or damaged."""
        record = self.record(key)
        whole = record and all(self.is_intact(record, file) for file in self._files(key, record))
        return record if whole else None

    def is_intact(self, record: Record, file: Path) -> bool:
        """Tell whether a unit's file is as it was written; for 0.3.0's, whether it can be read."""
        with suppress(OSError, ValueError, EOFError):
            if (checksum := record.get("checksums", {}).get(file.name)) is not None:
                return bool(zlib.crc32(file.read_bytes()) == checksum)
            if file.name == _DESCRIPTORS:
                return len(np.load(file)) == len(record["events"])
            return _decodes(file)
        return False

    def keys_with_events(self) -> list[str]:
        """Return those of all runs so far."""
        return sorted(folder.name for folder in self.folder.glob("[0-9a-f]" * 16))

    def descriptors(self, key: str) -> Array:
        """Return those of a unit that has events."""
        return np.asarray(np.load(self.folder / key / _DESCRIPTORS))

    def note_progress(self, key: str, share: float | None) -> None:
        """Tell the run how far a unit has got; None once it has ended."""
        if share is None:
            (self.folder / "progress" / key).unlink(missing_ok=True)
        else:
            _write(self.folder / "progress" / key, str(share).encode())

    def progress(self) -> dict[str, float]:
        """Return how far each running unit has got."""
        shares = {}
        for file in (self.folder / "progress").glob("[!.]*"):
            with suppress(OSError, ValueError):  # it has just ended
                shares[file.name] = float(file.read_bytes())
        return shares
