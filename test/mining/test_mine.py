"""`lucc mine`, all but its networks and processes."""

import json
import os
import shutil
import stat
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from footage import header, make_bag, make_video, message
from hypothesis import given
from hypothesis import strategies as st
from paint import BLUE, GREEN, RED, SIZE, road
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

from lucc_perception.frames import bags
from lucc_perception.frames.bags import BagSource
from lucc_perception.frames.frame import Skipped
from lucc_perception.frames.images import read_image, write_image
from lucc_perception.mining import ranking, recording
from lucc_perception.mining.coco import polygons
from lucc_perception.mining.review import read_review

# pycocotools's own, under NumPy 2.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
AHEAD, IN_THE_SKY = (230, 170, 40), (230, 5, 24)


def drive(path, *things, frames=15):
    return make_video(path, [road(n, *things) for n in range(frames)])


@pytest.fixture
def mined(monkeypatch):
    """The names of the recordings that were mined."""
    names, run = [], recording.RecordingMiner.run
    monkeypatch.setattr(
        recording.RecordingMiner,
        "run",
        lambda self: (names.append(self._unit.path.name), run(self)),
    )
    return names


def test_videos_bags_and_photos_give_ranked_events_and_coco_files(mine, tmp_path):
    fleet = tmp_path / "fleet"
    drive(fleet / "clear.mp4")
    drive(fleet / "kite.mp4", (BLUE, *IN_THE_SKY))
    front = [road(n, *[(RED, *AHEAD)] * (10 <= n < 20)) for n in range(30)]
    cameras = {"/front/compressed": front, "/rear/compressed": [road(n) for n in range(30)]}
    make_bag(fleet / "bag", cameras, start=17 * 10**9)
    write_image(fleet / "photo.png", road(0, (GREEN, 20, 170, 30)))
    status, events, _ = mine(fleet)
    assert status == 0
    assert [one["source"] for one in events] == [
        str(fleet / x) for x in ("bag", "photo.png", "kite.mp4")
    ]
    box, photo, kite = events
    assert (box["camera"], box["start"], box["end"], box["time"][:7]) == (
        "front",
        1,
        1.5,
        "2023-11",
    )
    assert box["box"] == pytest.approx([230, 170, 270, 210], abs=1)
    assert (photo["camera"], photo["at"], kite["time"], kite["on_road"]) == (
        None,
        None,
        None,
        False,
    )

    coco = COCO(tmp_path / "out/coco.json")
    assert len(coco.getImgIds()) == len(coco.getAnnIds()) == 3
    for event, note in zip(events, coco.loadAnns(coco.getAnnIds()), strict=True):
        mask = read_image(tmp_path / "out" / event["mask"], cv2.IMREAD_GRAYSCALE) > 0
        assert np.sum(coco.annToMask(note) != mask) < 0.02 * note["area"]
        assert coco_masks.toBbox(coco.annToRLE(note)).tolist() == note["bbox"]
    clean = read_image(tmp_path / "out/images" / coco.imgs[1]["file_name"])
    assert np.abs(clean.astype(int) - front[box["frame"]]).mean() < 1.5


@given(st.integers(0, 19), st.integers(0, 19), st.integers(1, 20), st.integers(1, 20))
def test_the_outline_of_any_rectangle_is_exact_even_at_the_edge(left, top, width, height):
    mask = np.zeros((20, 20), np.uint8)
    mask[top : top + height, left : left + width] = 1
    drawn = coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons(mask), 20, 20)))
    assert np.array_equal(drawn, mask)


def test_a_thing_seen_again_and_again_is_one_group_below_a_rare_one(mine, tmp_path):
    for n in range(8):
        write_image(tmp_path / f"in/cone{n}.png", road(n, (RED, 200 + n, 170, 40)))
    write_image(tmp_path / "in/rare.png", road(0, (GREEN, 230, 170, 30)))
    _, events, _ = mine(tmp_path / "in")
    assert [(one["group"], one["group_size"]) for one in events] == [(1, 1), *[(2, 8)] * 8]
    assert [one["rank"] for one in events] == list(range(1, 10))
    assert len(list((tmp_path / "out/images").iterdir())) == 2
    assert mine(tmp_path / "in", "--top", 1)[1] == events
    assert len(list((tmp_path / "out/images").iterdir())) == 1


def test_near_matches_make_no_chain_whatever_the_batches_and_the_leaders_are_bounded(monkeypatch):
    angles = np.radians([0, 40, 80, 120, 170, 50, 175])
    descriptors = np.column_stack([np.cos(angles), np.sin(angles)])
    for parts in (1, 3, 7):
        batches = iter(np.array_split(descriptors, parts))
        assert ranking.group(batches).tolist() == [0, 0, 2, 2, 4, 2, 4]
    monkeypatch.setattr(ranking, "_MOST_LEADERS", 2)
    assert ranking.group(iter([descriptors])).tolist() == [0, 0, 2, 2, 4, 2, 6]


