"""`lucc convert`."""

import argparse
import logging
from pathlib import Path

from lucc_perception.cli.options import Commands
from lucc_perception.datasets.photo_pool import write_known_things, write_pool
from lucc_perception.datasets.yolo_streets import convert_streets

logger = logging.getLogger(__name__)


def add_command(commands: Commands) -> None:
    """Register the command."""
    group = commands.add_parser(
        "convert", help="put public data in the layouts that training reads"
    )
    kinds = group.add_subparsers(required=True, metavar="KIND")
    parser = kinds.add_parser("streets", help="a YOLO copy of Cityscapes")
    parser.add_argument("source", type=Path, metavar="FOLDER", help="the one that has data.yaml")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--without", type=Path, metavar="FILE", help="names of photos to leave out")
    parser.set_defaults(run=_streets)

    parser = kinds.add_parser("photos", help="the objects, vehicles and roads of docs/models.md")
    parser.add_argument("source", type=Path, metavar="FOLDER", help="the one that holds them all")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.set_defaults(run=_photos)


def _streets(options: argparse.Namespace) -> None:
    left_out = options.without.read_text("utf-8-sig").split() if options.without else ()
    logger.info("%d photos written", convert_streets(options.source, options.out, left_out))


def _photos(options: argparse.Namespace) -> None:
    logger.info("%d training photos written", write_pool(options.source, options.out))
    write_known_things(options.source, options.out)
