"""`lucc evaluate free`."""

import argparse
import json
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.cli.commands.evaluate.anomaly import photo_pipeline
from lucc_perception.cli.options import Commands, add_settings
from lucc_perception.cli.training_options import seed
from lucc_perception.datasets.anomaly_sets import list_anomaly_set
from lucc_perception.drawing.anomaly_overlay import draw_anomalies
from lucc_perception.evaluation.hidden_obstacles import HIDINGS, hide_obstacle
from lucc_perception.frames.images import write_image

_CALLED_FREE = 0.25  # of an obstacle's pixels


def add_commands(tasks: Commands) -> None:
    """Register the command."""
    parser = tasks.add_parser("free", help="how much road is free, and how many hidden obstacles")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a set with only road labelled")
    parser.add_argument("--seed", type=seed, default=0, help="of the drawn hiding")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write an overlay of each miss")
    add_settings(parser, AnomalySettings)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    photos, rng = list_anomaly_set(options.folder), np.random.default_rng(options.seed)
    road, trials, called_free = np.zeros(2), 0, Counter[str]()
    with photo_pipeline(options) as pipeline:
        for photo in tqdm(photos):
            image, truth = photo.read()
            free = pipeline.process(image).free[truth == 0]
            road += np.count_nonzero(free), free.size
            count, parts, sizes, _ = cv2.connectedComponentsWithStats((truth == 1).view(np.uint8))
            if count == 1:
                continue
            obstacle, trials = parts == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax(), trials + 1
            for kind in HIDINGS:
                hidden = hide_obstacle(image, obstacle, kind, rng)
                result = pipeline.process(hidden)
                missed = np.mean(result.free[obstacle] > 0) >= _CALLED_FREE
                called_free[kind] += int(missed)
                if missed and options.out:
                    name = f"{photo.image.stem}_{kind}.jpg"
                    write_image(options.out / name, draw_anomalies(hidden, result))
    figures = {
        "road_free": round(100 * road[0] / max(road[1], 1), 1),
        "hidden": trials * len(HIDINGS),
        "called_free": called_free.total(),
        "by_kind": called_free,
    }
    print(json.dumps({"images": len(photos), "profile": pipeline.profile} | figures))
