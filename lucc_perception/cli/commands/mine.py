"""`lucc mine`."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lucc_perception.cli.footage import INCOMPLETE, protect_inputs
from lucc_perception.cli.options import Commands, add_inputs, add_settings, positive, read_settings
from lucc_perception.cli.results import staged_results
from lucc_perception.errors import LuccError
from lucc_perception.frames.cameras import Cameras
from lucc_perception.frames.frame import Skipped
from lucc_perception.mining.collecting import Summary, collect
from lucc_perception.mining.processes import LocalWorkers, WorkerDiedError
from lucc_perception.mining.running import run_units, unfinished
from lucc_perception.mining.settings import UNUSED, MiningSettings
from lucc_perception.mining.store import UnitStore
from lucc_perception.mining.units import Job, Unit, plan_units, signature_of

logger = logging.getLogger(__name__)

_NAMED = 100  # recordings of each kind of trouble that are logged; the run's record lists them all


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("mine", help="find the oddest things in many recordings")
    add_inputs(parser, "a bag, a video, a photo, or a folder of them")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    parser.add_argument(
        "--top",
        type=positive,
        default=100,
        metavar="N",
        help="groups in the report and in coco.json (default: 100)",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--workers",
        type=positive,
        metavar="N",
        help="local processes (default: one for each GPU, or else for every two cores)",
    )
    where.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler, as tcp://HOST:8786")
    add_settings(parser, MiningSettings, but=UNUSED)
    parser.set_defaults(run=_run)


def _mine(options: argparse.Namespace, job: Job, units: Sequence[Unit]) -> dict[str, Skipped]:
    if not units:
        return {}
    if options.cluster is not None:
        from lucc_perception.mining.cluster import WORKER_DIED, cluster_workers  # noqa: PLC0415

        with cluster_workers(options.cluster) as cluster:
            return run_units(job, units, cluster, WORKER_DIED)
    with LocalWorkers(options.workers, len(units), job.settings.backend != "openvino") as workers:
        return run_units(job, units, workers, WorkerDiedError)


def _nothing_to_mine(left_out: Sequence[Skipped]) -> LuccError:
    reasons = [item.reason for item in sorted(left_out, key=lambda item: not item.lost)]
    more = f" (and {len(reasons) - 1} more)" if len(reasons) > 1 else ""
    return LuccError(reasons[0] + more if reasons else "the input holds no frames")


def _report(summary: Summary, job: Job, out: Path) -> int:
    counts, first_losses = summary.counts, {x.source: x.reason for x in reversed(summary.lost)}
    own = {out.resolve(), job.store.folder.resolve()}  # where `out` is among the inputs
    if stray := sum(not x.lost and Path(x.source).resolve() not in own for x in summary.left_out):
        logger.info("left out %d files and topics with no footage; run-mine.json lists them", stray)
    for reason in sorted(first_losses.values())[:_NAMED]:
        logger.warning("skipped %s", reason)
    for reason in summary.uncalibrated[:_NAMED]:
        logger.warning("no ranges in %s", reason)
    for name in sorted(
        {*(summary.absent_cameras or ()), *job.signature["topics"]} - summary.topics
    ):
        logger.warning("no recording has a camera %s", name)
    if counts["blind_looks"]:
        share = counts["blind_looks"] / counts["looks"]
        logger.warning("a camera was black, blinded or covered in %.2g%% of the looks", 100 * share)
    logger.info(
        "events: %d, groups: %d, recordings: %d%s; open %s",
        *(counts[name] for name in ("events", "groups", "recordings")),
        f"; INCOMPLETE: {len(first_losses)} could not be read in full" if first_losses else "",
        out / "report.html",
    )
    return INCOMPLETE if first_losses else 0


def _run(options: argparse.Namespace) -> int:
    settings, out, topics = read_settings(options, MiningSettings), options.out, options.topic
    if settings.profile == "auto":  # which must not depend on the worker
        settings = replace(settings, profile="fast")
    Cameras(settings, None, settings.ignore_masks)  # refuses what no recording could mend
    protect_inputs(options.inputs, out, "images")
    signature = signature_of(settings, topics)
    job = Job(settings, tuple(topics), signature, UnitStore(out.absolute()), Path.cwd())
    units = plan_units(options.inputs, signature)
    if not units:
        raise _nothing_to_mine(units.left_out)
    with staged_results(out, "mine", units) as run:
        failed = _mine(options, job, unfinished(job, units))
        summary = collect(run.folder, job.store, units, failed, options.top)
        if not summary.counts["looks"]:
            raise _nothing_to_mine(summary.left_out)
        units.left_out = summary.left_out
        run.record |= {"settings": signature} | summary.counts
        run.record |= {"complete": not summary.lost, "backends": sorted(summary.backends)}
        run.record["uncalibrated"] = summary.uncalibrated
    return _report(summary, job, out)
