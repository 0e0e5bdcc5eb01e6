import csv
import json
import re
from contextlib import closing
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from footage import make_bag, make_video, street

from lucc_perception.frames.frame import Frame
from lucc_perception.frames.images import write_image
from lucc_perception.frames.sources import open_sources
from lucc_perception.geometry.turning import turn_boxes, turn_image
from lucc_perception.reid.observation import Assignment
from lucc_perception.reid.pipeline import ReidPipeline
from lucc_perception.reid.settings import ReidSettings
from lucc_perception.reid.tracking.crops import crop_of
from lucc_perception.reid.tracking.detection import VehicleDetector, tidy

SAMPLE = Path(__file__).parents[2] / "sample"


def sample_frames(name, start=10, stop=26):
    return [
        frame.image for frame in islice(open_sources([SAMPLE / f"{name}.mp4"])[0], start, stop, 2)
    ]


def identities(path):
    rows = np.loadtxt(path, delimiter=",", ndmin=2)
    decided = rows[rows[:, 1] >= 0, :2]
    assert rows[:, 0].min() == 1
    assert len(np.unique(decided, axis=0)) == len(decided), "an identity is twice in one frame"
    return set(decided[:, 1].astype(int))


@pytest.mark.slow
def test_identities_hold_across_cameras_and_across_runs(lucc, tmp_path):
    videos = [
        make_video(tmp_path / f"{name}.mp4", sample_frames(name), rate=5)
        for name in ("pole1", "pole2")
    ]
    empty = make_video(tmp_path / "empty.mp4", [street()])
    gallery, out = tmp_path / "fleet.db", tmp_path / "out"
    assert lucc("reid", *videos, empty, "--out", out, "--gallery", gallery)[0] == 0
    first, second = identities(out / "pole1.txt"), identities(out / "pole2.txt")
    assert len(first & second) >= 3
    assert (out / "empty.txt").read_text() == ""
    assert [len(list(source)) for source in open_sources(sorted((out / "overlays").iterdir()))] == [
        1,
        8,
        8,
    ]
    page = (out / "report.html").read_text()
    assert {int(number) for number in re.findall(r"<h2>#(\d+)", page)} == first | second
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))

    mirrored = [np.ascontiguousarray(image[:, ::-1]) for image in sample_frames("pole1", 11, 19)]
    bag = make_bag(tmp_path / "bag", {"/later/image": mirrored})
    options = ("--gallery", gallery, "--no-video", "--detect-interval", 0.15)
    assert lucc("reid", bag, "--out", tmp_path / "again", *options)[0] == 0
    assert len(identities(tmp_path / "again/later_image.txt") & first) >= 3
    assert sorted(path.name for path in (tmp_path / "again").iterdir()) == [
        "later_image.txt",
        "report.html",
        "run-reid.json",
        "visits.csv",
    ]
    with (tmp_path / "again/visits.csv").open() as file:
        visits = list(csv.DictReader(file))
    assert {(one["camera"], one["clock"]) for one in visits} == {("later_image", "unknown")}
    assert "car" in {one["type"] for one in visits}
    assert "<strong>pole2" in (tmp_path / "again/report.html").read_text()

    write_image(tmp_path / "photo.png", mirrored[0])
    best = json.loads(lucc("gallery", "search", gallery, tmp_path / "photo.png")[1].splitlines()[0])
    assert best["match"]
    assert "later_image" in {one["camera"] for one in best["sightings"]}


def true_boxes(name, frame):
    rows = np.loadtxt(SAMPLE / f"truth/{name}.txt", delimiter=",")
    rows = rows[(rows[:, 0] == frame + 1) & (rows[:, 6] == 1)]
    return np.column_stack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6], rows[:, 6]])


@pytest.mark.slow
def test_a_loop_resets_the_tracks_keeps_the_gallery_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    laps, answers = [], []
    with closing(ReidPipeline(own_detector=False, on_answer=answers.append)) as pipeline:
        for _ in range(2):
            for index, image in zip(range(10, 26, 2), sample_frames("pole1"), strict=True):
                (vehicles,) = pipeline.update(
                    [Frame(image, "pole", stamp_ns=index * 10**8)], [true_boxes("pole1", index)]
                )
            laps.append(vehicles)
        pipeline.reset()
    final = {one.track: one.identity for one in answers if isinstance(one, Assignment)}
    assert not {one.track for one in laps[0]} & {one.track for one in laps[1]}
    assert [final.get(one.track) for one in laps[0]] == [final.get(one.track) for one in laps[1]]
    assert any(one.identity for one in laps[1])
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_track_that_jumps_to_another_vehicle_does_not_carry_its_identity_over():
    image, boxes = sample_frames("pole1")[0], true_boxes("pole1", 10)
    box, *_, light_box = sorted(boxes, key=lambda box: crop_of(image, box).mean())
    (left, top, right, bottom), lightest = box[:4].astype(int), crop_of(image, light_box)
    other = image.copy()
    other[top:bottom, left:right] = cv2.resize(lightest, (right - left, bottom - top))
    with closing(ReidPipeline(own_detector=False)) as pipeline:
        seen = [
            pipeline.update([Frame(picture, "pole", stamp_ns=step * 10**9)], [box[None]])[0][0]
            for step, picture in enumerate([image] * 8 + [other] * 12)
        ]
    assert [one.identity for one in seen[7:9]] == [1, None]
    assert seen[-1].identity == 2


