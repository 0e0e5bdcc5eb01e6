"""The mining report: a card for each group of events, on which a person marks real or false."""

import base64
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from lucc_perception.files import atomic_path

REVIEW_FORMAT = "lucc review 1"


class Card(NamedTuple):
    """Some events of one group, best first, with the clip of the first and a close-up of each."""

    events: Sequence[Mapping[str, Any]]
    clip: Path
    close_ups: Sequence[Path]


class Origin(NamedTuple):
    """What tells this page's marks from the others that a browser holds."""

    folder: Path  # that was mined into, where the frames are
    units: Sequence[str]  # the keys of all in it that have events
    former_ids: Mapping[str, Sequence[str]]  # of the events on the cards


def _inline(path: Path) -> str:
    kind = path.suffix[1:].replace("jpg", "jpeg")
    return f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:04.1f}"


def write_mining_report(
    path: Path,
    cards: Sequence[Card],
    counts: Mapping[str, float],
    lost: Sequence[str],
    uncalibrated: Sequence[str],
    origin: Origin,
) -> None:
    """Write one self-contained file, which only its owner can read."""
    template = jinja2.Template(
        Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True
    )
    page = template.stream(
        cards=cards,
        counts=counts,
        lost=lost,
        uncalibrated=uncalibrated,
        review={"format": REVIEW_FORMAT, "folder": str(origin.folder)},
        page={"units": origin.units, "former": origin.former_ids, "written": time.time()},
        script=Path(__file__).with_suffix(".js").read_text("utf-8"),
        inline=_inline,
        clock=_clock,
    )
    with atomic_path(path) as scratch:
        scratch.touch(0o600)  # the pictures show faces and plates
        page.dump(str(scratch), "utf-8", "replace")  # a file's name may hold surrogates
