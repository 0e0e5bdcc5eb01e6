"""Reading the public anomaly benchmarks in the layouts in which they are distributed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.frames.images import IMAGE_SUFFIXES, list_images, read_image
from lucc_perception.networks.synboost.labels import IGNORE


@dataclass(frozen=True)
class LabelledImage:
    """A photo and its labels."""

    image: Path
    labels: Path
    objects: Path | None  # Fishyscapes Static ships its objects as a difference to the photo

    def read(self) -> tuple[Array, Array]:
        """Return the BGR photo, and 0 for normal, 1 for anomaly and 255 for ignored pixels."""
        image = read_image(self.image, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        if self.objects:
            image = np.clip(image + np.load(self.objects)["rgb"][..., ::-1].astype(int), 0, 255)
        with Image.open(self.labels) as file:  # unlike OpenCV, this keeps a palette's indices
            labels = np.array(file.getchannel(0) if len(file.getbands()) > 1 else file)
        if labels.shape != image.shape[:2]:
            raise LuccError(f"{self.labels}: its size differs from that of {self.image.name}")
        if labels[labels != IGNORE].max(initial=0) > 2:
            raise LuccError(
                f"{self.labels}: expected 0 (normal), 1 or 2 (anomaly) and 255 (ignore)"
            )
        truth = np.where(labels == 2, 1, labels)  # RoadAnomaly writes 2
        return image.astype(np.uint8), truth.astype(np.uint8)


def _segment_me_if_you_can(root: Path, _: Path) -> Iterator[LabelledImage]:
    """`images/<name>.*` with `labels_masks/<name>[_labels_semantic].png`; test images have none."""
    if (root / "images").is_dir() and (root / "labels_masks").is_dir():
        images = {path.stem: path for path in list_images(root / "images")}
        for labels in list_images(root / "labels_masks"):
            if not labels.stem.endswith("_color"):
                yield _pair(images.get(labels.stem.removesuffix("_labels_semantic")), labels)


def _road_anomaly(root: Path, _: Path) -> Iterator[LabelledImage]:
    """`frames/<name>.jpg` or `.webp` with `frames/<name>.labels/labels_semantic.png`."""
    frames = root / "frames" if (root / "frames").is_dir() else root
    images = {path.stem: path for path in list_images(frames)}
    for labels in sorted(frames.glob("*.labels/labels_semantic.png")):
        yield _pair(images.get(labels.parent.stem), labels)


def _fishyscapes(root: Path, photos: Path) -> Iterator[LabelledImage]:
    """`<number>_<name>_labels.png` for a photo of Lost and Found or, in Static, of Cityscapes."""
    all_labels = [path for path in list_images(root) if path.stem.endswith("_labels")]
    files = photos.rglob("*_leftImg8bit.*") if all_labels else ()
    images = {path.stem: path for path in files if path.suffix.lower() in IMAGE_SUFFIXES}
    for labels in all_labels:
        number, _, name = labels.stem.removesuffix("_labels").partition("_")
        objects = next(root.glob(f"{number}_*rgb.npz"), None)
        # Lost and Found's names start with a scene number, those of Cityscapes with a city.
        if objects is None and not name[:1].isdigit():
            raise LuccError(f"{labels}: the {number}_*rgb.npz that holds its objects is missing")
        yield _pair(images.get(f"{name}_leftImg8bit"), labels, objects)


def _pair(image: Path | None, labels: Path, objects: Path | None = None) -> LabelledImage:
    if image is None:
        raise LuccError(f"{labels}: its photo was not found; for Fishyscapes, see --images")
    return LabelledImage(image, labels, objects)


_LAYOUTS: tuple[Callable[[Path, Path], Iterator[LabelledImage]], ...] = (
    _segment_me_if_you_can,
    _road_anomaly,
    _fishyscapes,
)


def list_anomaly_set(root: Path, photos: Path | None = None) -> list[LabelledImage]:
    """Recognise a benchmark's layout. `photos` is where Fishyscapes' images lie, if elsewhere."""
    for layout in _LAYOUTS:
        if found := list(layout(root, photos or root)):
            return found
    raise LuccError(f"{root}: not a SegmentMeIfYouCan, RoadAnomaly or Fishyscapes folder")
