"""Fitting the ensemble's weights and the mask's threshold."""

import itertools

import numpy as np

from lucc_perception.errors import LuccError
from lucc_perception.evaluation.pixel_metrics import ScoreHistogram
from lucc_perception.frames.frame import Array
from lucc_perception.training.cityscapes import ANOMALY_LABEL, ROAD

SHARES = (0.0, 0.01, 0.03, 0.1, 0.25)
ROAD_FALSE_ALARMS = 0.001


def fit_ensemble(members: Array, ids: Array) -> tuple[Array, float]:
    """Return the weights with the best AP, and the threshold with the best F1.

    The threshold is raised if it flags more than `ROAD_FALSE_ALARMS` of the road.
    `members` is N x 4 x H x W and `ids` N x H x W.
    """
    pixels = members[..., ::2, ::2].transpose(0, 2, 3, 1).reshape(-1, 4)
    ids = ids[:, ::2, ::2].ravel()
    truth = ANOMALY_LABEL[ids]
    if not (truth == 1).any() or not (ids == ROAD).any():
        raise LuccError("the held-out scenes lack anomalies or road; train with more samples")

    def histogram(weights: Array) -> ScoreHistogram:
        return ScoreHistogram().add(pixels @ weights, truth)

    candidates = [
        np.array([1 - sum(shares), *shares], np.float32)
        for shares in itertools.product(SHARES, repeat=3)
    ]
    best = max(candidates, key=lambda weights: histogram(weights).metrics().ap)
    quiet_road = np.quantile(pixels[ids == ROAD] @ best, 1 - ROAD_FALSE_ALARMS)
    return best, round(max(histogram(best).best_threshold(), float(quiet_road)), 3)
