"""The entry point of `lucc`."""

import argparse
import importlib
import logging
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

from tqdm import tqdm

from lucc_perception.errors import LuccError

INTERRUPTED = 130
COMMANDS = (
    *("anomaly", "calibrate", "reid", "embed", "gallery", "play", "demo"),
    *("render", "compose", "benchmark", "doctor", "build"),
)
GROUPS = (
    ("train", "STAGE", "train a stage on your own data"),
    ("evaluate", "TASK", "score the weights on a labelled data set"),
)


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(f"lucc: {record.getMessage()}", file=sys.stderr)


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"lucc_perception.cli.{name}")


def make_parser(wanted: str = "") -> argparse.ArgumentParser:
    """Each command sets `run`. Where `wanted` is one, the others are not even imported."""
    parser = argparse.ArgumentParser("lucc", description="Perception for ROS 2 cameras.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    if wanted in COMMANDS:
        _module(wanted).add_command(commands)
        return parser
    for name in COMMANDS:
        _module(name).add_command(commands)
    for name, metavar, text in GROUPS:
        members = commands.add_parser(name, help=text).add_subparsers(
            required=True, metavar=metavar
        )
        for subject in ("anomaly", "vehicles"):
            _module(f"{name}_{subject}").add_commands(members)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    words = sys.argv[1:] if arguments is None else arguments
    options = make_parser(*words[:1]).parse_args(words)
    logger, handler = logging.getLogger("lucc_perception"), _AboveProgressBar()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    # As an exception, termination removes half-written files like Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.run(options) or 0)
    except (LuccError, OSError) as error:
        logger.error("error: %s", error)
    except ModuleNotFoundError as error:
        logger.error("error: this command needs %s; see docs/install.md for the extras", error.name)
    except KeyboardInterrupt:
        logger.error("interrupted")
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)
        logger.removeHandler(handler)
    return 1
