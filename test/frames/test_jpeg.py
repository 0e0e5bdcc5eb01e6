import io

import av
import cv2
import numpy as np
import pytest
from footage import COMPRESSED, make_bag, packet_message, read, street
from PIL import Image

from lucc_perception.errors import FrameError
from lucc_perception.frames import jpeg
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.images import decode_image
from lucc_perception.frames.sources import open_sources

END = b"\xff\xd9"
KINDS = {
    "4:2:0": {},
    "4:2:2": {"subsampling": 1, "quality": 90},
    "grey": {"mode": "L"},
    "CMYK": {"mode": "CMYK"},
    "own tables": {"optimize": True},
    "restarts": {"restart_marker_rows": 1},
    "preview": {"comment": cv2.imencode(".jpg", street((32, 32)))[1].tobytes()},
    "progressive": {"progressive": True},
}
ENDINGS = {
    "none": b"",
    "marker": END,
    "half a marker": END[:1],
    "zeros": bytes(50_000),
    "zeros and marker": bytes(50_000) + END,
    "marker and zeros": END + bytes(50_000),
    "fill and marker": b"\xff" * 99 + END,
}


def scans(image, mode="RGB", **options):
    """Return a JPEG less its end marker."""
    Image.fromarray(image).convert(mode).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue().removesuffix(END)


def plainly_decoded(data):
    return cv2.imdecode(np.frombuffer(data + END, np.uint8), cv2.IMREAD_COLOR)


@pytest.mark.parametrize("kind", KINDS)
def test_a_jpeg_that_holds_every_pixel_is_read_however_it_ends(kind):
    pictures = [street((161, 97), seed) for seed in range(12)]
    pictures += [np.full((64, 64, 3), shade, np.uint8) for shade in (0, 128, 255)]
    for picture in pictures:
        data = scans(picture, **KINDS[kind])
        for name, ending in ENDINGS.items():
            # Where padding follows codes that are zeros themselves, nothing tells where it begins.
            if not (data.endswith(bytes(3)) and ending.startswith(b"\0")):
                assert np.array_equal(decode_image(data + ending), plainly_decoded(data)), name


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_off_jpeg_is_refused_however_it_ends(kind, ending):
    data = scans(street((320, 184)), **KINDS[kind])
    last_scan = data.rindex(b"\xff\xda")
    # Zeros or a marker can complete the very last block, as other data would have.
    latest = len(data) - (24 if ENDINGS[ending] else 2)
    cuts = {*range(len(data) // 3, latest, 97), latest, last_scan}
    cuts.add(max(data.rfind(b"\xff\xd2"), last_scan))  # between two restart intervals
    if kind == "progressive" and ENDINGS[ending].lstrip(b"\xff").startswith(END[1:]):
        cuts = {cut for cut in cuts if cut <= last_scan}  # later ones lose only the lowest bit
    for cut in cuts:
        with pytest.raises(FrameError):
            decode_image(data[:cut] + ENDINGS[ending])


def test_a_jpeg_that_lacks_a_stretch_in_the_middle_is_refused():
    data = scans(street())
    with pytest.raises(FrameError, match="cut off"):
        decode_image(data[: len(data) // 2] + data[len(data) * 3 // 4 :] + END)


@pytest.mark.parametrize("kind", KINDS)
def test_a_whole_jpeg_is_decoded_once(kind, monkeypatch):
    data, calls, decode = scans(street(), **KINDS[kind]) + END, [], cv2.imdecode
    if not jpeg._fails_without_data():
        pytest.skip("this OpenCV does not tell when the data runs out")
    monkeypatch.setattr(cv2, "imdecode", lambda *given: calls.append(1) or decode(*given))
    decode_image(data)
    assert len(calls) == 1


def as_photos(folder, frames):
    for number, data in enumerate(frames):
        (folder / f"{number:02}.jpg").write_bytes(data)
    return folder


def as_bag(folder, frames):
    messages = [packet_message(COMPRESSED, data, "jpeg", n) for n, data in enumerate(frames)]
    return make_bag(folder / "bag", {"/cam/compressed": messages})


def as_video(folder, frames):
    with av.open(str(folder / "a.avi"), "w") as file:
        stream = file.add_stream("mjpeg", 10, width=640, height=360, pix_fmt="yuvj420p")
        for number, data in enumerate(frames):
            packet = av.Packet(data)
            packet.stream, packet.pts, packet.dts, packet.is_keyframe = stream, number, number, True
            file.mux(packet)
    return folder / "a.avi"


@pytest.mark.parametrize("kind", ["4:2:0", "restarts"])
@pytest.mark.parametrize("store", [as_photos, as_bag, as_video])
def test_every_input_gives_the_whole_frames_and_names_the_others(tmp_path, store, kind):
    data = scans(street(), **KINDS[kind])
    cut = data[: data.rindex(b"\xff\xd5") if kind == "restarts" else -100]
    path = store(tmp_path, [one + end for end in ENDINGS.values() for one in (data, cut)])
    frames, lost = read(path)
    assert len(frames) == len(lost) == len(ENDINGS)
    shots = [shot for source in open_sources([path]) for shot in source.shots()]
    loaded = [shot.load() for shot in shots if hasattr(shot, "load")]
    frames += [one for one in loaded if isinstance(one, Frame)]
    assert len(frames) == 2 * len(ENDINGS)
    assert all(np.array_equal(one.image, frames[0].image) for one in frames)
