"""Opening whatever a user names: images, videos, bags, and folders of them."""

import heapq
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

import av
import cv2

from lucc_perception.arrays import Array
from lucc_perception.errors import FrameError, LuccError
from lucc_perception.frames.bags import GROUND_FRAME, BagSource
from lucc_perception.frames.bit_depth import BitDepth
from lucc_perception.frames.discovery import Discovery, Video
from lucc_perception.frames.frame import Frame, Shot, Skipped, check_size
from lucc_perception.frames.images import IMAGE_SUFFIXES, count_pages, read_image
from lucc_perception.frames.names import Names, unique_names
from lucc_perception.frames.recordings import Recording
from lucc_perception.frames.topics import absolute, ros_name
from lucc_perception.frames.videos import VideoSource, open_video, upright_bgr

logger = logging.getLogger(__name__)

_NAMED = 20  # stray files that are logged; the run's record lists them all


class Source(Protocol):
    """Frames in order, with a `Skipped` for each part that gives none. It can be read again."""

    path: Path
    total: int  # 0 if unknown
    names: dict[str, str]  # what a user may call each camera -> its `Frame.camera`

    def __iter__(self) -> Iterator[Frame | Skipped]: ...


class ShotSource(Source, Protocol):
    """A source that also serves a reader who wants few of its frames."""

    def shots(self) -> Iterator[Shot | Skipped]:
        """Yield the frames, decoded as little as can be."""


class Sources(list[Source]):
    """The opened inputs, and in `left_out` what else is there but holds no footage to read."""

    left_out: Sequence[Skipped] = ()


