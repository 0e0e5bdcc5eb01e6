"""The vehicle detector's graph, described without loading it."""

import hashlib
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lucc_perception.engines.cache import graph_code
from lucc_perception.engines.interface import Model, Tensors
from lucc_perception.engines.probe import calibration_streets, rendered_streets
from lucc_perception.geometry.resizing import resize_image
from lucc_perception.model_store import REVISIONS
from lucc_perception.reid.settings import DetectorSettings

if TYPE_CHECKING:
    from lucc_perception.networks.stage import Stage

WORKING_SIZE = (800, 448)
_MAX_BATCH = 4
OUTPUTS = ("scores", "boxes", "kinds")


def _source(settings: DetectorSettings) -> str:
    folder = Path(settings.detector).expanduser()
    return str(folder.resolve()) if folder.is_dir() else settings.store.backbone(settings.detector)


def _identify(settings: DetectorSettings) -> str:
    """Identify the detector's weights in a way that holds on another machine."""
    if revision := REVISIONS.get(settings.detector):
        return revision
    if not (folder := Path(_source(settings))).is_dir():
        return settings.detector
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, folder.glob("*.*"))):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def detector_model(settings: DetectorSettings) -> Model:
    """Describe the detector's graph."""
    classes = [name.lower() for name in settings.vehicle_classes]

    def load() -> Sequence["Stage"]:
        from lucc_perception.networks.detector import Detector  # noqa: PLC0415 (imports torch)

        # D-FINE asserts shapes with an operator that ONNX lacks.
        os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"
        return [Detector(_source(settings), classes, DetectorSettings.vehicle_classes).eval()]

    # Only the default is known to take a batch, and to find as much in INT8.
    is_default = settings.detector == DetectorSettings.detector
    batch = _MAX_BATCH if is_default else 1

    def probe() -> Tensors:
        # Pole views with vehicles, so that an engine that finds nothing fails its check.
        streets = rendered_streets()[2:][:batch]
        return {"image": np.stack([resize_image(street, WORKING_SIZE) for street in streets])}

    fingerprint = repr((_identify(settings), classes, WORKING_SIZE, batch, graph_code("detector")))
    calibration = partial(calibration_streets, WORKING_SIZE) if is_default else None
    exports = settings.store.graphs
    # RT-DETR and D-FINE rank their queries by score, and rounding changes that order.
    return Model(
        ("detector",),
        fingerprint,
        OUTPUTS,
        load,
        probe,
        batch,
        calibration,
        exports,
        unordered=True,
    )
