"""Training the visibility network, on clear photos with drawn hiding."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lucc_perception.arrays import Array
from lucc_perception.datasets import cityscapes, conditions, road_marks
from lucc_perception.datasets.hiding import hide
from lucc_perception.datasets.photometry import blend, degrade, log_uniform, relight
from lucc_perception.files import files_fingerprint
from lucc_perception.frames.images import read_image
from lucc_perception.geometry.resizing import resize_image, size_of
from lucc_perception.model_store import ModelStore
from lucc_perception.networks.backbones import Normalise
from lucc_perception.networks.device import mixed_precision, training_device
from lucc_perception.networks.synboost.merging import MERGED_SHARE, MergedFeatures
from lucc_perception.networks.visibility import CELL, Detail, VisibilityHead
from lucc_perception.networks.weights import load_weights, save_weights
from lucc_perception.training.loop import epoch_rows, fit, new_schedule
from lucc_perception.training.sample_cache import Batch, cached_samples

SIZE = (392, 224)
_BATCH = 24
_GROUND = (cityscapes.ROAD, cityscapes.SIDEWALK, cityscapes.TERRAIN)
_WITHOUT_FEATURES = 0.15  # of the samples, so that it also serves beside another transformer
_UNMERGED_EVERY = 28  # rows, of which one chunk is for weights that merge no tokens
_HIDDEN_WEIGHT = 2.0  # calling a hidden place seen is the dangerous mistake


class HiddenScenes:
    """Crops of `streets`, and of other clear and sharp `photos`, each with its visibility."""

    def __init__(self, streets: list[cityscapes.StreetPhoto], photos: list[Path]) -> None:
        self._streets, self._photos = streets, photos

    def fingerprint(self) -> str:
        """Return what changes when any of the files does."""
        streets = (path for street in self._streets for path in street.files)
        return files_fingerprint(path.resolve() for path in (*streets, *self._photos))

    def _crop(self, rng: np.random.Generator) -> tuple[Array, Array]:
        if self._photos and rng.random() < 0.15:
            image = read_image(self._photos[rng.integers(len(self._photos))])
            ids = np.full(image.shape[:2], cityscapes.FOREIGN_NORMAL, np.uint8)
        else:
            image, ids, _ = self._streets[rng.integers(len(self._streets))].read()
        room = np.array(size_of(image))
        extent = (np.min(room / SIZE) * log_uniform(rng, 0.5, 1) * np.array(SIZE)).astype(int)
        left, top = ((room - extent) * (rng.random(), rng.random() ** 0.6)).astype(int)
        window, way = np.s_[top : top + extent[1], left : left + extent[0]], rng.choice([-1, 1])
        image = resize_image(image[window], SIZE)[:, ::way].astype(np.float32, order="C")
        labels = cv2.resize(ids[window], SIZE, interpolation=cv2.INTER_NEAREST)
        return image, labels[:, ::way].copy()

    def draw(self, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Return a BGR image, how well each pixel is seen, and where the ground is."""
        image, ids = self._crop(rng)
        road_marks.weather(rng, image, ids)
        if rng.random() < 0.25:  # smooth asphalt, as a video codec leaves it
            smooth = cv2.bilateralFilter(image, 9, 14, 5)
            blend(image, smooth, (ids == cityscapes.ROAD).astype(np.float32))
        for condition, share in ((conditions.simulator, 0.14), (conditions.bonnet, 0.05)):
            if rng.random() < share:
                condition(rng, image, ids)
        ground = np.isin(ids, _GROUND)
        count = rng.choice(4, p=(0.2, 0.45, 0.25, 0.1))
        image, seen = hide(rng, relight(rng, image, 1.3), ground, count)
        pixels = degrade(rng, image) if rng.random() < 0.5 else image.clip(0, 255).astype(np.uint8)
        return pixels, seen, ground


def train_visibility(
    scenes: HiddenScenes,
    store: ModelStore,
    work: Path,
    *,
    samples: int,
    epochs: float,
    seed: int,
    start_from: ModelStore | None = None,
) -> None:
    """Write the `visibility` weights, for the transformer of the store's segmenter."""
    info = {key: store.describe("segmentation")[key] for key in ("backbone", "taps")}
    recipe = info | {"contents": scenes.fingerprint(), "seed": seed, "merged_share": MERGED_SHARE}
    device = training_device()
    normalise, detail = Normalise().to(device), Detail().to(device)

    @cache
    def transformer(share: float) -> MergedFeatures:
        source = store.backbone(info["backbone"])
        return MergedFeatures(source, SIZE, tuple(info["taps"]), share).to(device)

    def compute(rows: range) -> Batch:
        drawn = zip(*(scenes.draw(np.random.default_rng([seed, row])) for row in rows), strict=True)
        images, *maps = (torch.tensor(np.stack(part), device=device) for part in drawn)
        seen, ground = (functional.avg_pool2d(x.float()[:, None], CELL) for x in maps)
        with mixed_precision():
            features = transformer(MERGED_SHARE if rows.start % _UNMERGED_EVERY else 0)(
                normalise(images)
            )
        return {"detail": detail(images), "features": features, "seen": seen, "ground": ground}

    cached = cached_samples(work / "visibility", recipe, samples, compute)
    schedule = new_schedule(epochs * samples / _BATCH, 1e-3 if start_from else 4e-3, seed)
    width = cached.arrays["features"].shape[-1]
    head = VisibilityHead(width)
    if start_from:
        load_weights(head, start_from, "visibility").requires_grad_(True)
        recipe["start"] = start_from.digest("visibility")

    def loss_at(step: int, _: np.random.Generator) -> Tensor:
        batch = cached.batch(epoch_rows(np.arange(samples), _BATCH, step, seed))
        kept = torch.rand(len(batch["seen"]), 1, 1, width + 1, device=device)
        scale = (kept[..., 1:] > 0.2) * (kept[..., :1] > _WITHOUT_FEATURES) / 0.8
        with mixed_precision():
            logits = head(batch["detail"], batch["features"].mul_(scale)).float()
        weight = (0.3 + batch["ground"]) * (1 + (_HIDDEN_WEIGHT - 1) * (1 - batch["seen"]))
        return functional.binary_cross_entropy_with_logits(logits, batch["seen"], weight)

    fit(head, loss_at, schedule, work / "visibility.pt", recipe | {"samples": samples})
    save_weights(head, store, "visibility", feature_width=width, **info)
