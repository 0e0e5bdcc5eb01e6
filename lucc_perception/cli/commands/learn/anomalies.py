"""`lucc learn anomalies`."""

import argparse
import json
import logging
from contextlib import closing
from pathlib import Path

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.cli.options import Commands
from lucc_perception.errors import LuccError
from lucc_perception.mining.review import read_review
from lucc_perception.model_store import ModelStore
from lucc_perception.training.anomaly.marked_things import MarkedThings
from lucc_perception.training.drafts import drafted

logger = logging.getLogger(__name__)


def add_commands(subjects: Commands) -> None:
    """Register the command."""
    parser = subjects.add_parser("anomalies", help="quieten the false alarms marked in a review")
    parser.add_argument("review", type=Path, metavar="REVIEW", help="saved from report.html")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the weights")
    parser.add_argument("--mined", type=Path, metavar="DIR", help="mine's --out, if it has moved")
    parser.add_argument("--weights", default="", metavar="DIR", help="start from these")
    parser.add_argument("--backbones", default="", metavar="DIR", help="instead of Hugging Face")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    review = read_review(options.review, options.mined)
    mined = review.settings
    if "segmenter" in mined["weights"]:
        raise LuccError("these events were mined with --segmenter, whose weights cannot learn")
    if len({mark.recording for mark in review.marks if not mark.real}) == 1:
        logger.warning(
            "everything marked false is from one recording, so `held_out` has no other to "
            "learn from, and counts none of it as quiet"
        )
    settings = AnomalySettings(
        weights=options.weights,
        backbones=options.backbones,
        # What only a second look found is too small for the fast profile's patches.
        profile="fast" if review.profiles == {"fast"} else "accurate",
        threshold=mined["threshold"],
    )
    start, out = settings.store, ModelStore(options.out, settings.store.backbones)
    if start.digest("dissimilarity") != mined["weights"]["dissimilarity"]:
        logger.warning("the events were mined with other weights; --weights would start from those")

    from lucc_perception.training.anomaly import site  # noqa: PLC0415 (imports torch)

    weights = site.SiteWeights(start)
    with drafted(out, out, start, ModelStore()) as store:
        with closing(AnomalyPipeline(settings)) as pipeline:
            things, threshold = MarkedThings(pipeline, review.marks), pipeline.threshold
        known = weights.start(things)
        normal = site.fit(known, things)
        trial = site.Outcome.of(site.held_out(known, things), threshold)
        final = site.Outcome.of([(thing, normal) for thing in things], threshold)
        print(json.dumps({"held_out": trial.report, "learned_from": final.report}))
        site.check(trial, final)
        weights.save(store, normal)
    if loud := final.after["false"]:
        logger.warning("%d marked false are too like an obstacle, and are still found", loud)
    logger.info("use them with `--weights %s`", options.out)
