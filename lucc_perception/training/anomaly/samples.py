"""The cache of street scenes and their frozen transformer features."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

from lucc_perception.datasets.street_scenes import CROP_SIZE, SceneComposer
from lucc_perception.networks.backbones import Normalise
from lucc_perception.networks.device import mixed_precision, training_device
from lucc_perception.networks.synboost.merging import MergedFeatures
from lucc_perception.training.sample_cache import Batch, SampleCache, cached_samples, stacked


@dataclass(frozen=True)
class SceneRecipe:
    """Everything that the cached scenes depend on."""

    cityscapes: Path
    coco: Path
    contents: str  # of both folders
    split: str
    count: int
    seed: int
    backbone: str
    taps: tuple[int, ...]
    merged_share: float


def scene_samples(recipe: SceneRecipe, work: Path) -> SampleCache:
    """Return `image`, `ids`, `swappable` and `features` of each scene."""
    compose = SceneComposer(recipe.cityscapes, recipe.coco, recipe.split, recipe.seed)

    @cache
    def backbone() -> torch.nn.Module:
        features = MergedFeatures(recipe.backbone, CROP_SIZE, recipe.taps, recipe.merged_share)
        return torch.nn.Sequential(Normalise(), features).to(training_device())

    def compute(rows: range) -> Batch:
        batch = stacked(map(compose, rows))
        with mixed_precision():
            return batch | {"features": backbone()(batch["image"].to(training_device()))}

    return cached_samples(work / f"scenes-{recipe.split}", vars(recipe), recipe.count, compute)
