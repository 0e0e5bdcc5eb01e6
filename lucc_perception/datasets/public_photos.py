"""Reading the public photo sets behind the shipped anomaly weights, each as it is published."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.datasets.coco import ROAD_AREA, UNSURE_AREA, VEHICLE_AREA
from lucc_perception.datasets.yolo_streets import yolo_rows
from lucc_perception.errors import LuccError
from lucc_perception.frames.images import read_image
from lucc_perception.geometry.resizing import size_of

_IDD_AREAS = {0: ROAD_AREA, 3: VEHICLE_AREA, 2: UNSURE_AREA}  # 2 is people and animals alike
_IDD_SIZE = (480, 272)  # the published copies are squeezed, and so are the next
_OPEN_IMAGES_SIZE = (555, 416)


@dataclass(frozen=True)
class Photo:
    """A photo, and what is outlined in it: a category's name with N x 2 corners of each part."""

    name: str
    image: Array
    outlines: list[tuple[str, list[Array]]]
    scene: str | None = None  # as `coco.SCENES` has them; by default the objects tell


def _find(root: Path, folder: str) -> Path:
    found = sorted(path for depth in range(4) for path in root.glob("*/" * depth + folder))
    if not found:
        raise LuccError(f"{root}: no {folder} in it; docs/models.md lists what is needed")
    return found[0]


def _labels(name: str) -> dict[str, Any]:
    return dict(json.loads((Path(__file__).parent / "labels" / f"{name}.json").read_bytes()))


def _contours(mask: Array) -> list[Array]:
    found = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [outline[:, 0] for outline in found if cv2.contourArea(outline) > 20]


def _boxed(name: str, image: Array, labels: Path) -> Photo:
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
    boxes = [(row[1:3] + corners * row[3:5]) * size_of(image) for row in yolo_rows(labels)]
    return Photo(name, image, [(VEHICLE_AREA, [box]) for box in boxes], "vehicles")


def coco_categories(root: Path) -> list[dict[str, Any]]:
    """Return COCO's 80 categories, in the order in which YOLO numbers them."""
    index = _find(root, "tiny_coco") / "annotations/instances_val2017.json"
    return sorted(json.loads(index.read_bytes())["categories"], key=lambda one: one["id"])


def _coco(root: Path) -> Iterator[Photo]:
    categories, tiny, yolo = (
        coco_categories(root),
        _find(root, "tiny_coco"),
        _find(root, "coco128*"),
    )
    names, seen = {one["id"]: one["name"] for one in categories}, set()
    for split in ("train2017", "val2017"):
        index = json.loads((tiny / f"annotations/instances_{split}.json").read_bytes())
        for entry in index["images"]:
            outlines = [
                (names[note["category_id"]], [np.reshape(x, (-1, 2)) for x in note["segmentation"]])
                for note in index["annotations"]
                if note["image_id"] == entry["id"] and not note["iscrowd"]
            ]
            path = tiny / split / entry["file_name"]
            seen.add(path.stem)
            yield Photo(f"coco_{path.stem}", read_image(path), outlines)
    for path in sorted(yolo.glob("images/train2017/*.jpg")):
        if path.stem not in seen:
            image = read_image(path)
            outlines = [
                (categories[int(row[0])]["name"], [row[1:].reshape(-1, 2) * size_of(image)])
                for row in yolo_rows(yolo / f"labels/train2017/{path.stem}.txt")
            ]
            yield Photo(f"coco_{path.stem}", image, outlines)


def _ecssd(root: Path) -> Iterator[Photo]:
    folder = _find(root, "ECSSD")
    for category, numbers in _labels("ecssd").items():
        for number in numbers.split():
            mask = read_image(folder / f"ground_truth_mask/{number:0>4}.png", cv2.IMREAD_GRAYSCALE)
            image = read_image(folder / f"images/{number:0>4}.jpg")
            outlines = [(category, [outline]) for outline in _contours(mask > 127)]
            scene = "indoors" if category == "thing" else "outdoors"
            yield Photo(f"ecssd_{number}", image, outlines, scene)


def _imagenet(root: Path) -> Iterator[Photo]:
    for name, (category, corners) in _labels("imagenet").items():
        outline = np.array(corners.split(), int).reshape(-1, 2)
        scene = {"machine": "machines", "livestock": "outdoors"}.get(category, "indoors")
        yield Photo(Path(name).stem, read_image(_find(root, name)), [(category, [outline])], scene)


def _open_images(root: Path, splits: Iterable[str] = ("train",)) -> Iterator[Photo]:
    folder = _find(root, "Vehicles")
    paths = sorted(path for split in splits for path in folder.glob(f"{split}/images/*.jpg"))
    distinct = {path.name.partition("_")[0]: path for path in paths}  # each is there twice
    for name, path in distinct.items():
        image = cv2.resize(read_image(path), _OPEN_IMAGES_SIZE, interpolation=cv2.INTER_CUBIC)
        yield _boxed(f"vehicles_{name}", image, path.parents[1] / f"labels/{path.stem}.txt")


def _idd(root: Path, split: str = "train") -> Iterator[Photo]:
    folder = _find(root, "idd20k_lite")
    for path in sorted(folder.glob(f"leftImg8bit/{split}/*/*_image.jpg")):
        drive, number = path.parent.name, path.stem.removesuffix("_image")
        ids = read_image(
            folder / f"gtFine/{split}/{drive}/{number}_label.png", cv2.IMREAD_GRAYSCALE
        )
        ids = cv2.resize(ids, _IDD_SIZE, interpolation=cv2.INTER_NEAREST_EXACT)
        outlines = [(area, [x]) for n, area in _IDD_AREAS.items() for x in _contours(ids == n)]
        image = cv2.resize(read_image(path), _IDD_SIZE, interpolation=cv2.INTER_CUBIC)
        yield Photo(f"idd_{drive}_{number}", image, outlines, "street")


def _road_surfaces(root: Path) -> Iterator[Photo]:
    for path in sorted(_find(root, "China_MotorBike").glob("train/images/*.jpg"))[::3]:
        image = read_image(path)
        everything = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size_of(image)
        yield Photo(path.stem, image, [(ROAD_AREA, [everything])], "surface")


def _fog(root: Path) -> Iterator[Photo]:
    folder = _find(root, "DAWN/Fog")
    for path in sorted(folder.glob("*.jpg"))[::3]:
        labels = folder / f"Fog_YOLO_darknet/{path.stem}.txt"
        yield _boxed(f"dawn_{path.stem}", read_image(path), labels)


Reader = Callable[[Path], Iterator[Photo]]
TRAINING_SETS: tuple[Reader, ...] = (_coco, _ecssd, _imagenet, _open_images, _idd, _road_surfaces)
HELD_OUT_SETS: tuple[Reader, ...] = (
    lambda root: _open_images(root, ("valid", "test")),
    lambda root: _idd(root, "val"),
    _fog,
)
