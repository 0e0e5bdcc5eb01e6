"""Reading Cityscapes in its official layout, and what each of its label ids means here."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.frames.images import read_image
from lucc_perception.networks.synboost.labels import CLASSES, IGNORE

UNLABELLED, EGO_VEHICLE, STATIC, DYNAMIC, ROAD, SIDEWALK = 0, 1, 4, 5, 7, 8
VEGETATION, TERRAIN, SKY, PERSON, CARAVAN, TRAILER = 21, 22, 23, 24, 29, 30
# Two ids past the last of Cityscapes, for pixels that come from other photos.
FOREIGN_UNKNOWN, FOREIGN_NORMAL = 34, 35
FIRST_INSTANCE = 1000  # instance numbers are 1000 x label id + a count

TRAIN_LABEL = np.full(256, IGNORE, np.uint8)
TRAIN_LABEL[[street_class.cityscapes_id for street_class in CLASSES]] = range(len(CLASSES))

# Void ground, bridges and the hood are normal. Static street furniture and trailers are neither.
ANOMALY_LABEL = np.zeros(256, np.uint8)
ANOMALY_LABEL[[DYNAMIC, CARAVAN, FOREIGN_UNKNOWN]] = 1
ANOMALY_LABEL[[UNLABELLED, STATIC, TRAILER]] = IGNORE


@dataclass(frozen=True)
class StreetPhoto:
    """One photo of the set."""

    image_path: Path
    instances_path: Path

    @property
    def files(self) -> tuple[Path, Path]:
        """Return all that `read` reads."""
        return self.image_path, self.instances_path

    def read(self) -> tuple[Array, Array, Array]:
        """Return the BGR image, the label ids and the instance numbers."""
        image = read_image(self.image_path)
        instances = read_image(self.instances_path, cv2.IMREAD_ANYDEPTH).astype(np.uint16)
        if instances.shape != image.shape[:2]:
            raise LuccError(f"{self.instances_path}: its size differs from that of its photo")
        ids = np.where(instances >= FIRST_INSTANCE, instances // FIRST_INSTANCE, instances)
        return image, ids.astype(np.uint8), instances


def list_cityscapes(root: Path, split: str) -> list[StreetPhoto]:
    """List the photos of `train` or `val`."""
    photos = []
    for image in sorted(root.glob(f"leftImg8bit/{split}/*/*_leftImg8bit.png")):
        name = image.name.replace("_leftImg8bit", "_gtFine_instanceIds")
        instances = root / "gtFine" / split / image.parent.name / name
        if not instances.is_file():
            raise LuccError(f"{instances}: missing; it should hold the labels of {image.name}")
        photos.append(StreetPhoto(image, instances))
    if not photos:
        raise LuccError(f"{root}: no Cityscapes photos under leftImg8bit/{split}/<city>/")
    return photos
