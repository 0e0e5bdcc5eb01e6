"""An engine that finds vivid paint on a grey road, for all of mining that follows the networks."""

import cv2
import numpy as np

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.engines.interface import Model, ThreadedEngine
from lucc_perception.engines.loading import LoadedModel

SIZE, HORIZON = (504, 280), 90
RED, GREEN, BLUE = (0, 0, 255), (0, 255, 0), (255, 0, 0)
_ROAD, _SKY = 0, 10


def road(moment, *things):
    """A road that changes from moment to moment, with squares of (colour, left, top, side)."""
    grain = np.random.default_rng(moment).integers(70, 130, (14, 24), np.uint8)
    image = cv2.cvtColor(cv2.resize(grain, SIZE, interpolation=0), cv2.COLOR_GRAY2BGR)
    for colour, left, top, side in things:
        image[top : top + side, left : left + side] = colour
    return image


class PaintEngine(ThreadedEngine):
    def __init__(self):
        super().__init__([], 1)

    def _execute(self, inputs, outputs):
        image = inputs["image"][0].astype(np.float32)
        vivid = np.ptp(image, axis=2) > 150
        labels = np.full((80, 144), _ROAD, np.int32)
        labels[: HORIZON * 80 // 280] = _SKY
        paint = ((image > 150) & vivid[..., None]).astype(np.float32)
        maps = {
            "score": cv2.resize(vivid * np.float32(0.9), (288, 160), interpolation=cv2.INTER_AREA),
            "labels": labels,
            "visibility": np.ones((80, 144), np.float32),
            "features": cv2.resize(paint, (36, 20), interpolation=cv2.INTER_AREA),
        }
        return {name: maps[name][None] for name in outputs}


def paint_pipeline(settings):
    model = Model((), "paint", ("score", "labels", "visibility", "features"), list, dict)
    return AnomalyPipeline(settings, loaded=LoadedModel(model, PaintEngine(), "paint", "paint"))
