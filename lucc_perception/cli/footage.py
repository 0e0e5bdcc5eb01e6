"""What the commands that go through footage share: progress, broken frames, overlay files."""

import argparse
import logging
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from tqdm import tqdm

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.frames.frame import Frame, Skipped
from lucc_perception.frames.images import write_image
from lucc_perception.frames.sources import Source
from lucc_perception.frames.videos import VideoWriter, write_video
from lucc_perception.geometry.resizing import shrink

if TYPE_CHECKING:
    from lucc_perception.ros.messages.result_bag import ResultBag

logger = logging.getLogger(__name__)

Item = TypeVar("Item")

INCOMPLETE = 3  # the exit status when results were written but some input could not be read
_NAMED = 20  # after this many skipped frames, only new causes are logged
_LOG_FILE_SECONDS = 10.0
_LONGEST_JPEG_SIDE = 65500


class Progress(Generic[Item]):
    """Passes items on under a progress bar, and keeps account of what is left out.

    Attributes:
        frames: How many were good.
        skipped: How many parts of the footage are lost.
        left_out: Every `Skipped` that passed, lost or not.

    """

    def __init__(self, items: Iterable[Item | Skipped], total: int) -> None:
        self._items, self._total = items, total
        self.frames = self.skipped = 0
        self.left_out: list[Skipped] = []

    def __iter__(self) -> Iterator[Item | Skipped]:
        interval = 0.1 if sys.stderr.isatty() else _LOG_FILE_SECONDS
        unsaid: list[Skipped] = []
        reasons: Counter[str] = Counter()
        causes: set[tuple[str, str]] = set()
        for item in tqdm(
            self._items, total=self._total or None, unit="frame", mininterval=interval, delay=0.5
        ):
            if isinstance(item, Skipped):
                self.left_out.append(item)
                self.skipped += item.lost
                # One camera's thousand bad frames must not hide another's first.
                cause = (item.source, re.sub(r"frame \d+", "", item.reason))
                reasons[item.reason] += 1
                if reasons[item.reason] == 1 and (len(reasons) <= _NAMED or cause not in causes):
                    unsaid.append(item)
                causes.add(cause)
            else:
                self.frames += 1
            # Held back until a frame is good, so that wholly bad input gets one line.
            while self.frames and unsaid:
                logger.warning("skipped %s", unsaid.pop(0).reason)
            yield item
        if not self.frames:
            lost = [item.reason for item in self.left_out if item.lost]
            more = f" (and {len(lost) - 1} more)" if len(lost) > 1 else ""
            raise LuccError(lost[0] + more if lost else "the input holds no frames")

    def finish(self, out: Path | None = None) -> int:
        """Say how it went, and return the exit status."""
        lost = f"; INCOMPLETE: {self.skipped} could not be read" if self.skipped else ""
        done = "1 frame" if self.frames == 1 else f"{self.frames} frames"
        logger.info("%s done%s%s", done, lost, f"; results in {out}" if out else "")
        return INCOMPLETE if self.skipped else 0


class OverlayFiles(ExitStack):
    """A JPEG for each photo and a video for each camera."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._videos: dict[str, VideoWriter] = {}

    def write(self, frame: Frame, overlay: Array) -> None:
        """Add one frame's overlay."""
        if frame.stamp_ns is None:
            write_image(self._folder / f"{frame.name}.jpg", shrink(overlay, _LONGEST_JPEG_SIDE))
            return
        if frame.camera not in self._videos:
            video = write_video(self._folder / f"{frame.camera}.mp4", quick=True)
            self._videos[frame.camera] = self.enter_context(video)
        self._videos[frame.camera].write(overlay, frame.stamp_ns)


def camera_names(sources: Iterable[Source]) -> dict[str, str]:
    """Map what a user may call each camera to its name in the frames."""
    return {alias: name for source in sources for alias, name in source.names.items()}


def result_bag(
    options: argparse.Namespace, folder: Path
) -> AbstractContextManager["ResultBag | None"]:
    """Open `bag` in the staging `folder` if it was asked for. Only then is ROS needed."""
    if not options.bag:
        return nullcontext()
    if (options.out / "bag").exists():
        raise LuccError(f"{options.out / 'bag'}: exists already, and a bag is never overwritten")
    from lucc_perception.ros.messages.result_bag import write_result_bag  # noqa: PLC0415

    return write_result_bag(folder / "bag", overlays=not options.no_video)


def protect_inputs(inputs: Iterable[Path], out: Path, *folders: str) -> None:
    """Refuse to write results into a folder that inputs are read from."""
    written = {(out / folder).resolve() for folder in folders}
    for path in inputs:
        if written & {path.resolve(), path.resolve().parent}:
            raise LuccError(f"{path}: the results would overwrite it; choose another --out")
