"""Training the dissimilarity network that wraps other people's segmenters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lucc_perception.model_store import PLAIN_DISSIMILARITY
from lucc_perception.networks.device import training_device
from lucc_perception.networks.synboost.segmentation import SegmentationHead
from lucc_perception.networks.synboost.wrapping import ImageContext
from lucc_perception.training.anomaly.stages import AnomalyTrainer, small_image
from lucc_perception.training.sample_cache import Batch

_WEAK_SHARE, _WEAK_EPOCHS = 0.7, 0.5


@dataclass(frozen=True)
class PlainTrainer(AnomalyTrainer):
    """Most scenes are labelled by a weak segmenter, since ours is seldom wrong about the road."""

    third_stage = PLAIN_DISSIMILARITY
    depends_on = ("synthesis",)
    swap_share = 0.15
    finishing_share = 0

    @cached_property
    def _context(self) -> ImageContext:
        source = self.store.backbone(self.store.describe("synthesis")["backbone"])
        return ImageContext(source).to(training_device())

    @cached_property
    def _weak_head(self) -> SegmentationHead:
        def features(batch: Batch) -> Tensor:
            return self._context(small_image(batch))  # type: ignore[no-any-return]

        with torch.enable_grad():
            return self._fit_head("weak-segmentation", self._context.width, features, _WEAK_EPOCHS)

    def _segmenter(self) -> Callable[[Batch, Tensor, np.random.Generator], tuple[Tensor, Batch]]:
        strong = super()._segmenter()

        def segment(batch: Batch, small: Tensor, rng: np.random.Generator) -> tuple[Tensor, Batch]:
            features = self._context(small)
            weak = rng.random() < _WEAK_SHARE
            logits = self._weak_head(features, small) if weak else strong(batch, small, rng)[0]
            sureness = rng.uniform(0.7, 2)  # segmenters differ in it
            return logits * sureness, {"features": features}

        return segment
