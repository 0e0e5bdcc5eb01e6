"""Options that every `lucc train` stage has."""

import argparse
import shutil
from pathlib import Path

from lucc_perception.model_store import SHIPPED_WEIGHTS, ModelStore


def add_training_options(parser: argparse.ArgumentParser) -> None:
    """Add them to a stage's parser."""
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the weights")
    parser.add_argument("--work", type=Path, metavar="DIR", help="caches, checkpoints (OUT/work)")
    parser.add_argument("--epochs", type=float, help="passes over the samples")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--backbone",
        default="timm/vit_small_patch14_dinov2.lvd142m",
        help="the frozen transformer, with 14 pixel patches",
    )
    parser.add_argument("--backbones", type=Path, metavar="DIR", help="instead of Hugging Face")


def output_store(options: argparse.Namespace) -> tuple[ModelStore, Path]:
    """Return the store to train into and the work folder.

    Stages that it lacks start as copies of the shipped ones, so that it is always complete.
    """
    options.out.mkdir(parents=True, exist_ok=True)
    for shipped in SHIPPED_WEIGHTS.glob("*.safetensors"):
        if not (options.out / shipped.name).exists():
            shutil.copyfile(shipped, options.out / shipped.name)
    return ModelStore(options.out, options.backbones), options.work or options.out / "work"
