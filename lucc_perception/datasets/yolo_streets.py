"""Converting streets with YOLO polygons and Cityscapes' class names to Cityscapes' layout."""

import logging
from collections.abc import Collection
from pathlib import Path

import cv2
import numpy as np
import yaml
from tqdm import tqdm

from lucc_perception.arrays import Array
from lucc_perception.datasets.cityscapes import FIRST_INSTANCE, PERSON, UNLABELLED
from lucc_perception.errors import LuccError, first_line
from lucc_perception.frames.images import read_image, write_image

logger = logging.getLogger(__name__)

SIZE = (1024, 512)
MOST_UNLABELLED = 0.05  # of a photo; a larger hole means that outlines were lost
VAL_CITIES = ("jena", "krefeld", "ulm")
# By label id.
_NAMES = (
    "unlabeled,ego vehicle,rectification border,out of roi,static,dynamic,ground,road,sidewalk,"
    "parking,rail track,building,wall,fence,guard rail,bridge,tunnel,pole,polegroup,traffic light,"
    "traffic sign,vegetation,terrain,sky,person,rider,car,truck,bus,caravan,trailer,train,"
    "motorcycle,bicycle"
)
_IDS = {name: number for number, name in enumerate(_NAMES.split(","))}


def yolo_rows(path: Path) -> list[Array]:
    """Return each object's class number and coordinates. A photo with none may have no file."""
    lines = path.read_text("utf-8-sig").splitlines() if path.exists() else []
    return [np.array(line.split(), float) for line in lines if line.strip()]


def _instances(polygons: Path, names: list[str]) -> Array:
    instances = np.zeros(SIZE[::-1], np.uint16)
    for count, row in enumerate(yolo_rows(polygons)):
        name = names[int(row[0])]
        label = _IDS.get(name, _IDS.get(name.removesuffix("group")))
        if label is not None:  # a licence plate is part of its car
            single = name in _IDS and label >= PERSON
            outline = (row[1:].reshape(-1, 2) * SIZE).round().astype(np.int32)
            value = label * FIRST_INSTANCE + count % FIRST_INSTANCE if single else label
            cv2.fillPoly(instances, [outline], (value,))
    return instances


def convert_streets(source: Path, out: Path, left_out: Collection[str] = ()) -> int:
    """Write the photos `*/images/<city>_*_leftImg8bit*`, and return how many.

    Those in `left_out` are not written, nor those with a large hole in their labels.
    """
    try:
        names = yaml.safe_load((source / "data.yaml").read_bytes())["names"]
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise LuccError(f"{source / 'data.yaml'}: not YAML that lists the `names`") from error
    photos = {
        stem: path
        for path in sorted(source.glob("*/images/*_leftImg8bit*"))
        if (stem := path.name.partition("_leftImg8bit")[0]) not in left_out
    }
    if not photos:
        raise LuccError(f"{source}: no photos named */images/<city>_*_leftImg8bit*")
    written = 0
    for stem, path in tqdm(photos.items()):
        city = stem.partition("_")[0]
        place = Path("val" if city in VAL_CITIES else "train", city)
        polygons = path.parent.parent / "labels" / f"{path.stem}.txt"
        try:
            labels = _instances(polygons, names)
        except (ValueError, LookupError, cv2.error) as error:
            raise LuccError(f"{polygons}: not YOLO polygons: {first_line(error)}") from error
        if (hole := np.mean(labels == UNLABELLED)) > MOST_UNLABELLED:
            logger.warning("left out %s: %.0f%% of it has no label", stem, 100 * hole)
            continue
        write_image(out / "gtFine" / place / f"{stem}_gtFine_instanceIds.png", labels)
        image = cv2.resize(read_image(path), SIZE, interpolation=cv2.INTER_CUBIC)
        write_image(out / "leftImg8bit" / place / f"{stem}_leftImg8bit.png", image)
        written += 1
    if not written:
        raise LuccError(f"{source}: no photo is labelled all over in */labels/")
    return written
