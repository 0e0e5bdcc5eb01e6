"""Decoding only the frames of a video file that are asked for, and what they are built on."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import av
from av.video.frame import PictureType

from lucc_perception.errors import FrameError
from lucc_perception.frames.damage import GuardedDecoder

# In these, each packet is one picture and carries the time at which it is shown.
_FORMATS, _CODECS = ("mov", "matroska", "avi"), ("h264", "hevc", "mjpeg")
_READ_AHEAD = 32  # packets: more than frames are ever reordered by
_MOST_PACKETS = 600  # held undecoded; past this, a stream with rare keyframes is caught up with


def can_skip(container: Any, stream: Any) -> bool:
    """Tell whether a stream's frames can be timed without decoding them."""
    kind, context = container.format.name.partition(",")[0], stream.codec_context
    reordered_untimed = kind == "avi" and context.has_b_frames
    return kind in _FORMATS and context.name in _CODECS and not reordered_untimed


@dataclass(eq=False)
class _Group:
    """The packets from one keyframe to the next, less those that can no longer be needed."""

    shown_from: int
    packets: list[Any] = field(default_factory=list)
    trimmed: bool = False


@dataclass(eq=False)
class Entry:
    """A frame on the reel. While somebody holds this, its picture is kept once it is decoded."""

    pts: int
    group: _Group
    picture: Any = None

    @property
    def needs_earlier_group(self) -> bool:
        """Tell a frame of an open GOP that follows its keyframe, but is shown before it."""
        return self.pts < self.group.shown_from


class Reel:
    """Holds a stream's recent packets, and decodes from the nearest keyframe on demand.

    Attributes:
        early: How many packets came before the first keyframe.
        damaged: The numbers of the packets that gave an error or a damaged picture.

    """

    def __init__(self, context: Any) -> None:
        self._context, self._decoder = context, GuardedDecoder(context)
        self._held: WeakValueDictionary[int, Entry] = WeakValueDictionary()  # by packet number
        self._group: _Group | None = None  # that the decoder is in
        self._fed = self.early = 0
        self._keyframes_stand_alone: bool | None = None
        self._has_length_prefixes = (context.extradata or b"")[:1] == b"\1"
        self._optional: set[int] = set()  # packets whose loss after a jump is no damage
        self.damaged: set[int] = set()

    def entries(self, packets: Iterable[Any]) -> Iterator[Entry]:
        """Yield the frames in the order in which they are shown."""
        waiting: list[tuple[int, int, Entry]] = []
        group, shown = None, 0
        for number, packet in enumerate(filter(None, packets)):
            # Its number comes back with its picture.
            shown, packet.pts = shown + 1 if packet.pts is None else packet.pts, number
            if packet.is_keyframe and (group is None or self._stands_alone(packet)):
                group = _Group(shown)
            if group is None:
                self.early += not packet.is_discard
                continue
            group.packets.append(packet)
            if not packet.is_discard:
                self._held[number] = entry = Entry(shown, group)
                heapq.heappush(waiting, (shown, number, entry))
            if shown < group.shown_from:
                self._optional = {n for n in self._optional if n > number - _MOST_PACKETS}
                self._optional.add(number)
            if len(group.packets) > _MOST_PACKETS or self._looks_damaged(packet):
                self._catch_up(group)
            if len(waiting) > _READ_AHEAD:
                yield heapq.heappop(waiting)[2]
        while waiting:
            yield heapq.heappop(waiting)[2]

    def picture(self, entry: Entry) -> Any:
        """Return a frame's picture, or raise `FrameError`."""
        if entry.picture is None:
            self._enter(entry.group)
            while entry.picture is None and self._fed < len(entry.group.packets):
                self._feed(entry.group)
        if entry.picture is None:
            self._drain()
        if entry.picture is None:
            raise FrameError("the packet gave no picture")
        return entry.picture

    def _stands_alone(self, packet: Any) -> bool:
        """With intra refresh, what a file calls a keyframe is only the start of a slow recovery."""
        if self._keyframes_stand_alone is None:
            trial, pictures = av.CodecContext.create(self._context.name, "r"), []
            trial.extradata, trial.options = self._context.extradata, dict(self._context.options)
            with suppress(av.FFmpegError):
                pictures = [*trial.decode(packet), *trial.decode(None)]  # type: ignore[attr-defined]
            self._keyframes_stand_alone = any(one.pict_type == PictureType.I for one in pictures)
        return self._keyframes_stand_alone

    def _looks_damaged(self, packet: Any) -> bool:
        """Spot, without decoding, most of what a bad disk leaves. The decoder then judges."""
        length = int.from_bytes(memoryview(packet)[:4], "big")
        return bool(self._has_length_prefixes and not 0 < length <= packet.size - 4)

    def _catch_up(self, group: _Group) -> None:
        self._enter(group)
        while self._fed < len(group.packets):
            self._feed(group)
        if self._fed > _MOST_PACKETS:
            group.packets, group.trimmed, self._fed = [], True, 0

    def _enter(self, group: _Group) -> None:
        if group is self._group:
            return
        if self._group and self._group.trimmed:  # it could not be entered again
            self._catch_up(self._group)
        self._drain()
        self._group = group

    def _feed(self, group: _Group) -> None:
        packet = group.packets[self._fed]
        self._fed += 1
        if self._context.name == "h264":  # in H.265, a higher layer may build on such a frame
            self._context.skip_frame = "DEFAULT" if packet.pts in self._held else "NONREF"
        try:
            self._keep(self._decoder.decode(packet))
        except FrameError:
            self.damaged |= {packet.pts} - self._optional

    def _drain(self) -> None:
        if self._group:
            self._keep(self._decoder.drain())
        self._group, self._fed = None, 0

    def _keep(self, pictures: Iterable[Any]) -> None:
        for picture in pictures:
            if picture.is_corrupt:
                self.damaged |= {picture.pts} - self._optional
            if entry := self._held.get(picture.pts):
                entry.picture = picture
