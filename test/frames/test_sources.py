import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from footage import (
    COMPRESSED,
    FFMPEG,
    FOXGLOVE,
    make_bag,
    numbered,
    packet_message,
    packets,
    raw_message,
    read,
    record_video,
    street,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from lucc_perception.errors import LuccError
from lucc_perception.frames.frame import Frame, Skipped
from lucc_perception.frames.images import write_image
from lucc_perception.frames.names import unique_names
from lucc_perception.frames.sources import open_sources
from lucc_perception.frames.topics import camera_of, made_up_topic

IMAGES = [street((96, 64))]
VALID_TOPIC = re.compile(r"(/[A-Za-z](_?[A-Za-z0-9])*)+")


def test_a_folder_as_people_keep_it(tmp_path):
    for name in ("straße 1.PNG", "same.png", "same.bmp"):
        write_image(tmp_path / name, IMAGES[0])
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(IMAGES[0][..., ::-1])).save(
        tmp_path / "turned.jpg", exif=exif, quality=98
    )
    for stray in ("notes.txt", "Thumbs.db", "._same.png"):
        (tmp_path / stray).write_text("x")
    frames, skipped = read(tmp_path)
    assert skipped == []
    assert [frame.name for frame in frames] == ["same_bmp", "same_png", "straße 1", "turned"]
    assert all(np.abs(frame.image.astype(int) - IMAGES[0]).mean() < 4 for frame in frames)


