"""`lucc evaluate anomaly`, `known`, `range`, `ablation` and `segmentation`."""

import argparse
import json
import statistics
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.cli.options import Commands, add_settings, positive, read_settings
from lucc_perception.datasets.anomaly_sets import list_anomaly_set
from lucc_perception.datasets.cityscapes import TRAIN_LABEL, list_cityscapes
from lucc_perception.drawing.anomaly_overlay import draw_anomalies
from lucc_perception.evaluation.cube_range import confirmed_range
from lucc_perception.evaluation.known_things import KnownThings
from lucc_perception.evaluation.mask_metrics import TRACKS, MaskCounts
from lucc_perception.evaluation.pixel_metrics import Confusion, PixelMetrics, ScoreHistogram
from lucc_perception.frames.images import write_image
from lucc_perception.model_store import ModelStore


def _add_sets(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="FOLDER",
        help="a SegmentMeIfYouCan, RoadAnomaly or Fishyscapes folder",
    )
    parser.add_argument("--images", type=Path, help="Lost and Found or Cityscapes, for Fishyscapes")


def add_commands(tasks: Commands) -> None:
    """Register the commands."""
    parser = tasks.add_parser("anomaly", help="pixel and component metrics on anomaly benchmarks")
    _add_sets(parser)
    parser.add_argument(
        "--track", choices=TRACKS, default="obstacle", help="whose least component sizes apply"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="write an overlay of each photo")
    add_settings(parser, AnomalySettings)
    parser.set_defaults(run=_anomaly)

    parser = tasks.add_parser("known", help="false alarms on photos with nothing unknown in them")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="from `lucc convert photos`")
    parser.add_argument("--every", type=positive, default=1, help="score every n-th photo")
    add_settings(parser, AnomalySettings)
    parser.set_defaults(run=_known)

    parser = tasks.add_parser("range", help="from how far a drawn 30 cm cube is confirmed")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="an obstacle set: 0 is road")
    parser.add_argument("--every", type=positive, default=1, help="score every n-th photo")
    add_settings(parser, AnomalySettings)
    parser.set_defaults(run=_range)

    parser = tasks.add_parser("ablation", help="the pixel metrics with parts left out")
    _add_sets(parser)
    parser.add_argument(
        "--variant",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="weights from `lucc train dissimilarity --without`; repeat for more",
    )
    add_settings(parser, AnomalySettings)
    parser.set_defaults(run=_ablation)

    parser = tasks.add_parser("segmentation", help="mIoU on the val split of Cityscapes")
    parser.add_argument("cityscapes", type=Path, metavar="FOLDER")
    parser.add_argument("--every", type=positive, default=1, help="score every n-th photo")
    add_settings(parser, AnomalySettings)
    parser.set_defaults(run=_segmentation)


def photo_pipeline(options: argparse.Namespace) -> closing[AnomalyPipeline]:
    """Open the pipeline as it is for photos, with no camera to keep up with."""
    return closing(AnomalyPipeline(read_settings(options, AnomalySettings), live_cameras=0))


def _anomaly(options: argparse.Namespace) -> None:
    sets = {folder: list_anomaly_set(folder, options.images) for folder in options.folders}
    with photo_pipeline(options) as pipeline:
        for folder, photos in sets.items():
            name, histogram = folder.resolve().name, ScoreHistogram()
            masks = MaskCounts(options.track)
            for photo in tqdm(photos, desc=name):
                image, truth = photo.read()
                result = pipeline.process(image)
                histogram.add(result.score, truth)
                masks.add(result.mask, truth)
                if options.out:
                    overlay = draw_anomalies(image, result)
                    write_image(options.out / name / f"{photo.image.stem}_overlay.jpg", overlay)
            about = {"set": name, "images": len(photos), "profile": pipeline.profile}
            metrics = _rounded(histogram.metrics()) | {"threshold": pipeline.threshold}
            print(json.dumps(about | metrics | masks.metrics()), flush=True)


def _known(options: argparse.Namespace) -> None:
    photos, counts = list_anomaly_set(options.folder)[:: options.every], KnownThings()
    with photo_pipeline(options) as pipeline:
        for photo in tqdm(photos):
            image, truth = photo.read()
            counts.add(photo.image.stem, pipeline.process(image), truth)
    print(json.dumps({"profile": pipeline.profile} | counts.metrics()))


def _range(options: argparse.Namespace) -> None:
    photos, metres = list_anomaly_set(options.folder)[:: options.every], []
    with photo_pipeline(options) as pipeline:
        for photo in tqdm(photos):
            image, truth = photo.read()
            metres.append(confirmed_range(pipeline, photo.image.stem, image, truth == 0))
    print(
        json.dumps(
            {"profile": pipeline.profile, "median_m": statistics.median(metres), "each": metres}
        )
    )


def _rounded(metrics: PixelMetrics) -> dict[str, float]:
    return {key: round(value, 2) for key, value in vars(metrics).items()}


def _ablation(options: argparse.Namespace) -> None:
    from lucc_perception.evaluation.ablation import Ablation  # noqa: PLC0415 (imports torch)

    settings = read_settings(options, AnomalySettings)
    sets = {folder: list_anomaly_set(folder, options.images) for folder in options.folders}
    others = {str(folder): ModelStore(folder) for folder in options.variant}
    profile = "accurate" if settings.profile == "auto" else settings.profile
    ablation = Ablation(settings, others, profile)
    for folder, photos in sets.items():
        about = {"set": folder.resolve().name, "profile": profile}
        for variant, metrics in ablation.score(tqdm(photos)).items():
            print(json.dumps(about | {"variant": variant} | _rounded(metrics)), flush=True)


def _segmentation(options: argparse.Namespace) -> None:
    photos, confusion = list_cityscapes(options.cityscapes, "val")[:: options.every], Confusion()
    with photo_pipeline(options) as pipeline:
        for photo in tqdm(photos):
            image, ids, _ = photo.read()
            confusion.add(pipeline.process(image).image("labels"), TRAIN_LABEL[ids])
    iou = confusion.iou()
    summary = {
        "images": len(photos),
        "profile": pipeline.profile,
        "miou": round(statistics.mean(iou.values()), 2),
    }
    print(json.dumps(summary | {"iou": {name: round(value, 1) for name, value in iou.items()}}))
