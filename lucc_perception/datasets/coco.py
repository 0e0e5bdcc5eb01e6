"""Objects to paste, and whole photos to learn from, out of COCO in its official layout."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.datasets.cityscapes import FOREIGN_NORMAL, FOREIGN_UNKNOWN, ROAD, UNLABELLED
from lucc_perception.errors import LuccError, first_line
from lucc_perception.frames.images import read_image

KNOWN = frozenset(
    {"person", "bicycle", "car", "motorcycle", "bus", "train", "truck"}
    | {"traffic light", "stop sign", "vehicle"}
)
# Categories beyond COCO's. They are labelled where they are, and never pasted.
ROAD_AREA, VEHICLE_AREA, UNSURE_AREA = "road", "vehicle area", "unsure"
_AREAS = {ROAD_AREA: ROAD, UNSURE_AREA: UNLABELLED} | dict.fromkeys(
    (VEHICLE_AREA, "sign", "building"), FOREIGN_NORMAL
)
# What an image's optional `scene` may be, and how often each kind is drawn.
SCENES = {"indoors": 1, "outdoors": 6, "machines": 2, "vehicles": 5.5, "street": 5.5, "surface": 2}
AMBIGUOUS = frozenset({"bench", "dining table", "parking meter", "potted plant", "tie"})
_NEVER_UNKNOWN = KNOWN | AMBIGUOUS | set(_AREAS)
INDOOR_GROUPS = frozenset({"appliance", "electronic", "food", "furniture", "indoor", "kitchen"})
# These show that a photo's background is open country, water or a street.
OUTDOOR = frozenset(
    {"airplane", "bear", "boat", "bus", "car", "cow", "elephant", "giraffe", "horse", "kite"}
    | {"sheep", "stop sign", "traffic light", "train", "truck", "zebra", "frisbee", "skis"}
)
MIN_AREA = 700
HELD_OUT_EVERY = 7  # every seventh category id is kept for validation


@dataclass(frozen=True)
class CocoObject:
    """An outlined object, and the label id that its pixels get."""

    photo: Path
    polygons: list[list[float]]
    label: int
    area: float

    def paint(self, canvas: Array, value: int) -> None:
        """Fill the outline."""
        for polygon in self.polygons:
            cv2.fillPoly(canvas, [np.round(polygon).astype(np.int32).reshape(-1, 2)], (value,))

    def cut_out(self) -> tuple[Array, Array]:
        """Return the photo and the object's mask in it."""
        image = read_image(self.photo)
        mask = np.zeros(image.shape[:2], np.uint8)
        self.paint(mask, 1)
        return image, mask


@dataclass(frozen=True)
class CocoPhoto:
    """A photo with its objects."""

    path: Path
    objects: list[CocoObject]
    scene: str

    def read(self) -> tuple[Array, Array]:
        """Return the image and its label ids. An indoor background is not labelled."""
        image = read_image(self.path)
        background = UNLABELLED if self.scene == "indoors" else FOREIGN_NORMAL
        ids = np.full(image.shape[:2], background, np.uint8)
        for item in sorted(self.objects, key=lambda item: item.label != ROAD):
            item.paint(ids, item.label)
        return image, ids


def _is_held_out(category: dict[str, Any]) -> bool:
    return category["id"] % HELD_OUT_EVERY == 0 and category["name"] not in _NEVER_UNKNOWN


def _box_outline(note: dict[str, Any]) -> list[list[float]]:
    left, top, width, height = note["bbox"]
    right, bottom = left + width, top + height
    return [[left, top, right, top, right, bottom, left, bottom]]


def _is_whole(note: dict[str, Any]) -> bool:
    """Tell a recognisable object from a stray arm, which would pass for an anomaly."""
    width, height = note["bbox"][2:]
    solid = note["area"] >= max(3 * MIN_AREA, 0.42 * width * height)
    return bool(solid and len(note["segmentation"]) == 1)


class Coco:
    """The training or the held-out categories of a COCO folder."""

    def __init__(self, root: Path, held_out: bool) -> None:
        self.photos: list[CocoPhoto] = []
        self.known: list[CocoObject] = []
        self._unknown: list[CocoObject] = []
        index = root / "annotations" / "instances_train2017.json"
        try:
            self._read(index, root / "train2017", held_out)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise LuccError(f"{index}: not a COCO instances file: {first_line(error)}") from error
        if not self._unknown or not self.known or not self.photos:
            ids = f"{'is' if held_out else 'is not'} a multiple of {HELD_OUT_EVERY}"
            raise LuccError(
                f"{index}: too few outlined objects; it needs whole people or vehicles, and things "
                f"of {MIN_AREA} pixels or more whose category id {ids}"
            )

    def _read(self, index: Path, folder: Path, held_out: bool) -> None:
        content = json.loads(index.read_bytes())
        categories = {category["id"]: category for category in content["categories"]}
        by_photo, kinds = defaultdict(list), []
        for note in sorted(content["annotations"], key=lambda note: -note["area"]):
            by_photo[note["image_id"]].append(note)
        for entry in content["images"]:
            path, notes = folder / entry["file_name"], by_photo[entry["id"]]
            objects = []
            for note in notes:
                if note["iscrowd"]:
                    continue
                name = categories[note["category_id"]]["name"]
                in_split = _is_held_out(categories[note["category_id"]]) == held_out
                label = FOREIGN_UNKNOWN if in_split and name not in AMBIGUOUS else UNLABELLED
                label = _AREAS.get(name, FOREIGN_NORMAL if name in KNOWN else label)
                if not (isinstance(note.get("segmentation"), list) and note["segmentation"]):
                    # Only part of its box is the unknown thing, so that counts neither way.
                    label = UNLABELLED if label == FOREIGN_UNKNOWN else label
                    objects.append(CocoObject(path, _box_outline(note), label, note["area"]))
                    continue
                item = CocoObject(path, note["segmentation"], label, note["area"])
                objects.append(item)
                if name in KNOWN and _is_whole(note):
                    self.known.append(item)
                elif item.label == FOREIGN_UNKNOWN and note["area"] >= MIN_AREA:
                    self._unknown.append(item)
                    kinds.append(note["category_id"])
            present = [categories[note["category_id"]] for note in notes]
            outdoors = any(category["name"] in OUTDOOR for category in present) and not any(
                category.get("supercategory") in INDOOR_GROUPS for category in present
            )
            if held_out == any(_is_held_out(category) for category in present):
                scene = entry.get("scene") or ("outdoors" if outdoors else "indoors")
                if scene not in SCENES:
                    raise LuccError(f"{index}: a scene is {scene!r}; use {', '.join(SCENES)}")
                self.photos.append(CocoPhoto(path, objects, scene))
        sizes = np.sqrt([item.area for item in self._unknown]).clip(max=200)
        odds = sizes / np.bincount(kinds, sizes)[kinds] ** 0.25 if kinds else sizes
        self._unknown_odds = odds / odds.sum()
        counts = Counter(photo.scene for photo in self.photos)
        self._odds = np.array([SCENES[x.scene] / counts[x.scene] for x in self.photos])

    def pick_unknown(self, rng: np.random.Generator) -> CocoObject:
        """Draw an object: more often a large one, and damping the categories that have many."""
        return self._unknown[rng.choice(len(self._unknown), p=self._unknown_odds)]

    def pick_photo(self, rng: np.random.Generator) -> CocoPhoto:
        """Draw a photo, by the odds of its kind of scene."""
        return self.photos[rng.choice(len(self._odds), p=self._odds / self._odds.sum())]
