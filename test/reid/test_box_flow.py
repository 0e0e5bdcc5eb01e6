from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lucc_perception.frames.frame import Frame
from lucc_perception.frames.sources import open_sources
from lucc_perception.geometry.boxes import ious
from lucc_perception.geometry.resizing import shrink
from lucc_perception.reid.pipeline import ReidPipeline
from lucc_perception.reid.settings import ReidSettings
from lucc_perception.reid.tracking.box_flow import BoxFlow
from lucc_perception.reid.tracking.detection import VehicleDetector

TEXTURE = cv2.resize(
    np.random.default_rng(0).integers(256, size=(40, 70, 3), dtype="u1"), (1280, 720)
)
BOXES = np.array([[500, 300, 700, 420, 0.9], [0, 100, 150, 220, 0.8]], np.float32)


def moved(image, right, down, growth=1.0):
    return cv2.warpAffine(
        image, np.array([[growth, 0, right], [0, growth, down]]), image.shape[1::-1]
    )


@given(st.integers(0, 14), st.integers(-8, 8), st.floats(0.99, 1.01))
def test_boxes_go_with_the_picture_and_a_cut_side_stays(right, down, growth):
    carried = BoxFlow(shrink(TEXTURE, 640), (1280, 720), BOXES).carry(
        shrink(moved(TEXTURE, right, down, growth), 640)
    )
    expected = BOXES * (*[growth] * 4, 1) + (right, down, right, down, 0)
    expected[1, 0] = 0
    assert np.abs(carried - expected).max() < 2


@pytest.mark.slow
def test_the_detector_rests_between_frames_and_the_tracks_go_on(monkeypatch):
    image = list(open_sources([Path(__file__).parents[2] / "sample/pole1.mp4"])[0])[14].image
    detect, calls = VehicleDetector.detect_all, []
    monkeypatch.setattr(VehicleDetector, "detect_all", lambda *x: calls.extend(x[1]) or detect(*x))
    with closing(ReidPipeline(ReidSettings(detect_interval=0.15))) as pipeline:
        seen = [
            pipeline.update([Frame(moved(image, 0, 3 * n), "a", stamp_ns=n * 40_000_000)])[0]
            for n in range(8)
        ]
    assert len(calls) == 2
    first, last = ({one.track: one.box for one in vehicles} for vehicles in (seen[0], seen[-1]))
    overlaps = [
        ious((first[t] + np.array([0, 21] * 2))[None], last[t][None]) for t in first if t in last
    ]
    assert len(overlaps) >= 3
    assert np.median(overlaps) > 0.85
