import json

import cv2
import numpy as np
import pytest
import torch
from footage import street
from safetensors.torch import load_file

from lucc_perception.cli.main import make_parser
from lucc_perception.datasets import cityscapes
from lucc_perception.datasets.coco import Coco
from lucc_perception.datasets.street_scenes import SceneComposer
from lucc_perception.datasets.vehicle_sets import CropFile
from lucc_perception.errors import LuccError
from lucc_perception.frames.images import write_image
from lucc_perception.model_store import SHIPPED_WEIGHTS, ModelStore
from lucc_perception.networks.synboost.dissimilarity import Dissimilarity
from lucc_perception.training import loop
from lucc_perception.training.anomaly.ablation import cut_off
from lucc_perception.training.anomaly.ensemble import fit_ensemble
from lucc_perception.training.anomaly.losses import swap_class
from lucc_perception.training.anomaly.visibility import HiddenScenes
from lucc_perception.training.sample_cache import cached_samples
from lucc_perception.training.vehicles.samples import photo_set


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    instances = np.full((280, 560), cityscapes.SKY, np.uint16)
    instances[110:], instances[190:235, 310:390] = cityscapes.ROAD, 26001
    for split, city in (("train", "aachen"), ("val", "ulm")):
        write_image(
            root / f"leftImg8bit/{split}/{city}/{city}_0_leftImg8bit.png", street((560, 280))
        )
        write_image(root / f"gtFine/{split}/{city}/{city}_0_gtFine_instanceIds.png", instances)
    photo = np.zeros((200, 300, 3), np.uint8)
    things = ((1, "person"), (18, "dog"), (21, "cow"))
    categories = [{"id": n, "name": name, "supercategory": "animal"} for n, name in things]
    notes = []
    for left, (number, _) in zip((0, 100, 200), things, strict=True):
        cv2.rectangle(photo, (left, 0), (left + 90, 150), (left, 200, 50), -1)
        notes.append(
            {
                "image_id": 2 if number == 21 else 1,
                "category_id": number,
                "iscrowd": 0,
                "area": 13500,
                "bbox": [left, 0, 90, 150],
                "segmentation": [[left, 0, left + 90, 0, left + 90, 150, left, 150]],
            }
        )
    images = [{"id": number, "file_name": f"{number}.jpg"} for number in (1, 2)]
    for image in images:
        write_image(root / "train2017" / image["file_name"], photo)
    (root / "annotations").mkdir()
    index = {"images": images, "annotations": notes, "categories": categories}
    (root / "annotations/instances_train2017.json").write_text(json.dumps(index))
    return root


@pytest.mark.slow
def test_trained_weights_run_in_the_pipeline(lucc, data, tmp_path):
    options = ("--cityscapes", data, "--coco", data, "--samples", 8, "--epochs", 2)
    assert lucc("train", "anomaly", *options, "--out", tmp_path)[0] == 0
    assert ModelStore(tmp_path).digest("dissimilarity") != ModelStore().digest("dissimilarity")
    options = ("--weights", tmp_path, "--backend", "torch", "--profile", "fast")
    status, output, _ = lucc("evaluate", "segmentation", data, *options)
    assert status == 0
    assert set(json.loads(output)["iou"]) == {"road", "sky", "car"}


@pytest.mark.slow
def test_refining_stays_close_to_its_start(lucc, data, tmp_path):
    options = ("--cityscapes", data, "--coco", data, "--samples", 8, "--epochs", 1)
    command = ("train", "dissimilarity", *options, "--out", tmp_path)
    assert lucc(*command, "--start-from", SHIPPED_WEIGHTS)[0] == 0

    def last_layer(store):
        temperature = store.describe("dissimilarity")["temperature"]
        return load_file(store.path("dissimilarity"))["detail.weight"] * temperature

    before, after = last_layer(ModelStore()), last_layer(ModelStore(tmp_path))
    assert 0 < (after - before).abs().max() < 0.02 * before.abs().max()


@pytest.mark.slow
def test_the_stage_for_other_segmenters_trains_beside_the_shipped_one(lucc, data, tmp_path):
    options = ("--cityscapes", data, "--coco", data, "--samples", 8, "--out", tmp_path)
    assert lucc("train", "plain-dissimilarity", *options)[0] == 0
    trained, shipped = ModelStore(tmp_path), ModelStore()
    assert trained.digest("dissimilarity") == shipped.digest("dissimilarity")
    assert trained.describe("plain-dissimilarity")["trained_with"].keys() == {"synthesis"}
    assert trained.path("plain-dissimilarity").parent == tmp_path


