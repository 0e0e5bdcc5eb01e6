import subprocess
import sys

import numpy as np
import pytest
from footage import (
    COMPRESSED,
    FFMPEG,
    FOXGLOVE,
    KEYFRAME_EVERY,
    number_of,
    numbered,
    packet_message,
    packets,
    raw_message,
)
from hypothesis import given
from hypothesis import strategies as st

from lucc_perception.errors import FrameError
from lucc_perception.frames.decoder import Decoder
from lucc_perception.frames.message_types import deserialise, typestore


def decode(messages):
    decoder = Decoder()
    pictures = [one for message in messages for one in decoder.decode(message)] + decoder.flush()
    return decoder, [(number_of(one.bgr()), one.stamp_ns // 10**8 - 1000) for one in pictures]


@pytest.mark.parametrize(
    ("kind", "codec", "format_"),
    [
        (COMPRESSED, "libx264", "h264"),
        (COMPRESSED, "libx264", "bgr8; H.264 compressed"),
        (COMPRESSED, "libx265", "hevc"),
        (FOXGLOVE, "libx265", "h265"),
        (FOXGLOVE, "libvpx-vp9", "vp9"),
        (FFMPEG, "libx264", "libx264"),
        (FFMPEG, "libx264", "h264;nv12;bgr8;bayer_rggb8"),
        (FFMPEG, "libx265", "hevc_nvenc"),
        (FFMPEG, "mjpeg", "mjpeg"),
    ],
)
def test_each_packet_gives_its_picture_at_once(kind, codec, format_):
    decoder = Decoder()
    for number, data in packets(codec):
        cdr = typestore().serialize_cdr(packet_message(kind, data, format_, number), kind)
        (picture,) = decoder.decode(deserialise(bytes(cdr), kind))
        assert number_of(picture.bgr()) == number
        assert (picture.stamp_ns, picture.frame_id) == (10**11 + number * 10**8, "camera")


@given(
    codec=st.sampled_from(["libx264", "libx265"]),
    b_frames=st.sampled_from([0, 3]),
    start=st.integers(0, 14),
)
def test_a_stream_joined_anywhere_gives_only_true_pictures(codec, b_frames, start):
    sent = packets(codec, 30, b_frames)[start:]
    decoder, seen = decode(packet_message(FFMPEG, data, codec, number) for number, data in sent)
    first = seen[0][0]
    assert first % KEYFRAME_EVERY == 0
    assert first <= start + KEYFRAME_EVERY + b_frames
    assert seen == [(number, number) for number in range(first, 30)]
    assert (decoder.before_keyframe, decoder.lost) == (len(sent) - len(seen), 0)


def test_b_frames_stamped_as_they_are_sent_come_out_in_order():
    sent = enumerate(packets("libx264", 30, 3))
    _, seen = decode(packet_message(COMPRESSED, data, "h264", tick) for tick, (_, data) in sent)
    assert seen == [(number, number) for number in range(30)]


def test_parameter_sets_may_come_in_a_message_of_their_own():
    (_, first), *rest = packets()
    split = first.index(b"\0\0\1\x65")
    sent = [(0, first[:split]), (0, first[split:]), *rest]
    decoder, seen = decode(packet_message(COMPRESSED, data, "h264", tick) for tick, data in sent)
    assert (len(seen), decoder.before_keyframe, decoder.lost) == (20, 0, 0)


@pytest.mark.parametrize("damage", [b"", b"not a packet"])
def test_decoding_goes_on_after_a_damaged_packet(damage):
    decoder, sent = Decoder(), [packet_message(FOXGLOVE, d, "h264", n) for n, d in packets()]
    decoder.decode(sent[0])
    with pytest.raises(FrameError, match="packet"):
        decoder.decode(packet_message(FOXGLOVE, damage, "h264"))
    assert number_of(decoder.decode(sent[KEYFRAME_EVERY])[0].bgr()) == KEYFRAME_EVERY


@pytest.mark.parametrize(
    ("format_", "named"),
    [
        ("prores", "unknown codec 'prores'"),
        ("", "format is ''.*h265"),
        ("jpeg", "seems to be video"),
    ],
)
def test_video_whose_format_names_no_known_codec_says_so(format_, named):
    (picture,) = Decoder().decode(packet_message(FOXGLOVE, packets("libx265")[0][1], format_))
    with pytest.raises(FrameError, match=named):
        picture.bgr()


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("encoding", ["mono16", "bayer_rggb16", "rgb16"])
def test_deep_images_match_8_bits_and_do_not_flicker(bits, encoding):
    decoder, day = Decoder(), numbered(9) if encoding == "rgb16" else numbered(9)[..., 0]
    for image in (day, day // 20, day):
        deep = (image * ((2**bits - 1) / 255)).round().astype(np.uint16)
        deep[-1, -1] = 65535  # a hot pixel
        (picture,) = decoder.decode(raw_message(deep, encoding))
        (plain,) = Decoder().decode(raw_message(image, encoding.replace("16", "8")))
        assert np.array_equal(picture.bgr()[:-4], plain.bgr()[:-4])


@pytest.mark.ros
def test_rclpy_messages_decode_directly_and_from_their_bytes():
    serialization = pytest.importorskip("rclpy.serialization")
    kind = pytest.importorskip("sensor_msgs.msg").CompressedImage
    sent = [kind(format="h264", data=data) for _, data in packets()]
    received = [deserialise(serialization.serialize_message(one), COMPRESSED) for one in sent]
    for messages in (sent, received):
        assert [number for number, _ in decode(messages)[1]] == list(range(20))


def test_what_nodes_import_from_here_loads_no_slow_library():
    used = ("frames.decoder", "frames.cameras", "frames.calibration_files", "geometry.pose")
    code = "".join(f"import lucc_perception.{name}; " for name in used)
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}import sys; print(*sys.modules)"]
    )
    assert not {"av", "rosbags", "scipy"} & set(loaded.decode().split())
