"""Streets and COCO files as users make them."""

import json

import numpy as np
import pytest

from lucc_perception.datasets.cityscapes import ROAD, UNLABELLED, list_cityscapes
from lucc_perception.datasets.coco import Coco
from lucc_perception.errors import LuccError
from lucc_perception.frames.images import write_image

PHOTO = np.zeros((100, 200, 3), np.uint8)
ALL_ROAD = "0 0 0 1 0 1 1 0 1\n"


def convert(lucc, folder, **labels):
    (folder / "a/labels").mkdir(parents=True)
    (folder / "data.yaml").write_text("names: [road, car]")
    for city, text in labels.items():
        write_image(folder / f"a/images/{city}_0_leftImg8bit.jpg", PHOTO)
        (folder / f"a/labels/{city}_0_leftImg8bit.txt").write_text(text)
    return lucc("convert", "streets", folder, "--out", folder / "out")


def test_streets_are_converted_unless_their_labels_have_a_hole(lucc, tmp_path):
    car = "1 0 0 .5 0 .5 .5 0 .5\n"
    status, _, message = convert(lucc, tmp_path, bonn=f"{ALL_ROAD}\n{car}", kiel=car)
    assert status == 0
    assert "left out kiel_0: 75%" in message
    (photo,) = list_cityscapes(tmp_path / "out", "train")
    _, ids, instances = photo.read()
    assert (ids[-1, -1], ids[0, 0], instances[0, 0]) == (ROAD, 26, 26001)


@pytest.mark.parametrize("line", ["2 0 0 1 0 1 1", "0 0 0 1", "road 0 0 1 0 1 1", "0"])
def test_a_bad_polygon_gets_its_file(lucc, tmp_path, line):
    status, _, message = convert(lucc, tmp_path, bonn=ALL_ROAD + line)
    assert status == 1
    assert "bonn_0_leftImg8bit.txt: not YOLO polygons" in message


def test_labels_without_instances_may_have_eight_bits(tmp_path):
    write_image(tmp_path / "leftImg8bit/val/a/a_leftImg8bit.png", PHOTO)
    write_image(tmp_path / "gtFine/val/a/a_gtFine_instanceIds.png", PHOTO[..., 0] + ROAD)
    assert (list_cityscapes(tmp_path, "val")[0].read()[1] == ROAD).all()


def coco_with(folder, category, segmentation, scene="street"):
    """One photo with a car and a dog on the left, and on the right a road or a crate."""
    third = {"road": 91, "crate": 92}[category]  # 91 follows COCO's last, and is 7 x 13
    square = [[0, 0, 90, 0, 90, 90, 0, 90]]
    things = ((3, "car", square, 0), (18, "dog", square, 0), (third, category, segmentation, 100))
    common = {"image_id": 1, "iscrowd": 0, "area": 8100}
    index = {
        "images": [{"id": 1, "file_name": "1.jpg", "scene": scene}],
        "categories": [{"id": number, "name": name} for number, name, *_ in things],
        "annotations": [
            common | {"category_id": number, "segmentation": outline, "bbox": [left, 0, 90, 90]}
            for number, _, outline, left in things
        ],
    }
    write_image(folder / "train2017/1.jpg", PHOTO)
    (folder / "annotations").mkdir()
    (folder / "annotations/instances_train2017.json").write_text(json.dumps(index))
    return Coco(folder, held_out=False)


@pytest.mark.parametrize("segmentation", [[], {"counts": "abc", "size": [100, 200]}])
@pytest.mark.parametrize(("category", "label"), [("road", ROAD), ("crate", UNLABELLED)])
def test_the_box_stands_in_for_a_missing_outline(tmp_path, category, label, segmentation):
    (photo,) = coco_with(tmp_path, category, segmentation).photos
    assert photo.read()[1][50, 150] == label


def test_an_unknown_kind_of_scene_is_named(tmp_path):
    with pytest.raises(LuccError, match="a scene is 'yard'; use indoors"):
        coco_with(tmp_path, "road", [], "yard")
