"""`lucc reid`."""

import argparse
import itertools
import logging
from contextlib import closing

from lucc_perception.cli.footage import (
    OverlayFiles,
    Progress,
    camera_names,
    protect_inputs,
    result_bag,
)
from lucc_perception.cli.options import Commands, add_footage, add_settings, read_settings
from lucc_perception.cli.results import staged_results
from lucc_perception.drawing.report import write_report
from lucc_perception.drawing.vehicle_overlay import draw_vehicles
from lucc_perception.errors import LuccError
from lucc_perception.frames.frame import Frame, Skipped
from lucc_perception.frames.sources import ImageSource, Sources, in_time_order, open_sources
from lucc_perception.overlap import WriteBehind, read_ahead
from lucc_perception.reid.pipeline import ReidPipeline
from lucc_perception.reid.recording import follow_footage, in_site_time, rounds
from lucc_perception.reid.settings import ReidSettings
from lucc_perception.reid.vehicle import in_words
from lucc_perception.reid.vehicle_log import VehicleLog
from lucc_perception.reid.visits import write_visits

logger = logging.getLogger(__name__)


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("reid", help="give each vehicle one identity across cameras")
    add_footage(parser, "a video for each camera, starting together or as --site says, or a bag")
    add_settings(parser, ReidSettings)
    parser.set_defaults(run=_run)


def _leave_out_photos(sources: Sources) -> None:
    """A recorder's folder may hold thumbnails beside its videos."""
    photos = [source.path for source in sources if isinstance(source, ImageSource)]
    if len(photos) == len(sources):
        raise LuccError(
            "`lucc reid` follows vehicles through videos or bags; for crops, use `lucc embed`"
        )
    if photos:
        logger.info("left out %d photos, such as %s", len(photos), photos[0])
    skipped = (Skipped(x.name, f"{x}: a photo", str(x), 1, lost=False) for x in photos)
    sources.left_out = [*sources.left_out, *skipped]
    sources[:] = [source for source in sources if not isinstance(source, ImageSource)]


def _say_clocks(log: VehicleLog) -> None:
    for camera, clock in log.clocks.items():
        if clock["start"]:
            logger.info("%s starts at %s (%s)", camera, clock["start"], clock["source"])
    if unknown := [camera for camera, clock in log.clocks.items() if not clock["start"]]:
        logger.info(
            "the clock time of %s is unknown; --site can give a video's start", ", ".join(unknown)
        )


def _run(options: argparse.Namespace) -> int:
    settings, out = read_settings(options, ReidSettings), options.out
    sources = open_sources(options.inputs, options.topic, settings.ground_frame)
    _leave_out_photos(sources)
    protect_inputs(options.inputs, out, "overlays")
    names = camera_names(sources)
    site = settings.read_site(names)
    timed = in_site_time(sources, site)
    progress = Progress(read_ahead(in_time_order(timed)), sum(source.total for source in sources))
    with (
        staged_results(out, "reid", sources, progress) as run,
        result_bag(options, run.folder) as bag,
        OverlayFiles(run.folder / "overlays") as overlays,
        VehicleLog(run.folder) as log,
        WriteBehind() as writer,
    ):
        pipeline = ReidPipeline(
            settings, keep_crops=True, on_answer=log.note, site=site, names=names
        )
        with closing(pipeline):
            earlier = pipeline.records.last_sighting()
            follow_footage(pipeline, rounds(progress), log, run.folder)
            pipeline.finish_retention()
            sightings = pipeline.records.sightings(after=earlier)
            seen_now = sorted({one.identity for one in sightings})
            histories = pipeline.records.sightings(seen_now) if seen_now else []
            write_report(run.folder / "report.html", pipeline.records, histories, earlier)
        write_visits(run.folder / "visits.csv", sightings)
        _say_clocks(log)
        identities, undecided = len(seen_now), log.undecided()
        faults = {camera: dict(x.faults) for camera, x in pipeline.sight.items() if x.faults}
        for camera, counts in faults.items():
            logger.warning("%s could not see in some frames: %s", camera, in_words(counts))
        run.record |= {
            "clock": log.clocks,
            "camera_faults": faults,
            "backend": pipeline.embedder.loaded.identity,
            "weights": pipeline.embedder.weights_id,
            "identities": identities,
            "undecided": undecided,
        }
        logger.info("identities: %d; undecided tracks: %s", identities, in_words(undecided))
        # A second pass, since only now is each identity final.
        seen = {camera: log.read(camera) for camera in log.cameras}
        for frame in read_ahead(itertools.chain(*timed)) if bag or not options.no_video else ():
            if isinstance(frame, Frame):
                _, vehicles = next(seen[frame.camera])
                if bag:
                    bag.write_vehicles(frame, vehicles)
                if not options.no_video:
                    writer.start(overlays.write, frame, draw_vehicles(frame.image, vehicles))
    return progress.finish(out)