def test_scenes_are_seeded_and_hold_pasted_objects(data):
    first, again, other = (SceneComposer(data, data, "train", seed) for seed in (0, 0, 1))
    assert np.array_equal(first(3).image, again(3).image)
    assert not np.array_equal(first(3).image, other(3).image)
    found = {label for index in range(12) for label in np.unique(first(index).ids)}
    assert found >= {cityscapes.FOREIGN_UNKNOWN, cityscapes.FOREIGN_NORMAL, cityscapes.ROAD}


def test_a_swap_changes_the_instance_alone():
    instance = torch.zeros(28, 28, dtype=torch.bool)
    instance[:14] = True
    labels, truth = torch.full((8, 8), 13), torch.full((16, 16), 26, dtype=torch.uint8)
    swap_class(np.random.default_rng(0), instance, labels, truth)
    assert torch.equal(labels != 13, torch.arange(8)[:, None].expand(8, 8) < 4)
    assert cityscapes.ANOMALY_LABEL[truth.numpy()].mean(1).tolist() == [1] * 8 + [0] * 8


@pytest.mark.parametrize("usable", [True, False])
def test_the_ensemble_takes_the_map_that_helps_if_it_may(usable):
    rng = np.random.default_rng(0)
    unknown = np.arange(9000) < 1800
    pixels = rng.random((9000, 4), np.float32)
    pixels[:, 0], pixels[:, 2] = rng.normal(2 * unknown - 1), unknown
    ids = np.where(unknown, cityscapes.FOREIGN_UNKNOWN, cityscapes.ROAD)
    ensemble = fit_ensemble(pixels, ids.reshape(1, 90, 100), (False, usable, False))
    assert ensemble.weights.tolist() == ([0.75, 0, 0.25, 0] if usable else [1, 0, 0, 0])
    masked = ensemble.score(pixels) >= ensemble.threshold
    assert masked[~unknown].mean() < 0.002
    assert (masked[unknown].mean() > 0.9) == usable


@pytest.mark.parametrize(("row", "raised"), [(10, False), (30, True)])
def test_only_alarms_away_from_objects_raise_the_threshold(row, raised):
    ids, pixels = np.full((1, 40, 40), cityscapes.ROAD), np.full((40, 40, 4), -9, np.float32)
    ids[0, :10], pixels[:10], pixels[row] = cityscapes.FOREIGN_UNKNOWN, 0, 2
    threshold = fit_ensemble(pixels.reshape(-1, 4), ids, (False,) * 3).threshold
    assert (threshold > 0.5) == raised


def decoder_inputs():
    pairs = [torch.randn(2, 8, 16 >> level, 16 >> level) for level in range(3)]
    return torch.randn(2, 4, 4, 6), torch.randint(19, (2, 16, 16)), torch.rand(2, 3, 16, 16), pairs


def test_softening_divides_the_logits():
    network, inputs = Dissimilarity(6, (4, 4, 4)).eval(), decoder_inputs()
    before = network.logits(*inputs)
    network.soften(4)
    assert torch.allclose(network.logits(*inputs), before / 4, atol=1e-5)


@pytest.mark.parametrize("part", ["synthesis", "uncertainty"])
def test_a_part_that_is_cut_off_has_no_say_even_after_training(part, tmp_path):
    schedule, network = loop.new_schedule(3, 0.01, seed=0), Dissimilarity(6, (4, 4, 4))
    features, labels, maps, pairs = inputs = decoder_inputs()
    cut_off(network, part)
    loop.fit(network, lambda *_: network.logits(*inputs).mean(), schedule, tmp_path / "a.pt", {})
    expected = network.cpu().logits(*inputs)

    def matters(maps, pairs):
        return not torch.allclose(
            network.logits(features, labels, maps, pairs), expected, atol=1e-7
        )

    other_drawing = [torch.cat([pair[:, :4], -pair[:, 4:]], 1) for pair in pairs]
    assert matters(maps, other_drawing) == (part == "uncertainty")
    assert matters(maps + torch.tensor([1, 1, 0]).view(3, 1, 1), pairs) == (part == "synthesis")
    assert not matters(maps + torch.tensor([0, 0, 1]).view(3, 1, 1), pairs)


