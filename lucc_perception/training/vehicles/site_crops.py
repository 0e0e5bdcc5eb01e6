"""A site's crops, reduced to what the embedding's paths make of them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from lucc_perception.arrays import Array
from lucc_perception.errors import FrameError
from lucc_perception.frames.images import read_image
from lucc_perception.geometry.resizing import resize_image
from lucc_perception.model_store import ModelStore
from lucc_perception.networks.aaver.landmarks import CROP_SIDE
from lucc_perception.networks.aaver.loading import load_embedding, load_keypoints
from lucc_perception.networks.device import mixed_precision, training_device
from lucc_perception.overlap import batches

logger = logging.getLogger(__name__)

_BATCH = 8


@dataclass(frozen=True)
class SiteCrops:
    """A row for each crop. The vehicles are numbered from 0 without gaps."""

    features: Array
    identities: Array
    orientations: Array


def _readable(vehicles: list[list[Path]]) -> Iterator[list[Array]]:
    """Yield the crops of each vehicle that has two different, readable ones."""
    for paths in tqdm(vehicles, unit="vehicle"):
        crops = {}
        for path in paths:
            try:
                crop = resize_image(read_image(path), (CROP_SIDE, CROP_SIDE))
                crops[crop.tobytes()] = crop
            except FrameError as error:
                logger.warning("skipped %s", error)
        if len(crops) > 1:
            yield list(crops.values())
        else:
            logger.warning("left out %s: a vehicle needs two different crops", paths[0].parent)


@torch.no_grad()
def describe_site(store: ModelStore, vehicles: list[list[Path]]) -> SiteCrops:
    """Run the networks over the crops. An unreadable one is named and skipped."""
    device = training_device()
    keypoints, embedding = load_keypoints(store).to(device), load_embedding(store).to(device)
    waiting = ((n, crop) for n, crops in enumerate(_readable(vehicles)) for crop in crops)
    features, identities, orientations = [], list[int](), []
    for batch in batches(waiting, _BATCH):
        numbers, images = zip(*batch, strict=True)
        with mixed_precision():
            found = keypoints(torch.from_numpy(np.stack(images)).to(device))
        named = dict(zip(keypoints.output_names, found, strict=True))
        described = embedding.describe(*(named[name].float() for name in embedding.inputs))
        features += list(described.cpu().numpy())
        orientations += named["orientation"].argmax(1).tolist()
        identities += numbers
    return SiteCrops(np.array(features), np.array(identities, int), np.array(orientations))
