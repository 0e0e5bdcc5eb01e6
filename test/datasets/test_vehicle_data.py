import json
import re

import numpy as np
import pytest
from footage import street
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lucc_perception.datasets.rendering.camera import Pinhole, placement
from lucc_perception.datasets.rendering.crops import CropRenderer, orientation_of, visible_keypoints
from lucc_perception.datasets.rendering.meshes import box
from lucc_perception.datasets.rendering.renderer import Item, Light
from lucc_perception.datasets.rendering.vehicles import load_bodies
from lucc_perception.datasets.vehicle_crops import BACKGROUND, PAINT, TRIM, VehicleCrop
from lucc_perception.datasets.vehicle_sets import list_pairs, read_keypoint_file
from lucc_perception.errors import LuccError
from lucc_perception.evaluation.ranking import Labelled
from lucc_perception.evaluation.reid_protocols import open_benchmark
from lucc_perception.evaluation.vehicles import Described, match_sheet
from lucc_perception.frames.images import write_image
from lucc_perception.model_store import ModelStore
from lucc_perception.networks.aaver.landmarks import KEYPOINTS, MIRRORED_ORIENTATIONS

POINTS = "10 20 " + "-1 -1 " * 19


def vehicle(identity, view):
    return np.clip(street((60, 40), view) * np.roll([1.2, 0.3, 0.6], identity), 0, 255).astype(
        np.uint8
    )


@pytest.fixture(scope="module")
def veri(tmp_path_factory):
    root = tmp_path_factory.mktemp("VeRi_with_plate")
    for split, cameras in (("train", (1, 2)), ("query", (1,)), ("test", (1, 2))):
        names = {
            f"image_{split}/{n:04d}_c{c:03d}_00016450_0.jpg": vehicle(n, c)
            for n in range(3)
            for c in cameras
        }
        for name, image in names.items():
            write_image(root / name, image)
        (root / f"keypoint_{split}.txt").write_text(
            "".join(f"VeRi/{name} {POINTS}3\n" for name in names)
        )
    return root