def test_held_out_classes_and_their_photos_stay_out_of_training(data):
    training, held_out = Coco(data, held_out=False), Coco(data, held_out=True)
    assert [[photo.path.name for photo in x.photos] for x in (training, held_out)] == [
        ["1.jpg"],
        ["2.jpg"],
    ]
    assert held_out.pick_unknown(np.random.default_rng(0)).polygons[0][0] == 200  # the cow


@pytest.mark.slow
def test_composed_sets_are_scored_and_the_ablation_agrees(lucc, data, tmp_path):
    options = ("--cityscapes", data, "--coco", data, "--out", tmp_path, "--streets", 1, "--each", 1)
    assert lucc("compose", *options)[0] == 0
    assert {"streets", "rain", "dusk", "glare", "bonnet", "marks", "simulator"} == {
        folder.name for folder in tmp_path.iterdir()
    }
    assert "not empty" in lucc("compose", *options)[2]
    scored, ablated = (
        [
            json.loads(line)
            for line in lucc(*command, "--profile", "fast", "--backend", "torch")[1].splitlines()
        ]
        for command in (
            ("evaluate", task, tmp_path / "streets") for task in ("anomaly", "ablation")
        )
    )
    by_variant = {row["variant"]: row["ap"] for row in ablated}
    assert by_variant["complete"] == pytest.approx(scored[0]["ap"], abs=0.1)
    assert by_variant["complete"] > by_variant["entropy alone"]


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)

    def train(name, stop_at=None):
        schedule, steps = loop.new_schedule(10, 0.1, seed=3), []
        network = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout())

        def loss_at(step, rng):
            if step == stop_at:
                raise KeyboardInterrupt
            steps.append(step)
            inputs = torch.tensor(rng.random((5, 4), np.float32), device=network[0].weight.device)
            return network(inputs).square().mean()

        loop.fit(network, loss_at, schedule, tmp_path / name, {})
        return network[0].weight, steps

    with pytest.raises(KeyboardInterrupt):
        train("broken", stop_at=6)
    resumed, steps = train("broken")
    assert steps == [6, 7, 8, 9]
    assert torch.equal(resumed, train("whole")[0])


def test_the_cache_resumes_and_follows_its_recipe(tmp_path):
    computed = []

    def compute(rows):
        if rows.start == 4 and not computed.count("failed"):
            computed.append("failed")
            raise LuccError("interrupted")
        computed.append(rows.start)
        return {"row": torch.tensor(rows)}

    with pytest.raises(LuccError):
        cached_samples(tmp_path, {"seed": 0}, 6, compute)
    assert cached_samples(tmp_path, {"seed": 0}, 6, compute).arrays["row"].tolist() == [*range(6)]
    cached_samples(tmp_path, {"seed": 0}, 6, compute)
    cached_samples(tmp_path, {"seed": 1}, 6, compute)
    assert computed == [0, "failed", 4, 0, 4]
    (tmp_path / "row.npy").unlink()
    assert cached_samples(tmp_path, {"seed": 1}, 6, compute).arrays["row"].tolist() == [*range(6)]


def test_a_rewritten_photo_is_not_taken_from_the_cache(tmp_path):
    def recipes(seed):
        write_image(photo := tmp_path / "a.png", street((60, 40 + seed)))
        return {
            HiddenScenes([], [photo]).fingerprint(),
            photo_set("", [CropFile(photo)], 1, 0).recipe,
        }

    assert not recipes(0) & recipes(9)


def test_the_third_stage_refuses_features_that_the_first_does_not_read(lucc, data, tmp_path):
    options = ("--cityscapes", data, "--coco", data, "--out", tmp_path, "--backbone", tmp_path)
    status, _, message = lucc("train", "dissimilarity", *options)
    assert status == 1
    assert "segmentation was trained on timm/vit_small" in message


@pytest.mark.parametrize(
    "option", ["--epochs=0", "--epochs=-1", "--epochs=nan", "--seed=-1", "--start-from=mistyped"]
)
def test_a_bad_option_is_refused_before_any_training(capsys, option):
    with pytest.raises(SystemExit):
        make_parser("train").parse_args(
            ["train", "visibility", "--cityscapes=a", "--out=b", option]
        )
    assert f"argument {option.partition('=')[0]}" in capsys.readouterr().err
