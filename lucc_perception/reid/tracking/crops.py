"""Cutting vehicles out of a frame, and judging what each crop can tell."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.geometry.boxes import areas, intersections
from lucc_perception.geometry.resizing import Size, resize_image, size_of
from lucc_perception.networks.aaver.landmarks import CROP_SIDE

MIN_SIDE, _FULL_SIDE = 28, 110  # pixels, as the root of a box's area
_MOST_HIDDEN = 0.35
_EDGE, _CUT_QUALITY = 0.018, 0.3
_THUMBNAIL = (12, 12)
# Grey levels of a crop's highlights. By day even a black car has a plate, or a glint.
_BLACK, _DIM, _BRIGHT = 14, 110, 220
_DARK_QUALITY = 0.3


def crop_of(image: Array, box: Array) -> Array:
    """Return the part of an image in a box."""
    left, top, right, bottom = box[:4].round().astype(int)
    return image[top:bottom, left:right]


def highlights(image: Array) -> float:
    """Return the level that a hundredth of a picture exceeds, with its noise averaged away."""
    # A stable sort of bytes is a radix sort, and five times as quick as `np.percentile`.
    levels = np.sort(cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA), None, "stable")
    return float(levels[len(levels) * 99 // 100 - 1])


def brightened(image: Array) -> Array:
    """Return a dim picture as if by day, without the noise that the gain would bring out."""
    if (level := highlights(image)) >= _DIM:
        return image
    gain = _BRIGHT / max(level, _BLACK)
    gain = 1 + (gain - 1) * min(2 * (1 - level / _DIM), 1)  # no step at the limit
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), min(0.2 * gain, 1.2))
    return cv2.convertScaleAbs(smooth, alpha=gain)


def prepared_crop(image: Array, box: Array) -> Array:
    """Return what is embedded and stored: bright, and no larger than the networks look at it."""
    pixels = crop_of(image, box)
    width, height = size_of(pixels)
    crop = brightened(resize_image(pixels, (min(width, CROP_SIDE), min(height, CROP_SIDE)))).copy()
    crop.flags.writeable = False
    return crop


@dataclass(frozen=True, eq=False)
class Detection:
    """One box of a frame."""

    box: Array
    score: float
    thumbnail: Array  # of unit length: two of them multiply to their correlation
    quality: float  # from 0 to 1; 0 if the crop is not worth embedding
    flaw: str | None  # why it is not
    hidden: float  # the share that nearer vehicles cover
    kind: str | None = None  # the detector's class, such as "car"


def cut_sides(boxes: Array, size: Size, margin: float = _EDGE) -> Array:
    """Tell of each box's left, top, right and bottom whether the frame's edge may cut it off."""
    return np.asarray(np.abs(boxes / (size * 2) - (0, 0, 1, 1)) < margin)


def describe(image: Array, detections: Array, kinds: Sequence[str] = ()) -> list[Detection]:
    """Rate N x (left, top, right, bottom, score) by size, light, occlusion and the frame's edge.

    A sixth column, if there is one, is an index into `kinds`.
    """
    boxes = detections[:, :4]
    nearer = boxes[None, :, 3] > boxes[:, None, 3]  # it stands lower in the picture
    covered = (intersections(boxes, boxes) * nearer).sum(1) / areas(boxes)
    cut = cut_sides(boxes, size_of(image))
    found = []
    for box, (score, *more), hidden, sides in zip(
        boxes, detections[:, 4:], covered, cut, strict=True
    ):
        pixels, side = crop_of(image, box), np.sqrt(areas(box))
        sparse = pixels[:: max(len(pixels) // 96, 1), :: max(pixels.shape[1] // 96, 1)]
        level = highlights(sparse)
        flaws = {"too small": side < MIN_SIDE, "too dark": level < _BLACK}
        flaw = next((k for k, v in (flaws | {"hidden": hidden > _MOST_HIDDEN}).items() if v), None)
        quality = (
            min(side / _FULL_SIDE, 1) * (1 - hidden) ** 2 * (_CUT_QUALITY if any(sides) else 1)
        )
        quality *= np.interp(level, (_BLACK, _DIM), (_DARK_QUALITY, 1))
        thumbnail = cv2.resize(sparse, _THUMBNAIL, interpolation=cv2.INTER_AREA).ravel().astype("f")
        thumbnail -= thumbnail.mean()
        thumbnail /= max(float(np.linalg.norm(thumbnail)), 1e-6)
        usable = 0.0 if flaw else float(quality)
        kind = kinds[int(more[0])] if more and 0 <= more[0] < len(kinds) else None
        found.append(Detection(box, float(score), thumbnail, usable, flaw, float(hidden), kind))
    return found
