import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from paint import paint_pipeline, road

from lucc_perception.cli.commands import calibrate
from lucc_perception.engines.probe import probe_image
from lucc_perception.frames.images import write_image


@pytest.mark.slow
def test_the_file_silences_a_clean_drive_and_keeps_its_mask(lucc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / "hood.png", (np.indices((360, 640))[0] > 330) * np.uint8(255))
    options = ("--profile", "fast", "--ignore-masks", "hood.png")
    command = ("calibrate", "drive", *options, "--out", "mine.yaml", "--false-alarms", "0%")
    for number in range(20):
        write_image(tmp_path / f"drive/{number}.png", probe_image((640, 360), number, 0))
        if number == 0:
            assert "too short" in lucc(*command)[2]
    status, output, _ = lucc(*command)
    threshold = json.loads(output)["threshold"]
    assert status == 0
    assert yaml.safe_load((tmp_path / "mine.yaml").read_text())["anomaly_node"] == {
        "ros__parameters": {
            "profile": "fast",
            "threshold": threshold,
            "ignore_masks": [str(tmp_path / "hood.png")],
        }
    }
    assert json.loads(output)["false_alarms"] == 0
    assert "never overwritten" in lucc(*command)[2]


def test_the_file_names_the_segmenter_that_the_threshold_holds_for(lucc, tmp_path, monkeypatch):
    def painted(settings, _):
        return paint_pipeline(replace(settings, segmenter=""))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(calibrate, "AnomalyPipeline", painted)
    for number in range(20):
        write_image(tmp_path / f"drive/{number}.png", road(number))
    options = ("--profile", "fast", "--segmenter", "own.onnx", "--segmenter-mean", "0.5")
    assert lucc("calibrate", "drive", *options, "--false-alarms", 0, "--out", "mine.yaml")[0] == 0
    written = yaml.safe_load((tmp_path / "mine.yaml").read_text())
    assert written["anomaly_node"]["ros__parameters"] == {
        "profile": "fast",
        "threshold": 0.0001,
        "segmenter": str(tmp_path / "own.onnx"),
        "segmenter_mean": ["0.5"],
    }
