"""`lucc embed`."""

import argparse
import logging
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.cli.footage import Progress
from lucc_perception.cli.options import Commands, add_settings, read_settings
from lucc_perception.errors import LuccError
from lucc_perception.files import atomic_path, make_private_folder
from lucc_perception.frames.discovery import Discovery
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.sources import ImageSource
from lucc_perception.reid.embedder import Embedder
from lucc_perception.settings import EngineSettings

logger = logging.getLogger(__name__)


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("embed", help="embeddings, orientations and keypoints of crops")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="vehicle crops")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.npz")
    add_settings(parser, EngineSettings)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    discovery = Discovery([options.folder])
    paths = [path for path in discovery.found if isinstance(path, Path)]
    for item in discovery.left_out:
        logger.info("left out %s", item.reason)
    if others := len(discovery.found) - len(paths):
        logger.info("left out %d videos or bags; `lucc reid` takes those", others)
    if not paths:
        raise LuccError(f"{options.folder}: holds no images")
    if options.out.is_dir():
        raise LuccError(f"{options.out}: is a folder; --out names the .npz file")
    progress = Progress(
        (
            item
            for path in paths
            for item in ImageSource(path, os.path.relpath(path, options.folder))
        ),
        len(paths),
    )
    names = []

    def crops() -> Iterator[Array]:
        for item in progress:
            if isinstance(item, Frame):
                names.append(item.name)
                yield item.image

    make_private_folder(options.out.parent)
    with atomic_path(options.out) as scratch, scratch.open("wb") as file:
        with closing(Embedder(read_settings(options, EngineSettings))) as embedder:
            found = embedder.embed(crops())
        np.savez(
            file,
            names=np.array(names),
            embeddings=np.stack([one.embedding for one in found]),
            orientations=np.array([one.orientation for one in found]),
            keypoints=np.stack([one.keypoints for one in found]),
        )
    logger.info("%d crops in %s; %d skipped", len(names), options.out, progress.skipped)
