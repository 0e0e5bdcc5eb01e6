"""`lucc train visibility`."""

import argparse
from pathlib import Path

from lucc_perception.cli.options import Commands, positive
from lucc_perception.cli.training_options import add_training_options, output_store, weights_folder
from lucc_perception.datasets.cityscapes import list_cityscapes
from lucc_perception.frames.images import list_images

_EPOCHS = 18


def add_commands(stages: Commands) -> None:
    """Register the command."""
    parser = stages.add_parser("visibility", help="where the road is seen well enough to be free")
    parser.add_argument("--cityscapes", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--photos", type=Path, metavar="FOLDER", help="more clear, sharp photos")
    parser.add_argument("--samples", type=positive, default=4000, help="crops, of 1 MB each")
    parser.add_argument(
        "--start-from", type=weights_folder, metavar="DIR", help="refine these weights"
    )
    add_training_options(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    from lucc_perception.training.anomaly import visibility  # noqa: PLC0415 (imports torch)

    photos = list_images(options.photos) if options.photos else []
    scenes = visibility.HiddenScenes(list_cityscapes(options.cityscapes, "train"), photos)
    with output_store(options) as (store, work):
        visibility.train_visibility(
            scenes,
            store,
            work,
            samples=options.samples,
            epochs=options.epochs or _EPOCHS,
            seed=options.seed,
            start_from=options.start_from,
        )
