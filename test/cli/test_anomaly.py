import json
import shutil
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from footage import make_bag, make_video, street

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.errors import EngineError
from lucc_perception.frames.images import write_image
from lucc_perception.frames.sources import open_sources

pytestmark = pytest.mark.slow


@pytest.fixture
def anomaly(lucc, tmp_path):
    return lambda *arguments: lucc(
        "anomaly", "--out", tmp_path / "out", "--profile", "fast", *arguments
    )


def records(tmp_path):
    return [
        json.loads(line) for line in (tmp_path / "out/anomalies.jsonl").read_text().splitlines()
    ]


def test_folder_of_any_sizes(anomaly, tmp_path):
    sizes = {"portrait": (301, 555), "small": (3, 2), "wide": (1900, 400)}
    for name, size in sizes.items():
        write_image(tmp_path / "in" / f"{name}.png", street(size))
    assert anomaly(tmp_path / "in", "--masks", "--scores")[0] == 0
    for record, (name, size) in zip(records(tmp_path), sizes.items(), strict=True):
        mask = cv2.imread(str(tmp_path / f"out/masks/{name}.png"), cv2.IMREAD_UNCHANGED)
        score = np.load(tmp_path / f"out/scores/{name}.npy")
        free = cv2.imread(str(tmp_path / f"out/free/{name}.png"), cv2.IMREAD_UNCHANGED)
        assert mask.shape == free.shape == score.shape == size[::-1]
        assert not (mask & free).any()
        assert record["source"] == str(tmp_path / "in" / f"{name}.png")
        assert 0 <= score.min() <= score.max() <= 1
        assert np.array_equal(mask, 255 * (score >= record["threshold"]))
        assert record["anomalous_pixels"] == np.count_nonzero(mask)
        assert (tmp_path / f"out/overlays/{name}.jpg").exists()


def test_video_and_bag_give_a_line_a_frame_and_a_video_a_camera(anomaly, tmp_path):
    images = [street(seed=seed) for seed in range(3)]
    video = make_video(tmp_path / "clip.mp4", images)
    bag = make_bag(tmp_path / "bag", {"/front": images, "/rear/compressed": images[:2]})
    assert anomaly(video, bag)[0] == 0
    assert len(records(tmp_path)) == 8
    assert all(record["regions"] for record in records(tmp_path))
    overlays = sorted((tmp_path / "out/overlays").iterdir())
    assert [path.name for path in overlays] == ["bag_front.mp4", "bag_rear.mp4", "clip.mp4"]
    assert [len(list(source)) for source in open_sources(overlays)] == [3, 2, 3]


def test_no_video_draws_nothing(anomaly, tmp_path):
    assert anomaly(make_video(tmp_path / "clip.mp4", [street()]), "--no-video")[0] == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "anomalies.jsonl",
        "run-anomaly.json",
    ]


@pytest.mark.parametrize(
    "name", ["missing.png", "empty.jpg", "junk.mp4", "junk.mcap", "junk.db3", "notes.txt"]
)
def test_unreadable_input_gives_one_line_and_no_output(anomaly, tmp_path, name):
    if "missing" not in name:
        (tmp_path / name).write_bytes(b"" if "empty" in name else b"some words\n" * 200)
    status, _, messages = anomaly(tmp_path / name)
    assert status == 1
    assert messages.count("error") >= 1
    assert name in messages.splitlines()[-1]
    assert not list(tmp_path.glob("out/**/*.*"))


def test_a_broken_file_among_good_ones_is_reported_and_the_rest_done(anomaly, tmp_path):
    write_image(tmp_path / "in/good.png", street())
    (tmp_path / "in/bad.jpg").write_text("x")
    status, _, messages = anomaly(tmp_path / "in")
    assert status == 3
    assert "bad.jpg" in messages
    assert ["skipped" in record for record in records(tmp_path)] == [True, False]


def test_a_fault_half_way_leaves_the_last_results_whole(anomaly, tmp_path, monkeypatch):
    def files():
        return {x: x.read_bytes() for x in (tmp_path / "out").rglob("*") if x.is_file()}

    video = make_video(tmp_path / "clip.mp4", [street()] * 3)  # more than one batch
    assert anomaly(make_video(tmp_path / "first.mp4", [street()]), "--masks")[0] == 0
    before = files()
    process, calls = AnomalyPipeline.start, []

    def fail_second(self, *arguments):
        calls.append(1)
        if len(calls) == 2:
            raise EngineError("NaN or infinity in score")
        return process(self, *arguments)

    monkeypatch.setattr(AnomalyPipeline, "start", fail_second)
    assert anomaly(video, "--masks")[0] == 1
    assert files() == before


def test_results_never_overwrite_inputs(anomaly, tmp_path):
    write_image(tmp_path / "out/masks/photo.png", street())
    status, _, messages = anomaly(tmp_path / "out/masks", "--masks")
    assert status == 1
    assert "overwrite" in messages


def test_a_blind_frame_is_not_a_clear_road_and_confirms_nothing(anomaly, tmp_path):
    messages = anomaly(make_video(tmp_path / "clip.mp4", [street(), *[street() * 0] * 3]))[2]
    seeing, *_, black = records(tmp_path)
    assert (seeing["blind"], black["blind"]) == (None, "black")
    assert (black["anomalous_pixels"], black["confirmed"]) == (640 * 360, [])
    assert "clip: the camera was black in 3 frames" in messages


def test_a_mask_silences_its_own_camera_alone(anomaly, tmp_path):
    ignored = np.zeros((360, 640), bool)
    ignored[200:, 300:] = True
    write_image(tmp_path / "mask.png", ignored * np.uint8(255))
    bag = make_bag(tmp_path / "bag", {"/front": [street()], "/rear/compressed": [street()]})
    assert anomaly(bag, "--ignore-masks", f"/rear={tmp_path / 'mask.png'}", "--scores")[0] == 0
    found = {one["camera"]: bool(one["regions"]) for one in records(tmp_path)}
    assert found == {"front": True, "rear": False}
    assert not np.load(tmp_path / "out/scores/rear_000000.npy")[ignored].any()


def test_metres_come_with_a_calibration_that_fits(anomaly, tmp_path):
    sample = Path(__file__).parents[2] / "sample"
    frames = islice(open_sources([sample / "dash.mp4"])[0], 30, 33)
    video = make_video(tmp_path / "dash.mp4", [frame.image for frame in frames])
    calibration = Path(shutil.copy(sample / "dash.yaml", tmp_path))
    assert anomaly(video)[0] == 0
    truth = json.loads((sample / "truth/obstacle.jsonl").read_text().splitlines()[32])
    (box,) = records(tmp_path)[-1]["obstacles"]
    assert box["range"] == pytest.approx(truth["ahead_m"], rel=0.06)

    calibration.write_text(calibration.read_text().replace("399.5", "199.5"))
    assert "principal point" in anomaly(video)[2]
    assert records(tmp_path)[-1]["obstacles"] is None
