"""Learning what is normal: first on made-up features, then with the real networks."""

import json
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from plain_fp16 import PlainFp16

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.engines.tensorrt_builder import build_engine
from lucc_perception.errors import LuccError
from lucc_perception.frames.images import write_image
from lucc_perception.frames.sources import open_sources
from lucc_perception.networks.export import export_onnx
from lucc_perception.networks.layers import health
from lucc_perception.networks.stage import Stage
from lucc_perception.networks.synboost.normal_things import NormalThings
from lucc_perception.training.anomaly import site
from lucc_perception.training.anomaly.marked_things import Thing, View

WIDTH = 64
ROAD, CONE, TYRE, BOX = np.eye(WIDTH, dtype=np.float32)[:4]
NOTHING = NormalThings(WIDTH, 0)
DASH = Path(__file__).parents[2] / "sample/dash.mp4"


def things(kind, look, count=5, beside=None):
    """Objects of 2 x 2 patches on a road, with another touching them if `beside` is its look."""
    rng, made = np.random.default_rng([count, *kind.encode()]), []
    for number in range(count):
        features, cover = np.tile(ROAD, (6, 8, 1)), np.zeros((6, 8), np.float32)
        features[2:4, 2:4], cover[2:4, 2:4] = look, 1
        score = 0.9 * cover
        if beside is not None:
            features[2:4, 4:6], score[2:4, 4:6] = beside, 0.9
        features += rng.normal(0, 0.04, features.shape)
        score, mask = (x.repeat(8, 0).repeat(8, 1) for x in (score, cover > 0))
        made.append(Thing(kind, str(number), [View(features, cover, score, mask)]))
    return made


def outcome(normal, some):
    return site.Outcome.of([(thing, normal) for thing in some], 0.5)


def learn(marked, start=NOTHING):
    normal = site.fit(start, marked)
    site.check(site.Outcome.of(site.held_out(start, marked), 0.5), outcome(normal, marked))
    return normal


def test_others_of_the_kind_go_quiet_and_an_unmarked_obstacle_stays_even_right_beside_one():
    normal = learn(things("false", CONE) + things("drawn", BOX))
    others = things("false", CONE, 9) + things("real", TYRE) + things("real", TYRE, 3, beside=CONE)
    result = outcome(normal, others)
    assert (result.before["false"], result.after["false"], result.after["real"]) == (9, 0, 8)


@pytest.mark.parametrize("kind", ["real", "drawn"])
def test_a_prototype_stops_short_of_a_similar_obstacle(kind):
    false, similar = things("false", CONE), things(kind, 0.8 * CONE + 0.6 * TYRE, 20)
    assert outcome(site.fit(NOTHING, false), similar).after[kind] == 0
    result = outcome(learn(false + similar), false + similar)
    assert (result.after["false"], result.after[kind]) == (0, 20)


@pytest.mark.parametrize(
    ("marked", "cause"),
    [
        (things("false", CONE) + things("real", CONE, 1), "1 of 1 held-out obstacles"),
        (things("false", CONE) + things("drawn", CONE, 30), "cannot be told from obstacles"),
        (things("false", CONE), "none can be guarded"),
    ],
)
def test_what_cannot_be_learned_safely_is_refused(marked, cause):
    with pytest.raises(LuccError, match=cause):
        learn(marked)


def test_a_held_out_thing_is_never_learned_from():
    unlike = [one for look in (CONE, TYRE, BOX) for one in things("false", look, 1)]
    assert site.Outcome.of(site.held_out(NOTHING, unlike), 0.5).after["false"] == 3


def test_false_things_of_one_recording_do_not_vouch_for_each_other():
    views = [replace(one, origin="a.mp4") for one in things("false", CONE)]
    trial = site.Outcome.of(site.held_out(NOTHING, views + things("drawn", BOX)), 0.5)
    assert (trial.before["false"], trial.after["false"]) == (5, 5)


def test_marks_that_were_learned_before_add_no_prototype():
    marked = things("false", CONE) + things("drawn", BOX)
    first = learn(marked)
    assert len(site.fit(first, marked).radii) == len(first.radii)


