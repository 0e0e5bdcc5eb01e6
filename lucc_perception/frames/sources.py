"""Opening whatever a user names: images, folders of images, videos and bags."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from lucc_perception.errors import FrameError, LuccError
from lucc_perception.frames.bag_storage import storage_files
from lucc_perception.frames.bags import BagSource
from lucc_perception.frames.frame import Frame, Skipped
from lucc_perception.frames.images import IMAGE_SUFFIXES, list_images, read_image
from lucc_perception.frames.videos import VideoSource


class Source(Protocol):
    """Frames in order, with a `Skipped` for each part that is broken."""

    total: int  # 0 if unknown
    names: dict[str, str]  # what a user may call each camera -> its `Frame.camera`

    def __iter__(self) -> Iterator[Frame | Skipped]: ...


class ImageSource:
    """One photo, which belongs to no sequence."""

    total = 1

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
        self.names: dict[str, str] = {}

    def __iter__(self) -> Iterator[Frame | Skipped]:
        try:
            yield Frame(read_image(self._path), "", 0, self._name)
        except FrameError as error:
            yield Skipped(self._name, str(error))


def unique_names(paths: Sequence[Path]) -> list[str]:
    """Name each path by its stem; where stems clash, by its file name, then with its folder."""
    names = [path.absolute().stem for path in paths]
    for longer in (
        [path.absolute().name for path in paths],
        [f"{path.absolute().parent.name}_{path.absolute().name}" for path in paths],
        [f"{number}_{path.absolute().name}" for number, path in enumerate(paths, 1)],
    ):
        # Some disks take A.png and a.png for one file.
        uses = Counter(name.casefold() for name in names)
        names = [
            new if uses[old.casefold()] > 1 else old for old, new in zip(names, longer, strict=True)
        ]
    return names


def in_time_order(sources: Sequence[Source]) -> Iterator[Frame | Skipped]:
    """Interleave sources as if they had been recorded together."""
    return heapq.merge(*sources, key=lambda item: getattr(item, "stamp_ns", None) or 0)


def open_sources(inputs: Sequence[Path], topics: Sequence[str] = ()) -> list[Source]:
    """Check every input before any work starts. `topics` picks the cameras of bags."""
    paths: list[Path] = []
    for path in inputs:
        if not path.exists():
            raise LuccError(f"{path}: no such file or folder")
        found = list_images(path) if path.is_dir() and not storage_files(path) else [path]
        if not found:
            raise LuccError(f"{path}: holds no images and is not a bag")
        paths += found
    sources: list[Source] = []
    for path, name in zip(paths, unique_names(paths), strict=True):
        if storage_files(path):
            sources.append(BagSource(path, topics, f"{name}_" if len(paths) > 1 else ""))
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            sources.append(ImageSource(path, name))
        else:
            sources.append(VideoSource(path, name))
    return sources
