"""Training AAVER's paths and their fusion."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from lucc_perception.arrays import Array
from lucc_perception.datasets.vehicle_crops import UNKNOWN
from lucc_perception.errors import LuccError
from lucc_perception.networks.aaver import loading as aaver
from lucc_perception.networks.aaver.embedding import WIDTH, EmbeddingStage, Fusion
from lucc_perception.networks.aaver.keypoints import Keypoints
from lucc_perception.networks.aaver.pooled import PooledEmbedding
from lucc_perception.networks.device import mixed_precision, training_device
from lucc_perception.networks.weights import save_weights
from lucc_perception.training.loop import fit, new_schedule
from lucc_perception.training.sample_cache import Batch, JoinedCaches, SampleCache, cached_samples
from lucc_perception.training.vehicles import calibration, pooled_stages
from lucc_perception.training.vehicles.identity_batches import (
    CROPS_PER_IDENTITY,
    IDENTITIES_PER_BATCH,
    IDENTITIES_PER_FUSION_BATCH,
    IdentitySampler,
    discriminant_projection,
)
from lucc_perception.training.vehicles.losses import IdentityLoss
from lucc_perception.training.vehicles.samples import RENDERED, CropSet
from lucc_perception.training.vehicles.trainer import VehicleTrainer, normalised_crop

_FUSION_STEPS = 6  # for each step of the convolutional paths


class EmbeddingTrainer(VehicleTrainer):
    """Learns from all crops, with the keypoints that the trained stages find."""

    def global_path(self, epochs: float) -> None:
        """Train the global path alone. Pooling needs renders, which say where the paint is."""
        pooled = not self.resnet and any(crops.name == RENDERED for crops in self.sets)
        self._train("global-path", "global", pooled, epochs, None)

    def embedding(self, epochs: float) -> None:
        """Add the local path to the trained global one, and train the fusion."""
        if not self.store.path("global-path").exists():
            raise LuccError("embedding starts from global-path; train that into --out first")
        info = self.store.describe("global-path")
        if info["resnet"] != self.resnet:
            raise LuccError("global-path was trained with another --resnet; train it again")
        start = aaver.load_embedding(self.store, "global-path")
        network, features = self._train(
            "embedding", self.variant, info.get("pooled", False), epochs, start
        )
        self._calibrate(network, features)

    def _located(self, crops: CropSet) -> SampleCache:
        """Put the keypoint network's answers in place of the labels, as in use."""
        cache = self.cache(crops)

        def compute(rows: range) -> Batch:
            batch = cache.batch(rows, "features", "image")
            with mixed_precision():
                found = self._keypoints.locate(batch["features"], normalised_crop(batch))
            return {"keypoints": found[0], "orientation": found[1]}

        recipe = {"crops": crops.recipe, "keypoints": self.store.digest("keypoints")}
        return cache | cached_samples(
            self.work / f"located-{crops.name}", recipe, len(cache), compute, 16
        )

    @cached_property
    def _keypoints(self) -> Keypoints:
        return aaver.load_keypoints(self.store).to(training_device())

    @cached_property
    def _samples(self) -> JoinedCaches:
        return JoinedCaches(list(map(self._located, self.sets)))

    @cached_property
    def _identities(self) -> list[Array]:
        return [cache.arrays["identity"] for cache in self.caches]

    @cached_property
    def _sampler(self) -> IdentitySampler:
        return IdentitySampler(self._identities)

    def _train(
        self, stage: str, variant: str, pooled: bool, epochs: float, start: EmbeddingStage | None
    ) -> tuple[EmbeddingStage, Tensor]:
        """Save the stage, and return it with the features of every training crop."""
        recipe = self.recipe("keypoints", *(["global-path"] if start else []))
        recipe |= {"variant": variant, "resnet": self.resnet, "pooled": pooled}
        torch.manual_seed(self.seed)
        network = aaver.new_embedding(self.store, self.resnet, variant, pooled)
        network.to(training_device())
        if isinstance(network, PooledEmbedding):
            features = self._fit_pooled(network, start, epochs, recipe)
        else:
            features = self._fit_convolutional(network, start, epochs, recipe)
        info = {name: recipe[name] for name in ("resnet", "variant", "pooled")}
        save_weights(
            network, self.store, stage, trained_with={"keypoints": recipe["keypoints"]}, **info
        )
        return network, features

    def _fit_pooled(
        self,
        network: PooledEmbedding,
        start: EmbeddingStage | None,
        epochs: float,
        recipe: dict[str, Any],
    ) -> Tensor:
        if isinstance(start, PooledEmbedding):
            network.surfaces = start.surfaces.to(training_device())
        else:
            renders = self.caches[[crops.name for crops in self.sets].index(RENDERED)]
            schedule = new_schedule(
                epochs * len(renders) / pooled_stages.SURFACE_BATCH, 5e-3, self.seed
            )
            pooled_stages.fit_surfaces(
                network.surfaces, renders, schedule, self.work / "surfaces.pt", self.recipe()
            )
        features = _describe_all(network, self._samples)
        pooled_stages.fit_projections(network.fusion, features, self._identities)
        if start:
            steps = epochs * len(features) / (IDENTITIES_PER_FUSION_BATCH * CROPS_PER_IDENTITY)
            schedule = new_schedule(steps, 1e-3, self.seed)
            pooled_stages.fit_mlp(
                network.fusion, features, self._sampler, schedule, self.work / "fusion.pt", recipe
            )
        return features

    def _fit_convolutional(
        self,
        network: EmbeddingStage,
        start: EmbeddingStage | None,
        epochs: float,
        recipe: dict[str, Any],
    ) -> Tensor:
        steps = epochs * len(self._samples) / (IDENTITIES_PER_BATCH * CROPS_PER_IDENTITY)
        schedule = new_schedule(steps, 2e-4 if self.resnet else 1.5e-3, self.seed)
        loss = IdentityLoss(len(self._sampler.rows))
        if start:
            _take_over(network, start)

        def loss_at(_: int, rng: np.random.Generator) -> Tensor:
            rows, classes = self._sampler.draw(rng, IDENTITIES_PER_BATCH)
            return loss(network.fusion(_describe(network, self._samples, rows)), classes)

        checkpoint = self.work / ("embedding.pt" if start else "global-path.pt")
        fit(nn.ModuleList([network, loss]), loss_at, schedule, checkpoint, recipe)
        features = _describe_all(network, self._samples)
        if start:
            network.fusion = self._fit_fusion(features, _FUSION_STEPS * schedule.steps, recipe)
        return features

    @torch.no_grad()
    def _calibrate(self, network: EmbeddingStage, features: Tensor) -> None:
        """Save the most sampled identities as the cohort, photos before renders, and the scale."""
        embeddings = network.embed(features).cpu().numpy()
        order = np.argsort(-self._sampler.shares, kind="stable")
        cohort = [
            embeddings[self._sampler.rows[number]] for number in order[: calibration.COHORT_SIZE]
        ]
        if self.held_out:
            cache = self._located(self.held_out)
            known = cache.arrays["identity"] != UNKNOWN
            unseen = network.embed(_describe_all(network, JoinedCaches([cache]))).cpu().numpy()
            raw = calibration.landmark_cosines(unseen[known], cache.arrays["identity"][known])
        else:
            numbers = np.repeat(np.arange(len(cohort)), list(map(len, cohort)))
            raw = calibration.landmark_cosines(np.concatenate(cohort), numbers)
        calibration.save_cohort(self.store, cohort, calibration.fit_scale(raw))

    def _fit_fusion(self, features: Tensor, steps: int, recipe: dict[str, Any]) -> Fusion:
        """Fit a new fusion to the finished paths. On their stored outputs, steps are cheap."""
        schedule, sampler = new_schedule(steps, 1e-3, self.seed), self._sampler
        fusion, loss = Fusion(features.shape[1]), IdentityLoss(len(sampler.rows))
        projection = discriminant_projection(features.cpu().numpy(), sampler, WIDTH)
        fusion.shortcut.weight.data = torch.from_numpy(projection).contiguous()

        def loss_at(_: int, rng: np.random.Generator) -> Tensor:
            rows, classes = sampler.draw(rng, IDENTITIES_PER_FUSION_BATCH)
            return loss(fusion(features[torch.from_numpy(rows)]), classes)

        fit(nn.ModuleList([fusion, loss]), loss_at, schedule, self.work / "fusion.pt", recipe)
        return fusion


def _describe(network: EmbeddingStage, samples: JoinedCaches, rows: Array) -> Tensor:
    batch = samples.batch(rows, "image", *network.inputs[1:])
    return network.describe(normalised_crop(batch), *(batch[name] for name in network.inputs[1:]))


@torch.no_grad()
def _describe_all(network: EmbeddingStage, samples: JoinedCaches) -> Tensor:
    chunks = np.array_split(np.arange(len(samples)), -(-len(samples) // 16))
    return torch.cat([_describe(network, samples, rows) for rows in tqdm(chunks, "features")])


def _take_over(network: EmbeddingStage, trained: EmbeddingStage) -> None:
    """Copy trained weights in. A layer that has gained inputs keeps the old ones first."""
    state = network.state_dict()
    for name, values in trained.state_dict().items():
        state[name][tuple(map(slice, values.shape))] = values
