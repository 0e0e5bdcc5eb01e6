"""Training AAVER's stages, one after the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm, trange

from lucc_perception.errors import LuccError
from lucc_perception.frames.frame import Array
from lucc_perception.model_store import ModelStore
from lucc_perception.networks import aaver
from lucc_perception.networks.backbones import Normalise
from lucc_perception.networks.embedding import WIDTH, Embedding, Fusion
from lucc_perception.networks.keypoints import CoarseKeypoints, SecondStage
from lucc_perception.networks.segmentation import TAPS
from lucc_perception.networks.weights import save_weights
from lucc_perception.training.identity_batches import (
    CROPS_PER_IDENTITY,
    IdentitySampler,
    discriminant_projection,
)
from lucc_perception.training.loop import epoch_rows, fit, new_schedule
from lucc_perception.training.sample_cache import (
    Batch,
    JoinedCaches,
    SampleCache,
    cached_samples,
    training_device,
)
from lucc_perception.training.vehicle_crops import UNKNOWN
from lucc_perception.training.vehicle_losses import IdentityLoss, coarse_loss, fine_loss, shape_loss
from lucc_perception.training.vehicle_samples import CropSet, crop_samples

KEYPOINT_BATCH = 16
_SHAPE_BATCHES = 450
_COHORT = 64
IDENTITIES_PER_BATCH, IDENTITIES_PER_FUSION_BATCH = 22, 56
_FUSION_STEPS = 6  # for each step of the paths


def _crop(batch: Batch) -> Tensor:
    crop = Normalise().to(training_device())(batch["image"])
    return crop.contiguous(memory_format=torch.channels_last)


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
        network = SecondStage().to(training_device())

        def loss_at(step: int, _: np.random.Generator) -> Tensor:
            batch = self._annotated_batch(step, "image", "orientation")
            outputs = network.maps(*coarse(batch["features"]), _crop(batch))
            return fine_loss(outputs, batch["keypoints"], batch["orientation"])

        fit(network.maps, loss_at, schedule, self.work / "keypoints.pt", recipe)
        self._fit_shape(coarse.eval(), network, recipe | vars(schedule))
        earlier = {"coarse-keypoints": recipe["coarse-keypoints"]}
        save_weights(network, self.store, "keypoints", trained_with=earlier)

    def _fit_shape(
        self, coarse: CoarseKeypoints, network: SecondStage, recipe: dict[str, Any]
    ) -> None:
        """Fit the orientation to the keypoints that the finished network finds."""
        found, labels = [], []
        with torch.no_grad():
            for step in trange(min(max(len(self._annotated) // KEYPOINT_BATCH, 1), _SHAPE_BATCHES)):
                batch = self._annotated_batch(step, "image", "orientation")
                found.append(network(*coarse(batch["features"]), _crop(batch))[0])
                labels.append(batch["orientation"])
        keypoints, orientations = torch.cat(found), torch.cat(labels)

        def loss_at(_: int, rng: np.random.Generator) -> Tensor:
            rows = torch.from_numpy(rng.integers(len(keypoints), size=128))
            return shape_loss(network.shape, keypoints[rows], orientations[rows])

        schedule = new_schedule(6 * len(found), 3e-3, self.seed)
        fit(network.shape, loss_at, schedule, self.work / "orientation.pt", recipe)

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
        count = sum(map(len, caches))
        steps = epochs * count / (IDENTITIES_PER_BATCH * CROPS_PER_IDENTITY)
        schedule = new_schedule(steps, 2e-4 if self.resnet else 1.5e-3, self.seed)
        network, loss = (
            aaver.new_embedding(self.store, self.resnet, variant),
            IdentityLoss(len(sampler.rows)),
        )
        if start:
            if self.store.describe(start)["resnet"] != self.resnet:
                raise LuccError(f"{start} was trained with another --resnet; train it again")
            _take_over(network, aaver.load_embedding(self.store, start))

        def describe(rows: Array) -> Tensor:
            batch = samples.batch(rows, "image", *network.inputs[1:])
            return network.describe(_crop(batch), *(batch[name] for name in network.inputs[1:]))

        def loss_at(_: int, rng: np.random.Generator) -> Tensor:
            rows, classes = sampler.draw(rng, IDENTITIES_PER_BATCH)
            return loss(network.fusion(describe(rows)), classes)

        fit(nn.ModuleList([network, loss]), loss_at, schedule, self.work / f"{stage}.pt", recipe)
        if start:
            chunks = np.array_split(np.arange(count), -(-count // 64))
            with torch.no_grad():
                features = torch.cat([describe(rows) for rows in tqdm(chunks)])
            network.fusion = self._fit_fusion(
                features, sampler, _FUSION_STEPS * schedule.steps, recipe
            )
        earlier = {"keypoints": recipe["keypoints"]}
        save_weights(
            network, self.store, stage, resnet=self.resnet, variant=variant, trained_with=earlier
        )
        if start:
            self._save_cohort(network.fusion, features, sampler)

    def _save_cohort(self, fusion: Fusion, features: Tensor, sampler: IdentitySampler) -> None:
        """Keep the mean embeddings of the most sampled identities: photos before renders."""
        chosen = np.argsort(-sampler.shares, kind="stable")[:_COHORT]
        with torch.no_grad():
            means = [fusion(features[torch.from_numpy(sampler.rows[n])]).mean(0) for n in chosen]
        cohort = nn.ParameterDict({"embeddings": functional.normalize(torch.stack(means))})
        save_weights(
            cohort, self.store, "cohort", trained_with={"embedding": self.store.digest("embedding")}
        )

    def _fit_fusion(
        self, features: Tensor, sampler: IdentitySampler, steps: int, recipe: dict[str, Any]
    ) -> Fusion:
        """Fit a new fusion to the finished paths. On their stored outputs, steps are cheap."""
        schedule = new_schedule(steps, 1e-3, self.seed)
        fusion, loss = Fusion(features.shape[1]), IdentityLoss(len(sampler.rows))
        projection = discriminant_projection(features.cpu().numpy(), sampler, WIDTH)
        fusion.shortcut.weight.data = torch.from_numpy(projection).contiguous()

        def loss_at(_: int, rng: np.random.Generator) -> Tensor:
            rows, classes = sampler.draw(rng, IDENTITIES_PER_FUSION_BATCH)
            return loss(fusion(features[torch.from_numpy(rows)]), classes)

        fit(nn.ModuleList([fusion, loss]), loss_at, schedule, self.work / "fusion.pt", recipe)
        return fusion


def _take_over(network: Embedding, trained: Embedding) -> None:
    """Copy trained weights in. A layer that has gained inputs keeps the old ones first."""
    state = network.state_dict()
    for name, values in trained.state_dict().items():
        state[name][tuple(map(slice, values.shape))] = values
