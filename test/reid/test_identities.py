"""Identity decisions, on embeddings whose similarity is known."""

import itertools
import pickle

import numpy as np
import pytest

from lucc_perception.geometry.pose import Position
from lucc_perception.reid.gallery.searched import Candidate
from lucc_perception.reid.gallery.store import open_gallery
from lucc_perception.reid.identity.matching import Verdict, choose
from lucc_perception.reid.identity.service import IdentityService
from lucc_perception.reid.observation import Assignment, Merge, Observation, Seen
from lucc_perception.reid.site import Site
from lucc_perception.reid.views import Similarity, View

RED, BLUE, BLURRED = np.eye(3, 256, dtype=np.float32)
# Equally unlike every embedding here, so that it shifts all similarities alike.
SIMILARITY = Similarity(np.zeros((2, 256), np.float32))
THRESHOLD = 0.9


@pytest.fixture
def gallery():
    with open_gallery(None) as gallery:
        gallery.load_index(SIMILARITY, 100)
        yield gallery


@pytest.fixture
def service(gallery):
    return IdentityService(gallery, THRESHOLD)


STAMPS = itertools.count(0, 10**8)


def see(service, camera, looks, crops=3, quality=1.0, lost=()):
    """Show each track its look, or none, through a pickle as another process would."""
    crop = np.zeros((4, 4, 3), np.uint8)
    visible = tuple(
        Seen(track) if look is None else Seen(track, View(look, 0, quality), crop)
        for track, look in looks.items()
    )
    sent = [Observation(camera, next(STAMPS), visible, frozenset(lost)) for _ in range(crops)]
    return [x for one in sent for x in service.observe([pickle.loads(pickle.dumps(one))])]


def identities(answers):
    return [one.identity for one in answers if isinstance(one, Assignment)]


def test_one_vehicle_may_be_in_two_cameras_at_once(service):
    looks = {"a": RED, "b": BLUE, "c": RED}
    assert [identities(see(service, c, {1: x})) for c, x in looks.items()] == [[1], [2], [1]]


@pytest.mark.parametrize("first", [{}, {1: None}])
def test_twins_that_shared_a_frame_never_share_an_identity(service, first):
    see(service, "a", {1: RED})
    assert identities(see(service, "b", {1: RED, 2: None})) == [1]
    assert identities(see(service, "b", first | {2: RED}, crops=9)) == [2]


def test_little_evidence_stays_undecided(service):
    assert not see(service, "a", {1: RED}, crops=1) + see(service, "b", {1: BLUE}, quality=0.3)
    assert not see(service, "c", {1: BLURRED}, crops=9, quality=0.1)
    assert [x for camera in "abc" for x in see(service, camera, {})] == [Assignment("b", 1, 1)]


def test_a_vehicle_that_comes_back_replaces_its_lost_track(service):
    see(service, "a", {1: RED})
    assert see(service, "a", {2: RED}, lost=[1]) == [Assignment("a", 2, 1, replaces=1)]


def test_a_vehicle_that_looked_new_from_afar_is_merged_once_recognised(service):
    see(service, "a", {1: RED})
    assert identities(see(service, "b", {1: BLURRED}, crops=8, quality=0.28)) == [2]
    assert identities(see(service, "c", {1: BLURRED}, quality=0.7)) == [2]
    answers = [x for q in (0.6, 0.8, 1.0) for x in see(service, "b", {1: RED}, 1, q)]
    assert answers == [Merge(2, into=1), Assignment("b", 1, 1), Assignment("c", 1, 1)]
    assert identities(see(service, "d", {1: BLUE})) == [3]


def test_identities_that_once_shared_a_frame_are_never_merged(service):
    see(service, "b", {1: RED, 2: None})
    see(service, "b", {1: None, 2: BLURRED}, crops=8, quality=0.28)
    see(service, "b", {})
    assert identities(see(service, "c", {1: BLURRED}, crops=8, quality=0.28)) == [2]
    assert not see(service, "c", {1: RED})


def test_an_old_identity_needs_more_similarity_than_a_recent_one():
    assert choose([Candidate(1, 0.85, age=10)], 0.8).identity == 1
    assert choose([Candidate(1, 0.85, age=100_000)], 0.8).identity is None
    assert choose([Candidate(1, 0.9, age=100_000), Candidate(2, 0.85, age=10)], 0.8).identity == 2


def test_one_of_a_crowd_of_look_alikes_is_no_match():
    crowd = [Candidate(number, 0.9 - number / 100, age=0) for number in (1, 2, 3)]
    assert choose(crowd, 0.8).identity is None
    assert choose([*crowd[:2], Candidate(3, 0.5, age=0)], 0.8).identity == 1


def compare(first, second, similarity=SIMILARITY):
    return similarity.compare(similarity.table(first), similarity.table(second), [0])[0][0]


def test_like_views_weigh_more_than_unlike_ones():
    query = [View(RED, 0, 1)]
    front_agrees = compare(query, [View(RED, 0, 1), View(BLUE, 1, 1)])
    assert front_agrees > compare(query, [View(BLUE, 0, 1), View(RED, 1, 1)]) + 0.3


def test_a_common_look_proves_less_than_a_rare_one():
    common, rare = ([View(look, 0, 1)] for look in (RED, BLUE))
    similarity = Similarity(np.stack([RED, RED, BLURRED]))
    assert compare(common, common, similarity) < compare(rare, rare, similarity) - 0.05


