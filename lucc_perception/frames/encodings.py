"""Turning the contents of ROS image messages into 8-bit BGR."""

import re
from typing import Any, NamedTuple

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.errors import FrameError, NotAPictureError
from lucc_perception.frames.bit_depth import BitDepth
from lucc_perception.frames.frame import check_size
from lucc_perception.frames.images import decode_image

START_CODES = (b"\0\0\1", b"\0\0\0\1")  # of a packet of H.264 or H.265
_STILL_CODECS = re.compile(r"jpe?g|png|tiff?|webp|bmp|avif", re.IGNORECASE)


class Layout(NamedTuple):
    """How an encoding stores its pixels."""

    dtype: str
    channels: int
    conversion: int | None  # OpenCV's, to BGR
    white: int = 0  # where the encoding states it


# Channels and conversion. ROS and OpenCV name a Bayer pattern from different corners.
_FAMILIES: dict[str, tuple[int, int | None]] = {
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "mono": (1, cv2.COLOR_GRAY2BGR),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
}
_NUMBERS = {"8u": "u1", "8s": "i1", "16u": "u2", "16s": "i2", "32s": "i4", "32f": "f4", "64f": "f8"}
_LAYOUTS = {
    f"{family}{bits}": Layout("u1" if bits == 8 else "u2", *layout, 2**bits - 1 if bits < 16 else 0)
    for family, layout in _FAMILIES.items()
    for bits in (8, 10, 12, 14, 16)
}
_LAYOUTS |= {
    f"{number}c{channels}": Layout(dtype, *_FAMILIES[family])
    for number, dtype in _NUMBERS.items()
    for channels, family in (("", "mono"), ("1", "mono"), ("3", "bgr"), ("4", "bgra"))
    if family != "mono" or number.startswith("8")
}
_LAYOUTS |= dict.fromkeys(("yuv422", "uyvy"), Layout("u1", 2, cv2.COLOR_YUV2BGR_UYVY))
_LAYOUTS |= dict.fromkeys(("yuv422_yuy2", "yuyv"), Layout("u1", 2, cv2.COLOR_YUV2BGR_YUY2))
_LAYOUTS |= {
    "nv12": Layout("u1", 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": Layout("u1", 1, cv2.COLOR_YUV2BGR_NV21),
    "nv24": Layout("u1", 1, None),
}
_PLANE_ROWS = {"nv12": 1.5, "nv21": 1.5, "nv24": 3}  # rows of data for each row of the picture
# BT.601 in video range, as OpenCV converts the other YUV encodings.
_YUV_TO_BGR = np.array([[1.164, 2.018, 0], [1.164, -0.391, -0.813], [1.164, 0, 1.596]])
_YUV_BLACK = np.array([16, 128, 128])


def _refuse_measurements(encoding: str) -> None:
    if re.fullmatch(r"(16|32|64)[usf]c1?", encoding.lower()):
        raise NotAPictureError(f"{encoding} is a depth image, not a camera picture")
    if re.fullmatch(r"(16|32|64)[usf]c2", encoding.lower()):
        raise NotAPictureError(f"{encoding} holds pairs of measurements, not a camera picture")


def _layout_of(encoding: str) -> Layout:
    """Look up a raw encoding, or raise why it cannot be read."""
    _refuse_measurements(encoding)
    if encoding.lower() in ("8uc2", "8sc2"):
        raise FrameError(f"{encoding} does not say which byte is which; publish uyvy or yuyv")
    if encoding.lower() not in _LAYOUTS:
        raise FrameError(f"unknown encoding {encoding!r}")
    return _LAYOUTS[encoding.lower()]


def _unpack_raw(message: Any) -> tuple[Array, Layout]:
    encoding, width, height, step = message.encoding, message.width, message.height, message.step
    layout = _layout_of(encoding)
    check_size(width, height)
    dtype = np.dtype((">" if getattr(message, "is_bigendian", False) else "<") + layout.dtype)
    rows = int(height * _PLANE_ROWS.get(encoding.lower(), 1))
    row_bytes = width * layout.channels * dtype.itemsize
    data = np.frombuffer(message.data, np.uint8)
    if rows > height and len(data) == rows * width:
        step = width  # drivers disagree on whether `step` counts the colour plane
    if step < row_bytes:
        raise FrameError(f"step is {step}, but {width} pixels of {encoding} take {row_bytes} bytes")
    if len(data) < rows * step:
        raise FrameError(f"the data has {len(data)} bytes, but its header says {rows * step}")
    strides = (step, layout.channels * dtype.itemsize, dtype.itemsize)
    if encoding.lower() != "nv24":
        return np.ndarray((rows, width, layout.channels), dtype, data, strides=strides), layout
    luma = np.ndarray((height, width, 1), dtype, data, strides=strides)
    chroma = np.ndarray((height, width, 2), dtype, data, height * step, (2 * step, 2, 1))
    matrix = np.column_stack([_YUV_TO_BGR, -_YUV_TO_BGR @ _YUV_BLACK])
    return cv2.transform(np.dstack([luma, chroma]), matrix), layout


def format_of(message: Any) -> str:
    """Return a compressed message's format, such as `rgb8; jpeg compressed bgr8`; refuse depth."""
    text: str = message.format if hasattr(message, "format") else message.encoding
    for part in text.split(";"):
        _refuse_measurements(part.strip())
    if "compresseddepth" in text.lower():
        raise NotAPictureError(f"{text!r} is a depth image, not a camera picture")
    return text


def _unpack_compressed(message: Any) -> tuple[Array, Layout]:
    text = format_of(message)
    # Pixel coordinates must be those of the topic, so any EXIF rotation is ignored.
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    data = bytes(message.data)
    try:
        pixels = decode_image(data, flags)
    except FrameError as error:
        if text and not _STILL_CODECS.search(text):
            raise FrameError(f"unknown codec {text!r}") from error
        if data.startswith(START_CODES):
            raise FrameError(
                f"it seems to be video, but its format is {text!r}; publish it as h264 or h265"
            ) from error
        raise
    original = text.partition(";")[0].strip().lower()
    if pixels.ndim == 3:
        return pixels, _LAYOUTS["rgb16" if re.search(r"\srgba?\d+\s*$", text) else "bgr16"]
    mosaic = original.startswith("bayer") and original in _LAYOUTS
    return pixels, _LAYOUTS[original if mosaic else "mono16"]


def unpack(message: Any) -> tuple[Array, Layout]:
    """Return the pixels of a raw or compressed still image, as they are stored."""
    return _unpack_raw(message) if hasattr(message, "step") else _unpack_compressed(message)


def decode_message(message: Any, depth: BitDepth | None = None) -> Array:
    """Decode a still image, from rclpy or from a bag. The result may share its memory.

    For the messages of a camera use `Decoder`, which also reads video and keeps `depth`.
    """
    pixels, layout = unpack(message)
    pixels = (depth or BitDepth()).to_bytes(pixels, layout.white)
    try:
        return pixels if layout.conversion is None else cv2.cvtColor(pixels, layout.conversion)
    except cv2.error as error:
        raise FrameError("the frame's size does not suit its encoding") from error