def test_given_boxes_are_clipped_and_cleaned():
    given = [
        [-9, 5, 50, 40, 0.7],
        [0, 6, 50, 41, 0.9],
        [700, 0, 900, 50, 1],
        [np.nan, 0, 9, 9, 1],
        [600, 300, 900, 500, 0.5],
    ]
    assert tidy(np.array(given), street()) == pytest.approx(
        np.array([[0, 6, 50, 41, 0.9], [600, 300, 640, 360, 0.5]])
    )


def test_photos_are_refused(lucc, tmp_path):
    write_image(tmp_path / "photo.png", street())
    status, _, messages = lucc("reid", tmp_path / "photo.png", "--out", tmp_path / "out")
    assert status == 1
    assert "lucc embed" in messages


@pytest.mark.slow
def test_cars_are_found_from_straight_above(shared_data):
    clip, settings = open_sources([shared_data / "clips/car_park.mp4"])[0], ReidSettings()
    with closing(VehicleDetector(settings)) as detector:
        found = [detector.detect(x.image) for x in clip if x.index in (*range(70, 101, 5), 325)]
    assert [len(x) for x in found] == [1] * 8
    # INT8 moves a single score by up to 0.1, either way.
    assert np.mean([x[0, 4] for x in found]) > settings.start_score()
    assert found[-1][0, 5] == 0  # a car; from so steeply above, the other is taken for a bus


@pytest.mark.slow
def test_a_vehicle_that_comes_from_where_another_vanished_is_another(shared_data, lucc, tmp_path):
    shown = (*range(66, 80, 2), *range(238, 258, 2))  # a coupe, cut to an SUV in the same place
    clip = islice(open_sources([shared_data / "clips/roadside.mp4"])[0], shown[-1] + 1)
    video = make_video(tmp_path / "hand_over.mp4", [x.image for x in clip if x.index in shown], 12)
    assert lucc("reid", video, "--no-video", "--out", tmp_path)[0] == 0
    rows = np.loadtxt(tmp_path / "hand_over.txt", delimiter=",")
    coupe, suv = (max(rows[rows[:, 0] == frame], key=lambda row: row[4])[1] for frame in (3, 16))
    assert 0 < coupe < suv


@pytest.mark.slow
def test_a_camera_on_its_side_gives_the_same_vehicles_in_its_own_pixels():
    image = sample_frames("pole1")[2]
    frames = [Frame(image, "upright", stamp_ns=0), Frame(turn_image(image, -1), "side", stamp_ns=0)]
    with closing(ReidPipeline(ReidSettings(camera_rotations=("side=90",)))) as pipeline:
        upright, side = pipeline.update(frames)
    assert upright
    for ours, theirs in zip(upright, side, strict=True):
        assert turn_boxes(theirs.box, image.shape[:2], 1) == pytest.approx(ours.box, abs=0.01)


@pytest.mark.slow
def test_a_thumbnail_beside_the_videos_is_named_and_left_out(lucc, tmp_path):
    write_image(tmp_path / "in/thumbnail.jpg", street())
    make_video(tmp_path / "in/gate.mp4", [street()])
    status, _, messages = lucc("reid", tmp_path / "in", "--out", tmp_path / "out")
    assert (status, "thumbnail.jpg" in messages) == (0, True)


@pytest.mark.slow
def test_a_camera_that_cannot_see_is_named(lucc, tmp_path):
    video = make_video(tmp_path / "gate.mp4", [street() * 0] * 2)
    status, _, messages = lucc("reid", video, "--no-video", "--out", tmp_path / "out")
    assert (status, "gate could not see in some frames: 2 black" in messages) == (0, True)
    record = json.loads((tmp_path / "out/run-reid.json").read_text())
    assert record["camera_faults"] == {"gate": {"black": 2}}
