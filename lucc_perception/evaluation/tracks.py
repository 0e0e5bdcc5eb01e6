"""Cross-camera IDF1 of MOT files, scored by the `trackers` library."""

import importlib
import itertools
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError, first_line
from lucc_perception.geometry.boxes import areas, intersections, ious

_MATCH_IOU = 0.5


def _import_trackers() -> Any:
    """Return the library `trackers`, which takes a second to load."""
    try:
        return importlib.import_module("trackers")
    except ModuleNotFoundError as error:
        raise LuccError(
            f"scoring tracks needs {error.name}: run `scripts/setup metrics`, "
            "or install the extra `metrics` and then `pip install --no-deps trackers`"
        ) from error


def _read_mot(path: Path) -> dict[int, Array]:
    """Return each frame's rows of identity, left, top, right, bottom, and the score or flag."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for number, line in enumerate(lines, 1):
        if re.search("nan|inf", line, re.IGNORECASE):
            raise LuccError(f"{path}, line {number}: holds a value that is not a finite number")
    # The library takes no byte order mark, and guesses the separator from the first line alone.
    if not (rows := [re.sub(r"\s*[,;\s]\s*", ",", x.strip()) for x in lines if x.strip(",; \t")]):
        return {}
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as clean:
        print(*rows, sep="\n", file=clean, flush=True)
        try:
            frames = _import_trackers().load_mot_file(clean.name)
        except ValueError as error:
            reason = first_line(error).replace(clean.name, path.name)
            raise LuccError(f"{path}: not a MOT file: {reason}") from error
    return {
        frame: np.column_stack(
            [x.ids, x.boxes[:, :2], x.boxes[:, :2] + x.boxes[:, 2:], x.confidences]
        )
        for frame, x in frames.items()
    }


def score_tracks(truth_folder: Path, results_folder: Path) -> dict[str, Any]:
    """Score all cameras as one sequence, so that an identity must hold across them.

    A box counts neither way if it only covers a vehicle whose truth has the flag 0. An undecided
    box counts as an identity of its own.
    """
    _import_trackers()
    truths, results, overlaps = [], [], []
    undecided = itertools.count(2**40)
    files = sorted(truth_folder.glob("*.txt"))
    if not files:
        raise LuccError(f"{truth_folder}: holds no MOT files")
    for file in files:
        all_truth, all_found = _read_mot(file), _read_mot(results_folder / file.name)
        for frame in sorted(all_truth.keys() | all_found.keys()):
            truth, found = (rows.get(frame, np.empty((0, 6))) for rows in (all_truth, all_found))
            ignored, truth = truth[truth[:, 5] == 0], truth[truth[:, 5] != 0]
            overlap = ious(truth[:, 1:5], found[:, 1:5])
            shared = intersections(ignored[:, 1:5], found[:, 1:5]).max(0, initial=0)
            covered = shared / areas(found[:, 1:5])
            counted = (overlap.max(0, initial=0) >= _MATCH_IOU) | (covered < _MATCH_IOU)
            truths.append(truth[:, 0].astype(int))
            results.append(
                np.array([n if n >= 0 else next(undecided) for n in found[counted, 0]], int)
            )
            overlaps.append(overlap[:, counted])
    if not any(map(len, truths)):
        raise LuccError(f"{truth_folder}: its MOT files hold no box that counts")
    metrics = importlib.import_module("trackers.eval").compute_identity_metrics(
        truths, results, overlaps, _MATCH_IOU
    )
    counts = {"cameras": len(files), "vehicles": len(np.unique(np.concatenate(truths)))}
    return counts | {name.lower(): round(100 * metrics[name], 2) for name in ("IDF1", "IDP", "IDR")}