def test_a_picture_that_stands_still_runs_the_networks_only_when_something_comes(mine, tmp_path):
    frames = [road(0, *[(RED, 230, 170, 12)] * (n >= 30)) for n in range(50)]
    _, (event,), _ = mine(make_video(tmp_path / "parked.mp4", frames))
    record = json.loads((tmp_path / "out/run-mine.json").read_text())
    assert (event["start"], event["end"]) == (3, 4.5)
    assert record["network_runs"] <= 3
    assert (record["looks"], record["settings"]["profile"]) == (11, "fast")


def test_broken_recordings_are_named_on_every_run_and_the_rest_go_on(mine, tmp_path):
    good = drive(tmp_path / "good.mp4", (RED, *AHEAD))
    (junk := tmp_path / "junk.mp4").write_bytes(b"no video")
    (bag := tmp_path / "empty.mcap").write_bytes(b"")
    cut = drive(tmp_path / "cut.mkv", (BLUE, *AHEAD), frames=30)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    for _ in range(2):
        status, events, messages = mine(junk, bag, cut, good)
        assert (status, {one["source"] for one in events}) == (3, {str(good), str(cut)})
        for path in (junk, bag, cut):
            assert f"skipped {path}" in messages
            assert str(path) in (tmp_path / "out/report.html").read_text()
    for inputs, cause in ([junk, bag], "junk.mp4"), ([good, tmp_path / "typo"], "no such file"):
        status, kept, messages = mine(*inputs)
        assert (status, kept) == (1, events)
        assert cause in messages


def test_a_run_does_only_what_is_new_changed_damaged_or_for_other_settings(mine, mined, tmp_path):
    def again(*options):
        mined.clear()
        status, events, messages = mine(tmp_path, *options)  # the results are inside the input
        assert status == 0
        return sorted(mined), events, messages

    drive(tmp_path / "a.mp4", (RED, *AHEAD), frames=3)
    _, first, _ = again()
    assert again()[:2] == ([], first)
    drive(tmp_path / "b.mp4", (BLUE, *AHEAD), frames=3)
    assert again()[0] == ["b.mp4"]
    drive(tmp_path / "b.mp4", frames=3)
    assert again()[:2] == (["b.mp4"], first)
    (tmp_path / "out" / first[0]["mask"]).unlink()
    assert again()[:2] == (["a.mp4"], first)
    done, events, messages = again("--threshold", 0.95)
    assert (done, events) == (["a.mp4", "b.mp4"], [])
    assert "differs in its threshold" in messages
    assert again()[:2] == ([], first)


@contextmanager
def misread(file, start=0.0, end=1.0):
    """For a while a part of a file reads as zeros, though its size and date stay."""
    whole, facts = file.read_bytes(), file.stat()

    def show(contents):
        file.write_bytes(contents)
        os.utime(file, ns=(facts.st_atime_ns, facts.st_mtime_ns))

    start, end = (int(share * len(whole)) for share in (start, end))
    show(whole[:start] + bytes(end - start) + whole[end:])
    yield
    show(whole)


def two_things(path):
    """A recording with a red thing and then a blue one, and the file that holds it."""
    things = [[(RED, *AHEAD)] * (n < 10) + [(BLUE, *AHEAD)] * (n >= 30) for n in range(40)]
    frames = [road(n, *some) for n, some in enumerate(things)]
    if path.suffix == ".png":
        write_image(path, frames[0])
        return path
    if path.suffix:
        return make_video(path, frames)
    make_bag(path, {"/front/compressed": frames}, path.name.upper())
    return next(file for file in path.iterdir() if file.suffix != ".yaml")


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("a.png", (0, 1)),
        ("a.mkv", (0.5, 1)),
        ("a.mp4", (0.2, 0.9)),
        ("sqlite3", (0.5, 1)),
    ],
)
def test_a_read_error_lasts_no_longer_than_its_cause(mine, mined, tmp_path, name, part):
    file, inputs = two_things(tmp_path / "in" / name), tmp_path / "in"
    write_image(inputs / "clear.png", road(0))
    expected = mine(inputs, out=tmp_path / "sound")[1]
    with misread(file, *part):
        status, events, _ = mine(inputs)
        assert (status, events != expected) == (3, True)
        mined.clear()
        assert mine(inputs)[:2] == (3, events)
        assert not mined
    assert mine(inputs)[:2] == (0, expected)
    assert mined == [name]


