"""`lucc benchmark`."""

import argparse
import json
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from pathlib import Path

from lucc_perception.anomaly.model import profile_models
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.arrays import Array
from lucc_perception.benchmarks.commands import time_command
from lucc_perception.benchmarks.gallery import time_gallery
from lucc_perception.benchmarks.measures import Row
from lucc_perception.benchmarks.mining import time_mining
from lucc_perception.benchmarks.reid_pipeline import time_reid_pipeline
from lucc_perception.benchmarks.scenes import load_scenes
from lucc_perception.cli.options import Commands, add_settings, positive, read_settings
from lucc_perception.engines.interface import Model
from lucc_perception.errors import LuccError
from lucc_perception.frames.frame import MAX_PIXELS
from lucc_perception.geometry.resizing import Size
from lucc_perception.mining.settings import MiningSettings
from lucc_perception.reid.detector_model import detector_model
from lucc_perception.reid.embedder import aaver_model
from lucc_perception.reid.settings import DetectorSettings, ReidSettings

logger = logging.getLogger(__name__)

SIZES = [(1280, 720), (640, 360), (1920, 1080), (3840, 2160)]
GALLERY_SIZES = [10_000, 100_000, 1_000_000]
SITE_CAMERAS = 200


@dataclass(frozen=True)
class _Timed(DetectorSettings, AnomalySettings):
    """The settings that a benchmark passes on."""


def frame_size(text: str) -> Size:
    """Parse 1280x720."""
    width, height = map(positive, text.lower().replace("\N{MULTIPLICATION SIGN}", "x").split("x"))
    if width * height > MAX_PIXELS:
        raise argparse.ArgumentTypeError(f"{text} is over the limit of {MAX_PIXELS:,} pixels")
    return width, height


def _given(options: argparse.Namespace, job: str) -> dict[str, str]:
    """Return the settings of a job that differ from their defaults."""
    kind = AnomalySettings if job == "anomaly" else DetectorSettings
    values = {f.name: x for f in fields(kind) if (x := getattr(options, f.name)) != f.default}
    return {name: ",".join(x) if isinstance(x, tuple) else str(x) for name, x in values.items()}


def _flags(options: argparse.Namespace, job: str) -> list[str]:
    return [f"--{name.replace('_', '-')}={x}" for name, x in _given(options, job).items()]


def _busiest_scene(options: argparse.Namespace) -> list[Array]:
    """Return the first of the user's own inputs, or else the drawn crowded road."""
    return list(load_scenes(options.footage[:1]).values())[-1]


def _engines(options: argparse.Namespace) -> Iterator[Row]:
    from lucc_perception.benchmarks.engines import time_engines  # noqa: PLC0415

    settings, models = read_settings(options, _Timed), dict[str, Model]()
    if "anomaly" in options.jobs:
        models |= profile_models(settings)
    if "reid" in options.jobs:
        models |= {"detector": detector_model(settings), "aaver": aaver_model(settings.store)}
    for name, model in models.items():
        for row in time_engines(model, settings.backend, options.seconds):
            yield {"model": name} | row


def _pipelines(options: argparse.Namespace) -> Iterator[Row]:
    from lucc_perception.benchmarks.anomaly_pipeline import time_anomaly_pipeline  # noqa: PLC0415

    if "anomaly" in options.jobs:
        settings, scenes = read_settings(options, AnomalySettings), load_scenes(options.footage)
        yield from time_anomaly_pipeline(settings, scenes, options.sizes, options.seconds)
    if "reid" in options.jobs and options.footage:
        chosen = replace(ReidSettings(), **vars(read_settings(options, DetectorSettings)))
        yield from time_reid_pipeline(chosen, options.footage, options.truth, 3 * options.frames)
    elif "reid" in options.jobs:
        logger.info("the re-identification pipeline is timed only with --footage of traffic")


def _commands(options: argparse.Namespace) -> Iterator[Row]:
    for job in options.jobs:
        flags = _flags(options, job)
        yield from time_command(job, flags, _busiest_scene(options), options.sizes, options.frames)


def _mining(options: argparse.Namespace) -> Iterator[Row]:
    if "anomaly" in options.jobs:
        images = next(iter(load_scenes(options.footage[:1]).values()))
        flags = [*_flags(options, "anomaly"), f"--looks={options.looks}"]
        yield from time_mining(flags, images, options.sizes[0], 2 * options.seconds)


def _nodes(options: argparse.Namespace) -> Iterator[Row]:
    from lucc_perception.benchmarks.nodes import NodeBench  # noqa: PLC0415
    from lucc_perception.ros.replay.local_nodes import stay_on_loopback  # noqa: PLC0415

    stay_on_loopback()
    images = _busiest_scene(options)
    for jobs in [options.jobs] if options.together else [[job] for job in options.jobs]:
        for cameras in options.cameras or [1, 4, 8]:
            parameters = {job: _given(options, job) for job in jobs}
            with NodeBench(parameters, cameras, options.rate) as bench:
                yield from bench.measure(images, options.sizes, options.seconds)


def _gallery(options: argparse.Namespace) -> Iterator[Row]:
    for size in options.embeddings or GALLERY_SIZES:
        for cameras in options.cameras or [SITE_CAMERAS]:
            yield time_gallery(size, cameras, options.seconds)


PARTS: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {
    "engines": _engines,
    "pipelines": _pipelines,
    "commands": _commands,
    "mining": _mining,
    "nodes": _nodes,
    "gallery": _gallery,
}


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("benchmark", help="time the product on this machine")
    parser.add_argument("part", nargs="?", choices=PARTS, help="by default, all of them")
    parser.add_argument("embeddings", nargs="*", type=positive, help="the sizes of the gallery")
    jobs = ["anomaly", "reid"]
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument(
        "--footage", nargs="+", type=Path, default=[], metavar="INPUT", help="a video a camera"
    )
    parser.add_argument("--truth", type=Path, metavar="DIR", help="its MOT files, for IDF1")
    parser.add_argument("--sizes", nargs="+", type=frame_size, default=SIZES, metavar="WxH")
    parser.add_argument(
        "--cameras",
        nargs="+",
        type=positive,
        metavar="N",
        help=f"by default 1, 4 and 8; {SITE_CAMERAS} for a gallery",
    )
    parser.add_argument("--rate", type=positive, default=30, help="of each camera, in Hz")
    parser.add_argument("--together", action="store_true", help="run both nodes at once")
    parser.add_argument("--seconds", type=positive, default=5, help="to spend on each case")
    parser.add_argument("--frames", type=positive, default=20, help="in a command's input")
    parser.add_argument("--looks", type=float, default=MiningSettings.looks, help="as in lucc mine")
    add_settings(parser, _Timed)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    if options.embeddings and options.part != "gallery":
        raise LuccError("only `lucc benchmark gallery` takes numbers of embeddings")
    parts = [options.part] if options.part else list(PARTS)
    if not options.part and not find_spec("rclpy"):
        logger.info("the nodes are not timed, since there is no ROS 2")
        parts.remove("nodes")
    for part in parts:
        for row in PARTS[part](options):
            print(json.dumps({"part": part} | row), flush=True)
