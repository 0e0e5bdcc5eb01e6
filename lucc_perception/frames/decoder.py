"""Turning one camera topic's messages into pictures, for bags and live nodes alike."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from lucc_perception.arrays import Array
from lucc_perception.errors import FrameError
from lucc_perception.frames.bit_depth import BitDepth
from lucc_perception.frames.encodings import START_CODES, decode_message, format_of
from lucc_perception.frames.message_types import frame_id_in, stamp_of

if TYPE_CHECKING:
    from lucc_perception.frames.codec import Codec

# Publishers name the codec or their encoder: `h264`, `libx264`, `hevc_nvenc`, `h264;nv12;bgr8`.
_CODECS = {
    "h264": r"[hx]\.?264|\bavc",
    "hevc": r"[hx]\.?265|hevc",
    "vp8": r"vp8|libvpx(?!-)",
    "vp9": r"vp9",
    "libdav1d": r"av1|rav1e",
    "mpeg4": r"mpeg4|xvid",
    "mpeg2video": r"mpeg2",
}
# The start of a NAL unit that holds part of a picture.
SLICES = {
    "h264": re.compile(rb"\x00\x00\x01[\x01-\x05\x21-\x25\x41-\x45\x61-\x65]"),
    "hevc": re.compile(rb"\x00\x00\x01[\x00-\x3f]"),
}
_LONGEST_HEADERS = 4096  # bytes of parameter sets that come in messages of their own
_LONGEST_DELAY = 64  # packets after which a picture can no longer be waiting for its turn


@dataclass(frozen=True)
class Picture:
    """A frame whose conversion is put off until `bgr()`, which may raise `FrameError`."""

    stamp_ns: int
    frame_id: str
    bgr: Callable[[], Array]
    is_smeared: Callable[[], bool] = bool  # known after `bgr()`


def video_codec(message: Any) -> str | None:
    """Return FFmpeg's decoder for a message that is a packet of video; None for a still image."""
    if hasattr(message, "step"):
        return None
    text = format_of(message).lower()
    return next((codec for codec, names in _CODECS.items() if re.search(names, text)), None)


def is_smeared(frame: Any) -> bool:
    """Tell whether what FFmpeg decoded builds on a lost or damaged frame, as it was marked."""
    return frame.opaque is not None


def video_frame_to_bgr(frame: Any) -> Array:
    """Convert what FFmpeg decoded, unless it had to make up a part of it."""
    if frame.is_corrupt:
        raise FrameError("the picture is damaged")
    image: Array = frame.to_ndarray(format="bgr24")
    return image


class Decoder:
    """Takes every message of one topic in order, and returns the pictures that became ready.

    Messages are any of `CAMERA_TYPES`, from rclpy or from `deserialise`. A still image costs
    nothing until `Picture.bgr()`, which another thread may call. Video is decoded at once, since
    each packet builds on those before it, so none may be dropped on the way here.

    Attributes:
        before_keyframe: How many packets gave no picture because the stream was joined between
            keyframes. That is no error.
        lost: How many later packets gave no picture, other than those that raised an error.
        depth: The scale of images with more than 8 bits.

    """

    def __init__(self) -> None:
        self.before_keyframe = self.lost = 0
        self.depth = BitDepth()
        self._codec: Codec | None = None
        self._headers = b""
        self._packets = self._last_stamp_ns = self._trust_stamps_until = 0
        self._first_stamp_ns: int | None = None
        self._pending: dict[int, tuple[int, str]] = {}  # stamp and frame id, by packet number

    @property
    def waiting(self) -> bool:
        """Tell whether video is coming, but no keyframe has yet."""
        return self._codec is not None and self._first_stamp_ns is None

    def decode(self, message: Any, received_ns: int = 0) -> list[Picture]:
        """Take the next message. `received_ns` stands in for a stamp of zero.

        After a `FrameError`, go on with the next message.
        """
        name = video_codec(message)
        header = stamp_of(message) or received_ns, frame_id_in(message)
        pictures = self.flush() if self._codec and self._codec.name != name else []
        if name is None:
            return [*pictures, Picture(*header, partial(decode_message, message, self.depth))]
        if self._codec is None:
            from lucc_perception.frames.codec import Codec  # noqa: PLC0415 (FFmpeg is slow to load)

            self._codec = Codec(name)
        return pictures + self._decode_packet(self._codec, bytes(message.data), header)

    def flush(self) -> list[Picture]:
        """Return the pictures that B-frames held back, and start afresh."""
        pictures = self._pictures(self._codec, self._codec.drain()) if self._codec else []
        self._give_up(before=self._packets)
        self._codec = self._first_stamp_ns = None
        self._headers = b""
        return pictures

    def _decode_packet(self, codec: "Codec", data: bytes, header: tuple[int, str]) -> list[Picture]:
        slices = SLICES.get(codec.name)
        if slices and data.startswith(START_CODES) and not slices.search(data):
            self._headers = (self._headers + data)[-_LONGEST_HEADERS:]
            return []
        if not data:  # FFmpeg would take it for the end of the stream
            raise FrameError("an empty packet")
        data, self._headers, number = self._headers + data, b"", self._packets
        if header[0] < self._last_stamp_ns:  # so each packet has its own picture's stamp
            self._trust_stamps_until = number + 2 * _LONGEST_DELAY
        self._pending[number], self._last_stamp_ns = header, header[0]
        self._packets += 1
        self._give_up(before=self._packets - _LONGEST_DELAY)
        try:
            return self._pictures(codec, codec.decode(data, number))
        except FrameError:
            if self.waiting:
                return []
            del self._pending[number]
            raise

    def _pictures(self, codec: "Codec", frames: list[Any]) -> list[Picture]:
        pictures = []
        for frame in frames:
            if frame.pts not in self._pending or (self.waiting and not codec.can_open_with(frame)):
                continue
            if frame.key_frame or self.waiting or not codec.reorders:
                self._give_up(before=frame.pts)
            if self.waiting:
                self._first_stamp_ns = self._pending[frame.pts][0]
            bgr, smeared = partial(video_frame_to_bgr, frame), partial(is_smeared, frame)
            pictures.append(Picture(*self._take(frame.pts), bgr, smeared))
        return pictures

    def _take(self, number: int) -> tuple[int, str]:
        """Return a packet's header. B-frames that were stamped as they were sent trade theirs."""
        if self._packets < self._trust_stamps_until:
            return self._pending.pop(number)
        headers = list(self._pending.values())
        del self._pending[number]
        self._pending = dict(zip(self._pending, headers[1:], strict=True))
        return headers[0]

    def _give_up(self, before: int) -> None:
        for number in [number for number in self._pending if number < before]:
            stamp_ns, _ = self._pending.pop(number)
            # In an open GOP, frames that follow the first keyframe may be shown before it.
            if self._first_stamp_ns is None or stamp_ns < self._first_stamp_ns:
                self.before_keyframe += 1
            else:
                self.lost += 1
