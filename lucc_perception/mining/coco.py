"""Events as a COCO data set: clean frames, each object with its outline."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from lucc_perception import __version__
from lucc_perception.arrays import Array
from lucc_perception.files import make_private_folder
from lucc_perception.frames.images import read_image
from lucc_perception.mining.store import FRAME, MASK, Record, UnitStore


def polygons(mask: Array) -> list[list[float]]:
    """Return a mask's outer outlines along pixel edges, so that even one pixel has an area."""
    corners = cv2.dilate(np.pad(mask, ((0, 1), (0, 1))), np.ones((2, 2), np.uint8))
    outlines, _ = cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [outline.ravel().tolist() for outline in outlines]


def write_coco(folder: Path, store: UnitStore, events: Sequence[Record]) -> None:
    """Write `coco.json` and `images/`. Events that have the same best frame share its image."""
    make_private_folder(folder / "images")
    images: dict[tuple[str, str, int], Record] = {}
    annotations: list[Record] = []
    for event in events:
        frame = (event["source"], event["camera"], event["frame"])
        if frame not in images:
            name = f"{event['id']}.jpg"
            shutil.copyfile(store.picture(event["id"], FRAME), folder / "images" / name)
            about = {key: event[key] for key in ("width", "height", "source", "camera", "frame")}
            images[frame] = {"id": len(images) + 1, "file_name": name, **about}
        left, top, right, bottom = event["box"]
        mask = read_image(store.picture(event["id"], MASK), cv2.IMREAD_GRAYSCALE)
        annotations.append(
            {
                "id": len(annotations) + 1,
                "image_id": images[frame]["id"],
                "category_id": 1,
                "segmentation": polygons(mask),
                "area": event["area"],
                "bbox": [left, top, right - left, bottom - top],
                "iscrowd": 0,
                "score": event["score"],
                "event": event["id"],
            }
        )
    content = {
        "info": {"description": "Model-labelled by lucc mine", "version": __version__},
        "licenses": [],
        "categories": [{"id": 1, "name": "obstacle", "supercategory": "anomaly"}],
        "images": list(images.values()),
        "annotations": annotations,
    }
    (folder / "coco.json").write_text(json.dumps(content) + "\n")
