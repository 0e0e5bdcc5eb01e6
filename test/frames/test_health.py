import io
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from footage import read, street
from hypothesis import given
from hypothesis import strategies as st

from lucc_perception.datasets.cityscapes import ROAD
from lucc_perception.datasets.conditions import simulator
from lucc_perception.engines.probe import probe_image
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.health import Sample, SightWatch
from lucc_perception.geometry.resizing import resize_mask

DASH = read(Path(__file__).parents[2] / "sample/dash.mp4")[0][:6]
DRIVE = [cv2.resize(frame.image, (640, 360), interpolation=cv2.INTER_AREA) for frame in DASH]
ENCODERS = {
    "none": None,
    "quality": ("libx264", {"crf": "20", "g": "10", "preset": "veryfast"}),
    "bit rate": ("libx264", {"b": "500k", "g": "5", "preset": "veryfast", "tune": "zerolatency"}),
    "intra refresh": ("libx264", {"b": "300k", "g": "5", "intra-refresh": "1", "bf": "0"}),
    "short groups": ("libx264", {"b": "600k", "g": "2", "preset": "veryfast"}),
    "mpeg4": ("mpeg4", {"b": "800k"}),
}


def encoded(images, encoder):
    if ENCODERS[encoder] is None:
        return images
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as container:
        codec, options = ENCODERS[encoder]
        stream = container.add_stream(codec, 5, options, width=640, height=360)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(stream.encode())
    with av.open(io.BytesIO(file.getvalue())) as container:
        return [picture.to_ndarray(format="bgr24") for picture in container.decode(video=0)]


def frozen_states(images, rate=5):
    watch, states = SightWatch(), []
    for tick, image in enumerate(images):
        watch.check(Frame(image, "front", stamp_ns=tick * 10**9 // rate))
        states.append(watch.frozen)
    return states


def with_text(image, text="NO SIGNAL", place=(200, 190), scale=1.3):
    image = np.ascontiguousarray(np.broadcast_to(image, (360, 640, 3)), np.uint8).copy()
    return cv2.putText(image, text, place, cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255), 3)


def noisy(image, sigma=6, seed=0):
    grain = np.random.default_rng(seed).normal(0, sigma, (360, 640, 3))
    return np.clip(image + grain, 0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (noisy(3), "black"),
        (noisy(street() * 8.0), "blinded"),
        (noisy(np.linspace((20, 30, 90), (60, 90, 220), 640), 15), "covered"),  # a finger
        (cv2.GaussianBlur(street(), (0, 0), 25), "covered"),  # frost
        (with_text(110), "blank"),
        (with_text((255, 0, 0), place=(20, 230), scale=3.5), "blank"),
        (with_text(noisy(110, 4)), "blank"),
        (with_text(np.linspace(170, 60, 360)[:, None, None]), "blank"),
        (noisy(street() * (np.arange(360) > 280)[:, None, None] * 0.5 + 16, 1), None),  # headlamps
        (probe_image((640, 360), boxes=0), None),
        (noisy(street() * 0.3), None),  # dusk
        (noisy(street() * 0.35 + 150), None),  # mist
    ],
)
def test_what_counts_as_blind(image, expected):
    assert Sample(image).blind == expected


def test_a_hood_that_stays_in_view_does_not_hide_a_covered_lens():
    image, hood = noisy(90), np.zeros((360, 640), bool)
    image[200:, 300:], hood[180:, 280:] = street()[200:, 300:], True
    assert (Sample(image).blind, Sample(image, hood).blind) == (None, "covered")


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("clock", [False, True])
def test_a_freeze_is_noticed_within_4_s_and_for_as_long_as_it_lasts(encoder, clock):
    images = DRIVE + DRIVE[-1:] * 40 + [cv2.flip(DRIVE[0], 1)]
    if clock:
        images = [
            with_text(image, f"07:15:{tick * 0.2013:06.3f}", (380, 340), 1)
            for tick, image in enumerate(images)
        ]
    states = frozen_states(encoded(images, encoder))
    assert not any(states[:15])
    assert states[25:] == [True] * 21 + [False]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_working_camera_on_a_still_scene_is_not_frozen(encoder):
    images = [noisy(DRIVE[0], 3, seed) for seed in range(30)]
    assert not any(frozen_states(encoded(images, encoder)))


