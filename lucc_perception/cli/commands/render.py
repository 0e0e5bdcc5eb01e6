"""`lucc render`."""

import argparse
from pathlib import Path

from lucc_perception.cli.options import Commands, positive
from lucc_perception.cli.training_options import seed
from lucc_perception.errors import LuccError
from lucc_perception.files import make_private_folder


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser(
        "render", help="render a street with several cameras and its truth"
    )
    parser.add_argument("bodies", type=Path, metavar="FOLDER", help="vehicle bodies (GLB)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--cameras", type=positive, default=4)
    parser.add_argument("--vehicles", type=positive, default=30)
    parser.add_argument("--rate", type=positive, default=5, help="frames a second")
    parser.add_argument("--dash", action="store_true", help="one camera drives up to an obstacle")
    parser.add_argument("--seed", type=seed, default=0)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    from lucc_perception.datasets.rendering.street import MAX_VEHICLES, Street  # noqa: PLC0415
    from lucc_perception.datasets.rendering.street_files import write_street  # noqa: PLC0415

    if options.vehicles > MAX_VEHICLES:
        raise LuccError(f"a street takes at most {MAX_VEHICLES} vehicles")
    street = Street(
        options.bodies, options.seed, options.cameras, options.vehicles, options.dash, (800, 448)
    )
    names = ["dash"] * options.dash + [
        f"pole{n + 1}" for n in range(options.cameras - options.dash)
    ]
    make_private_folder(options.out)
    write_street(street, names, options.rate, options.out)
