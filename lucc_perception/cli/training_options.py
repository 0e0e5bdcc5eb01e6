"""Options that the commands for training and its data share."""

import argparse
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lucc_perception.model_store import ModelStore
from lucc_perception.training.drafts import drafted


def seed(text: str) -> int:
    """Parse what both NumPy and torch take as a seed."""
    if not 0 <= int(text) < 2**63:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to 2^63 - 1")
    return int(text)


def epochs(text: str) -> float:
    """Parse a number of passes, which need not be whole."""
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
    return float(text)


def weights_folder(text: str) -> ModelStore:
    """Refuse a mistyped folder, in which some stages would fall back on the shipped weights."""
    if not any(Path(text).glob("*.safetensors")):
        raise argparse.ArgumentTypeError(f"{text} is no folder of weights")
    return ModelStore(Path(text))


def add_training_options(parser: argparse.ArgumentParser) -> None:
    """Add those of every stage to its parser."""
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the weights")
    parser.add_argument("--work", type=Path, metavar="DIR", help="caches, checkpoints (OUT/work)")
    parser.add_argument("--epochs", type=epochs, help="passes over the samples")
    parser.add_argument("--seed", type=seed, default=0)
    parser.add_argument(
        "--backbone",
        default="timm/vit_small_patch14_dinov2.lvd142m",
        help="the frozen transformer, with 14 pixel patches",
    )
    parser.add_argument("--backbones", type=Path, metavar="DIR", help="instead of Hugging Face")


@contextmanager
def output_store(options: argparse.Namespace) -> Iterator[tuple[ModelStore, Path]]:
    """Yield the store to train into and the work folder. `--out` changes only on success.

    Stages that it lacks start as copies of the shipped ones, so that it is always complete.
    """
    out = ModelStore(options.out, options.backbones)
    with drafted(out, out, ModelStore()) as store:
        yield store, options.work or options.out / "work"
