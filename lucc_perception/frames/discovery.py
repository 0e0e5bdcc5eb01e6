"""Finding the photos, videos and bags in what a user names, and listing the rest."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av

from lucc_perception.errors import LuccError
from lucc_perception.files import earlier_results
from lucc_perception.frames.bag_storage import storage_files
from lucc_perception.frames.calibration_files import calibration_beside
from lucc_perception.frames.frame import Skipped
from lucc_perception.frames.images import IMAGE_SUFFIXES
from lucc_perception.frames.recordings import METADATA, Recording, recordings_in
from lucc_perception.frames.videos import camera_streams, open_video

# A file with one of these suffixes that cannot be read is lost footage; any other is a stray file.
_FOOTAGE_SUFFIXES = IMAGE_SUFFIXES | {
    *(".264", ".265", ".3gp", ".active", ".asf", ".avi", ".bag", ".dav", ".db3", ".flv", ".gif"),
    *(".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mcap", ".mjpeg", ".mjpg", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".svo", ".svo2", ".ts", ".webm", ".wmv"),
}
# Not searched in a folder: FFmpeg would find the pictures inside documents and archives.
_STRAY_SUFFIXES = {
    *(".csv", ".db", ".doc", ".docx", ".html", ".ico", ".json", ".jsonl", ".npy", ".npz", ".odt"),
    *(".pdf", ".pptx", ".tar", ".txt", ".xlsx", ".xml", ".yaml", ".zip"),
}
_TEXT_FORMATS = ("tty", "bin", "adf", "idf", "xbin", "svg_pipe")  # FFmpeg draws these as video
_PLAYLISTS = ("hls", "concat", "dash")
_URL = re.compile(r"[a-z][a-z0-9+]+:/", re.IGNORECASE)  # `Path` keeps one of the two slashes


class Video(NamedTuple):
    """A video file, and how many cameras it holds."""

    path: Path
    streams: int


class Discovery:
    """Sorts inputs by kind. A named input that cannot be read raises; one in a folder is listed.

    Args:
        inputs: Files and folders.
        go_on: List a named input that cannot be read too, if it exists.

    Attributes:
        found: Each photo's path, `Video` and `Recording`, in order.
        left_out: What else there is, with the reason.

    """

    def __init__(self, inputs: Sequence[Path], go_on: bool = False) -> None:
        self.found: list[Path | Video | Recording] = []
        self.left_out: list[Skipped] = []
        self._visited: set[Path] = set()
        for path in inputs:
            listed = len(self.left_out)
            try:
                self._add_input(path.parent if path.name == METADATA else path)
            except LuccError as error:
                if not go_on or not os.path.lexists(path):
                    raise
                if not any(item.lost for item in self.left_out[listed:]):
                    self._leave_out(path, str(error), _is_lost(path, error))

    def _leave_out(self, path: Path, reason: str, lost: bool = False) -> None:
        reason = reason if reason.startswith(str(path)) else f"{path}: {reason}"
        self.left_out.append(Skipped(path.name, reason, str(path), lost=lost))

    def _add_input(self, path: Path) -> None:
        if path.is_dir():
            before, listed, seen = (
                len(self.found),
                len(self.left_out),
                path.resolve() in self._visited,
            )
            self._add_folder(path, set())
            if len(self.found) == before and not seen:
                lost = (item.reason for item in self.left_out[listed:] if item.lost)
                raise LuccError(next(lost, f"{path}: holds no images or videos, and is not a bag"))
        elif path.is_file():
            self.found.append(
                Recording(path, [path]) if storage_files(path) else self._identify(path)
            )
        elif _URL.match(str(path)) or str(path).startswith("/dev/video"):
            # Not the address itself, which may hold a password.
            raise LuccError(
                f"{path.parts[0] + '//…' if path.parts[0] != '/' else path}: only files are read; "
                "publish a live camera with a ROS camera driver, such as gscam or usb_cam, and run "
                "the nodes on its topic"
            )
        else:
            raise LuccError(
                f"{path}: {'not a file' if path.exists() else 'no such file or folder'}"
            )

    def _add_folder(self, folder: Path, results: set[Path]) -> None:
        if folder.resolve() in self._visited:
            self._leave_out(folder, "a folder that is read already")
            return
        self._visited.add(folder.resolve())
        try:
            entries, bags = sorted(folder.iterdir()), recordings_in(folder)
        except (OSError, LuccError) as error:
            self._leave_out(folder, getattr(error, "strerror", None) or str(error), lost=True)
            return
        if own := earlier_results(folder):
            self._leave_out(folder, "the results of an earlier run in it are not read")
            results = results | own
        self.found += bags
        used = {folder / METADATA} if bags else set()
        used |= {twin for bag in bags for f in bag.files for twin in (f, Path(f"{f}.zstd"))}
        listed = len(self.left_out)
        folders = []
        for path in entries:
            if path in used or path in results:
                continue
            if path.name.startswith("."):
                self._leave_out(path, "hidden")
            elif os.path.isdir(path):  # noqa: PTH112 (never raises)
                folders.append(path)
            else:
                used |= self._add_file(path)
        self.left_out[listed:] = [
            item for item in self.left_out[listed:] if Path(item.source) not in used
        ]
        # Links last, so that a folder is read under its own name.
        for path in sorted(folders, key=Path.is_symlink):
            self._add_folder(path, results)

    def _add_file(self, path: Path) -> set[Path]:
        """Add a folder's file, and return the calibration files that go with it."""
        try:
            if not os.path.isfile(path):  # noqa: PTH113 (never raises)
                raise LuccError("a broken link" if path.is_symlink() else "not a file")
            found = self._identify(path, in_folder=True)
        except LuccError as error:
            footage = path.suffix.lower() in _FOOTAGE_SUFFIXES
            reason = str(error) if footage else "not an image, a video or a bag"
            self._leave_out(path, reason, _is_lost(path, error))
            return set()
        self.found.append(found)
        streams = found.streams if isinstance(found, Video) else 0
        return {file for stream in range(streams) if (file := calibration_beside(path, stream))}

    def _identify(self, path: Path, in_folder: bool = False) -> Path | Video:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return path
        not_footage = _NoFootageError(f"{path}: not an image, a video or a bag")
        if in_folder and path.suffix.lower() in _STRAY_SUFFIXES:
            raise not_footage
        with open_video(path) as container:
            kind, streams = container.format.name, camera_streams(container)
            if not streams or kind in _TEXT_FORMATS or (in_folder and kind in _PLAYLISTS):
                raise not_footage
            # FFmpeg goes by the suffix alone for some, such as a point cloud's `.pcd`.
            sized = any(stream.codec_context and stream.codec_context.width for stream in streams)
            if not sized and path.suffix.lower() not in _FOOTAGE_SUFFIXES:
                raise not_footage
            if len(streams) < len(container.streams.video):
                self._leave_out(path, "its cover art is not read")
            if kind in ("image2", "gif", "apng") or kind.endswith("_pipe"):
                with suppress(av.FFmpegError):
                    if sum(packet.size > 0 for packet in islice(container.demux(), 2)) < 2:
                        return path
            return Video(path, len(streams))


class _NoFootageError(LuccError):
    """A file is whole, and holds something else, such as sound."""


def _is_lost(path: Path, error: LuccError) -> bool:
    return path.suffix.lower() in _FOOTAGE_SUFFIXES and not isinstance(error, _NoFootageError)
