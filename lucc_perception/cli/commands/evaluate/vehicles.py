"""`lucc evaluate reid`, `keypoints` and `tracks`."""

import argparse
import json
from contextlib import closing
from pathlib import Path

from lucc_perception.cli.options import Commands, add_settings, positive, read_settings
from lucc_perception.datasets.vehicle_sets import read_keypoint_file
from lucc_perception.evaluation import vehicles
from lucc_perception.evaluation.reid_protocols import (
    Benchmark,
    file_benchmark,
    open_benchmark,
    rendered_benchmark,
)
from lucc_perception.evaluation.tracks import score_tracks
from lucc_perception.frames.images import write_image
from lucc_perception.reid.embedder import Embedder
from lucc_perception.settings import EngineSettings


def add_commands(tasks: Commands) -> None:
    """Register the commands."""
    reid = tasks.add_parser("reid", help="mAP and CMC, without and with re-ranking")
    reid.add_argument(
        "data",
        type=Path,
        help="VeRi-776, VehicleID, or a folder of pairs, turntable photos or bodies",
    )
    reid.add_argument("--masks", type=Path, metavar="FOLDER", help="crop turntable photos to these")
    reid.set_defaults(run=_reid)
    keypoints = tasks.add_parser("keypoints", help="keypoint error and orientation accuracy")
    keypoints.add_argument(
        "data", type=Path, help="a keypoint file, VeRi-776 or a folder of bodies"
    )
    keypoints.add_argument("--images", type=Path, help="where the file's paths start (beside it)")
    keypoints.set_defaults(run=_keypoints)
    for parser in (reid, keypoints):
        parser.add_argument(
            "--samples", type=positive, default=600, help="crops to render of bodies"
        )
        parser.add_argument(
            "--out", type=Path, default=Path("out"), metavar="DIR", help="for the sheet"
        )
        add_settings(parser, EngineSettings)
    tracks = tasks.add_parser("tracks", help="cross-camera IDF1 of `lucc reid`'s MOT files")
    tracks.add_argument("truth", type=Path, help="a folder with a MOT file for each camera")
    tracks.add_argument("results", type=Path, help="the folder that `lucc reid` wrote")
    tracks.set_defaults(
        run=lambda options: print(json.dumps(score_tracks(options.truth, options.results)))
    )


def _describe(benchmark: Benchmark, options: argparse.Namespace) -> vehicles.Described:
    with closing(Embedder(read_settings(options, EngineSettings))) as embedder:
        return vehicles.describe(benchmark, embedder)


def _reid(options: argparse.Namespace) -> None:
    described = _describe(open_benchmark(options.data, options.samples, options.masks), options)
    for result in vehicles.score_reid(described):
        print(json.dumps(result))
    write_image(options.out / "matches.jpg", vehicles.match_sheet(described))


def _keypoints(options: argparse.Namespace) -> None:
    data = options.data
    if any(data.glob("*.glb")):
        benchmark = rendered_benchmark(data, options.samples)
    else:
        files = read_keypoint_file(
            data / "keypoint_test.txt" if data.is_dir() else data, options.images
        )
        benchmark = file_benchmark(files, {})
    described = _describe(benchmark, options)
    print(json.dumps(vehicles.score_keypoints(described)))
    write_image(options.out / "keypoints.jpg", vehicles.keypoint_sheet(described))
