"""After a lost or damaged packet, a decoder moves old parts of the scene about."""

from fractions import Fraction

import av
import numpy as np
import pytest
from footage import FFMPEG, make_bag, numbered, packet_message, packets, read, record_video

from lucc_perception.frames.frame import Frame, Shot
from lucc_perception.frames.sources import open_sources


def encoded(options, count=60, pixels="yuv420p"):
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 64, 64, pixels
    encoder.time_base, encoder.options = Fraction(1, 10), {"x264-params": f"scenecut=0:{options}"}
    pictures = [av.VideoFrame.from_ndarray(numbered(n), format="bgr24") for n in range(count)]
    for number, picture in enumerate(pictures):
        picture.pts = number
    return [
        (one.pts, bytes(one)) for picture in [*pictures, None] for one in encoder.encode(picture)
    ]


def stored(path, codec, sent):
    if path.suffix == ".bag":
        return make_bag(path, {"/cam": [packet_message(FFMPEG, x, codec, n) for n, x in sent]})
    if path.suffix == ".h264":
        path.write_bytes(b"".join(data for _, data in sent))
        return path
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 10, width=64, height=64)
        stream.codec_context.flags &= ~av.codec.context.Flags.global_header
        for place, (number, data) in enumerate(sent):
            packet = av.Packet(data)
            packet.stream, packet.time_base = stream, Fraction(1, 10)
            packet.pts, packet.dts, packet.is_keyframe = number + 3, place, number % 10 == 0
            file.mux(packet)
    return path


def numbers_read(path, whole):
    """Return where in `whole` each frame that is not smeared is, or None if it is not there."""
    places = {frame.image.tobytes(): place for place, frame in enumerate(whole)}
    (source,) = open_sources([path])
    picked = [shot.load() for shot in source.shots() if isinstance(shot, Shot)]
    every, some = (
        [
            places.get(one.image.tobytes())
            for one in items
            if isinstance(one, Frame) and not one.smeared
        ]
        for items in (source, picked)
    )
    assert None not in some
    assert set(every) <= set(some)  # a full pass may also mark those that B-frames held back
    return every


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.parametrize("place", [10, 12])
def test_bytes_lost_inside_a_frame_of_a_transport_stream_smear(tmp_path, codec, place):
    path = stored(tmp_path / "a.ts", codec, list(packets(codec, 30, 0)))
    whole, _ = read(path)
    with av.open(str(path)) as file:
        start = [packet.pos for packet in file.demux(video=0)][place] + 188
    data = path.read_bytes()
    path.write_bytes(data[:start] + data[start + 188 :])
    numbers = numbers_read(path, whole)
    assert None not in numbers
    assert {*range(place - 1), *range(20, 30)} <= set(numbers)


def test_h265_frames_that_build_on_a_lost_one_are_named(tmp_path):
    sent = list(packets("libx265", 30, 0))
    del sent[12]
    frames, lost = read(stored(tmp_path / "a.ts", "libx265", sent))
    assert len(frames) < 29
    assert sum("builds on a lost frame" in reason for reason in lost) == 29 - len(frames)


@pytest.mark.parametrize("suffix", [".bag", ".h264", ".mp4", ".ts"])
@pytest.mark.parametrize(
    ("damage", "b_frames", "place"),
    [("lost", 0, 11), ("lost", 0, 10), ("lost", 3, 11), ("cut", 0, 11)],
)
def test_h264_is_smeared_up_to_the_next_keyframe(tmp_path, suffix, damage, b_frames, place):
    sent = list(packets("libx264", 30, b_frames))
    whole, _ = read(stored(tmp_path / f"whole{suffix}", "libx264", sent))
    number, data = sent.pop(place)
    sent[place:place] = [(number, data[: len(data) // 2])] * (damage == "cut")
    path = stored(tmp_path / f"damaged{suffix}", "libx264", sent)
    numbers = numbers_read(path, whole)
    assert numbers == [*range(len(numbers) - 10), *range(20, 30)]
    assert place - b_frames <= len(numbers) - 10 <= place


def test_so_is_another_codec_after_damage(tmp_path):
    sent = list(packets("mpeg4", 30))
    whole, _ = read(stored(tmp_path / "whole.bag", "mpeg4", sent))
    sent[11] = 11, sent[11][1][: len(sent[11][1]) // 2]
    path = stored(tmp_path / "damaged.bag", "mpeg4", sent)
    assert numbers_read(path, whole) == [*range(11), *range(20, 30)]
    assert len(read(path)[0]) == 29


@pytest.mark.parametrize("damage", ["lost", "cut"])
def test_a_stream_without_keyframes_recovers_by_its_intra_refresh(tmp_path, damage):
    sent = encoded("keyint=10:intra-refresh=1:bframes=0")
    whole, _ = read(stored(tmp_path / "whole.bag", "libx264", sent))
    sent[13:14] = [(13, sent[13][1][: len(sent[13][1]) // 2])] * (damage == "cut")
    numbers = numbers_read(stored(tmp_path / "damaged.bag", "libx264", sent), whole)
    assert numbers[:13] == list(range(13))
    assert numbers[-25:] == list(range(35, 60))
    assert None not in numbers


@pytest.mark.parametrize(
    ("options", "pixels"),
    [
        ("bframes=0:cabac=0:8x8dct=0:weightp=0", "yuv420p"),
        ("bframes=7:b-adapt=0:ref=8:slices=4:cqm=jvt", "yuv420p"),
        ("bframes=3:b-adapt=0:b-pyramid=strict:keyint=16:open-gop=1", "yuv422p"),
        ("interlaced=1:cqm=jvt", "yuv444p"),
    ],
)
def test_a_whole_stream_loses_nothing_and_a_loss_in_it_is_noticed(tmp_path, options, pixels):
    sent = encoded(options, pixels=pixels)
    frames, lost = read(stored(tmp_path / "whole.h264", "libx264", sent))
    assert ([frame.smeared for frame in frames], lost) == ([False] * 60, [])
    frames, _ = read(stored(tmp_path / "damaged.h264", "libx264", sent[:1] + sent[2:]))
    assert frames[5].smeared


def test_the_loss_of_a_frame_that_none_builds_on_costs_no_other(tmp_path):
    sent = [one for one in packets("libx264", 30, 3) if one[0] != 13]
    frames, _ = read(stored(tmp_path / "a.h264", "libx264", sent))
    assert [frame.smeared for frame in frames] == [False] * 29


@pytest.mark.ros
@pytest.mark.parametrize("suffix", [".bag", ".mp4"])
def test_a_replay_leaves_smeared_frames_out(tmp_path, suffix):
    replay = pytest.importorskip("lucc_perception.ros.replay.timeline")
    sent = [one for one in packets("libx264", 30) if one[0] != 14]
    items = replay.timeline(open_sources([stored(tmp_path / f"a{suffix}", "libx264", sent)]), 1)
    assert sum(isinstance(item, replay.Timed) for item in items) == 24


def test_mpeg4_that_starts_between_keyframes_gives_no_grey_frames(tmp_path):
    path = record_video(tmp_path / "a.ts", range(20), "mpeg4")
    whole, _ = read(path)
    path.write_bytes(path.read_bytes()[188 * 20 :])
    frames, _ = read(path)
    assert np.array_equal([one.image for one in frames], [one.image for one in whole[10:]])
