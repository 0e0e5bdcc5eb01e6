"""The cache of vehicle crops and their frozen transformer features."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from lucc_perception.datasets.vehicle_crops import VehicleCrop
from lucc_perception.datasets.vehicle_sets import CropFile
from lucc_perception.errors import FrameError
from lucc_perception.files import files_fingerprint
from lucc_perception.networks.aaver.keypoints import CropFeatures
from lucc_perception.networks.aaver.landmarks import CROP_SIDE
from lucc_perception.networks.device import mixed_precision, training_device
from lucc_perception.networks.synboost.segmentation import TAPS
from lucc_perception.training.sample_cache import Batch, SampleCache, cached_samples, stacked

logger = logging.getLogger(__name__)

RENDERED = "rendered"
MOST_COPIES = 16  # augmented copies of a photo in a small set
_VERSION = 2  # of the crops and their labels; caches of another are made again


@dataclass(frozen=True)
class CropSet:
    """Training crops by number. `recipe` changes whenever they do."""

    name: str
    recipe: str
    count: int
    crop: Callable[[int], VehicleCrop]


def rendered_set(folder: Path, count: int, seed: int) -> CropSet:
    """Render identities on the training bodies."""
    from lucc_perception.datasets.rendering.crops import CropRenderer  # noqa: PLC0415 (needs OpenGL)

    bodies = files_fingerprint(folder.resolve().glob("*.glb"))
    return CropSet(RENDERED, f"{bodies} {seed}", count, CropRenderer(folder, False, seed))


def photo_set(name: str, files: Sequence[CropFile], wanted: int, seed: int) -> CropSet:
    """Augment each photo as often as gives about `wanted` crops. With 0, leave each as it is."""
    copies = min(max(round(wanted / len(files)), 1), MOST_COPIES)

    def crop(index: int) -> VehicleCrop:
        rng = np.random.default_rng([seed, index])
        try:
            photo = files[index // copies].read()
        except FrameError as error:
            if index % copies == 0:
                logger.warning("skipped %s", error)
            return VehicleCrop(np.zeros((CROP_SIDE, CROP_SIDE, 3), np.uint8))  # has no labels
        if not wanted:
            return photo
        photo = photo.mirrored() if rng.random() < 0.5 else photo
        return photo.reframed(rng).recaptured(rng, rng, 1.0) if rng.random() < 0.85 else photo

    listed = [(str(f.path.resolve()), f.identity, f.orientation, f.pixels.tolist()) for f in files]
    contents = files_fingerprint(f.path.resolve() for f in files if f.path.is_file())
    recipe = hashlib.sha256(repr((listed, contents, seed)).encode()).hexdigest()
    return CropSet(name, recipe, copies * len(files), crop)


def crop_samples(crops: CropSet, backbone: str, work: Path) -> SampleCache:
    """Return the fields of each `VehicleCrop`, with its `features`."""

    @cache
    def network() -> CropFeatures:
        return CropFeatures(backbone, TAPS).to(training_device())

    def compute(rows: range) -> Batch:
        batch = stacked(crops.crop(row).at_working_size() for row in rows)
        with mixed_precision():
            _, features = network()(batch["image"].to(training_device()))
        return batch | {"features": features}

    recipe = {"crops": crops.recipe, "backbone": backbone, "taps": TAPS, "version": _VERSION}
    return cached_samples(work / f"crops-{crops.name}", recipe, crops.count, compute, chunk=8)
