"""Reading the file that the report saves."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lucc_perception.drawing.mining_report import REVIEW_FORMAT
from lucc_perception.errors import LuccError, first_line
from lucc_perception.mining.store import FRAME, MASK, Record, UnitStore, events_in
from lucc_perception.training.anomaly.marked_things import Mark

MOST_MARKS = 2000
_MOST_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Review:
    """The marks, the `settings` with which the first was mined, and the profiles of all."""

    marks: list[Mark]
    settings: Record
    profiles: set[str]


def _verdicts(path: Path) -> tuple[Path, dict[str, bool]]:
    """Return the folder that was mined into, and whether each event is real."""
    if path.stat().st_size > _MOST_BYTES:
        raise LuccError(f"{path}: over {_MOST_BYTES >> 20} MB, so it is no review")
    verdicts: dict[str, bool] = {}
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != REVIEW_FORMAT:
            raise LuccError(f"{path}: its format is {content['format']!r}, not {REVIEW_FORMAT!r}")
        for mark in content["marks"]:
            event, verdict = str(mark["event"]), str(mark["verdict"]).strip().lower()
            if verdict not in ("real", "false"):
                raise LuccError(f"{path}: {event} is marked {verdict!r}; use real or false")
            if verdicts.setdefault(event, verdict == "real") != (verdict == "real"):
                raise LuccError(f"{path}: {event} is marked both real and false")
        return Path(content["folder"]), verdicts
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else first_line(error)
        raise LuccError(f"{path}: not a review saved from report.html: {cause}") from error


def read_review(path: Path, mined: Path | None = None) -> Review:
    """Find the marked events in `mined`; by default beside the review, or where it says."""
    folder, verdicts = _verdicts(path)
    if all(verdicts.values()):
        raise LuccError(f"{path}: nothing is marked false, so there is nothing to learn")
    if len(verdicts) > MOST_MARKS:
        raise LuccError(f"{path}: {len(verdicts)} marks are over the limit of {MOST_MARKS}")
    stores = [UnitStore(out) for out in ([mined] if mined else [path.parent, folder])]
    record_of, marks, settings = cache(UnitStore.record), [], []
    for event, real in verdicts.items():
        store = next((x for x in stores if x.picture(event, FRAME).is_file()), stores[-1])
        record = record_of(store, event.partition("-")[0])
        if not record or not (found := [x for x in events_in(record) if x["id"] == event]):
            raise LuccError(
                f"{store.out}: the event {event} is not there; "
                "name the folder that `lucc mine` wrote with --mined, or take its mark away"
            )
        pictures = store.picture(event, FRAME), store.picture(event, MASK)
        if damaged := [file for file in pictures if not store.is_intact(record, file)]:
            raise LuccError(
                f"{damaged[0]}: lost or damaged; mine again, or take the mark of {event} away"
            )
        marks.append(Mark(*pictures, found[0]["rotation"] // 90, real, record["source"]))
        settings.append(record["settings"])
    return Review(marks, settings[0], {one["profile"] for one in settings})
