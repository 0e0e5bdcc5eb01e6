"""Frames that are decoded only on demand equal those of a full pass."""

from collections import deque
from fractions import Fraction

import av
import numpy as np
import pytest
from footage import (
    COMPRESSED,
    FOXGLOVE,
    make_bag,
    number_of,
    numbered,
    packet_message,
    packets,
    read,
    record_video,
)

from lucc_perception.errors import LuccError
from lucc_perception.frames import reel
from lucc_perception.frames.decoder import Decoder
from lucc_perception.frames.discovery import Discovery
from lucc_perception.frames.frame import Shot, Skipped
from lucc_perception.frames.sources import open_sources


def encode(path, parameters, count=150):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 10, {"x264-params": f"scenecut=0:qp=20:{parameters}"})
        stream.codec_context.width = stream.codec_context.height = 64
        for number in range(count):
            picture = av.VideoFrame.from_ndarray(numbered(number), format="bgr24")
            picture.pts, picture.time_base = number, Fraction(1, 10)
            file.mux(stream.encode(picture))
        file.mux(stream.encode())
    return path


def shots_of(path):
    return open_sources([path])[0].shots()


@pytest.fixture
def decoded(monkeypatch):
    numbers, keep = [], reel.Reel._keep

    def counting(self, pictures):
        numbers.extend(picture.pts for picture in pictures)
        keep(self, pictures)

    monkeypatch.setattr(reel.Reel, "_keep", counting)
    return numbers


def video_bag(folder, codec="libx264", b_frames=0):
    sent = enumerate(packets(codec, 150, b_frames))
    messages = [packet_message(FOXGLOVE, data, codec, tick) for tick, (_, data) in sent]
    return make_bag(folder / "bag", {"/front/video": messages})


KINDS = {
    "bag": video_bag,
    "bag of h265": lambda folder: video_bag(folder, "libx265"),
    "bag with b-frames": lambda folder: video_bag(folder, b_frames=3),
    "b-frames": lambda folder: record_video(folder / "a.mp4", range(150), b_frames=3, sound=2),
    "h265": lambda folder: record_video(folder / "a.mkv", range(150), "libx265", b_frames=3),
    "mjpeg": lambda folder: record_video(folder / "a.avi", range(150), "mjpeg"),
    "transport stream": lambda folder: record_video(folder / "a.ts", range(150), b_frames=2),
    "open GOP": lambda folder: encode(folder / "a.mp4", "keyint=12:open-gop=1:bframes=3:b-adapt=0"),
    "intra refresh": lambda folder: encode(folder / "a.mp4", "keyint=10:intra-refresh=1"),
    "rare keyframes": lambda folder: encode(folder / "a.mkv", "keyint=110:bframes=2", 250),
}


@pytest.mark.parametrize("kind", KINDS)
def test_frames_picked_forwards_and_backwards_are_those_of_a_full_pass(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(reel, "_MOST_PACKETS", 100)
    path, rng = KINDS[kind](tmp_path), np.random.default_rng(0)
    whole, recent, checked = read(path)[0], deque(maxlen=8), 0
    for shot in shots_of(path):
        assert isinstance(shot, Shot), shot
        if rng.random() < 0.5:
            recent.append(shot)
        if recent and rng.random() < 0.3:
            frame, checked = recent[rng.integers(len(recent))].load(), checked + 1
            assert frame.stamp_ns == whole[frame.index].stamp_ns
            assert np.array_equal(frame.image, whole[frame.index].image)
    assert checked > 20
    assert number_of(shot.load().image) == len(whole) - 1  # though the file is closed by now


def test_what_is_not_asked_for_is_not_decoded(tmp_path, decoded):
    path = record_video(tmp_path / "a.mp4", range(100))
    wanted = [shot.load() for shot in shots_of(path) if shot.index % 20 == 0]
    assert [number_of(frame.image) for frame in wanted] == decoded == [0, 20, 40, 60, 80]


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_nor_is_it_in_a_bag_after_the_first_keyframes_packets(tmp_path, monkeypatch, codec):
    shots, sent, decode = shots_of(video_bag(tmp_path, codec)), [], Decoder._decode_packet
    monkeypatch.setattr(Decoder, "_decode_packet", lambda *x: sent.append(x) or decode(*x))
    wanted = [shot.load() for shot in shots if shot.index in (50, 102)]
    assert [number_of(frame.image) for frame in wanted] == [50, 102]
    assert len(sent) == 10 + 1 + 3


def test_frames_that_none_builds_on_are_passed_over(tmp_path, decoded):
    path = encode(tmp_path / "a.mp4", "keyint=50:bframes=3:b-adapt=0:b-pyramid=none", 50)
    (frame,) = [shot.load() for shot in shots_of(path) if shot.index == 40]
    assert number_of(frame.image) == 40
    assert len(decoded) < 20


@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_damage_is_named_though_nothing_is_loaded(tmp_path, damage):
    path = record_video(tmp_path / "a.mp4")
    data = path.read_bytes()
    start, end = len(data) // 2, len(data) * 3 // 5
    path.write_bytes(
        data[:start] + (b"" if damage == "cut" else b"\xff" * (end - start) + data[end:])
    )
    lost = [one.reason for one in shots_of(path) if isinstance(one, Skipped) and one.lost]
    assert any(("cut off" if damage == "cut" else "damaged") in reason for reason in lost)


def test_a_bags_images_are_decoded_only_when_loaded(tmp_path):
    broken = packet_message(COMPRESSED, bytes(9), "jpeg", 1)
    bag = make_bag(tmp_path / "bag", {"/front/compressed": [numbered(0), broken, numbered(2)]})
    first, second, third = shots_of(bag)
    assert [number_of(shot.load().image) for shot in (third, first)] == [2, 0]
    assert "frame 1" in second.load().reason


def test_discovery_can_go_on_past_a_named_input_but_not_past_a_typing_error(tmp_path):
    good, broken, notes = record_video(tmp_path / "a.mp4"), tmp_path / "b.mp4", tmp_path / "c.yaml"
    broken.write_bytes(b"no video")
    notes.write_text("a: 1")
    discovery = Discovery([broken, notes, good], go_on=True)
    assert [one.path for one in discovery.found] == [good]
    assert [(one.name, one.lost) for one in discovery.left_out] == [
        ("b.mp4", True),
        ("c.yaml", False),
    ]
    with pytest.raises(LuccError, match="no such file"):
        Discovery([good, tmp_path / "d.mp4"], go_on=True)
