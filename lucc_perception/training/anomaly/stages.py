"""Training SynBoost's stages, one after the other."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lucc_perception.arrays import Array
from lucc_perception.datasets import cityscapes
from lucc_perception.errors import LuccError
from lucc_perception.files import files_fingerprint
from lucc_perception.model_store import ModelStore
from lucc_perception.networks.backbones import Normalise
from lucc_perception.networks.device import mixed_precision, training_device
from lucc_perception.networks.layers import resize
from lucc_perception.networks.stage import run_stages
from lucc_perception.networks.synboost.dissimilarity import Dissimilarity
from lucc_perception.networks.synboost.labels import CLASSES, IGNORE
from lucc_perception.networks.synboost.loading import load_segmentation_head, load_synthesis
from lucc_perception.networks.synboost.merging import MERGED_SHARE
from lucc_perception.networks.synboost.segmentation import (
    TAPS,
    SegmentationHead,
    shrink,
    uncertainty,
)
from lucc_perception.networks.synboost.synthesis import (
    Generator,
    PyramidEncoder,
    perceptual_difference,
)
from lucc_perception.networks.weights import load_weights, save_weights
from lucc_perception.training.anomaly.ablation import MAPS_LEFT, cut_off
from lucc_perception.training.anomaly.ensemble import Ensemble, fit_ensemble
from lucc_perception.training.anomaly.losses import anomaly_loss, look_up, swap_class
from lucc_perception.training.anomaly.samples import SceneRecipe, scene_samples
from lucc_perception.training.loop import Schedule, epoch_rows, fit, new_schedule
from lucc_perception.training.sample_cache import Batch, SampleCache, cached_samples

logger = logging.getLogger(__name__)

BATCH = 8
HELD_OUT_SHARE = 0.075
LEARNING_RATE, FINISHING_RATE, REFINING_RATE = 3e-3, 1.2e-3, 3e-4  # of the third stage


def small_image(batch: Batch) -> Tensor:
    """Return the normalised image at 8G."""
    small = shrink(Normalise().to(training_device())(batch["image"]))
    return small.contiguous(memory_format=torch.channels_last)


def _dissimilarity_logits(network: Dissimilarity, batch: Batch) -> Tensor:
    pairs = [batch[name].permute(0, 3, 1, 2) for name in network.inputs[-3:]]
    maps = batch["maps"].permute(0, 3, 1, 2)
    with mixed_precision():
        return network.logits(batch["features"], batch["labels"], maps, pairs).float()


@torch.no_grad()
def _held_out_pixels(network: Dissimilarity, samples: SampleCache) -> tuple[Array, Array]:
    """Return the ensemble's inputs and the label id of every ninth pixel."""
    pixels = []
    for row in range(len(samples)):
        batch = samples.batch(range(row, row + 1))
        maps = resize(batch["maps"].permute(0, 3, 1, 2), 2)
        members = torch.cat([_dissimilarity_logits(network, batch), maps], 1)
        pixels.append(members[0, :, ::3, ::3].flatten(1).T.cpu())
    return torch.cat(pixels).numpy(), samples.arrays["truth"][:, ::3, ::3]


