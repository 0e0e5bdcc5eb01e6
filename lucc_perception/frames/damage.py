"""Marking the pictures that a video decoder builds on a lost or damaged packet."""

from collections import deque
from typing import Any

import av

from lucc_perception.errors import FrameError
from lucc_perception.frames.h264 import FrameNumbers
from lucc_perception.frames.jpeg import check_ending

# A packet that these refuse may have held no picture. If it did, the next ones show that.
_NOTICE_A_LOSS = ("h264", "hevc")
_MOST_HELD = 32  # packets whose pictures may still wait in the decoder


class GuardedDecoder:
    """Stands for an FFmpeg context, and marks its pictures from any damage to the next keyframe.

    FFmpeg flags at most the damaged picture, and then moves old parts of the scene about.
    """

    def __init__(self, context: Any) -> None:
        self._context, self._damaged = context, False
        self._numbers = FrameNumbers(context.extradata or b"") if context.name == "h264" else None
        self._refresh: int | None = None  # packets until the picture is whole again
        self._keyframes_count = True  # one that B-frames held back may be older than the damage
        self._holed: deque[int] = deque(maxlen=_MOST_HELD)  # the packets' `pts`
        self._after_hole = False
        if context.name == "mjpeg":  # or a cut-off frame keeps rows of an earlier one
            context.options = {**context.options, "err_detect": "explode"}

    def decode(self, packet: Any) -> list[Any]:
        """Return the pictures that a packet has made ready, or raise `FrameError`."""
        # A transport stream's flag for lost bytes can come one packet early.
        if (packet.is_corrupt or self._after_hole) and packet.pts is not None:
            self._holed.append(packet.pts)
        self._after_hole = packet.is_corrupt
        if self._numbers:
            self._follow(self._numbers, bytes(packet))
        try:
            pictures = self._context.decode(packet)
        except av.FFmpegError as error:
            self._damaged |= self._context.name not in _NOTICE_A_LOSS
            raise FrameError(f"a damaged {self._context.name} packet") from error
        if self._context.name == "mjpeg":  # after FFmpeg, which limits the size
            check_ending(bytes(packet))
        return self._marked(pictures)

    def drain(self) -> list[Any]:
        """Return the pictures that B-frames held back. Any keyframe may come next."""
        try:
            pictures = self._marked(self._context.decode(None))
        except av.FFmpegError:
            pictures = []
        self._context.flush_buffers()
        self._damaged, self._refresh, self._keyframes_count = False, None, True
        self._after_hole = False
        if self._numbers:
            self._numbers.forget()
        return pictures

    def _follow(self, numbers: FrameNumbers, packet: bytes) -> None:
        if numbers.has_gap(packet):
            self._damaged, self._refresh, self._keyframes_count = True, None, False
        self._keyframes_count |= numbers.recovery == 0
        if self._refresh is not None:
            self._refresh -= 1
        elif self._damaged and numbers.recovery:
            self._refresh = numbers.recovery
        if self._refresh == 0:
            self._damaged, self._refresh = False, None

    def _marked(self, pictures: list[Any]) -> list[Any]:
        for picture in pictures:
            if picture.is_corrupt or picture.pts in self._holed:
                self._damaged, self._refresh = True, None
            elif picture.key_frame and self._keyframes_count:
                self._damaged = False
            if self._damaged:
                picture.opaque = object()  # one each: PyAV 17 frees a shared one with any picture
        return pictures
