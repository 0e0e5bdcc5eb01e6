import numpy as np
import pytest

from lucc_perception.anomaly.false_alarms import FalseAlarms
from lucc_perception.anomaly.maps import AnomalyMaps
from lucc_perception.anomaly.result import AnomalyResult
from lucc_perception.errors import LuccError
from lucc_perception.frames.frame import Frame
from lucc_perception.geometry.layout import Layout


def road_with(peak, labels=None):
    score = np.full((10, 10), 0.05, np.float32)
    score[0, 0], score[7, 5] = 0.99, peak  # the first is above the road
    if labels is None:
        labels = np.zeros((10, 10), np.int32)
        labels[:5], labels[7, 5] = 10, 13
    maps = AnomalyMaps({"score": score, "labels": labels}, Layout((10, 10), (10, 10)), 0.5)
    return Frame(score, "front", name=f"at {peak}", stamp_ns=1), AnomalyResult(maps)


def test_thresholds_for_wanted_rates_by_hand():
    frames, pixels = FalseAlarms("frames"), FalseAlarms("pixels")
    for result in [*map(road_with, (0.125, 0.25, 0.5, 0.75)), road_with(1, np.full((10, 10), 2))]:
        frames.add(*result), pixels.add(*result)
    assert (frames.frames, frames.rate_at(0.5), pixels.rate_at(0.5)) == (4, 0.5, 0.01)
    assert [frames.threshold_for(rate) for rate in (0, 0.25, 0.6)] == [0.7501, 0.5001, 0.2501]
    assert pixels.threshold_for(0.02) == 0.0501


@pytest.mark.parametrize(
    ("peaks", "rate", "named"),
    [
        ([0.3] * 99, 0.05, "too short: 99 frames show a road, and 100"),
        ([0.3] * 150, 0.005, "200 are needed"),
        ([0.3] * 95 + [0.9] * 5, 0.01, "not clean.*at 0.9"),
        ([0.3] * 95 + [1] * 5, 0.01, "not clean.*at 1 "),
    ],
)
def test_a_drive_that_is_too_short_or_not_clean_is_refused(peaks, rate, named):
    alarms = FalseAlarms("frames")
    for peak in peaks:
        alarms.add(*road_with(peak))
    with pytest.raises(LuccError, match=named):
        alarms.check(rate, 0.5)