def test_nor_is_one_whose_recorder_repeats_each_picture_to_fill_its_frame_rate():
    images = [noisy(DRIVE[0], 1, seed) for seed in range(30)]
    assert not any(frozen_states([image for image in images for _ in range(3)], 30))


@pytest.mark.parametrize(("buffers", "frozen"), [(1, True), (2, True), (8, True), (40, False)])
@pytest.mark.parametrize("step", [0, 9])  # standing, or turning
def test_a_camera_that_goes_round_a_few_old_pictures_is_frozen(buffers, frozen, step):
    images = [noisy(np.roll(DRIVE[0], step * seed, 1), 3, seed) for seed in range(buffers)]
    states = frozen_states([images[tick % buffers] for tick in range(100)], 30)
    assert not any(states[:60])
    assert states[80:] == [frozen] * 20


def test_a_clock_does_not_thaw_a_picture_that_froze_just_short_of_a_new_scene():
    last = DRIVE[0].copy()
    last[200:300, :45] = 0
    ticking = [last] * 15 + [with_text(last, "07:15", (380, 340))] * 5
    assert frozen_states([DRIVE[0], *ticking])[11:] == [True] * 10


def test_a_ticker_does_not_hide_a_freeze():
    images = [DRIVE[0].copy() for _ in range(15)]
    for tick, image in enumerate(images):
        image[330:354] = np.roll(DRIVE[0][100:124], 20 * tick, 1)
    assert frozen_states(images)[10:] == [True] * 5


def test_what_moves_under_an_ignore_mask_does_not_hide_a_freeze():
    watch, ignored = SightWatch(), np.indices((360, 640))[1] < 300
    for tick in range(12):
        image = np.where(ignored[..., None], noisy(DRIVE[0], 3, tick), DRIVE[0])
        watch.check(Frame(image, "front", stamp_ns=tick * 2 * 10**8), ignored)
    assert watch.frozen


@given(
    top=st.integers(130, 320),
    rows=st.integers(36, 360),
    left=st.sampled_from([0, 0, 320]),
    fill=st.sampled_from([None, (128, 128, 128), (0, 135, 0), (105, 105, 105)]),
    encoder=st.sampled_from(["none", "quality"]),
)
def test_streaks_and_fills_are_made_up(top, rows, left, fill, encoder):
    image = DRIVE[0].copy()
    damage = np.s_[min(top, 290) : top + rows + 30, left:] if left else np.s_[top : top + rows]
    image[damage] = fill or image[damage][0].copy()
    made_up = resize_mask(Sample(encoded([image], encoder)[0]).made_up, (640, 360))
    assert made_up[damage].mean() > 0.98
    assert not made_up[220 : min(top, 290) - 15, :400].any()  # the road above it


def test_a_fill_may_begin_at_the_top():
    for damage in (np.s_[:100], np.s_[:, 400:]):
        image = DRIVE[0].copy()
        image[damage] = 128
        assert resize_mask(Sample(image).made_up, (640, 360))[damage].mean() > 0.98


def test_a_simulators_plain_road_is_seldom_taken_for_a_fill():
    doubted = 0
    for seed in range(40):
        image, labels = np.zeros((360, 640, 3), np.uint8), np.full((360, 640), 10, np.uint8)
        simulator(np.random.default_rng(seed), image, labels)
        sample = Sample(image)
        made_up = resize_mask(sample.made_up, (640, 360))[labels == ROAD]
        doubted += bool(sample.blind) or made_up.mean() > 0.5
    assert doubted <= 4


@pytest.mark.parametrize("clip", ["highway", "roadside", "car_park"])
def test_real_footage_is_neither_blind_nor_frozen(shared_data, clip):
    watch = SightWatch()
    with av.open(shared_data / f"clips/{clip}.mp4") as container:
        for picture in container.decode(video=0):
            stamp_ns = round(picture.time * 1e9)
            watch.check(Frame(picture.to_ndarray(format="bgr24"), clip, stamp_ns=stamp_ns))
    assert not watch.faults
