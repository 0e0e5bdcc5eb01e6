"""Ids that never pass to another event, since marks outlive the run that they were made on."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress

from lucc_perception.mining.passages import Seen
from lucc_perception.mining.store import FRAME, MASK, Record, UnitStore, events_in

_NINE_DIGITS = range(10**8, 10**9)  # 0.3.0 counted a unit's events from 0


def _outline(event: Record) -> str:
    return json.dumps([event[name] for name in ("frame", "stamp_ns", "box", "area")])


def _place(event: Record) -> str:
    return f"{event['camera']} {_outline(event)}"


class EventIds:
    """Names a unit's events by what they show, and not by how many others were found first.

    Args:
        key: The unit's.
        earlier: Its events from the times that it was mined before.

    """

    def __init__(self, key: str, earlier: Sequence[Record]) -> None:
        self._key = key
        # 0.3.0's ids cannot be worked out again, so they go by the place in the recording.
        self._counted: dict[str, str] = {
            _place(event): event["id"]
            for event in earlier
            if int(event["id"].partition("-")[2]) not in _NINE_DIGITS
        }
        self._taken: set[str] = set()

    def claim(self, event: Record, best: Seen) -> str:
        """Return the id of an event with this best sighting."""
        name = self._counted.pop(_place(event), None)
        digest = hashlib.sha256(_place(event).encode(errors="backslashreplace"))
        digest.update(best.frame.image.tobytes() + best.sighting.mask.tobytes())
        while name is None or name in self._taken:
            digest.update(b"next")
            number = _NINE_DIGITS[int(digest.hexdigest(), 16) % len(_NINE_DIGITS)]
            name = f"{self._key}-{number}"
        self._taken.add(name)
        return name


def _same_pictures(store: UnitStore, first: str, second: str) -> bool:
    with suppress(OSError):
        return all(
            store.picture(first, kind).read_bytes() == store.picture(second, kind).read_bytes()
            for kind in (MASK, FRAME)
        )
    return False


def former_ids(
    store: UnitStore, events: Sequence[Record], current: Collection[str]
) -> dict[str, list[str]]:
    """Return the ids that events had in units other than the `current`, as before a move.

    Only the very same frame and mask count: another outline may take in another object.
    """
    by_outline, former = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for event in events:
        by_outline[_outline(event)].append(event["id"])
    for key in store.keys_with_events():
        for old in () if key in current else events_in(store.record(key)):
            alike = by_outline.get(_outline(old), ())
            if new := next((x for x in alike if _same_pictures(store, x, old["id"])), None):
                former[new].append(old["id"])
    return dict(former)
