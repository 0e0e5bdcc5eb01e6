from pathlib import Path

import numpy as np
import pytest
from footage import make_video, street
from hypothesis import given
from hypothesis import strategies as st

from lucc_perception.errors import LuccError
from lucc_perception.frames.sources import open_sources
from lucc_perception.geometry.lens import Lens
from lucc_perception.geometry.pose import Pose
from lucc_perception.reid.recording import InSiteTime
from lucc_perception.reid.settings import ReidSettings
from lucc_perception.reid.site import Site, read_site

SAMPLE = Path(__file__).parents[2] / "sample"
SIZE = (800, 448)
LENS = Lens(SIZE, np.array([[700, 0, 399.5], [0, 700, 223.5], [0, 0, 1]]), np.empty(0))


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "site.yaml").write_text(text)
        return tmp_path / "site.yaml"

    return write


@given(st.floats(-180, 180), st.floats(20, 60), st.floats(3, 9))
def test_a_box_on_the_optical_axis_is_where_yaw_and_pitch_point(yaw, pitch, height):
    pose = Pose.from_angles(np.array([5, -3, height]), yaw, pitch)
    boxes = np.array([[350, 150, 450, 224], [350, 300, 450, 448]])
    found, cut_off = pose.locate(LENS, SIZE, boxes)
    ahead = np.array([np.cos(np.radians(yaw)), np.sin(np.radians(yaw))])
    reach = height / np.tan(np.radians(pitch)) + 1.8
    assert found.xy == pytest.approx((5, -3) + reach * ahead, abs=0.01)
    assert cut_off is None


def test_a_quaternion_from_tf_gives_the_pose_of_its_angles():
    position = np.array([0, 0, 2])
    found = Pose.from_quaternion(position, -0.5, 0.5, -0.5, 0.5)  # looks along +x
    assert found.rotation == pytest.approx(Pose.from_angles(position, 0, 0).rotation)
    with pytest.raises(LuccError, match="not an optical frame"):
        Pose.from_quaternion(position, 0, 0, 0, 1)


def test_nothing_is_placed_at_the_horizon():
    boxes = np.array([[350, 150, 450, 200], [350, 150, 450, 230]])
    assert Pose.from_angles(np.array([0, 0, 5]), 0, 0).locate(LENS, SIZE, boxes) == [None, None]


def test_the_poles_of_the_sample_agree_where_its_vehicles_are():
    places = []
    for name, camera in read_site(SAMPLE / "site.yaml").cameras.items():
        rows = np.loadtxt(SAMPLE / f"truth/{name}.txt", delimiter=",")
        boxes = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])
        found = camera.pose.locate(camera.lens, SIZE, boxes)
        places.append({tuple(row[:2]): x.xy for row, x in zip(rows, found, strict=True) if x})
    errors = [np.hypot(*places[0][key] - places[1][key]) for key in places[0].keys() & places[1]]
    assert len(errors) > 100
    assert np.median(errors) < 2


@pytest.mark.parametrize("text", ["", "cameras:\ntravel_times:\n", "\ufeff# nothing yet\r\n"])
def test_every_part_is_optional_and_an_empty_file_is_named(write, caplog, text):
    assert read_site(write(text)) == Site()
    assert "site.yaml is empty" in caplog.text


@pytest.mark.parametrize(
    ("starts", "expected"),
    [
        (
            ("2026-03-01 08:00:00Z", "2026-03-01T10:30:00+01:00"),
            (1772352000, 1772357400, 1772352000),
        ),
        ((2, 7.5), (2, 7.5, 0)),
    ],
)
def test_videos_start_when_the_site_says(write, tmp_path, starts, expected):
    site = read_site(write("cameras: {{01: {{start: {}}}, no: {{start: {}}}}}".format(*starts)))
    videos = [make_video(tmp_path / f"{name}.mp4", [street()]) for name in ("01", "no", "other")]
    frames = [next(iter(InSiteTime(source, site))) for source in open_sources(videos)]
    assert tuple(frame.stamp_ns / 1e9 for frame in frames) == expected


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("camera: {}", "no field 'camera'"),
        ("cameras: [a]", "must be a mapping"),
        ("cameras: {a: {}, a: {}}", "a is given twice"),
        ("cameras: {a: {pose: {x: 1, y: 2, z: 3, yaw: 4}}}", "a.pose.pitch is missing"),
        ("cameras: {a: {pose: {x: nan, y: 2, z: 3, yaw: 4, pitch: 5}}}", "a.pose.x"),
        ("cameras: {a: {pose: {x: 1, y: 2, z: -3, yaw: 4, pitch: 5}}}", "a.pose.z"),
        ("cameras: {a: {start: '08:00'}}", "a.start"),
        ("cameras: {a: {start: 3}, b: {start: 2026-03-01 08:00}}", "every start"),
        ("cameras: {a: {calibration: missing.yaml}}", "missing.yaml"),
        ("travel_times: [{from: a, to: b, min: 9, max: 3}]", "max of the travel time from a to b"),
        ("travel_times: [{from: a}]", "needs from and to"),
        ("cameras: {a: {start: 20260301}}", "write a date as"),
        ("cameras: {a: {pose: {x: 1, y: 2, z: 3, yaw: 4, pitch: -20}}}", "looks down"),
        ("cameras: {a: {start: 2926-03-01 08:00:00}}", "the year must be"),
        ("travel_times: {from: a, to: b}", "must be a list"),
        ("travel_times: [{from: a, to: b, min: 3}, {from: a, to: b, max: 9}]", "given twice"),
        ("cameras: {", "site.yaml"),
    ],
)
def test_a_mistake_is_named(write, text, named):
    with pytest.raises(LuccError, match=named):
        read_site(write(text))


def test_a_camera_may_be_named_by_the_start_of_its_topic(write):
    settings = ReidSettings(
        site=str(write("travel_times: [{from: gate, to: /yard/image, max: 9}]"))
    )
    site = settings.read_site({"/gate/image": "gate_image", "/yard/image": "yard_image"})
    assert site.travel_times == {("gate_image", "yard_image"): (0, 9)}
    with pytest.raises(LuccError, match="names none of the cameras"):
        settings.read_site({"dock": "dock"})
