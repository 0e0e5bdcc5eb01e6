"""Finding vehicles in frames."""

from collections.abc import Sequence

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.engines.loading import load_model
from lucc_perception.geometry.boxes import ious
from lucc_perception.geometry.resizing import Fit, size_of
from lucc_perception.reid.detector_model import OUTPUTS, WORKING_SIZE, detector_model
from lucc_perception.reid.settings import DetectorSettings

_DUPLICATE_IOU = 0.7


def tidy(detections: Array, image: Array) -> Array:
    """Clip N x (left, top, right, bottom, score) to the image; drop slivers and duplicates."""
    found = detections[np.isfinite(detections).all(1)].astype(np.float32)
    found[:, :4] = found[:, :4].clip(0, size_of(image) * 2)
    found = found[(found[:, 2:4] - found[:, :2] >= 4).all(1)]
    found = found[np.argsort(-found[:, 4], kind="stable")]
    return np.asarray(found[~np.triu(ious(found, found) > _DUPLICATE_IOU, 1).any(0)])


class VehicleDetector:
    """Keeps boxes down to half the threshold, which can continue a track though not start one."""

    def __init__(self, settings: DetectorSettings, streams: int = 1) -> None:
        self.loaded = load_model(detector_model(settings), settings.backend, streams)
        self._lowest_score = settings.start_score() / 2

    def detect(self, image: Array) -> Array:
        """Return N x (left, top, right, bottom, score, kind) in the image's pixels, best first.

        `kind` is an index into the settings' `vehicle_classes`.
        """
        return self.detect_all([image])[0]

    def detect_all(self, images: Sequence[Array]) -> list[Array]:
        """Do the same for images of any sizes, in one batch."""
        if not images:
            return []
        fits = [Fit(size_of(image), WORKING_SIZE) for image in images]
        batch = [
            fit.to_working(x, cv2.BORDER_CONSTANT) for fit, x in zip(fits, images, strict=True)
        ]
        outputs = self.loaded.engine.run({"image": np.stack(batch)}, OUTPUTS).values()
        found = []
        for image, fit, scores, boxes, kinds in zip(images, fits, *outputs, strict=True):
            scale = np.tile(np.divide(fit.working, fit.content) * fit.source, 2)
            detections = np.column_stack([boxes * scale, scores, kinds.argmax(1)])
            found.append(tidy(detections[scores >= self._lowest_score], image))
        return found

    def close(self) -> None:
        """Free the engine."""
        self.loaded.engine.close()