def test_a_second_review_adds_to_the_first_up_to_a_limit(monkeypatch):
    guards = things("drawn", BOX)
    first = learn(things("false", CONE) + guards)
    second = learn(things("false", TYRE) + guards, first)
    assert outcome(second, things("false", CONE, 3) + things("false", TYRE, 3)).after["false"] == 0
    monkeypatch.setattr(site, "MOST_PROTOTYPES", len(first.radii))
    with pytest.raises(LuccError, match="mark fewer"):
        learn(things("false", TYRE) + guards, first)


@pytest.mark.parametrize("scale", [0, 1, 3000])
def test_the_score_is_never_raised_and_is_the_same_in_plain_fp16(scale):
    torch.manual_seed(0)
    normal, features = NormalThings(1152, 1), scale * torch.randn(1, 6, 8, 1152)
    features[:, :3] = features[0, 0, 0].clone()
    normal.prototypes, normal.radii = normal.directions(features[0, 0, :1]), torch.tensor([0.62])
    score = torch.rand(1, 48, 64) * (torch.arange(64) > 20)
    expected = normal(features, score)
    with PlainFp16() as mode:
        actual = normal(features, score)
    assert not mode.overflows
    assert (expected <= score).all()
    assert (expected[:, :8].max() == 0) == (scale > 0)
    assert (actual - expected).abs().max() < 0.05


class Quieting(Stage):
    name, inputs, outputs = "quieting", ("features", "loud"), ("score",)

    def __init__(self, normal):
        super().__init__()
        self.normal = normal

    def forward(self, features, loud):
        return (score := self.normal(features, loud)), health(score)


@pytest.mark.slow
def test_tensorrt_builds_it_in_half_precision():
    pytest.importorskip("tensorrt_rtx")
    stage, view = (
        Quieting(site.fit(NOTHING, things("false", CONE))),
        things("real", BOX)[0].views[0],
    )
    tensors = {
        "features": torch.tensor(view.features[None]),
        "loud": torch.tensor(view.score[None]),
    }
    assert build_engine(export_onnx(stage, tensors, half=True, max_batch=1), 1)


def stand_cone(image, x, y):
    """Draw a traffic cone, and return true on it."""
    outline = [(-4, -100), (4, -100), (24, -10), (36, -8), (36, 0), (-36, 0), (-36, -8), (-24, -10)]
    cone = cv2.fillPoly(np.zeros(image.shape[:2], "u1"), [np.add(outline, (x, y))], 1) > 0
    rows, columns = np.nonzero(cone)
    paint = np.where(np.isin((y - rows[:, None]) // 16, (2, 4)), 235, (20, 90, 240))
    image[cone] = paint * (0.8 - (columns[:, None] - x) / 180)
    return cone


@pytest.mark.slow
def test_from_a_review_to_weights_on_which_a_cone_is_quiet_and_the_box_is_found(lucc, tmp_path):
    frames = [frame.image for frame in islice(open_sources([DASH])[0], 40, 55, 3)]
    cones = [stand_cone(image, 560 - 9 * n, 400 - 4 * n) for n, image in enumerate(frames)]
    for n, image in enumerate(frames):
        write_image(tmp_path / f"in/{n}.png", image)
    mine = [sys.executable, "-m", "lucc_perception.cli", "mine", tmp_path / "in"]
    subprocess.check_call([*mine, "--out", tmp_path / "out"])
    events = map(json.loads, (tmp_path / "out/events.jsonl").read_text().splitlines())
    false = [event for event in events if event["box"][0] > 470 and event["box"][1] > 280]
    marks = [{"event": event["id"], "verdict": "false"} for event in false]
    review = {"format": "lucc review 1", "folder": str(tmp_path / "out"), "marks": marks}
    (tmp_path / "review.json").write_text(json.dumps(review))

    weights = tmp_path / "weights"
    status, output, _ = lucc("learn", "anomalies", tmp_path / "review.json", "--out", weights)
    held_out = json.loads(output)["held_out"]
    assert (status, held_out["false_alarms"]["after"]) == (0, 0)
    assert held_out["false_alarms"]["before"] >= 3
    assert held_out["drawn_obstacles"]["before"] > 10
    best = int(Path(false[0]["source"]).stem)
    image, cone = frames[best], cones[best]
    before, after = (
        AnomalyPipeline(AnomalySettings(profile="fast", weights=folder)).process(image).mask
        for folder in ("", str(weights))
    )
    assert before[cone].any()
    assert not after[cone].any()
    assert (
        np.count_nonzero(after[:280, 340:440]) > 0.9 * np.count_nonzero(before[:280, 340:440]) > 300
    )
