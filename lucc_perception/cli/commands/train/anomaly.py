"""`lucc train` for SynBoost's stages."""

import argparse
from pathlib import Path

from lucc_perception.cli.options import Commands, positive
from lucc_perception.cli.training_options import add_training_options, output_store, weights_folder
from lucc_perception.model_store import PLAIN_DISSIMILARITY

EPOCHS = {"segmentation": 5.0, "synthesis": 1.0, "dissimilarity": 4.5}
PLAIN_EPOCHS = 1.6


def add_commands(stages: Commands) -> None:
    """Register a command for each stage, and `anomaly` for all three."""
    commands = {"anomaly": list(EPOCHS)} | {stage: [stage] for stage in EPOCHS}
    for name, chosen in (commands | {PLAIN_DISSIMILARITY: ["dissimilarity"]}).items():
        plain = name == PLAIN_DISSIMILARITY
        about = f"SynBoost: {', '.join(chosen)}" + " for --segmenter" * plain
        parser = stages.add_parser(name, help=about)
        parser.add_argument("--cityscapes", type=Path, required=True, metavar="FOLDER")
        parser.add_argument("--coco", type=Path, required=True, metavar="FOLDER")
        parser.add_argument("--samples", type=positive, default=6000, help="crops, of 3 MB each")
        parser.add_argument(
            "--encoder",
            default="timm/mobilenetv3_large_100.ra_in1k",
            help="the frozen network that compares the image with its redrawing",
        )
        parser.add_argument(
            "--without",
            choices=("synthesis", "uncertainty"),
            help="for an ablation, keep the drawn image or the three maps from the last stage",
        )
        if name == "dissimilarity":
            parser.add_argument(
                "--start-from",
                type=weights_folder,
                metavar="DIR",
                help="refine these weights, gently",
            )
        add_training_options(parser)
        parser.set_defaults(run=_run, stages=chosen, start_from=None, plain=plain)


def _run(options: argparse.Namespace) -> None:
    from lucc_perception.training.anomaly.plain import PlainTrainer  # noqa: PLC0415 (torch)
    from lucc_perception.training.anomaly.stages import AnomalyTrainer  # noqa: PLC0415

    with output_store(options) as (store, work):
        trainer = (PlainTrainer if options.plain else AnomalyTrainer)(
            options.cityscapes.resolve(),
            options.coco.resolve(),
            store,
            work,
            options.samples,
            options.seed,
            options.backbone,
            options.encoder,
            options.without,
            options.start_from,
        )
        for stage in options.stages:
            getattr(trainer, stage)(
                options.epochs or (PLAIN_EPOCHS if options.plain else EPOCHS[stage])
            )