@dataclass(frozen=True)
class AnomalyTrainer:
    """Trains into `store`, and keeps caches and checkpoints in `work`."""

    third_stage: ClassVar[str] = "dissimilarity"
    depends_on: ClassVar[tuple[str, ...]] = ("segmentation", "synthesis")
    swap_share: ClassVar[float] = 0.05
    finishing_share: ClassVar[float] = 0.45  # of the epochs, added with small objects favoured

    cityscapes: Path
    coco: Path
    store: ModelStore
    work: Path
    samples: int
    seed: int
    backbone: str
    encoder: str
    without: str | None = None  # an input that the third stage does not get
    start_from: ModelStore | None = None  # whose third stage is refined

    def _recipe(self, split: str) -> SceneRecipe:
        count = (
            self.samples if split == "train" else max(round(self.samples * HELD_OUT_SHARE), BATCH)
        )
        backbone = self.store.backbone(self.backbone)
        photos = cityscapes.list_cityscapes(self.cityscapes, split)
        files = [path for photo in photos for path in photo.files]
        contents = files_fingerprint([*files, *self.coco.glob("annotations/instances_*.json")])
        return SceneRecipe(
            self.cityscapes,
            self.coco,
            contents,
            split,
            count,
            self.seed,
            backbone,
            TAPS,
            MERGED_SHARE,
        )

    @cached_property
    def _scenes(self) -> SampleCache:
        return scene_samples(self._recipe("train"), self.work)

    @cached_property
    def _label_counts(self) -> Array:
        """Count each class in each scene. Pasted pixels and COCO photos have no class."""
        labels = cityscapes.TRAIN_LABEL[self._scenes.arrays["ids"][:, ::8, ::8]]
        return np.stack([np.bincount(x.ravel(), minlength=256)[: len(CLASSES)] for x in labels])

    def _street_batch(self, step: int, *names: str) -> Batch:
        streets = np.flatnonzero(self._label_counts.sum(1))
        batch = self._scenes.batch(
            epoch_rows(streets, BATCH, step, self.seed), "image", "ids", *names
        )
        return batch | {"labels": look_up(cityscapes.TRAIN_LABEL, batch["ids"], 4)}

    def _schedule(self, epochs: float, learning_rate: float) -> Schedule:
        return new_schedule(epochs * self.samples / BATCH, learning_rate, self.seed)

    def _fit_head(
        self, name: str, width: int, features: Callable[[Batch], Tensor], epochs: float, *reads: str
    ) -> SegmentationHead:
        shares = self._label_counts.sum(0) / self._label_counts.sum()
        rarity = torch.tensor((shares + 0.002) ** -0.35, dtype=torch.float32).to(training_device())
        schedule, head = self._schedule(epochs, 4e-3), SegmentationHead(width)

        def loss_at(step: int, _: np.random.Generator) -> Tensor:
            batch = self._street_batch(step, *reads)
            logits = head(features(batch), small_image(batch))
            return functional.cross_entropy(
                logits, batch["labels"].long(), rarity, ignore_index=IGNORE
            )

        recipe = vars(self._recipe("train")) | {"width": width}
        fit(head, loss_at, schedule, self.work / f"{name}.pt", recipe)
        return head

    def segmentation(self, epochs: float) -> None:
        """Train the segmentation head on the street labels."""
        width = self._scenes.arrays["features"].shape[-1]
        head = self._fit_head("segmentation", width, itemgetter("features"), epochs, "features")
        info = {"backbone": self.backbone, "taps": TAPS, "feature_width": width}
        save_weights(head, self.store, "segmentation", **info)

    def synthesis(self, epochs: float) -> None:
        """Train the generator to redraw a street from its true labels."""
        encoder = PyramidEncoder(self.store.backbone(self.encoder)).to(training_device())
        schedule, generator = self._schedule(epochs, 4e-3), Generator()

        def errors(step: int) -> tuple[Tensor, Tensor]:
            batch = self._street_batch(step)
            small, drawing = small_image(batch), generator(batch["labels"])
            pixels = functional.avg_pool2d((small - drawing).abs(), 2).mean(1)
            features = perceptual_difference(encoder(small), encoder(drawing))
            labelled = batch["labels"] != IGNORE
            return pixels[labelled], features[labelled]

        def loss_at(step: int, _: np.random.Generator) -> Tensor:
            pixels, features = errors(step)
            return pixels.mean() + 0.1 * features.mean()

        recipe = vars(self._recipe("train")) | {"encoder": self.encoder}
        fit(generator, loss_at, schedule, self.work / "synthesis.pt", recipe)
        with torch.no_grad():
            generator.typical_difference.copy_(torch.cat([errors(n)[1] for n in range(8)]).median())
        save_weights(generator, self.store, "synthesis", backbone=self.encoder)

    def dissimilarity(self, epochs: float) -> None:
        """Train the third network, then fit the ensemble and threshold on held-out cities."""
        if (used := self.store.describe("segmentation")["backbone"]) != self.backbone:
            raise LuccError(f"segmentation was trained on {used}; give that as --backbone")
        # Both label the samples, even of a stage that then runs behind another segmenter.
        earlier = {stage: self.store.digest(stage) for stage in ("segmentation", "synthesis")}
        start, name = self.start_from, self.third_stage
        if start and start.describe("dissimilarity")["trained_with"] != earlier:
            raise LuccError(f"{start.weights}: its first two stages are not those trained on")
        recipe = vars(self._recipe("train")) | earlier
        samples = self._compared("train", earlier)
        held_out = None if start else self._compared("val", earlier)
        widths = [samples.arrays[pair].shape[-1] // 2 for pair in Dissimilarity.inputs[-3:]]
        schedule = self._schedule(epochs, REFINING_RATE if start else LEARNING_RATE)
        network = Dissimilarity(samples.arrays["features"].shape[-1], widths)
        if start:
            # Its ensemble stays, so that thresholds keep their meaning.
            load_weights(network, start, "dissimilarity").requires_grad_(True)
            info, shares = start.describe("dissimilarity"), network.ensemble.numpy().copy()
            ensemble = Ensemble(info.get("temperature", 1), shares, info["threshold"])
            network.soften(1 / ensemble.temperature)
            recipe["start"] = start.digest("dissimilarity")

        def loss_at(finishing: bool, step: int, _: np.random.Generator) -> Tensor:
            rows = epoch_rows(np.arange(len(samples)), BATCH, step, self.seed + finishing)
            batch = samples.batch(rows)
            logits = _dissimilarity_logits(network, batch)[:, 0]
            return anomaly_loss(logits, batch["truth"], finishing)

        if self.without:
            cut_off(network, self.without)
        run = f"{name}-without-{self.without}" if self.without else name
        one_run = start is not None or not self.finishing_share
        fit(network, partial(loss_at, one_run), schedule, self.work / f"{run}.pt", recipe)
        if not one_run:
            finish = self._schedule(epochs * self.finishing_share, FINISHING_RATE)
            fit(network, partial(loss_at, True), finish, self.work / f"{run}-finish.pt", recipe)

        if held_out is not None:
            ensemble = fit_ensemble(*_held_out_pixels(network, held_out), MAPS_LEFT[self.without])
        logger.info("%s", ensemble)
        network.soften(ensemble.temperature)
        network.ensemble.copy_(torch.from_numpy(ensemble.weights))
        fitted = {"threshold": ensemble.threshold, "temperature": ensemble.temperature}
        fitted["merged_share"] = MERGED_SHARE
        needed = {stage: earlier[stage] for stage in self.depends_on}
        save_weights(network, self.store, name, trained_with=needed, **fitted)

    def _segmenter(self) -> Callable[[Batch, Tensor, np.random.Generator], tuple[Tensor, Batch]]:
        """Return what gives a batch's logits, and any arrays that replace the scenes' own."""
        head = load_segmentation_head(self.store).to(training_device())
        return lambda batch, small, _: (head(batch["features"], small), {})

    def _compared(self, split: str, earlier: dict[str, str]) -> SampleCache:
        """Run the first two stages over a split once; channels come last in the cache."""
        recipe = self._recipe(split)
        scenes = scene_samples(recipe, self.work)
        segment = self._segmenter()
        synthesis = load_synthesis(self.store).to(training_device())

        def compute(rows: range) -> Batch:
            batch = scenes.batch(rows)
            small = small_image(batch)
            logits, own = segment(batch, small, np.random.default_rng([self.seed, 1, rows.start]))
            labels, entropy, distance = uncertainty(logits)
            truth = look_up(np.arange(256, dtype=np.uint8), batch["ids"], 8)
            for index, row in enumerate(rows):
                rng = np.random.default_rng([self.seed, row])
                if split == "train" and rng.random() < self.swap_share:
                    swap_class(rng, batch["swappable"][index], labels[index], truth[index])
            drawn = run_stages([synthesis], {"labels": labels, "small": small})
            return (
                own
                | {
                    "truth": truth,
                    "labels": labels.byte(),
                    "maps": torch.stack([entropy, distance, drawn["perceptual"]], 3),
                }
                | {name: drawn[name].permute(0, 2, 3, 1) for name in Dissimilarity.inputs[-3:]}
            )

        folder = self.work / f"{self.third_stage}-{split}"
        compared = cached_samples(folder, vars(recipe) | earlier, recipe.count, compute)
        return SampleCache({"features": scenes.arrays["features"]}) | compared
