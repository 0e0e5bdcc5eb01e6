"""Decoding a video topic's packets only when one of their pictures is asked for."""

import re
import weakref
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any

from lucc_perception.arrays import Array
from lucc_perception.errors import FrameError
from lucc_perception.frames.decoder import SLICES, Decoder, Picture, video_codec
from lucc_perception.frames.message_types import frame_id_in, stamp_of

# Parameter sets and then a keyframe: a new decoder can start there.
_OPENINGS = {
    "h264": re.compile(rb"\0\0\x01[\x27\x47\x67].*\0\0\x01[\x25\x45\x65]", re.DOTALL),
    "hevc": re.compile(rb"\0\0\x01\x40.*\0\0\x01[\x26\x28\x2a]", re.DOTALL),
}
_HEAD_BYTES = 4096
_MOST_PACKETS = 600  # held undecoded, where keyframes are rare


@dataclass(eq=False)
class _Promise:
    picture: Picture | None = None

    def is_smeared(self) -> bool:
        return self.picture is not None and self.picture.is_smeared()


class _Group:
    """The packets from one opening to the next, with a decoder of their own."""

    def __init__(self) -> None:
        self._decoder = Decoder()
        self._waiting: deque[tuple[Any, weakref.ref[_Promise]]] = deque()

    def add(self, message: Any) -> _Promise:
        promise = _Promise()
        self._waiting.append((message, weakref.ref(promise)))
        if len(self._waiting) > _MOST_PACKETS:
            self._decode_next()
        return promise

    def bgr(self, promise: _Promise) -> Array:
        while promise.picture is None and self._waiting:
            self._decode_next()
        if promise.picture is None:
            raise FrameError("the packet gave no picture")
        return promise.picture.bgr()

    def _decode_next(self) -> None:
        message, reference = self._waiting.popleft()
        try:
            pictures = self._decoder.decode(message)
        except FrameError:  # told to whoever asks for its picture
            return
        if pictures and (promise := reference()):
            promise.picture = pictures[-1]


class DeferredDecoder(Decoder):
    """Decodes as usual until H.264 or H.265 has shown that it does not reorder its frames."""

    def __init__(self) -> None:
        super().__init__()
        self._group: _Group | None = None

    def decode(self, message: Any, received_ns: int = 0) -> list[Picture]:
        """Take the next message."""
        codec = video_codec(message)
        if codec not in _OPENINGS or self._codec is None or codec != self._codec.name:
            self._group = None
            return super().decode(message, received_ns)
        data = bytes(message.data)
        in_order = not self.waiting and not self._codec.reorders
        if in_order and _OPENINGS[codec].search(data, 0, _HEAD_BYTES):
            self._group = _Group()
        if self._group is None:
            return super().decode(message, received_ns)
        promise, header = (
            self._group.add(message),
            (stamp_of(message) or received_ns, frame_id_in(message)),
        )
        picture = Picture(*header, partial(self._group.bgr, promise), promise.is_smeared)
        return [picture] if SLICES[codec].search(data) else []
