"""One camera's tracker, on drawn vehicles whose embedding is their colour."""

import itertools

import cv2
import numpy as np
import pytest
from footage import street
from hypothesis import given, settings
from hypothesis import strategies as st

from lucc_perception.frames.frame import Frame
from lucc_perception.reid.embedder import Appearance
from lucc_perception.reid.gallery.store import open_gallery
from lucc_perception.reid.identity.service import IdentityService
from lucc_perception.reid.observation import Assignment, Observation
from lucc_perception.reid.similarity_scale import SimilarityScale
from lucc_perception.reid.tracking.camera_motion import CameraMotion
from lucc_perception.reid.tracking.crops import brightened, describe
from lucc_perception.reid.tracking.tracker import CameraTracker
from lucc_perception.reid.vehicle_log import FinalIdentities
from lucc_perception.reid.views import Similarity

RED, BLUE, PINK = (0, 0, 250), (250, 0, 0), (130, 100, 250)
SPOT = (200, 100, 320, 180)


class Scene:
    def __init__(self):
        self.tracker = CameraTracker("a", 0.8, SimilarityScale(), itertools.count(1))
        self.embedded = 0

    def show(self, seconds, *vehicles):
        image = np.full((300, 1000, 3), 90, np.uint8)
        for colour, (left, top, right, bottom) in vehicles:
            image[top:bottom, left:right] = colour
            if colour == PINK:
                image[top : (top + bottom) // 2, left : (left + right) // 2] //= 2
        boxes = np.array([(*box, 0.9) for _, box in vehicles], "f").reshape(-1, 5)
        crops = self.tracker.follow(Frame(image, "a", stamp_ns=round(seconds * 1e9)), boxes)
        self.embedded += len(crops)
        colours = (crop.mean((0, 1)) for crop in crops)
        self.observation = self.tracker.observe(
            Appearance(x / np.linalg.norm(x), 0, np.zeros((20, 3))) for x in colours
        )
        return self.tracker.vehicles()

    def tracks(self, seconds, *vehicles):
        return [one.track for one in self.show(seconds, *vehicles)]


def at(left, side=120):
    return left, 100, left + side, 100 + side * 2 // 3


@pytest.mark.parametrize("stamps", [np.arange(10) / 5, [0] * 10, [5] * 10])
def test_a_fast_vehicle_is_one_track_from_its_first_frame(stamps):
    scene = Scene()
    assert all(scene.tracks(s, (RED, at(50 + 60 * n))) == [1] for n, s in enumerate(stamps))
    scene.show(60)
    assert scene.observation == Observation("a", 60 * 10**9)


def test_a_jump_back_in_time_ends_the_tracks():
    scene = Scene()
    assert [scene.tracks(seconds, (RED, SPOT)) for seconds in (9, 9.1, 1)] == [[1], [1], [2]]


@pytest.mark.parametrize("gap", [0.04, 1.2])
@pytest.mark.parametrize(("second", "track"), [(RED, 1), (BLUE, 2), (PINK, 2)])
def test_the_next_vehicle_in_the_same_box_is_split_off_at_its_first_frame(gap, second, track):
    scene = Scene()
    for step in range(30):
        scene.show(step / 25, (RED, SPOT))
        scene.tracker.accept(Assignment("a", 1, 7))
    (vehicle,) = scene.show(29 / 25 + gap, (second, SPOT))
    assert (vehicle.track, vehicle.identity) == (track, 7 if track == 1 else None)


def test_a_parked_vehicle_is_seldom_embedded():
    scene = Scene()
    for step in range(100):
        scene.show(step / 10, (RED, SPOT))
        scene.tracker.accept(Assignment("a", 1, 7))
    assert scene.embedded == 2


def test_vehicles_that_change_places_unseen_keep_their_tracks():
    scene = Scene()
    for step in range(3):
        scene.show(step / 5, (RED, at(200)), (BLUE, at(325)))
    assert scene.tracks(1.5, (BLUE, at(205)), (RED, at(320))) == [2, 1]


@pytest.mark.parametrize(("colour", "identity"), [(RED, 7), (BLUE, None)])
def test_a_box_that_cannot_be_checked_is_undecided_until_it_can(colour, identity):
    scene, final = Scene(), FinalIdentities()
    for step in range(3):
        scene.show(step / 5, (RED, at(200, 36)))
    for listener in (scene.tracker.accept, final.note):
        listener(Assignment("a", 1, 7))
    (small,) = scene.show(1.2, (colour, at(200, 30)))
    assert (small.identity, small.undecided) == (None, "too small")
    final.see(later := scene.show(1.4, (colour, at(200, 36))))
    assert later[0].identity == final.apply(small).identity == identity


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_no_identity_is_twice_in_a_frame_whatever_look_alikes_do(seed):
    rng, scene, final, results = np.random.default_rng(seed), Scene(), FinalIdentities(), []
    with open_gallery(None) as gallery:
        gallery.load_index(Similarity(np.full((2, 3), 0.4)), 100)
        service = IdentityService(gallery, 0.6)
        for step in range(25):
            lefts = [left for left in (100, 190, 400, 600) if rng.random() < 0.6]
            looks = [
                ((RED, RED, PINK)[rng.integers(3)], at(x, rng.choice([30, 110, 120])))
                for x in lefts
            ]
            scene.show(step / 4, *looks)
            for answer in service.observe([scene.observation]):
                final.note(answer)
                if isinstance(answer, Assignment):
                    scene.tracker.accept(answer)
            results.append(scene.tracker.vehicles())
            final.see(results[-1])
    for vehicles in [*results, *(map(final.apply, one) for one in results)]:
        identities = [one.identity for one in vehicles if one.identity]
        assert len(set(identities)) == len(identities)
    assert any(one.identity for vehicles in results for one in vehicles)


def test_results_cannot_be_changed():
    (vehicle,) = Scene().show(0, (RED, SPOT))
    with pytest.raises(ValueError, match="read-only"):
        vehicle.box[0] = 0


def test_hidden_cut_off_small_and_dark_crops_count_less():
    image = np.full((600, 1000, 3), 200, np.uint8)
    image[400:, 300:500], image[400:, 600:800] = 5, 40
    boxes = [
        *([300, 100, 500, 250], [0, 100, 200, 250], [600, 100, 800, 250], [620, 120, 820, 300]),
        *([50, 400, 70, 415], [300, 400, 500, 550], [600, 400, 800, 550]),
    ]
    found = describe(image, np.column_stack([boxes, np.ones(7)]))
    assert [one.quality for one in found] == pytest.approx([1, 0.3, 0, 1, 0, 0, 0.5], abs=0.05)
    assert [one.flaw for one in found if one.flaw] == ["hidden", "too small", "too dark"]


def test_only_a_dim_picture_is_brightened():
    day = cv2.resize(np.random.default_rng(0).integers(256, size=(4, 4, 3), dtype="u1"), (99, 99))
    assert brightened(day) is day
    assert np.abs(brightened(day // 7).astype(int) - day).mean() < 15


def test_a_track_is_of_the_kind_that_most_of_its_boxes_were():
    tracker = CameraTracker("a", 0.8, SimilarityScale(), itertools.count(1), ["car", "bus"])
    image, kinds = np.full((300, 1000, 3), 90, np.uint8), []
    image[100:140, 200:260] = RED
    for step, index in enumerate([-1, 1, 1, 0, 0, 0]):
        tracker.follow(Frame(image, "a", stamp_ns=step * 10**8), np.array([[*SPOT, 0.9, index]]))
        seen = tracker.observe(itertools.repeat(Appearance(np.ones(1), 0, np.zeros((20, 3)))))
        kinds.append(tracker.vehicles()[0].kind)
    assert kinds == [None, "bus", "bus", "bus", "bus", "car"]
    assert seen.visible[0].kind == "car"


@pytest.mark.parametrize(
    ("pan", "sway", "speed", "expected"),
    [
        (0, 0, 0, "parked"),
        (0, 2, 0, "parked"),
        (0, 2, 4, "moving"),
        (4, 0, 0, None),
        (4, 0, 4, None),
    ],
)
def test_only_a_camera_that_stands_still_tells_parked_from_moving(pan, sway, speed, expected):
    tracker = CameraTracker("a", 0.8, SimilarityScale(), itertools.count(1))
    look = Appearance(np.eye(3, dtype="f")[0], 0, np.zeros((20, 3)))
    with open_gallery(None) as gallery:
        gallery.load_index(Similarity(np.zeros((2, 3), np.float32)), 100)
        service = IdentityService(gallery, 0.6)
        for step in range(40):
            shift, exposure = pan * step + sway * (step % 2), 1 - step / 100
            image = (exposure * np.roll(street(), shift, 1)).astype(np.uint8)
            left, top, right, bottom = box = at(100 + speed * step)
            image[top:bottom, left:right] = RED
            tracker.follow(Frame(image, "a", stamp_ns=step * 10**8), np.array([(*box, 0.9)], "f"))
            service.observe([tracker.observe(itertools.repeat(look))])
        service.observe([Observation("a", 0)])
        assert [one.motion for one in gallery.sightings()] == [expected]


def test_faint_specks_that_an_encoder_wipes_out_are_no_motion_of_the_camera():
    rng, motion, boxes = np.random.default_rng(0), CameraMotion(), np.array([SPOT], "f")
    for step in range(10):
        specks = cv2.dilate((rng.random((360, 640, 1)) < 0.001).astype("B"), np.ones((3, 3)))
        assert not motion.is_moving(np.dstack([90 + 20 * specks] * 3), boxes, step / 2)