class ImageSource:
    """One photo, which belongs to no sequence."""

    total = 1

    def __init__(self, path: Path, name: str) -> None:
        self.path, self._name = path, name
        self.names: dict[str, str] = {}

    def _read(self) -> Array:
        if self.path.suffix.lower() in (".heic", ".heif"):
            raise FrameError(f"{self.path}: HEIC cannot be read; convert it to JPEG")
        if self.path.suffix.lower() in IMAGE_SUFFIXES:
            pixels = read_image(self.path, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            return BitDepth().to_bytes(pixels)
        with open_video(self.path) as container:
            try:
                if (codec := container.streams.video[0].codec_context) is None:
                    raise FrameError("its codec is unknown")
                check_size(codec.width, codec.height)
                return upright_bgr(next(container.decode(video=0)), BitDepth())
            except (av.FFmpegError, FrameError, StopIteration) as error:
                raise FrameError(f"{self.path}: the image is damaged or too large") from error

    def __iter__(self) -> Iterator[Frame | Skipped]:
        source = str(self.path)
        try:
            yield Frame(self._read(), "", 0, self._name, source=source)
        except LuccError as error:
            yield Skipped(self._name, str(error), source, 1)
            return
        if (pages := count_pages(self.path)) > 1:
            reason = f"{source}: only the first of its {pages} pictures is read"
            yield Skipped(self._name, reason, source, pages - 1)

    def shots(self) -> Iterator[Shot | Skipped]:
        """Yield the photo."""
        for one in self:
            yield one if isinstance(one, Skipped) else Shot("", 0, None, partial(replace, one))


class LostSource:
    """Footage that cannot be opened. It gives only the reason."""

    total = 0

    def __init__(self, skipped: Skipped) -> None:
        self.path, self._skipped = Path(skipped.source), skipped
        self.names: dict[str, str] = {}

    def __iter__(self) -> Iterator[Frame | Skipped]:
        yield self._skipped

    def shots(self) -> Iterator[Shot | Skipped]:
        """Yield the reason."""
        yield self._skipped


def in_time_order(sources: Sequence[Source]) -> Iterator[Frame | Skipped]:
    """Interleave sources as if they had been recorded together."""
    return heapq.merge(*sources, key=lambda item: getattr(item, "stamp_ns", None) or 0)


class _Opener:
    """Opens what was found, giving each camera a name and a topic of its own."""

    def __init__(self, inputs: Sequence[Path], topics: Sequence[str], ground_frame: str) -> None:
        self._inputs, self._topics, self._ground_frame = inputs, topics, ground_frame
        self._cameras, self._ros_names = Names(), Names()

    def _lost(self, path: Path, name: str, error: LuccError) -> ShotSource:
        if path in self._inputs:
            raise error
        return LostSource(Skipped(name, str(error), str(path)))

    def _stream(self, video: Video, camera: str, stream: int) -> ShotSource:
        topic = f"/{self._ros_names.claim(ros_name(camera))}/image_raw"
        try:
            return VideoSource(video.path, camera, stream, topic)
        except LuccError as error:
            if video.streams > 1:
                return LostSource(Skipped(camera, str(error), str(video.path)))
            return self._lost(video.path, camera, error)

    def _bag(self, bag: Recording, name: str, alone: bool) -> ShotSource:
        try:
            return BagSource(
                bag, self._topics, "" if alone else f"{name}_", self._ground_frame, self._cameras
            )
        except LuccError as error:
            return self._lost(bag.path, name, error)

    def open(self, found: Sequence[Path | Video | Recording]) -> list[ShotSource]:
        footage = {place: one for place, one in enumerate(found) if not isinstance(one, Path)}
        names = dict(
            zip(footage, unique_names([one.path for one in footage.values()]), strict=True)
        )
        # A video's own name comes before those derived for second streams and bags' cameras.
        names |= {
            at: self._cameras.claim(names[at]) for at in footage if isinstance(found[at], Video)
        }
        opened: dict[int, list[ShotSource]] = {}
        for place, one in footage.items():
            name = names[place]
            if isinstance(one, Video):
                others = (self._cameras.claim(f"{name}_{n + 1}") for n in range(1, one.streams))
                opened[place] = [
                    self._stream(one, camera, n) for n, camera in enumerate([name, *others])
                ]
            else:
                opened[place] = [self._bag(one, name, len(footage) == len(self._inputs) == 1)]
        photos = {place: one for place, one in enumerate(found) if isinstance(one, Path)}
        taken = Names()
        for (place, path), name in zip(
            photos.items(), unique_names(list(photos.values())), strict=True
        ):
            like_a_frame = re.fullmatch(r"(.*)_\d{6,}", name)
            clashes = like_a_frame and like_a_frame[1] in self._cameras
            opened[place] = [ImageSource(path, taken.claim(f"{name}_photo" if clashes else name))]
        return [source for place in sorted(opened) for source in opened[place]]


def open_alone(
    found: Path | Video | Recording, topics: Sequence[str] = (), ground_frame: str = GROUND_FRAME
) -> list[ShotSource]:
    """Open one thing that `Discovery` found, with names that no other input affects."""
    return _Opener([found if isinstance(found, Path) else found.path], topics, ground_frame).open(
        [found]
    )


def _check_topics(sources: Sequence[Source], topics: Sequence[str]) -> None:
    """Refuse a `--topic` that no bag has, and input that is only bags without cameras."""
    bags = [source for source in sources if isinstance(source, BagSource)]
    read = {topic for bag in bags for topic in bag.topics}
    missing = [topic for topic in map(absolute, topics) if topic not in read]
    if bags and (missing or (not read and len(bags) == len(sources))):
        present = ", ".join(dict.fromkeys(topic for bag in bags for topic in bag.kinds))
        reasons = "" if missing else "".join(f"; {item.reason}" for item in bags[0].left_out[:1])
        raise LuccError(
            f"{bags[0].path}: no camera images{' on ' + missing[0] if missing else ''}; "
            f"its image topics are: {present or 'none'}{reasons}"
        )


def open_sources(
    inputs: Sequence[Path], topics: Sequence[str] = (), ground_frame: str = GROUND_FRAME
) -> Sources:
    """Check every input before any work starts, and log what is left out.

    Args:
        inputs: Files and folders.
        topics: The cameras of bags; by default all.
        ground_frame: The frame in a bag's TF whose plane z = 0 is the ground.

    """
    discovery = Discovery(inputs)
    opened = _Opener(inputs, topics, ground_frame).open(discovery.found)
    _check_topics(opened, topics)
    sources, unread = Sources(), []
    for source in opened:
        if isinstance(source, BagSource):
            unread += source.left_out
            if not source.topics:
                path = str(source.path)
                unread.append(
                    Skipped(source.path.name, f"{path}: no camera images", path, lost=False)
                )
                continue
        sources.append(source)
    sources += [LostSource(item) for item in discovery.left_out if item.lost]
    stray = [item for item in discovery.left_out if not item.lost]
    sources.left_out = unread + stray
    for item in unread + stray[:_NAMED]:
        logger.info("left out %s", item.reason)
    if len(stray) > _NAMED:
        logger.info("left out %d more files", len(stray) - _NAMED)
    return sources
