"""Training AAVER's stages, one after the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lucc_perception.errors import LuccError
from lucc_perception.frames.frame import Array
from lucc_perception.model_store import ModelStore
from lucc_perception.networks import aaver
from lucc_perception.networks.backbones import Normalise
from lucc_perception.networks.embedding import Embedding
from lucc_perception.networks.keypoints import CoarseKeypoints, FineKeypoints
from lucc_perception.networks.segmentation import TAPS
from lucc_perception.networks.weights import save_weights
from lucc_perception.training.loop import epoch_rows, fit, new_schedule
from lucc_perception.training.sample_cache import (
    Batch,
    JoinedCaches,
    SampleCache,
    cached_samples,
    training_device,
)
from lucc_perception.training.vehicle_crops import UNKNOWN
from lucc_perception.training.vehicle_losses import IdentityLoss, coarse_loss, fine_loss
from lucc_perception.training.vehicle_samples import CropSet, crop_samples

KEYPOINT_BATCH = 16
IDENTITIES_PER_BATCH, CROPS_PER_IDENTITY = 24, 4


def _crop(batch: Batch) -> Tensor:
    crop = Normalise().to(training_device())(batch["image"])
    return crop.contiguous(memory_format=torch.channels_last)


class IdentitySampler:
    """Draws several crops each of several identities. Those with more crops come more often."""

    def __init__(self, identities: Sequence[Array]) -> None:
        sets = np.repeat(np.arange(len(identities)), [len(numbers) for numbers in identities])
        keys = np.column_stack([sets, np.concatenate(identities)])
        labelled = np.flatnonzero(keys[:, 1] != UNKNOWN)
        _, classes, counts = np.unique(
            keys[labelled], axis=0, return_inverse=True, return_counts=True
        )
        if len(counts) < 2:
            raise LuccError("the embedding needs crops of at least two identities")
        self.rows = np.split(
            labelled[np.argsort(classes.ravel(), kind="stable")], counts.cumsum()[:-1]
        )
        self._shares = counts / counts.sum()

    def draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return rows and their class numbers."""
        drawn = rng.choice(len(self.rows), IDENTITIES_PER_BATCH, p=self._shares)
        # Rendered twins have neighbouring numbers, and teach most when they meet.
        neighbours = np.minimum(drawn[: len(drawn) // 6] ^ 1, len(self.rows) - 1)
        classes = np.unique(np.concatenate([neighbours, drawn])[:IDENTITIES_PER_BATCH])
        rows = [rng.permutation(self.rows[number])[:CROPS_PER_IDENTITY] for number in classes]
        return np.concatenate(rows), np.repeat(classes, [len(chosen) for chosen in rows])


@dataclass(frozen=True)
class VehicleTrainer:
    """Trains into `store`, and keeps caches and checkpoints in `work`."""

    sets: Sequence[CropSet]
    store: ModelStore
    work: Path
    seed: int
    backbone: str
    resnet: str | None
    variant: str

    @cached_property
    def _caches(self) -> list[SampleCache]:
        return [
            crop_samples(crops, self.store.backbone(self.backbone), self.work)
            for crops in self.sets
        ]

    def _recipe(self, *earlier: str) -> dict[str, Any]:
        """Name the data and the earlier weights, which must have been trained on this backbone."""
        if (
            earlier
            and (used := self.store.describe("coarse-keypoints")["backbone"]) != self.backbone
        ):
            raise LuccError(
                f"coarse-keypoints was trained on {used}; train it again on {self.backbone}"
            )
        sets = [(crops.recipe, crops.count) for crops in self.sets]
        return {"sets": sets, "backbone": self.backbone} | {
            s: self.store.digest(s) for s in earlier
        }

    @cached_property
    def _annotated(self) -> Array:
        rows = np.flatnonzero(
            np.concatenate([c.arrays["orientation"] for c in self._caches]) != UNKNOWN
        )
        if not len(rows):
            raise LuccError(
                "no crop has keypoints: give --rendered, or VeRi with keypoint_train.txt"
            )
        return rows

    def _annotated_batch(self, step: int, *names: str) -> Batch:
        rows = epoch_rows(self._annotated, KEYPOINT_BATCH, step, self.seed)
        return JoinedCaches(self._caches).batch(rows, "features", "keypoints", *names)

    def coarse_keypoints(self, epochs: float) -> None:
        """Train the first keypoint stage."""
        schedule = new_schedule(epochs * len(self._annotated) / KEYPOINT_BATCH, 3e-3, self.seed)
        feature_width = self._caches[0].arrays["features"].shape[-1]
        network = CoarseKeypoints(feature_width)

        def loss_at(step: int, _: np.random.Generator) -> Tensor:
            batch = self._annotated_batch(step)
            return coarse_loss(network(batch["features"])[0], batch["keypoints"])

        fit(network, loss_at, schedule, self.work / "coarse-keypoints.pt", self._recipe())
        info = {"backbone": self.backbone, "taps": TAPS, "feature_width": feature_width}
        save_weights(network, self.store, "coarse-keypoints", **info)

    def keypoints(self, epochs: float) -> None:
        """Train the second keypoint stage and the orientation branch behind the frozen first."""
        recipe = self._recipe("coarse-keypoints")
        coarse = aaver.load_coarse_keypoints(self.store).to(training_device())
        coarse.reader.dropout.train()  # its maps are too good on the crops that it learned from
        schedule = new_schedule(epochs * len(self._annotated) / KEYPOINT_BATCH, 3e-3, self.seed)
        network = FineKeypoints()

        def loss_at(step: int, _: np.random.Generator) -> Tensor:
            batch = self._annotated_batch(step, "image", "orientation")
            outputs = network(*coarse(batch["features"]), _crop(batch))
            return fine_loss(outputs, batch["keypoints"], batch["orientation"])

        fit(network, loss_at, schedule, self.work / "keypoints.pt", recipe)
        earlier = {"coarse-keypoints": recipe["coarse-keypoints"]}
        save_weights(network, self.store, "keypoints", trained_with=earlier)

    def global_path(self, epochs: float) -> None:
        """Train the global path alone."""
        self._train_embedding("global-path", "global", epochs, None)

    def embedding(self, epochs: float) -> None:
        """Add the local path to the trained global one, and train both with the fusion."""
        self._train_embedding("embedding", self.variant, epochs, "global-path")

    def _located(self) -> list[SampleCache]:
        """Put the keypoint network's answers in place of the labels, as in use."""
        network = aaver.load_keypoints(self.store).to(training_device())

        def locate(crops: CropSet, cache: SampleCache) -> SampleCache:
            def compute(rows: range) -> Batch:
                batch = cache.batch(rows, "features", "image")
                keypoints, orientation, _ = network.locate(batch["features"], _crop(batch))
                return {"keypoints": keypoints, "orientation": orientation}

            recipe = {"crops": crops.recipe, "keypoints": self.store.digest("keypoints")}
            return cache | cached_samples(
                self.work / f"located-{crops.name}", recipe, len(cache), compute, 16
            )

        return list(map(locate, self.sets, self._caches))

    def _train_embedding(self, stage: str, variant: str, epochs: float, start: str | None) -> None:
        recipe = self._recipe("keypoints", *filter(None, [start])) | {
            "variant": variant,
            "resnet": self.resnet,
        }
        caches = self._located()
        samples, sampler = (
            JoinedCaches(caches),
            IdentitySampler([c.arrays["identity"] for c in caches]),
        )
        steps = epochs * sum(map(len, caches)) / (IDENTITIES_PER_BATCH * CROPS_PER_IDENTITY)
        schedule = new_schedule(steps, 2e-4 if self.resnet else 1.5e-3, self.seed)
        network, loss = (
            aaver.new_embedding(self.store, self.resnet, variant),
            IdentityLoss(len(sampler.rows)),
        )
        if start:
            if self.store.describe(start)["resnet"] != self.resnet:
                raise LuccError(f"{start} was trained with another --resnet; train it again")
            _take_over(network, aaver.load_embedding(self.store, start))

        def loss_at(_: int, rng: np.random.Generator) -> Tensor:
            rows, classes = sampler.draw(rng)
            batch = samples.batch(rows, "image", *network.inputs[1:])
            embeddings, _health = network(
                _crop(batch), *(batch[name] for name in network.inputs[1:])
            )
            return loss(embeddings, torch.from_numpy(classes).to(embeddings.device))

        fit(nn.ModuleList([network, loss]), loss_at, schedule, self.work / f"{stage}.pt", recipe)
        earlier = {"keypoints": recipe["keypoints"]}
        save_weights(
            network, self.store, stage, resnet=self.resnet, variant=variant, trained_with=earlier
        )


def _take_over(network: Embedding, trained: Embedding) -> None:
    """Copy trained weights in. A layer that has gained inputs keeps the old ones first."""
    state = network.state_dict()
    for name, values in trained.state_dict().items():
        state[name][tuple(map(slice, values.shape))] = values
