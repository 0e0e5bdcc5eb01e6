"""FFmpeg's decoder for the packets of a video topic."""

from typing import Any

import av
from av.video.frame import PictureType

from lucc_perception.errors import FrameError
from lucc_perception.frames.damage import GuardedDecoder
from lucc_perception.frames.frame import MAX_PIXELS


class Codec:
    """Numbered packets in; pictures out, each with its packet's number as its `pts`."""

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self._context: Any = av.CodecContext.create(name, "r")
        except ValueError as error:
            raise FrameError(f"this build of PyAV has no {name} decoder") from error
        self._context.options = {"max_pixels": str(MAX_PIXELS)}
        self._decoder = GuardedDecoder(self._context)

    @property
    def reorders(self) -> bool:
        """Tell whether the stream has shown B-frames."""
        return bool(self._context.has_b_frames)

    def can_open_with(self, picture: Any) -> bool:
        """Until a keyframe, FFmpeg holds H.264 back by itself, but may fill H.265 with grey."""
        return bool(self.name == "h264" or picture.key_frame or picture.pict_type == PictureType.I)

    def decode(self, data: bytes, number: int) -> list[Any]:
        """Return the pictures that a packet has made ready."""
        # Copied into a packet of FFmpeg's own, which has the padding that its decoders read into.
        packet = av.Packet(len(data))
        packet.update(data)
        packet.pts = number
        return self._decoder.decode(packet)

    def drain(self) -> list[Any]:
        """Return the pictures that B-frames held back."""
        return self._decoder.drain()
