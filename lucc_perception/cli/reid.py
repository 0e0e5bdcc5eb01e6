"""`lucc reid`."""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from lucc_perception.cli.footage import OverlayFiles, Progress, protect_inputs, result_bag
from lucc_perception.cli.options import Commands, add_footage, add_settings, read_settings
from lucc_perception.drawing.report import write_report
from lucc_perception.drawing.vehicle_overlay import draw_vehicles
from lucc_perception.errors import LuccError
from lucc_perception.files import atomic_path
from lucc_perception.frames.frame import Frame, Skipped
from lucc_perception.frames.sources import ImageSource, in_time_order, open_sources
from lucc_perception.reid import gallery_records
from lucc_perception.reid.pipeline import ReidPipeline, Vehicle
from lucc_perception.reid.settings import ReidSettings


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("reid", help="give each vehicle one identity across cameras")
    add_footage(parser, "a video for each camera, all starting together, or a bag")
    add_settings(parser, ReidSettings)
    parser.set_defaults(run=_run)


def _rounds(items: Iterable[Frame | Skipped]) -> Iterator[list[Frame]]:
    """Group frames so that no camera is in a group twice, and their crops share a batch."""
    group: dict[str, Frame] = {}
    for item in items:
        if isinstance(item, Frame):
            if item.camera in group:
                yield list(group.values())
                group = {}
            group[item.camera] = item
    if group:
        yield list(group.values())


def _write_mot(path: Path, frames: dict[int, list[Vehicle]]) -> None:
    with atomic_path(path) as scratch, scratch.open("w") as file:
        for index, vehicles in frames.items():
            for vehicle in vehicles:
                left, top, right, bottom = vehicle.box
                box = f"{left:.1f},{top:.1f},{right - left:.1f},{bottom - top:.1f}"
                print(
                    f"{index + 1},{vehicle.identity or -1},{box},{vehicle.score:.3f},-1,-1,-1",
                    file=file,
                )


def _run(options: argparse.Namespace) -> int:
    settings, out = read_settings(options, ReidSettings), options.out
    sources = open_sources(options.inputs, options.topic)
    if any(isinstance(source, ImageSource) for source in sources):
        raise LuccError(
            "`lucc reid` follows vehicles through videos or bags; for crops, use `lucc embed`"
        )
    protect_inputs(options.inputs, out, "overlays")
    out.mkdir(parents=True, exist_ok=True)
    progress = Progress(in_time_order(sources), sum(source.total for source in sources))
    seen: dict[str, dict[int, list[Vehicle]]] = defaultdict(dict)
    with result_bag(options) as bag, OverlayFiles(out / "overlays") as overlays:
        with closing(ReidPipeline(settings, keep_crops=True)) as pipeline:
            earlier = gallery_records.last_sighting(pipeline.database)
            for frames in _rounds(progress):
                for frame, vehicles in zip(frames, pipeline.update(frames), strict=True):
                    seen[frame.camera][frame.index] = vehicles
            pipeline.reset()
            final = pipeline.final_identities(
                one.track
                for by_frame in seen.values()
                for found in by_frame.values()
                for one in found
            )
            write_report(
                out / "report.html",
                pipeline.database,
                gallery_records.sightings(pipeline.database, after=earlier),
            )
        for camera, by_frame in seen.items():
            for vehicles in by_frame.values():
                vehicles[:] = [
                    replace(vehicle, identity=final[vehicle.track]) for vehicle in vehicles
                ]
            _write_mot(out / f"{camera}.txt", by_frame)
        # A second pass, since only now is each identity final.
        for item in itertools.chain(*sources) if bag or not options.no_video else ():
            if isinstance(item, Frame) and bag:
                bag.write_vehicles(item, seen[item.camera][item.index])
            if isinstance(item, Frame) and not options.no_video:
                overlays.write(item, draw_vehicles(item.image, seen[item.camera][item.index]))
    return progress.finish(out)
