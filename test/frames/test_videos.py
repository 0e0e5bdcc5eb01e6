import av
import numpy as np
import pytest
from footage import make_video, number_of, read, record_video, street

from lucc_perception.frames.sources import in_time_order, open_sources


def ticks_of(frames):
    return [round(frame.stamp_ns / 1e8) for frame in frames]


@pytest.mark.parametrize("size", [(97, 65), (1281, 721)])
def test_round_trip_with_odd_sides(tmp_path, size):
    frames, lost = read(make_video(tmp_path / "a b:é %d.MP4", [street(size)] * 4, rate=5))
    assert lost == []
    assert ticks_of(frames) == [0, 2, 4, 6]
    assert np.abs(frames[0].image.astype(int) - street((size[0] + 1, size[1] + 1))).mean() < 6


def test_a_picture_too_wide_for_the_encoder_is_written_smaller(tmp_path):
    (frame,), _ = read(make_video(tmp_path / "wide.mp4", [np.zeros((40, 70000, 3), np.uint8)]))
    assert frame.image.shape == (10, 16384, 3)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv"])
def test_whole_files_lose_nothing_and_start_at_zero(tmp_path, suffix):
    """With a clock offset, B-frames, a frame rate that varies, and sound that lasts longer."""
    ticks = np.cumsum([0, *[1, 1, 3, 1, 6, 2, 1] * 3]).tolist()
    path = record_video(tmp_path / f"a{suffix}", [80_000 + t for t in ticks], b_frames=3, sound=7)
    frames, lost = read(path)
    assert (ticks_of(frames), lost) == (ticks, [])
    assert [number_of(frame.image) for frame in frames] == list(range(len(ticks)))


def test_cameras_with_their_own_clocks_share_a_time_line(tmp_path):
    gate = record_video(tmp_path / "gate.ts", range(3))
    yard = record_video(tmp_path / "yard.ts", range(80_000, 80_003))
    frames = list(in_time_order(open_sources([gate, yard])))
    assert [frame.camera for frame in frames] == ["gate", "yard"] * 3


@pytest.mark.parametrize("suffix", [".avi", ".ts", ".mkv"])
def test_dropped_frames_are_no_loss(tmp_path, suffix):
    ticks = [0, 1, 3, 4, 5, 8, 9]
    frames, lost = read(record_video(tmp_path / f"a{suffix}", ticks, "mpeg4"))
    assert (ticks_of(frames), lost) == (ticks, [])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi", ".flv"])
def test_a_cut_off_file_with_sound_says_so(tmp_path, suffix):
    path = record_video(tmp_path / f"a{suffix}", sound=5)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5 | 1])
    frames, lost = read(path)
    assert 10 < len(frames) < 40
    assert "cut off" in lost[-1]


@pytest.mark.parametrize("suffix", [".ts", ".mkv"])
def test_a_hole_is_named(tmp_path, suffix):
    path = record_video(tmp_path / f"a{suffix}")
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 3 // 188 * 188] + data[len(data) // 2 // 188 * 188 :])
    frames, lost = read(path)
    assert ticks_of(frames)[-1] == 49
    assert "frames are missing between 1." in lost[-1]


def test_joined_recordings_keep_time_going_forwards(tmp_path):
    path = record_video(tmp_path / "a.ts", range(20))
    path.write_bytes(path.read_bytes() * 2)
    frames, lost = read(path)
    assert (ticks_of(frames), lost) == (list(range(40)), [])


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_start_between_keyframes_is_no_loss(tmp_path, codec):
    path = record_video(tmp_path / "a.ts", range(20), codec)
    path.write_bytes(path.read_bytes()[188 * 10 :])
    frames, lost = read(path)
    assert ([number_of(frame.image) for frame in frames], lost) == (list(range(10, 20)), [])


def test_every_stream_is_a_camera(tmp_path):
    frames, lost = read(record_video(tmp_path / "a.mp4", range(2), streams=2))
    seen = [(frame.name, number_of(frame.image)) for frame in frames]
    assert seen == [("a_000000", 0), ("a_000001", 1), ("a_2_000000", 1), ("a_2_000001", 2)]
    assert lost == []


def test_cover_art_is_named_and_is_no_camera(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as file:
        cover, camera = file.add_stream("mjpeg", 10), file.add_stream("mpeg4", 10)
        cover.pix_fmt, cover.disposition = "yuvj420p", av.stream.Disposition.attached_pic.value
        for stream in (cover, camera):
            picture = av.VideoFrame.from_ndarray(street((640, 480)), format="bgr24")
            file.mux([*stream.encode(picture), *stream.encode()])
    sources = open_sources([tmp_path / "a.mp4"])
    assert [frame.camera for source in sources for frame in source] == ["a"]
    assert "cover art" in sources.left_out[0].reason


def test_a_hole_in_matroska_is_named_wherever_it_falls(tmp_path):
    path = record_video(tmp_path / "a.mkv")
    data = path.read_bytes()
    for start in range(len(data) // 3, len(data) // 2, len(data) // 97):
        path.write_bytes(data[:start] + data[start + len(data) // 8 :])
        assert read(path)[1], start
