"""`lucc compose`."""

import argparse
from pathlib import Path

from lucc_perception.cli.options import Commands, positive
from lucc_perception.cli.training_options import seed
from lucc_perception.errors import LuccError


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("compose", help="paste held-out objects into held-out cities")
    parser.add_argument("--cityscapes", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--coco", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--streets", type=positive, default=100, help="photos in plain light")
    parser.add_argument("--each", type=positive, default=12, help="photos of each condition")
    parser.add_argument("--seed", type=seed, default=0)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    from lucc_perception.datasets.held_out_sets import HeldOutSets  # noqa: PLC0415

    if any(options.out.glob("*")):
        raise LuccError(f"{options.out}: is not empty, and old photos would mix with the new")
    sets = HeldOutSets(options.cityscapes, options.coco, options.seed)
    sets.write(options.out, options.streets, options.each)
