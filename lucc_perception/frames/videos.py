"""Reading and writing video files."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.stream import Disposition

from lucc_perception.arrays import Array
from lucc_perception.errors import FrameError, LuccError
from lucc_perception.files import atomic_path, make_private_folder
from lucc_perception.frames.bit_depth import BitDepth
from lucc_perception.frames.calibration_files import calibration_beside, camera_from_file
from lucc_perception.frames.damage import GuardedDecoder
from lucc_perception.frames.decoder import is_smeared, video_frame_to_bgr
from lucc_perception.frames.frame import (
    MAX_PIXELS,
    Frame,
    Shot,
    Skipped,
    check_size,
    frame_name,
    loaded,
)
from lucc_perception.frames.reel import Entry, Reel, can_skip
from lucc_perception.frames.timebase import creation_timebase
from lucc_perception.frames.topics import made_up_topic
from lucc_perception.frames.video_timing import DEFAULT_RATE, Clock, PacketLog
from lucc_perception.geometry.resizing import resize_image, shrink, size_of
from lucc_perception.geometry.turning import turn_image

# A playlist that passes for a video must not make FFmpeg fetch what it lists. Nor is a % in a
# file's name a pattern.
_LOCAL_ONLY = {"protocol_whitelist": "file", "pattern_type": "none"}
# PyAV before 19, which is all that Python 3.10 has, refuses a file whose tags are not UTF-8.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_NOT_A_CAMERA = Disposition.attached_pic | Disposition.timed_thumbnails
_QUICK = {"preset": "ultrafast", "x264-params": "cabac=1:deblock=1"}


def open_video(path: Path) -> Any:
    """Open a file with FFmpeg."""
    try:
        return av.open(str(path.absolute()), options=_LOCAL_ONLY, **_ANY_TAGS)
    except av.FFmpegError as error:
        raise LuccError(f"{path}: cannot be read as a video: {error.strerror}") from error


def camera_streams(container: Any) -> list[Any]:
    """Return a file's video streams, less cover art and thumbnails."""
    return [stream for stream in container.streams.video if not stream.disposition & _NOT_A_CAMERA]


class VideoSource:
    """The frames of one stream of a video, as one camera, timed from the video's start.

    Args:
        path: The file.
        camera: The camera's name.
        stream: Which of the file's `camera_streams`.
        topic: Its image topic, by default made up from `camera`.

    Attributes:
        view: The lens and ground from the calibration file beside it, if there is one.
        timebase: From its creation time, if it has one.

    """

    def __init__(self, path: Path, camera: str, stream: int = 0, topic: str = "") -> None:
        self.path, self.camera, self._stream = path, camera, stream
        self.topic = topic or made_up_topic(camera)
        self.names = {camera: camera} | ({} if stream else {path.name: camera})
        self.view = camera_from_file(camera, calibration_beside(path, stream))
        with open_video(path) as container:
            chosen = camera_streams(container)[stream]
            try:
                if chosen.codec_context is None:
                    raise FrameError("its codec is unknown")
                # A stream that starts between keyframes may not know its size yet.
                check_size(chosen.codec_context.width or 1, chosen.codec_context.height or 1)
            except FrameError as error:
                raise LuccError(f"{self._label}: {error}") from error
            seconds = (container.duration or 0) / av.time_base
            self.total: int = chosen.frames or round(seconds * (chosen.average_rate or 0))
            self.timebase = creation_timebase(container.metadata, chosen.metadata)

    @property
    def _label(self) -> str:
        return f"{self.path}, stream {self._stream + 1}" if self._stream else str(self.path)

    def _skipped(self, index: int, reason: str, lost: bool = True) -> Skipped:
        reason = f"{self._label}, frame {index}: {reason}" if lost else f"{self._label}: {reason}"
        return Skipped(frame_name(self.camera, index), reason, str(self.path), 1, lost)

    def _pictures(self, container: Any, stream: Any, log: PacketLog) -> Iterator[Any]:
        """Yield each picture, or the reason why a packet gave none, and whether it is lost."""
        decoder, started, early = GuardedDecoder(stream.codec_context), False, 0
        unshown: set[int] = set()  # H.265 that builds on a lost frame is dropped without an error
        first = math.inf
        for packet in log.follow(container):
            started |= packet is not None and packet.is_keyframe
            early += not started and packet is not None
            try:
                pictures = decoder.drain() if packet is None else decoder.decode(packet)
            except FrameError as error:
                if started:
                    yield str(error), True
                continue
            # Until a keyframe, FFmpeg may fill these with grey.
            if not started and stream.codec_context.name in ("hevc", "mpeg4"):
                continue
            if packet and stream.codec_context.name == "hevc" and not packet.is_discard:
                unshown.add(packet.pts or 0)
            for picture in pictures:
                unshown.discard(picture.pts or 0)
                first = min(first, picture.pts or 0)
            if pictures:
                early = 0 if not started else early
                yield from [("frames before the first keyframe", False)] * early
                started, early = True, 0
            yield from pictures
        yield from [("no keyframe came", True)] * early
        yield from (("it builds on a lost frame", True) for pts in unshown if pts > first)

    def _frame(
        self, index: int, stamp_ns: int, reel: Reel, part: Any, depth: BitDepth
    ) -> Frame | Skipped:
        try:
            picture = reel.picture(part) if isinstance(part, Entry) else part
            image = upright_bgr(picture, depth)
        except FrameError as error:
            return self._skipped(index, str(error))
        return Frame(
            image,
            self.camera,
            index,
            frame_name(self.camera, index),
            stamp_ns,
            self.topic,
            f"{self.topic.split('/')[1]}_optical",
            str(self.path),
            self.view,
            self.timebase,
            is_smeared(picture),
        )

    def _shots(self, skipping: bool) -> Iterator[Shot | Skipped]:
        depth, source, index = BitDepth(), str(self.path), -1
        with open_video(self.path) as container:
            streams = camera_streams(container)
            stream = streams[self._stream]
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            log, clock = PacketLog(container, stream), Clock(container, stream, streams)
            reel = Reel(stream.codec_context)
            parts = (
                reel.entries(log.follow(container))
                if skipping and can_skip(container, stream)
                else self._pictures(container, stream, log)
            )
            for place, part in enumerate(parts):
                index = reel.early + place
                if isinstance(part, tuple):
                    yield self._skipped(index, *part)
                    continue
                stamp_ns = clock.stamp(part)
                if not (isinstance(part, Entry) and part.needs_earlier_group):
                    load = partial(self._frame, index, stamp_ns, reel, part, depth)
                    yield Shot(self.camera, index, stamp_ns, load)
            missing = log.missing(clock.start) or ([] if index >= 0 else [("holds no frames", 0)])
            if damaged := len(reel.damaged):
                missing.append((f"at least {damaged} frames are damaged", damaged))
            for reason, frames in missing:
                yield Skipped(self.camera, f"{self._label}: {reason}", source, frames)

    def shots(self) -> Iterator[Shot | Skipped]:
        """Yield the frames undecoded. Damage inside a frame shows only if it is ever decoded."""
        return self._shots(skipping=True)

    def __iter__(self) -> Iterator[Frame | Skipped]:
        return loaded(self._shots(skipping=False))