@pytest.mark.parametrize(
    ("camera", "seconds", "expected"), [("b", 20, 1), ("a", 20, 2), ("a", 3600, 1)]
)
def test_one_camera_asks_more_and_most_in_the_same_light(gallery, camera, seconds, expected):
    service = IdentityService(gallery, 0.8)
    drive(service, {"a": (RED, None)}, 1)
    assert drive(service, {camera: (like_red(0.9), None)}, seconds) == [expected]


def test_poor_crops_that_may_match_give_neither_a_match_nor_a_new_identity():
    assert choose([Candidate(1, 0.82, age=0, quality=0.2)], 0.8) == Verdict(None, certain=False)
    assert choose([Candidate(1, 0.5, age=0, quality=0.2)], 0.8) == Verdict(None, certain=True)


def drive(service, cameras, start_s, steps=4):
    """Show track 1 of each camera with its look, going along x at 10 m/s from its point."""
    answers = []
    for step in range(steps):
        stamp_ns, observations = round((start_s + 0.2 * step) * 1e9), []
        for camera, (look, point) in cameras.items():
            position = point and Position(np.add(point, (2 * step, 0)), np.eye(2))
            seen = Seen(
                int(start_s), View(look, 0, 1, camera), np.zeros((4, 4, 3), np.uint8), position
            )
            observations.append(Observation(camera, stamp_ns, (seen,)))
        answers += service.observe(observations)
    service.observe([Observation(camera, 0) for camera in cameras])
    merged = {one.identity: one.into for one in answers if isinstance(one, Merge)}
    final = {one.camera: one.identity for one in answers if isinstance(one, Assignment)}
    return [merged.get(final[camera], final[camera]) for camera in cameras]


def like_red(cosine):
    return cosine * RED + np.sqrt(1 - cosine**2) * BLUE


@pytest.mark.parametrize(
    ("look", "point", "expected"),
    [(like_red(0.4), (0.5, 0), [1, 1]), (like_red(0.4), None, [1, 2]), (RED, (30, 0), [1, 2])],
)
def test_overlapping_cameras_match_by_position_and_twins_in_two_places_do_not(
    service, look, point, expected
):
    assert drive(service, {"a": (RED, (0, 0)), "b": (look, point)}, 1) == expected


@pytest.mark.parametrize(("seconds", "expected"), [(5, 2), (60, 1)])
def test_no_vehicle_outruns_the_top_speed(service, seconds, expected):
    drive(service, {"a": (RED, (0, 0))}, 1)
    assert drive(service, {"b": (RED, (1000, 0))}, seconds) == [expected]


@pytest.mark.parametrize(
    ("seconds", "cosine", "expected"), [(5, 1, 2), (25, 0.81, 1), (500, 0.89, 2), (500, 1, 1)]
)
def test_given_travel_times_narrow_the_candidates(gallery, seconds, cosine, expected):
    service = IdentityService(gallery, THRESHOLD, Site(travel_times={("a", "b"): (20, 40)}))
    drive(service, {"a": (RED, None)}, 1)
    assert drive(service, {"b": (like_red(cosine), None)}, seconds) == [expected]


@pytest.mark.parametrize(
    ("site", "seconds", "same"), [(Site(), 30, True), (Site(), 90, False), (None, 90, True)]
)
def test_travel_times_are_learned_at_a_site(gallery, site, seconds, same):
    service = IdentityService(gallery, THRESHOLD, site)
    for number, look in enumerate(np.eye(9, 256)[3:]):
        drive(service, {"a": (look, None)}, 100 * number)
        drive(service, {"b": (look, None)}, 100 * number + 30)
    first = drive(service, {"a": (RED, None)}, 1000)
    assert (drive(service, {"b": (like_red(0.87), None)}, 1000 + seconds) == first) == same


@pytest.mark.parametrize(
    ("site", "here", "there"),
    [(Site(travel_times={("a", "b"): (20, 40)}), None, None), (None, (0, 0), (1000, 0))],
)
@pytest.mark.parametrize("stepping", ["a", "c"])
def test_one_clock_stepping_back_lifts_no_limit_of_another_camera(
    gallery, site, here, there, stepping
):
    service = IdentityService(gallery, THRESHOLD, site)
    drive(service, {"c": (BLUE, None)}, 99)
    (first,) = drive(service, {"a": (RED, here)}, 100)
    drive(service, {stepping: (BLURRED, None)}, 40)
    assert drive(service, {"b": (RED, there)}, 105) != [first]


@pytest.mark.parametrize(("back_at", "same"), [(None, True), (110, False)])
def test_a_camera_that_stepped_back_is_compared_again_once_it_agrees(gallery, back_at, same):
    service = IdentityService(gallery, THRESHOLD, Site(travel_times={("a", "b"): (20, 40)}))
    drive(service, {"b": (BLUE, None)}, 150)
    (first,) = drive(service, {"a": (RED, None)}, 100)
    drive(service, {"b": (BLUE, None)}, 50)
    if back_at:
        drive(service, {"a": (BLURRED, None), "b": (BLUE, None)}, back_at)
    assert (drive(service, {"b": (RED, None)}, 112) == [first]) == same


def test_when_a_bag_loops_the_limits_hold_within_each_round_alone(service):
    drive(service, {"a": (RED, (0, 0)), "b": (BLUE, (1000, 0))}, 1)
    drive(service, {"a": (BLURRED, (0, 0)), "b": (np.eye(4, 256)[3], (1000, 0))}, 900)
    assert drive(service, {"a": (BLUE, (0, 0)), "b": (BLUE, (1000, 0))}, 2) == [2, 5]
