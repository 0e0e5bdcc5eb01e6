"""`lucc benchmark`."""

import argparse
import json

from lucc_perception.cli.options import Commands, positive
from lucc_perception.evaluation.gallery_speed import time_gallery


def add_command(commands: Commands) -> None:
    """Register the command."""
    parent = commands.add_parser("benchmark", help="time a part of the product on this machine")
    parts = parent.add_subparsers(required=True, metavar="PART")
    parser = parts.add_parser("gallery", help="search time and memory by the number of embeddings")
    parser.add_argument("sizes", nargs="*", type=positive, default=[10_000, 100_000, 1_000_000])
    parser.set_defaults(run=_gallery)


def _gallery(options: argparse.Namespace) -> None:
    time_gallery(1)  # so that loading FAISS does not count towards the first size
    for size in options.sizes:
        print(json.dumps(time_gallery(size)), flush=True)