def test_a_mark_finds_its_own_event_after_the_unit_is_done_again(mine, tmp_path, monkeypatch):
    bag = two_things(tmp_path / "mcap").parent
    shots, review = BagSource.shots, tmp_path / "out/review.json"

    def mine_without(frames):
        def failing(self):
            lost = partial(Skipped, "", "Input/output error")
            return (replace(x, load=lost) if x.index in frames else x for x in shots(self))

        with monkeypatch.context() as patch:
            patch.setattr(BagSource, "shots", failing)
            return sorted(mine(bag)[1], key=lambda event: event["at"])

    (blue,) = mine_without(range(10))
    shown = (tmp_path / "out" / blue["image"]).read_bytes()
    marks = [{"event": blue["id"], "verdict": "false"}]
    review.write_text(json.dumps({"format": "lucc review 1", "folder": ".", "marks": marks}))
    (_,) = mine_without(range(30, 40))  # only the red one
    assert read_review(review).marks[0].image.read_bytes() == shown
    shutil.rmtree(tmp_path / "out/.units")
    assert [event["id"] == blue["id"] for event in mine_without(())] == [False, True]


def test_an_id_does_not_pass_to_another_thing_in_the_same_place(mine, tmp_path):
    photo, ids = tmp_path / "a.bmp", set()
    for colour in RED, BLUE:
        write_image(photo, road(0, (colour, *AHEAD)))
        os.utime(photo, (0, 0))  # so that it is the same unit
        ids.add(mine(photo)[1][0]["id"])
        shutil.rmtree(tmp_path / "out/.units")
    assert (len(ids), len({one.partition("-")[0] for one in ids})) == (2, 1)


