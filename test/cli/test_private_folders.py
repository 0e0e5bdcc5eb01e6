"""Folders for pictures are their owner's alone, unless the user has chosen otherwise."""

import os
from argparse import Namespace
from pathlib import Path

import pytest
import torch
from footage import make_video, numbered
from paint import paint_pipeline, road

from lucc_perception.cli.commands import calibrate
from lucc_perception.cli.results import staged_results
from lucc_perception.cli.training_options import output_store
from lucc_perception.frames.images import write_image
from lucc_perception.training.sample_cache import cached_samples


@pytest.fixture(autouse=True)
def wide_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes(root):
    folders = (path for path in root.rglob("*") if path.is_dir())
    return {path.relative_to(root).as_posix(): path.stat().st_mode & 0o777 for path in folders}


def run(out):
    with staged_results(out, "anomaly", []) as results:
        write_image(results.folder / "masks/a.png", numbered(0))
        make_video(results.folder / "overlays/a.mp4", [numbered(0)])
        return modes(out)


def test_results_are_private_while_they_are_written_and_afterwards(tmp_path):
    assert set(run(tmp_path / "new/out").values()) == {0o700}
    made = ["new", "new/out", "new/out/masks", "new/out/overlays"]
    assert modes(tmp_path) == dict.fromkeys(made, 0o700)


def test_a_folder_that_the_user_made_or_changed_keeps_its_mode(tmp_path):
    (tmp_path / "out").mkdir(0o755)
    run(tmp_path / "out")
    (tmp_path / "out/masks").chmod(0o750)
    run(tmp_path / "out")
    assert modes(tmp_path) == {"out": 0o755, "out/masks": 0o750, "out/overlays": 0o700}


def test_a_picture_or_a_video_written_by_itself_gets_private_folders(tmp_path):
    write_image(tmp_path / "evaluated/set/a.jpg", numbered(0))
    make_video(tmp_path / "demo/demo.mp4", [numbered(0)])
    assert modes(tmp_path) == dict.fromkeys(["evaluated", "evaluated/set", "demo"], 0o700)


@pytest.mark.ros
def test_a_result_bag_is_private_in_the_users_own_folder(tmp_path):
    result_bag = pytest.importorskip("lucc_perception.ros.messages.result_bag")
    with (
        staged_results(tmp_path, "anomaly", []) as results,
        result_bag.write_result_bag(results.folder / "bag", overlays=True),
    ):
        pass
    assert modes(tmp_path) == {"bag": 0o700}


def test_weights_and_cached_samples_are_private(tmp_path):
    with output_store(Namespace(out=tmp_path / "out", backbones=None, work=None)) as (_, work):
        cached_samples(work / "crops", {}, 1, lambda _: {"image": torch.zeros(1, 2)})
    assert modes(tmp_path) == dict.fromkeys(["out", "out/work", "out/work/crops"], 0o700)


@pytest.mark.parametrize(
    "command",
    [
        ["calibrate", "--profile", "fast", "--false-alarms", 0],
        pytest.param(["embed"], marks=pytest.mark.slow),
    ],
)
def test_the_folder_of_a_single_file_is_private(lucc, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(calibrate, "AnomalyPipeline", lambda settings, _: paint_pipeline(settings))
    for number in range(20):
        write_image(Path(f"drive/{number}.png"), road(number))
    assert lucc(*command, "drive", "--out", "new/file")[0] == 0
    assert modes(tmp_path)["new"] == 0o700
