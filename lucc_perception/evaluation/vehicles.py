"""Scoring embeddings and keypoints on a benchmark."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from lucc_perception.arrays import Array
from lucc_perception.datasets.vehicle_crops import UNKNOWN, VehicleCrop
from lucc_perception.drawing.vehicle_sheets import keypoint_tile, match_tile, sheet
from lucc_perception.errors import FrameError, LuccError
from lucc_perception.evaluation.ranking import SHOWN, Labelled, Ranked, distances, rank, summarise
from lucc_perception.evaluation.reid_protocols import ANGLES, Benchmark, Trial
from lucc_perception.geometry.resizing import size_of
from lucc_perception.networks.aaver.landmarks import KEYPOINTS, MAP_SIDE
from lucc_perception.reid.embedder import Embedder

logger = logging.getLogger(__name__)

_SHEET_ROWS = 12


@dataclass(frozen=True)
class Described:
    """A benchmark's readable crops, with the network's answers."""

    benchmark: Benchmark
    numbers: Array
    truths: list[VehicleCrop]  # without their pixels
    labelled: Labelled
    orientations: Array
    keypoints: Array  # as fractions of the crop

    def rows(self, trial: Trial) -> Trial:
        """Turn crop numbers into rows of these arrays."""
        queries, gallery = (np.flatnonzero(np.isin(self.numbers, side)) for side in trial)
        return queries, gallery

    def image(self, row: int) -> Array:
        """Load a crop again."""
        return self.benchmark.crop(int(self.numbers[row])).image


def describe(benchmark: Benchmark, embedder: Embedder) -> Described:
    """Run the networks over every crop. An unreadable one is named and skipped."""
    numbers, truths, sizes = [], [], []

    def images() -> Iterator[Array]:
        for number in tqdm(range(benchmark.count), unit="crop"):
            try:
                crop = benchmark.crop(number)
            except FrameError as error:
                logger.warning("skipped %s", error)
                continue
            numbers.append(number)
            sizes.append((*size_of(crop.image), 1))
            truths.append(replace(crop, image=np.empty(0)))
            yield crop.image

    found = embedder.embed(images())
    if not found:
        raise LuccError("none of the crops could be read")
    identities, cameras = np.array([(crop.identity, crop.camera) for crop in truths]).T
    labelled = Labelled(np.stack([one.embedding for one in found]), identities, cameras)
    keypoints = np.stack([one.keypoints for one in found]) / np.array(sizes)[:, None]
    orientations = np.array([one.orientation for one in found])
    return Described(benchmark, np.array(numbers), truths, labelled, orientations, keypoints)


def _rank_trial(described: Described, trial: Trial, rerank: bool) -> list[Ranked]:
    queries, gallery = (described.labelled[rows] for rows in described.rows(trial))
    return rank(queries, gallery, distances(queries, gallery, rerank))


def _rank_by_angle(described: Described, azimuths: Array, low: float, high: float) -> list[Ranked]:
    """Keep only the true matches whose view differs from the query's by `low` to `high` degrees."""
    ranked, everything = [], described.labelled
    for query, azimuth in enumerate(azimuths):
        angles = np.abs((azimuths - azimuth + 180) % 360 - 180)
        other = everything.identities != everything.identities[query]
        one, gallery = (
            everything[np.array([query])],
            everything[other | ((angles >= low) & (angles <= high))],
        )
        ranked += rank(one, gallery, distances(one, gallery, rerank=False))
    return ranked


def score_reid(described: Described) -> Iterator[dict[str, Any]]:
    """Yield a result for each group of trials, without and with re-ranking."""
    for name, trials in described.benchmark.trials.items():
        for rerank in (False, True):
            ranked = [one for trial in trials for one in _rank_trial(described, trial, rerank)]
            yield {"set": name, "reranked": rerank, "queries": len(ranked)} | summarise(ranked)
    if (azimuths := described.benchmark.azimuths) is not None:
        for low, high in ANGLES:
            if ranked := _rank_by_angle(described, azimuths[described.numbers], low, high):
                yield {
                    "set": f"views {low} to {high} degrees apart",
                    "queries": len(ranked),
                } | summarise(ranked)


def match_sheet(described: Described) -> Array:
    """Draw queries beside their top matches, evenly from the best case to the worst."""
    trials = next(iter(described.benchmark.trials.values()))
    trial, ranked = next(
        (trial, found) for trial in trials if (found := _rank_trial(described, trial, rerank=False))
    )
    queries, gallery = described.rows(trial)
    ranked.sort(key=lambda one: one.hits[0])
    tiles = []
    for position in np.unique(np.linspace(0, len(ranked) - 1, _SHEET_ROWS).astype(int)):
        one = ranked[position]
        tiles.append(match_tile(described.image(queries[one.query]), None))
        tiles += [
            match_tile(described.image(gallery[row]), n in one.hits)
            for n, row in enumerate(one.top)
        ]
    return sheet(tiles, min(SHOWN, len(ranked[0].top)) + 1)


def score_keypoints(described: Described) -> dict[str, Any]:
    """Return orientation accuracy, and the error of visible keypoints on the 56 x 56 map."""
    result: dict[str, Any] = {"crops": len(described.truths)}
    orientations = np.array([crop.orientation for crop in described.truths])
    if (known := orientations != UNKNOWN).any():
        result["orientation"] = round(
            100 * float(np.mean((described.orientations == orientations)[known])), 2
        )
    truth = np.stack([crop.keypoints for crop in described.truths])
    if (visible := truth[..., 2] > 0).any():
        errors = MAP_SIDE * np.linalg.norm(described.keypoints[..., :2] - truth[..., :2], axis=2)
        result["mean_error_px"] = round(float(errors[visible].mean()), 2)
        result["median_error_px"] = round(float(np.median(errors[visible])), 2)
        result["by_keypoint"] = {
            KEYPOINTS[k]: round(float(errors[visible[:, k], k].mean()), 2)
            for k in np.flatnonzero(visible.any(0))
        }
    return result


def keypoint_sheet(described: Described) -> Array:
    """Draw the predictions on a spread of the crops."""
    rows = np.unique(np.linspace(0, len(described.numbers) - 1, 30).astype(int))
    return sheet(
        [
            keypoint_tile(
                described.image(n), described.keypoints[n], int(described.orientations[n])
            )
            for n in rows
        ],
        6,
    )