def test_a_read_error_in_a_bags_calibration_passes_too(mine, tmp_path, monkeypatch):
    kind, matrix = (
        "sensor_msgs/msg/CameraInfo",
        np.array([[400, 0, 252], [0, 400, 140], [0, 0, 1.0]]),
    )
    lens = np.zeros(5), matrix.ravel(), np.eye(3).ravel(), np.c_[matrix, np.zeros(3)].ravel()
    whole = message("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
    info = message(kind, header(0), 280, 504, "plumb_bob", *lens, 0, 0, whole)
    topics = {"/front/image_raw": [road(0, (RED, *AHEAD))], "/front/camera_info": [info]}
    arguments = make_bag(tmp_path / "bag", topics), "--camera-heights", 1.4, "--camera-pitches", 7
    read = bags.read_storage

    def failing(file, wanted):
        if wanted("/front/camera_info", kind):
            raise OSError("Input/output error")
        return read(file, wanted)

    with monkeypatch.context() as patch:
        patch.setattr(bags, "read_storage", failing)
        assert mine(*arguments)[1][0]["range"] is None
    status, (event,), _ = mine(*arguments)
    assert (status, event["range"] is None) == (0, False)


def test_a_calibration_that_is_a_broken_link_is_named(mine, tmp_path):
    (tmp_path / "dash.yaml").symlink_to("gone")
    status, _, messages = mine(drive(tmp_path / "dash.mp4", (RED, *AHEAD), frames=3))
    assert (status, "dash.yaml" in messages) == (0, True)


def test_a_calibration_that_cannot_be_used_is_named_until_it_can(mine, mined, tmp_path, request):
    video = drive(tmp_path / "dash.mp4", (RED, *AHEAD), frames=3)
    with misread(shutil.copy(request.config.rootpath / "sample/dash.yaml", tmp_path / "dash.yaml")):
        for _ in range(2):
            status, (event,), messages = mine(video)
            assert (status, event["range"], mined) == (0, None, ["dash.mp4"])
            texts = ((tmp_path / "out" / x).read_text() for x in ("report.html", "run-mine.json"))
            assert all("dash.yaml: not a camera calibration" in x for x in (messages, *texts))
    _, (event,), messages = mine(video)
    assert 2 < event["range"] < 15
    assert "dash.yaml" not in messages


@pytest.mark.parametrize("kind", ["frame.jpg", "mask.png", "close.jpg", "clip.webp", "s.npy"])
def test_a_unit_with_a_damaged_file_is_done_again(mine, tmp_path, kind):
    video = drive(tmp_path / "a.mp4", (RED, *AHEAD), frames=3)
    first = mine(video)[:2]
    (file,) = tmp_path.glob(f"out/.units/*/*{kind}")
    whole = file.read_bytes()
    file.write_bytes(whole[:-5] + bytes([whole[-5] ^ 1]) + whole[-4:])
    assert mine(video)[:2] == first
    assert file.read_bytes() == whole


def test_a_unit_of_0_3_0_stands_until_a_picture_is_damaged_and_keeps_its_ids(mine, mined, tmp_path):
    video = drive(tmp_path / "a.mp4", (RED, *AHEAD), frames=3)
    key, number = mine(video)[1][0]["id"].split("-")
    file = tmp_path / f"out/.units/{key}.json"
    record = json.loads(file.read_text().replace(f"{key}-{number}", f"{key}-0"))
    keys = (
        "source",
        "settings",
        "backend",
        "absent_cameras",
        "topics",
        "left_out",
        "events",
        "counts",
    )
    file.write_text(json.dumps({name: record[name] for name in keys}))
    pictures = [
        x.rename(x.with_name(x.name.replace(number, "0"))) for x in tmp_path.rglob(f"{number}-*")
    ]
    mined.clear()
    status, events, _ = mine(video)
    assert (status, events[0]["id"], mined) == (0, f"{key}-0", [])
    old = file.read_text()
    for picture in pictures:
        file.write_text(old)
        picture.write_bytes((whole := picture.read_bytes())[: len(whole) // 2])
        assert mine(video)[:2] == (0, events)
        assert picture.read_bytes() == whole


@pytest.fixture
def no_umask():
    earlier = os.umask(0)
    yield
    os.umask(earlier)


@pytest.mark.usefixtures("no_umask")
def test_folders_are_private_from_the_start_unless_the_user_says_otherwise(
    mine, tmp_path, monkeypatch
):
    def mode(path):
        return stat.S_IMODE(os.stat(path).st_mode)  # noqa: PTH116

    video, out = drive(tmp_path / "a.mp4", (RED, *AHEAD), frames=3), tmp_path / "new/out"
    made, make = [], os.mkdir
    monkeypatch.setattr(
        os, "mkdir", lambda path, *more: (make(path, *more), made.append(mode(path)))
    )
    mine(video, out=out)
    assert set(made) == {0o700}
    assert {mode(x) for x in [out.parent, *out.parent.rglob("*")] if x.is_dir()} == {0o700}
    opened = [out, out / "images", out / ".units"]
    for folder in opened:
        folder.chmod(0o755)
    made.clear()
    mine(video, drive(tmp_path / "b.mp4", (BLUE, *AHEAD), frames=3), out=out)
    assert (set(made), set(map(mode, opened))) == ({0o700}, {0o755})
    assert mode(out / "report.html") == 0o600


def test_an_ignore_mask_counts_by_its_contents_and_may_name_a_camera_of_one_recording(
    mine, tmp_path
):
    videos = [drive(tmp_path / f"{name}.mp4", (RED, *AHEAD), frames=3) for name in ("a", "b")]
    mask, hood = tmp_path / "hood.png", np.zeros(SIZE[::-1], np.uint8)
    for top, cameras in (260, {"a", "b"}), (150, {"b"}):
        hood[top:, 200:300] = 255
        write_image(mask, hood)
        _, events, messages = mine(*videos, "--ignore-masks", f"a={mask},c={mask}")
        assert {one["camera"] for one in events} == cameras
        assert "has a camera c\n" in messages
        assert "has a camera a\n" not in messages


def test_a_calibrated_camera_gives_a_range_and_a_turned_one_its_own_pixels(mine, tmp_path, request):
    video = drive(tmp_path / "dash.mp4", (RED, *AHEAD), frames=3)
    assert mine(video)[1][0]["range"] is None
    shutil.copy(request.config.rootpath / "sample/dash.yaml", tmp_path)
    assert 2 < mine(video)[1][0]["range"] < 15
    write_image(photo := tmp_path / "turned.png", road(0, (RED, *AHEAD))[::-1, ::-1])
    _, (event,), _ = mine(photo, "--camera-rotations", 180)
    assert event["box"] == pytest.approx([234, 70, 274, 110], abs=1)
    assert (event["rotation"], event["on_road"]) == (180, True)


@pytest.mark.parametrize("inside", ["mined", "."])
def test_results_among_the_inputs_are_neither_mined_nor_counted_as_strays(mine, tmp_path, inside):
    folder = tmp_path / "in"
    write_image(folder / "red.png", road(0, (RED, 230, 170, 50)))
    (folder / "notes.txt").write_text("no footage")
    first, again = (mine(folder, out=folder / inside) for _ in range(2))
    assert (again[0], len(again[1]), again[1]) == (0, 1, first[1])
    assert "left out 1 files" in first[2]
    assert "left out 1 files" in again[2]


def test_a_name_that_is_not_utf8_and_a_file_given_twice(mine, tmp_path):
    video = drive(tmp_path / os.fsdecode(b"caf\xe9.mkv"), (RED, *AHEAD), frames=3)
    status, (event,), _ = mine(video, video)
    assert (status, event["source"]) == (0, str(video))