@pytest.mark.parametrize("suffix", [".jp2", ".jfif", ".tga", ".gif", ".pcx", ".webp", ".tiff", ""])
def test_any_image_format_is_a_photo_named_or_in_a_folder(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(IMAGES[0][..., ::-1]).save(path, None if suffix else "png")
    for named in (path, tmp_path):
        (frame,), lost = read(named)
        assert (frame.name, frame.camera, frame.source, lost) == ("a", "", str(path), [])
        assert np.abs(frame.image.astype(int) - IMAGES[0]).mean() < 6


def test_a_12_bit_photo_is_not_black(tmp_path):
    write_image(tmp_path / "a.png", IMAGES[0].astype(np.uint16) * 16)
    assert np.abs(read(tmp_path)[0][0].image.astype(int) - IMAGES[0]).max() <= 1


def test_the_pages_of_an_image_that_are_not_read_are_named(tmp_path):
    page = Image.fromarray(IMAGES[0])
    page.save(tmp_path / "a.tif", save_all=True, append_images=[page, page])
    assert "only the first of its 3 pictures" in read(tmp_path)[1][0]


def test_a_nested_folder_is_read_once_and_the_rest_is_listed(tmp_path):
    deep = tmp_path / "day/night"
    make_bag(deep / "drive", {"/cam": IMAGES})
    record_video(deep / "drive/beside.mp4", range(1))
    write_image(deep / "beside_000000.png", IMAGES[0])
    (deep / "loop").symlink_to(tmp_path)
    (deep / "gone.mp4").symlink_to("nowhere")
    (deep / "itself").symlink_to("itself")
    (deep / "broken.mkv").write_text("x")
    (deep / "notes.txt").write_text("some words\n" * 200)
    (deep / "scan.pcd").write_bytes(bytes(range(256)) * 99)
    Image.fromarray(IMAGES[0]).save(deep / "report.pdf")
    os.mkfifo(deep / "pipe")
    frames, lost = read(tmp_path)
    names = ["beside_000000_photo", "drive_cam_000000", "beside_000000"]
    assert [frame.name for frame in frames] == names
    assert [Path(reason.split(":")[0]).name for reason in lost] == ["broken.mkv", "gone.mp4"]
    left_out = {item.name for item in open_sources([tmp_path]).left_out}
    assert left_out == {"loop", "itself", "notes.txt", "pipe", "report.pdf", "scan.pcd"}


@pytest.mark.parametrize("url", ["rtsp://user:secret@camera/1", "http://camera/a.mjpg"])
def test_a_url_points_to_a_driver(url):
    with pytest.raises(LuccError, match="camera driver") as error:
        open_sources([Path(url)])
    assert "secret" not in str(error.value)


def test_equal_stems_get_sensible_names():
    paths = ["north/cam.mp4", "south/cam.mp4", "a/x/f.png", "b/x/f.png", "g.mp4", "g.avi", "h.png"]
    names = ["north_cam", "south_cam", "a_x_f", "b_x_f", "g_mp4", "g_avi", "h"]
    assert unique_names([Path(path) for path in paths]) == names


@given(
    st.lists(st.sampled_from(["a.x", "A.x", "a.y", "a_x.x", "a_2.x", "b/a.x", "b_a.x", "../a.x"]))
)
def test_names_never_clash(paths):
    assert len({name.casefold() for name in unique_names([*map(Path, paths)])}) == len(paths)


def test_cameras_of_any_name_have_valid_and_distinct_topics(tmp_path):
    stems = ["北门", "南门", "a-b", "a b", "1", "__", "é" * 120, os.fsdecode(b"caf\xe9"), "café"]
    video = record_video(tmp_path / "front.mp4", range(1))
    for stem in stems:
        shutil.copy(video, tmp_path / f"{stem}.mp4")
    frames, lost = read(tmp_path)
    assert lost == []
    assert len({frame.topic for frame in frames}) == len(stems) + 1
    assert len({frame.camera.encode() for frame in frames}) == len(stems) + 1
    assert all(VALID_TOPIC.fullmatch(frame.topic) and len(frame.topic) < 200 for frame in frames)
    assert made_up_topic("front left") == "/front_left/image_raw"


def test_a_camera_is_its_topic_less_the_transport():
    topics = ["/a/image/compressed", "/a/image/ffmpeg", "/a/image/foxglove", "/a/image", "/h264"]
    assert [camera_of(topic) for topic in topics] == ["/a/image"] * 4 + ["/h264"]


def topic_of(form, count, first):
    """Return `count` messages, and how many of them must become frames."""
    if form in (COMPRESSED, FOXGLOVE, FFMPEG):
        sent = packets()[first : first + count]
        good = sum(number >= (10 if first else 0) for number, _ in sent)
        return [packet_message(form, data, "h264", number) for number, data in sent], good
    if form in ("jpeg", "prores"):  # damaged, and unknown
        return [packet_message(COMPRESSED, b"1234", form)] * count, 0
    pixels = numbered(0) if form == "bgr8" else numbered(0)[..., 0].astype(np.uint16)
    return [raw_message(pixels, form)] * count, count * (form != "16UC1")


FORMS = st.sampled_from([COMPRESSED, FOXGLOVE, FFMPEG, "jpeg", "prores", "bgr8", "mono16", "16UC1"])
TOPICS = st.dictionaries(
    st.sampled_from(["/a", "/a/compressed", "b", "/depth/image", "/a_b", "/a/b", "/c/ffmpeg"]),
    st.tuples(FORMS, st.integers(1, 6), st.sampled_from([0, 0, 7])),
    min_size=1,
    max_size=4,
)
CONTENTS = st.one_of(
    st.tuples(st.sampled_from(["MCAP", "SQLITE3", "ROS1"]), TOPICS),
    st.tuples(
        st.sampled_from([".mp4", ".mkv", ".ts"]), st.tuples(st.integers(1, 4), st.integers(1, 2))
    ),
    st.tuples(st.sampled_from([".png", ".jpg"]), st.booleans()),
)
PLACES = st.sampled_from(["a", "A", "a_2", "x/a", "x/y/a", "北", "a_000000", "x/a_a"])


def write(path, kind, contents):
    """Return how many frames were written, and the fewest that must be processed."""
    if kind in (".png", ".jpg"):
        write_image(path, numbered(0)) if contents else path.write_bytes(b"damaged")
        return 1, int(contents)
    if kind.startswith("."):
        record_video(path, range(contents[0]), streams=contents[1])
        return (contents[0] * contents[1],) * 2
    topics = {name: topic_of(*how) for name, how in contents.items()}
    make_bag(path, {name: messages for name, (messages, _) in topics.items()}, kind)
    twins = {"/a", "/a/compressed"} if {"/a", "/a/compressed"} <= topics.keys() else ()
    good = sum(good for name, (_, good) in topics.items() if name not in twins)
    return sum(len(messages) for messages, _ in topics.values()), good


@settings(max_examples=25)
@given(st.lists(st.tuples(PLACES, CONTENTS), min_size=1, max_size=4))
def test_frames_processed_plus_frames_reported_equal_frames_written(inputs):
    with tempfile.TemporaryDirectory() as folder:
        counts = np.array(write(Path(folder, "one.png"), ".png", True))
        for place, (kind, contents) in inputs:
            path = Path(folder, place + {"ROS1": ".bag"}.get(kind, kind * kind.startswith(".")))
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                counts += write(path, kind, contents)
        sources = open_sources([Path(folder)])
        items = [item for source in sources for item in source]
    frames = [item for item in items if isinstance(item, Frame)]
    reported = [item for item in [*items, *sources.left_out] if isinstance(item, Skipped)]
    written, good = counts
    assert len(frames) + sum(item.frames for item in reported) == written
    assert len({frame.name.casefold() for frame in frames}) == len(frames) >= good
    assert all(item.source and item.reason for item in reported)


@pytest.mark.skipif(".avif" not in Image.registered_extensions(), reason="Pillow lacks AVIF")
def test_a_damaged_avif_is_named_and_the_rest_go_on(tmp_path):
    Image.fromarray(IMAGES[0]).save(good := tmp_path / "good.avif")
    (tmp_path / "bad.avif").write_bytes(good.read_bytes().replace(b"av01", b"\0" * 4))
    good.unlink()
    write_image(tmp_path / "good.png", IMAGES[0])
    frames, (lost,) = read(tmp_path)
    assert [frame.name for frame in frames] == ["good"]
    assert "bad.avif: not an image, or a damaged one" in lost
