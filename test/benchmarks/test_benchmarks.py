"""That the benchmarks count the right things. No time is held to a bar here."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from footage import make_video, street

from lucc_perception.benchmarks import mining
from lucc_perception.benchmarks.commands import time_command
from lucc_perception.benchmarks.engines import time_engines
from lucc_perception.benchmarks.measures import latencies
from lucc_perception.engines.interface import Model
from lucc_perception.networks.layers import health
from lucc_perception.networks.stage import Stage

QUICK = ("--profile", "fast", "--seconds", "1", "--sizes", "320x180")


class Square(Stage):
    name, inputs, outputs = "square", ("x",), ("y",)

    def forward(self, x):
        y = torch.nn.functional.scaled_dot_product_attention(x, x, x)
        return y, health(y)


def rows(output):
    return [json.loads(line) for line in output.splitlines()]


def test_percentiles_by_hand():
    assert latencies(np.arange(101) / 1000) == {"count": 101, "p50_ms": 50, "p99_ms": 99}
    assert latencies([]) == {"count": 0, "p50_ms": None, "p99_ms": None}


@pytest.mark.slow
def test_attention_is_counted_and_both_back_ends_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("LUCC_CACHE", str(tmp_path))
    probe = {"x": np.ones((1, 1, 1000, 50), np.float32)}
    model = Model(("square",), "", ("y",), lambda: [Square()], lambda: probe)
    row, whole = time_engines(model, "openvino", 0)
    assert (whole["stage"], whole["gflop"], whole["p50_ms"]) == ("all", row["gflop"], row["p50_ms"])
    assert whole["share_of_peak"] * whole["peak_gflop_per_s"] == pytest.approx(
        whole["gflop_per_s"], abs=1 + 0.02 * whole["peak_gflop_per_s"]
    )
    assert (row["gflop"], row["count"]) == (4 * 1000**2 * 50 / 1e9, 2)
    assert (row["backend"].split()[0], row["baseline"].split()[0]) == ("OpenVINO", "PyTorch")


@pytest.mark.slow
def test_pipelines_on_drawn_scenes_and_own_footage(lucc, tmp_path):
    video = make_video(tmp_path / "own.mp4", [street()] * 2, rate=25)
    status, output, _ = lucc("benchmark", "pipelines", "--footage", video, *QUICK)
    own, ours, plain = rows(output)
    empty, crowded = rows(lucc("benchmark", "pipelines", *QUICK)[1])
    assert (status, own["scene"], own["size"]) == (0, "own.mp4", [320, 180])
    assert empty["regions"] < crowded["regions"]
    assert 0 < own["outside_engines_ms"] < own["p50_ms"]
    assert [(row["way"], row["count"]) for row in (ours, plain)] == [("ours", 2), ("plain", 2)]


@pytest.mark.slow
def test_a_command_that_fails_is_not_timed():
    with pytest.raises(Exception, match="/nowhere"):
        list(time_command("anomaly", ["--weights=/nowhere"], [street()], [(64, 36)], 1))


@pytest.mark.ros
@pytest.mark.slow
def test_a_node_over_dds():
    pytest.importorskip("rclpy")
    command = [Path(sys.prefix, "bin", "lucc"), "benchmark", "nodes", "--jobs", "anomaly"]
    (row,) = rows(subprocess.check_output([*command, "--cameras", "1", *QUICK], text=True))
    assert 1 <= row["processed"] == row["sent"] - row["dropped"] <= row["sent"] <= 31
    assert row["count"] <= row["processed"]
    assert 0 < row["one_at_a_time"]["node_adds_ms"] < row["one_at_a_time"]["p50_ms"]
    assert row["peak_mb"] > 100


def test_the_gallery(lucc):
    (row,) = rows(lucc("benchmark", "gallery", 200, "--cameras", 4, "--seconds", 5)[1])
    assert (row["embeddings"], row["recall_at_50"], row["top_50_p50_ms"] > 0) == (200, 1, True)
    for replay in (row["with_poses"], row["by_appearance"]):
        assert (replay["observations"], replay["assignments"] >= 4) == (200, True)


@pytest.mark.slow
def test_mining_counts_its_workers_memory_and_saves_no_look(monkeypatch):
    monkeypatch.setattr(mining, "_MORE", 2)
    one, two, *_ = mining.time_mining([], [street()], (320, 180), 1)
    assert (one["recordings"], two["recordings"], two["footage_seconds"]) == (1, 2, 2)
    assert two["network_runs"] == 2 * one["network_runs"] >= 4
    assert one["peak_mb"] > 250
