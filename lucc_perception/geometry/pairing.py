"""Matching the things of one frame with those of the next."""

import lap  # SciPy's solver would add 0.4 s and 50 MB to a node's start
import numpy as np

from lucc_perception.arrays import Array


def best_pairs(scores: Array) -> list[tuple[int, int]]:
    """Return the rows and columns of the best one-to-one match among the positive scores."""
    if not scores.size:
        return []
    columns = lap.lapjv(-scores.clip(0).astype(np.float64), extend_cost=True)[1].tolist()
    return [(row, to) for row, to in enumerate(columns) if to >= 0 and scores[row, to] > 0]
