"""A view: one embedded crop of a vehicle. And how alike two sets of them are."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.networks.aaver.landmarks import ORIENTATIONS, compass_steps
from lucc_perception.reid.similarity_scale import SimilarityScale

Crop = Array | bytes  # BGR, or a JPEG, which is stored as it is

VIEWS_PER_ORIENTATION = 3
MIN_CROPS = 2  # with fewer, a track stays undecided
ENOUGH_CROPS = 6  # even poor ones

_STEPS = np.array(
    [[compass_steps(a, b) for a in range(len(ORIENTATIONS))] for b in range(len(ORIENTATIONS))]
)
# By compass steps between two views: how much the pair counts, and how much lower the cosines of
# look-alikes run than from a single side. With that added, one threshold serves every angle.
_WEIGHT = np.array([1.0, 0.7, 0.35, 0.25, 0.25])
_HANDICAP = np.array([0.0, 0.06, 0.03, 0.08, 0.03])
_USUAL_COMMONNESS, _COMMONNESS_COST = 0.6, 0.1
_AS_NEAR, _LIKE_STEPS = 0.75, 1  # two views are comparable from this ratio of qualities


@dataclass(frozen=True)
class View:
    """`quality` runs from 0 to 1, for a large, whole, unhidden and well lit vehicle."""

    embedding: Array
    orientation: int
    quality: float
    camera: str | None = None


class ViewTable(NamedTuple):
    """Views as columns, with a row for each."""

    embeddings: Array
    orientations: Array
    qualities: Array
    cameras: Array  # a number for each camera; -1 for none
    commonness: Array


@dataclass(frozen=True)
class Similarity:
    """How alike two sets of views are, for one set of weights.

    Args:
        cohort: Embeddings of ordinary vehicles. One dark sedan resembles many others, so a
            similarity is discounted by how much both sides also resemble these.
        scale: Brings the weights' cosines to the scale of the thresholds.

    """

    cohort: Array
    scale: SimilarityScale = field(default_factory=SimilarityScale)

    def table(self, views: Sequence[View], cameras: Sequence[int] = ()) -> ViewTable:
        """Return views as columns, with the numbers of their cameras if those matter."""
        embeddings = np.array([view.embedding for view in views], np.float32)
        return ViewTable(
            embeddings,
            np.array([view.orientation for view in views]),
            np.array([view.quality for view in views], np.float32),
            np.array(cameras or [-1] * len(views)),
            self.commonness(embeddings),
        )

    def compare(self, ours: ViewTable, theirs: ViewTable, starts: Array) -> tuple[Array, Array]:
        """Compare one vehicle with several, whose views begin at the rows `starts`.

        Returns:
            For each, the mean cosine over all pairs, in which good crops and like views count
            most. And the best cosine of comparable views from one camera, or infinity.

        """
        cosines = self.scale(ours.embeddings @ theirs.embeddings.T)  # ours x theirs
        steps = _STEPS[ours.orientations].take(theirs.orientations, 1)
        common = ours.commonness[:, None] + theirs.commonness
        levelled = cosines + _HANDICAP.take(steps) - _COMMONNESS_COST / 2 * common
        weights = _WEIGHT.take(steps) * np.outer(ours.qualities**2, theirs.qualities**2)
        total, weight = (np.add.reduceat(x.sum(0), starts) for x in (weights * levelled, weights))
        ratios = ours.qualities[:, None] / theirs.qualities
        comparable = (ours.cameras[:, None] == theirs.cameras) & (theirs.cameras >= 0)
        comparable &= (steps <= _LIKE_STEPS) & (ratios >= _AS_NEAR) & (ratios <= 1 / _AS_NEAR)
        best = np.maximum.reduceat(np.where(comparable, cosines, -np.inf).max(0), starts)
        return total / weight, np.where(np.isinf(best), np.inf, best)

    def commonness(self, embeddings: Array) -> Array:
        """Return how much more than usual each embedding resembles its two nearest strangers."""
        nearest = np.sort(embeddings @ self.cohort.T)[:, -2:]
        return np.asarray(self.scale(nearest).mean(1) - _USUAL_COMMONNESS)


def best_views(views: Sequence[View]) -> list[View]:
    """Keep the best few of each orientation."""
    kept: list[View] = []
    for view in sorted(views, key=lambda view: -view.quality):
        if sum(other.orientation == view.orientation for other in kept) < VIEWS_PER_ORIENTATION:
            kept.append(view)
    return kept