def upright_bgr(picture: Any, depth: BitDepth) -> Array:
    """Convert a decoded picture, and turn it as its metadata says."""
    if picture.format.name.startswith("gray16") and not picture.is_corrupt:
        image = cv2.cvtColor(depth.to_bytes(picture.to_ndarray()), cv2.COLOR_GRAY2BGR)
    else:
        image = video_frame_to_bgr(picture)
    return np.ascontiguousarray(turn_image(image, -round(picture.rotation / 90)))


class VideoWriter:
    """Writes H.264 at the size of the first image, each image at its own time."""

    _TICK = Fraction(1, 1000)
    _LONGEST_PAUSE = 2000
    _LONGEST_SIDE = 16384  # the encoder's limit

    def __init__(self, container: Any, quality: int, quick: bool) -> None:
        self._container = container
        options = (_QUICK if quick else {"preset": "veryfast"}) | {"crf": str(quality)}
        self._stream = container.add_stream("h264", DEFAULT_RATE, options)
        self._stream.codec_context.time_base = self._TICK
        self._stamp_ms: int | None = None
        self._ticks = 0

    def write(self, image: Array, stamp_ns: int) -> None:
        """Append a BGR image. After a stamp that stalls or jumps, time goes on evenly."""
        codec, stamp_ms = self._stream.codec_context, round(stamp_ns / 1e6)
        if self._stamp_ms is None:
            # H.264 in 4:2:0, which every player takes, needs even sides.
            size = size_of(shrink(image, self._LONGEST_SIDE))
            codec.width, codec.height = (extent + extent % 2 for extent in size)
        else:
            pause = stamp_ms - self._stamp_ms
            self._ticks += pause if 0 < pause <= self._LONGEST_PAUSE else 1000 // DEFAULT_RATE
        self._stamp_ms = stamp_ms
        if size_of(image) != (codec.width, codec.height):
            image = resize_image(image, (codec.width, codec.height))
        picture = av.VideoFrame.from_ndarray(image, format="bgr24")
        picture.pts, picture.time_base = self._ticks, self._TICK
        self._container.mux(self._stream.encode(picture))

    def flush(self) -> None:
        """Write what the encoder still holds."""
        self._container.mux(self._stream.encode())


@contextmanager
def write_video(path: Path, quality: int = 23, quick: bool = False) -> Iterator[VideoWriter]:
    """Write a video that appears at `path` only when it is whole.

    A `quick` one takes a third of the time, and up to twice the space.
    """
    make_private_folder(path.parent)
    with atomic_path(path.absolute()) as scratch, av.open(str(scratch), "w") as container:
        writer = VideoWriter(container, quality, quick)
        yield writer
        writer.flush()
