"""`lucc anomaly`."""

import argparse
import itertools
import json
import logging
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lucc_perception.anomaly.model import provenance
from lucc_perception.anomaly.obstacles import Obstacle
from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.anomaly.result import AnomalyResult, Confirmed
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.cli.footage import (
    OverlayFiles,
    Progress,
    camera_names,
    protect_inputs,
    result_bag,
)
from lucc_perception.cli.options import Commands, add_footage, add_settings, read_settings
from lucc_perception.cli.results import staged_results
from lucc_perception.drawing.anomaly_overlay import draw_anomalies
from lucc_perception.engines.interface import MOST_STREAMS, streams_for
from lucc_perception.frames.frame import Frame, Skipped
from lucc_perception.frames.images import write_image
from lucc_perception.frames.sources import ImageSource, LostSource, open_sources
from lucc_perception.overlap import WriteBehind, held_back, read_ahead

logger = logging.getLogger(__name__)


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("anomaly", help="find unknown objects in images, videos and bags")
    add_footage(parser, "an image, a video, a bag, or a folder of them")
    parser.add_argument(
        "--masks", action="store_true", help="write masks/<name>.png and free/<name>.png, 0 or 255"
    )
    parser.add_argument("--scores", action="store_true", help="write scores/<name>.npy, 0 to 1")
    add_settings(parser, AnomalySettings)
    parser.set_defaults(run=_run)


def _confirmed(one: Confirmed) -> dict[str, Any]:
    return {"number": one.number, **vars(one.region), "on_road": one.on_road, "held": one.held}


def _obstacle(one: Obstacle) -> dict[str, Any]:
    metres = dict(zip("xyz", one.shape.foot.tolist(), strict=True)) | {
        "range": one.range,
        "width": one.far_width,
        "height": one.shape.height,
        "depth": one.depth,
        "range_error": one.range_error,
    }
    return {"number": one.number} | {name: round(value, 2) for name, value in metres.items()}


def _record(frame: Frame, result: AnomalyResult) -> dict[str, Any]:
    return {
        "name": frame.name,
        "source": frame.source,
        "camera": frame.camera or None,
        "frame": frame.index,
        "stamp_ns": frame.stamp_ns,
        "width": frame.image.shape[1],
        "height": frame.image.shape[0],
        "blind": result.blind,
        "frozen": result.frozen,
        "threshold": result.threshold,
        "max_score": round(float(result.score.max()), 4),
        "anomalous_pixels": sum(region.area for region in result.regions),
        "unseen_road": round(result.unseen_share, 3),
        "smallest_obstacle_px": result.smallest_obstacle,
        "regions": [vars(region) for region in result.regions],
        "confirmed": list(map(_confirmed, result.confirmed or ())),
        "obstacles": None if result.obstacles is None else list(map(_obstacle, result.obstacles)),
    }


def _cautions(options: argparse.Namespace, frame: Frame, result: AnomalyResult) -> list[str]:
    camera = frame.camera or "photos"
    if state := result.blind or (result.frozen and "frozen"):
        return [f"{camera}: the camera was {state}"]
    if frame.smeared:
        return [f"{camera}: a packet was lost, so the road was unseen"]
    if result.lost_geometry:
        return [f"{camera}: {result.no_geometry}; no metres, and little or no free road"]
    found = [f"{camera}: much of the road was unseen"] * result.is_mostly_unseen
    if result.no_geometry and frame.view.expects_metres:
        found.append(f"{camera}: {result.no_geometry}; no metres")
    if options.bag and result.ground and result.ground.rays_are_held_back:
        found.append(f"{camera}: the blind strip passed --raytrace-min-range, so rays are missing")
    return found


def _write_maps(
    options: argparse.Namespace, folder: Path, name: str, result: AnomalyResult
) -> None:
    if options.masks:
        write_image(folder / "masks" / f"{name}.png", result.mask)
        write_image(folder / "free" / f"{name}.png", result.free)
    if options.scores:
        (folder / "scores").mkdir(exist_ok=True)
        np.save(folder / "scores" / f"{name}.npy", result.score)


def _run(options: argparse.Namespace) -> int:
    settings, out = read_settings(options, AnomalySettings), options.out
    protect_inputs(options.inputs, out, "overlays", "masks", "free", "scores")
    sources = open_sources(options.inputs, options.topic, settings.ground_frame)
    total = sum(source.total for source in sources)
    progress = Progress(itertools.chain(*sources), total)
    streams = streams_for(total or MOST_STREAMS)  # a total of 0 is unknown
    live_cameras = int(not all(isinstance(one, ImageSource | LostSource) for one in sources))
    cautions: Counter[str] = Counter()
    with (
        staged_results(out, "anomaly", sources, progress) as run,
        result_bag(options, run.folder) as bag,
        closing(
            AnomalyPipeline(settings, camera_names(sources), live_cameras, streams=streams)
        ) as pipeline,
        (run.folder / "anomalies.jsonl").open("w", encoding="utf-8") as lines,
        OverlayFiles(run.folder / "overlays") as overlays,
        WriteBehind() as writer,
    ):
        run.record |= {
            "profile": pipeline.profile,
            "backend": pipeline.loaded.identity,
            "weights": provenance(settings),
            "threshold": pipeline.threshold,
        }

        def write(frame: Frame | Skipped, result: AnomalyResult | None = None) -> None:
            if isinstance(frame, Skipped):
                line = {"name": frame.name, "source": frame.source, "skipped": frame.reason}
                print(json.dumps(line | {"lost": frame.lost}), file=lines)
                return
            assert result is not None
            frame = replace(frame, view=pipeline.cameras.of(frame))
            cautions.update(_cautions(options, frame, result))
            print(json.dumps(_record(frame, result)), file=lines)
            _write_maps(options, run.folder, frame.name, result)
            if bag:
                bag.write_anomalies(frame, result)
            if not options.no_video:
                overlays.write(frame, draw_anomalies(frame.image, result))

        started = (
            (item, pipeline.start([item] if isinstance(item, Frame) else []))
            for item in read_ahead(progress)
        )
        for item, finish in held_back(started, streams):  # so that no stream waits for a frame
            writer.start(write, item, *finish())
    for text, count in cautions.items():
        logger.warning("%s in %d frames", text, count)
    return progress.finish(out)
