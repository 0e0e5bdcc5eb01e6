"""`lucc calibrate`."""

import argparse
import itertools
import json
import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from lucc_perception.anomaly.false_alarms import FalseAlarms
from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.cli.footage import Progress, camera_names
from lucc_perception.cli.options import Commands, add_inputs, add_settings, read_settings
from lucc_perception.errors import LuccError
from lucc_perception.files import atomic_path, make_private_folder
from lucc_perception.frames.cameras import Cameras
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.sources import open_sources
from lucc_perception.overlap import read_ahead

logger = logging.getLogger(__name__)

DEFAULT_RATES = {"frames": 0.01, "pixels": 0.0001}


def share(text: str) -> float:
    """Parse 0.01 or 1%."""
    value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= value < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a share below 1, such as 0.01 or 1%")
    return value


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser(
        "calibrate", help="set the threshold from a drive with no obstacle"
    )
    add_inputs(parser, "images, videos or bags with nothing on the road")
    parser.add_argument(
        "--false-alarms",
        type=share,
        metavar="RATE",
        help="the wanted rate (default: 1%% of frames, or 0.01%% of pixels)",
    )
    parser.add_argument(
        "--of",
        choices=DEFAULT_RATES,
        default="frames",
        help="count frames with any masked pixel on the road, or the road's masked pixels",
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file to pass as params:=")
    add_settings(parser, AnomalySettings)
    parser.set_defaults(run=_run)


def _ignore_masks(cameras: Cameras, topics: Mapping[str, str]) -> list[str]:
    """Return the masks of the cameras that were seen as a node takes them, from any folder."""
    files = {
        topic: str(Path(mask.name).resolve()) if mask else None
        for name, topic in topics.items()
        for mask in [cameras.named(name).ignore_mask]
    }
    if len(set(files.values())) == 1:  # whatever the node's camera is called
        return list(filter(None, set(files.values())))
    return [f"{topic}={file}" if topic else file for topic, file in files.items() if file]


def _networks(settings: AnomalySettings) -> dict[str, Any]:
    """Return the parameters that choose other networks than the shipped ones, from any folder."""
    chosen: dict[str, Any] = {
        declared.name: list(value) if isinstance(value, tuple) else value
        for declared in fields(settings)
        if declared.name.startswith(("weights", "segmenter"))
        and (value := getattr(settings, declared.name)) != declared.default
    }
    paths = chosen.keys() & {"weights", "segmenter"}
    return chosen | {name: str(Path(chosen[name]).expanduser().resolve()) for name in paths}


def _run(options: argparse.Namespace) -> int:
    settings = read_settings(options, AnomalySettings)
    rate = DEFAULT_RATES[options.of] if options.false_alarms is None else options.false_alarms
    if options.out and options.out.exists():
        raise LuccError(f"{options.out}: exists already, and parameters are never overwritten")
    sources = open_sources(options.inputs, options.topic, settings.ground_frame)
    progress = Progress(read_ahead(itertools.chain(*sources)), sum(one.total for one in sources))
    alarms, topics = FalseAlarms(options.of), {}
    with closing(AnomalyPipeline(settings, camera_names(sources))) as pipeline:
        for frame in progress:
            if isinstance(frame, Frame):
                topics[frame.camera] = frame.topic
                alarms.add(frame, *pipeline.update([frame]))
    alarms.check(rate, pipeline.fitted_threshold)
    threshold = alarms.threshold_for(rate)
    if threshold < pipeline.threshold:
        logger.warning("this is below the threshold so far; more beside the road will be masked")
    # A threshold holds for the profile, networks and ignore masks that it was found with.
    parameters = {"threshold": threshold, "profile": pipeline.profile} | _networks(settings)
    if masks := _ignore_masks(pipeline.cameras, topics):
        parameters["ignore_masks"] = masks
    measured = {
        "frames_with_road": alarms.frames,
        "of": options.of,
        "false_alarms": alarms.rate_at(threshold),
        "threshold_before": pipeline.threshold,
        "false_alarms_before": alarms.rate_at(pipeline.threshold),
    }
    print(json.dumps(parameters | measured))
    if options.out:
        make_private_folder(options.out.parent)
        with atomic_path(options.out) as scratch:
            scratch.write_text(yaml.safe_dump({"anomaly_node": {"ros__parameters": parameters}}))
    return progress.finish(options.out)