@pytest.fixture(scope="module")
def vehicle_id(tmp_path_factory):
    root = tmp_path_factory.mktemp("VehicleID")
    for number in range(9):
        write_image(root / f"image/{number:07d}.jpg", vehicle(number // 3, number))
    (root / "train_test_split").mkdir()
    for name, count in (("train_list", 9), ("test_list_800", 6), ("test_list_1600", 9)):
        (root / f"train_test_split/{name}.txt").write_text(
            "".join(f"{n:07d} {n // 3}\r\n" for n in range(count))
        )
    return root


@pytest.mark.slow
def test_veri_protocol(lucc, veri, tmp_path):
    results = [
        json.loads(line)
        for line in lucc("evaluate", "reid", veri, "--out", tmp_path)[1].splitlines()
    ]
    assert [(one["queries"], one["reranked"], one["rank1"]) for one in results] == [
        (3, False, 100),
        (3, True, 100),
    ]
    result = json.loads(lucc("evaluate", "keypoints", veri, "--out", tmp_path)[1])
    assert (result["crops"], list(result["by_keypoint"])) == (6, [KEYPOINTS[0]])


def test_vehicle_id_protocol_draws_one_gallery_image_of_each_identity_ten_times(vehicle_id):
    benchmark = open_benchmark(vehicle_id, 0)
    assert (benchmark.count, list(benchmark.trials)) == (9, ["VehicleID 800", "VehicleID 1600"])
    draws = benchmark.trials["VehicleID 1600"]
    assert len(draws) == 10
    assert len({tuple(gallery) for _, gallery in draws}) > 3
    for queries, gallery in draws:
        assert sorted(gallery // 3) == [0, 1, 2]
        assert sorted([*queries, *gallery]) == list(range(9))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stages", "options"),
    [
        (["reid"], []),
        (
            ["global-path", "embedding"],
            ["--variant", "one-path", "--resnet", "timm/resnet18.a1_in1k"],
        ),
    ],
)
def test_trained_weights_embed(lucc, veri, vehicle_id, tmp_path, stages, options):
    for stage in stages:
        data = ("--veri", veri, "--vehicleid", vehicle_id, "--samples", 1)
        assert lucc("train", stage, *data, "--out", tmp_path, "--epochs", 1, *options)[0] == 0
    assert ModelStore(tmp_path).digest("embedding") != ModelStore().digest("embedding")
    arguments = ("--out", tmp_path / "e.npz", "--weights", tmp_path, "--backend", "torch")
    assert lucc("embed", veri / "image_query", *arguments)[0] == 0
    assert np.load(tmp_path / "e.npz")["embeddings"].shape == (3, 256)


def test_the_turntable_protocol_scores_the_validation_cars_by_angle(tmp_path):
    mask = np.zeros((40, 60), np.uint8)
    mask[10:30, 20:40] = 255
    for car in "abc":
        for step in range(1, 17):
            write_image(tmp_path / f"photos/{car * 12}_{step:02d}.jpg", vehicle(0, 0))
            Image.fromarray(mask).save(tmp_path / f"{car * 12}_{step:02d}_mask.gif")
    benchmark = open_benchmark(tmp_path / "photos", 0, masks=tmp_path)
    assert (benchmark.count, benchmark.crop(0).image.shape) == (16, (22, 22, 3))
    steps = np.array([benchmark.crop(n).camera for n in range(16)])
    apart = {
        name: {
            int(x) for queries, gallery in trials for x in (steps[queries] - steps[gallery]) % 16
        }
        for name, trials in benchmark.trials.items()
    }
    assert apart == {
        "front against rear": {8},
        "45 degrees apart": {2, 14},
        "90 degrees apart": {4, 12},
        "135 degrees apart": {6, 10},
    }


@pytest.mark.slow
def test_renders_train_the_pooled_paths(lucc, shared_data, opengl, tmp_path):
    options = ("--rendered", shared_data / "vehicles_3d", "--samples", 16, "--out", tmp_path)
    for stage in ("orientation", "global-path", "embedding"):
        assert lucc("train", stage, *options, "--epochs", 1)[0] == 0
    store = ModelStore(tmp_path)
    store.check("cohort")
    assert store.describe("embedding")["pooled"]
    assert store.digest("keypoints") != ModelStore().digest("keypoints")
    assert "similarity_scale" in store.describe("cohort")


def test_matches_are_drawn_though_the_first_camera_has_none(tmp_path):
    for name in ("car_2_cam1", "car_4_cam2", "car_4_cam3"):
        write_image(tmp_path / f"{name}.jpg", vehicle(0, 0))
    labelled, unused = Labelled(np.eye(3), np.array([0, 1, 1]), np.arange(3)), np.empty(0)
    described = Described(open_benchmark(tmp_path, 0), np.arange(3), [], labelled, unused, unused)
    assert match_sheet(described).any()


def test_the_embedding_names_the_stage_that_it_starts_from(lucc, veri, tmp_path):
    status, _, message = lucc("train", "embedding", "--veri", veri, "--out", tmp_path)
    assert status == 1
    assert "starts from global-path" in message


def test_a_keypoint_file_as_windows_saves_it(tmp_path):
    write_image(tmp_path / "my crops/a.jpg", vehicle(0, 0))
    line = f"my crops\\a.jpg\t{POINTS} 3 \r\n\r\n"
    (tmp_path / "points.txt").write_bytes(line.encode("utf-8-sig"))
    crop = read_keypoint_file(tmp_path / "points.txt")[0].read()
    assert crop.orientation == 3
    assert crop.keypoints[0].tolist() == pytest.approx([10 / 60, 20 / 40, 1])
    assert not crop.keypoints[1:, 2].any()


@pytest.mark.parametrize(
    "line",
    [
        f"a.jpg {POINTS}",
        f"a.jpg {POINTS}8",
        f"a.jpg {POINTS}1.5",
        f"b.jpg {POINTS}1",
        f"a.jpg x {POINTS[3:]}1",
        f"a.jpg 1 {POINTS}1",
    ],
)
def test_a_malformed_annotation_gets_its_file_and_line(tmp_path, line):
    write_image(tmp_path / "a.jpg", vehicle(0, 0))
    (tmp_path / "points.txt").write_text(f"a.jpg {POINTS}0\n\n{line}\n")
    with pytest.raises(LuccError, match=re.escape("points.txt:3: ")):
        read_keypoint_file(tmp_path / "points.txt")


def test_no_validation_vehicle_is_trained_on(shared_data):
    names = [
        {f.path.name[:-9] for f in list_pairs(shared_data / "vehicle_pairs", split)}
        for split in (False, True)
    ]
    assert len(names[1]) >= 50
    assert not names[0] & names[1]


@given(st.integers(0, 999))
def test_keypoints_follow_the_pixels_through_augmentation(seed):
    image, points = np.zeros((100, 150, 3), np.uint8), np.tile([0.3, 0.6, 0.0], (20, 1))
    image[58:62, 43:47], points[0, 2] = 255, 1
    crop = (
        VehicleCrop(image, orientation=3, keypoints=points)
        .mirrored()
        .reframed(np.random.default_rng(seed))
    )
    rows, columns = np.nonzero(crop.image[..., 0] > 127)
    assert (crop.orientation, np.flatnonzero(crop.keypoints[:, 2]).tolist()) == (6, [2])
    assert crop.keypoints[2, :2] * (150, 100) == pytest.approx(
        [columns.mean() + 0.5, rows.mean() + 0.5], abs=0.8
    )


@given(st.integers(0, 719))
def test_orientation_labels_are_symmetric(step):
    assert [orientation_of(angle) for angle in (4, 6, 174, 176)] == [0, 3, 4, 1]
    assert [orientation_of(45 * n) for n in range(8)] == [0, 3, 2, 4, 1, 7, 5, 6]
    assert (
        orientation_of(-(step / 2 + 0.1) % 360)
        == MIRRORED_ORIENTATIONS[orientation_of(step / 2 + 0.1)]
    )


def test_the_depth_buffer_hides_the_far_side(opengl):
    camera = Pinhole.looking_at(np.array([0, 1.0, 10]), np.array([0, 1.0, 0]), 200, (100, 80))
    items = [Item(box(), placement((0, 0, 0), 0, (2, 2, 2)), tag=9)]
    rendering = opengl.render(camera, items, Light.random(np.random.default_rng(0)))
    assert (rendering.tags[40, 50], rendering.tags[0, 0]) == (9, 0)
    assert rendering.depth[40, 50] == pytest.approx(9, abs=0.01)
    near, far = visible_keypoints(np.array([[0.45, 1.45, 1], [0, 1, -1]]), camera, rendering)
    assert near.tolist() == pytest.approx([0.6, 0.375, 1])
    assert far[2] == 0


def test_labelled_keypoints_lie_on_their_bodies(shared_data):
    bodies = load_bodies(shared_data / "vehicles_3d")
    assert len(bodies) == 27
    for body in bodies:
        assert (body.keypoints >= body.hull.min(0) - 0.03).all()
        assert (body.keypoints <= body.hull.max(0) + 0.03).all()
        for name, (x, y, z) in zip(KEYPOINTS, body.keypoints, strict=True):
            assert ("left" in name) <= (x > 0), (body.path.name, name)
            assert ("right" in name) <= (x < 0), (body.path.name, name)
            assert ("rear" in name) <= (z < 0), (body.path.name, name)
            assert ("roof" in name) <= (y > body.keypoints[10, 1]), (body.path.name, name)


@pytest.mark.slow
def test_rendered_crops_are_seeded(shared_data, opengl):
    first, again = (
        CropRenderer(shared_data / "vehicles_3d", held_out=True, seed=4) for _ in range(2)
    )
    assert np.array_equal(first(5).image, again(5).image)
    assert not np.array_equal(first(5).keypoints, first(6).keypoints)
    assert set(first(5).surfaces.flat) == {BACKGROUND, TRIM, PAINT}
