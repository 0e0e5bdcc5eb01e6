"""The entry point of `lucc`."""

import argparse
import logging
import signal
import sys
from collections.abc import Sequence

from tqdm import tqdm

from lucc_perception.cli import (
    anomaly,
    benchmark,
    build,
    calibrate,
    compose,
    demo,
    doctor,
    embed,
    evaluate_anomaly,
    evaluate_vehicles,
    gallery,
    play,
    reid,
    render,
    train_anomaly,
    train_vehicles,
)
from lucc_perception.errors import LuccError

INTERRUPTED = 130


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(f"lucc: {record.getMessage()}", file=sys.stderr)


def make_parser() -> argparse.ArgumentParser:
    """Each command sets `run`, and imports its heavy libraries only there."""
    parser = argparse.ArgumentParser("lucc", description="Perception for ROS 2 cameras.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    anomaly.add_command(commands)
    calibrate.add_command(commands)
    reid.add_command(commands)
    embed.add_command(commands)
    gallery.add_command(commands)
    play.add_command(commands)
    demo.add_command(commands)
    render.add_command(commands)
    compose.add_command(commands)
    benchmark.add_command(commands)
    doctor.add_command(commands)
    build.add_command(commands)
    train = commands.add_parser("train", help="train a stage on your own data")
    stages = train.add_subparsers(required=True, metavar="STAGE")
    train_anomaly.add_commands(stages)
    train_vehicles.add_commands(stages)
    evaluate = commands.add_parser("evaluate", help="score the weights on a labelled data set")
    tasks = evaluate.add_subparsers(required=True, metavar="TASK")
    evaluate_anomaly.add_commands(tasks)
    evaluate_vehicles.add_commands(tasks)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    options = make_parser().parse_args(arguments)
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
