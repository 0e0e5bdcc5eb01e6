"""Clients and a server over a link that the test controls, on a clock that it moves."""

import pickle
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from passing_vehicles import Lane, check_identities, look_of

from lucc_perception.errors import LuccError
from lucc_perception.geometry.pose import Position
from lucc_perception.reid.gallery.store import jpeg_of
from lucc_perception.reid.identities import LocalIdentities
from lucc_perception.reid.observation import Assignment, Merge, Observation, Seen
from lucc_perception.reid.presence import Presence
from lucc_perception.reid.settings import GallerySettings
from lucc_perception.reid.sharing import wire
from lucc_perception.reid.sharing.client import GalleryClient
from lucc_perception.reid.sharing.server import GONE_SECONDS, GalleryServer
from lucc_perception.reid.views import View

WEIGHTS = SimpleNamespace(weights_id="ours", cohort=np.zeros((2, 256), np.float32))
CROP = np.zeros((8, 8, 3), np.uint8)
replace = msgspec.structs.replace


class Network(ExitStack):
    def __init__(self, gallery=""):
        super().__init__()
        self.now, self._file, self._running = 0.0, str(gallery), self.enter_context(ExitStack())
        self.clients, self.requests, self.replies, self.events = [], [], [], []
        self.unheard = None  # the camera whose link is cut
        self.restart()

    def clock_ns(self):
        return round((1.8e9 + self.now) * 1e9)

    def restart(self, lose_file=False):
        self._running.close()
        if lose_file:
            Path(self._file).unlink()
        local = LocalIdentities(GallerySettings(gallery=self._file), None)
        self._running.enter_context(closing(local)).start(WEIGHTS)
        self.gallery, self.service = local.gallery, local.service
        self.server = self.make_server("/gallery")

    def make_server(self, name):
        clocks = {"clock_ns": self.clock_ns, "now": lambda: self.now}
        return GalleryServer(name, self.service, WEIGHTS, is_volatile=not self._file, **clocks)

    def client(self, camera, queue_bytes=2**24, weights="ours", ahead_s=0):
        client = GalleryClient(
            f"/node{len(self.clients)}",
            [camera],
            lambda data: camera == self.unheard or self.requests.append(data),
            queue_bytes,
            0,
            lambda: self.clock_ns() + round(ahead_s * 1e9),
            lambda: self.now,
        )
        client.start(SimpleNamespace(weights_id=weights))
        self.clients.append(client)
        return client

    def wait(self, seconds):
        self.now += seconds
        for client in self.clients:
            client.poll()

    def serve(self, messages):
        replies, events = self.server.handle(messages)
        self.replies += [data for _, data in replies]
        self.events += events

    def answer(self, data):
        for client in self.clients:
            client.receive(data)

    def exchange(self):
        while self.requests or self.replies:
            self.serve([self.requests.pop(0) for _ in list(self.requests)])
            while self.replies:
                self.answer(self.replies.pop(0))

    def run(self, seconds=5):
        for _ in range(seconds):
            self.wait(1)
            self.exchange()

    def cut(self, seconds):
        self.wait(seconds)
        self.requests.clear()


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path / "g.db") as network:
        yield network


def show(client, camera, looks, frames=3, stamp_ns=0):
    visible = tuple(Seen(track, View(x, 0, 1.0), CROP, kind="car") for track, x in looks.items())
    sent = (Observation(camera, stamp_ns + n, visible) for n in range(frames))
    return [answer for one in sent for answer in client.observe([one])]


def told(network):
    return [(x["event"], x["identity"], x.get("camera", x.get("into"))) for x in network.events]


MISHAPS = ["drive", "drive", "serve", "answer", "repeat", "lose", "wait", "restart", "silence"]


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(MISHAPS), st.integers(0, 5)), min_size=30, max_size=80))
def test_whatever_the_link_and_the_server_do_each_passage_is_stored_once(steps):
    with tempfile.TemporaryDirectory() as folder, Network(Path(folder, "g.db")) as network:
        lanes = [Lane(name, network.client(name), network.clock_ns) for name in "ab"]
        network.run(1)
        for mishap, n in steps:
            requests, replies = network.requests, network.replies
            if mishap == "drive":
                for _ in range(n + 1):
                    network.wait(0.1)
                    lanes[n % 2].step()
                    if n > 2:
                        network.exchange()
            elif mishap == "serve" and requests:
                network.serve([requests.pop(n % len(requests))])
            elif mishap == "answer" and replies:
                network.answer(replies.pop(n % len(replies)))
            elif mishap == "repeat":
                requests += requests[:n]
                replies += replies[:n]
            elif mishap == "lose":
                del (requests if n % 2 else replies)[:n]
            elif mishap == "wait":
                network.wait(n)
            elif mishap == "silence" and not n:
                network.cut(GONE_SECONDS + 1)
                network.serve([])
            elif mishap == "restart":
                network.serve([requests.pop(0) for _ in list(requests)])
                replies.clear()  # it had committed, and not yet answered
                network.restart()
        network.run(8)
        for lane in lanes:
            lane.finish()
            network.run(2)
            lane.finish()
        log = [entry for lane in lanes for entry in lane.log]
        check_identities(log, network.gallery, complete="ab")
        assert all(not client.waiting for client in network.clients)


def test_a_vehicle_has_one_identity_on_two_computers(network):
    gate, yard = network.client("gate"), network.client("yard")
    for client, camera in ((gate, "gate"), (yard, "yard")):
        show(client, camera, {1: look_of(7)})
        network.run()
        assert client.observe([Observation(camera, 9)]) == [Assignment(camera, 1, 1)]
        network.run()
    assert told(network) == [(x, 1, y) for y in ("gate", "yard") for x in ("arrived", "left")]
    assert network.events[0] | {"type": "car", "track": 1} == network.events[0]


def test_a_merge_is_announced_and_reassigns_the_track(network):
    gate, yard = network.client("gate"), network.client("yard")
    show(gate, "gate", {1: look_of(1)})
    network.run()
    for quality, look in [(0.6, look_of(2))] * 3 + [(1.0, look_of(1))] * 3:
        yard.observe([Observation("yard", 0, (Seen(1, View(look, 0, quality), CROP),))])
    network.serve([])
    network.run()
    assert ("merged", 2, 1) in told(network)
    assert [x.identity for x in yard.observe([])] == [2, 1]


def test_an_overflow_drops_the_oldest_and_is_reported(network):
    client = network.client("gate", queue_bytes=10_000)
    for vehicle in range(1, 9):
        show(client, "gate", {vehicle: look_of(vehicle)}, stamp_ns=vehicle * 10)
    network.cut(4)
    report = client.report()
    assert float(report.values["queued_mb"]) * 2**20 < 11_000
    assert "unreachable" in report.errors[0]
    assert f"{24 - client.waiting} observations dropped: the queue overflowed" in report.errors[1]
    network.run()
    assert [x.track for x in client.observe([])] == [7, 8]
    assert network.server.report().values["dropped_observations"] > 0


def test_an_empty_road_fills_no_queue(network):
    client = network.client("gate")
    show(client, "gate", {}, frames=100)
    assert client.waiting == 1


def test_other_weights_are_refused_by_name(network):
    client = network.client("gate", weights="theirs")
    show(client, "gate", {1: look_of(1)})
    network.run()
    for report in (client.report(), network.server.report()):
        assert "/node0 has other weights (theirs) than the gallery (ours)" in report.errors[0]
    assert (client.waiting, network.gallery.sightings()) == (3, [])


def test_a_camera_serves_one_node_until_that_falls_silent(network):
    first = network.client("gate")
    show(first, "gate", {1: look_of(1)})
    network.run()
    second = network.client("gate")
    show(second, "gate", {1: look_of(2)})
    network.run()
    assert "and so has /node0" in second.report().errors[0]
    network.clients.remove(first)
    network.run()
    assert second.observe([]) == [Assignment("gate", 1, 2)]
    assert told(network) == [("arrived", 1, "gate"), ("left", 1, "gate"), ("arrived", 2, "gate")]


def test_the_vehicles_of_a_silent_node_leave_and_come_back_with_it(network):
    client = network.client("gate")
    show(client, "gate", {1: look_of(1)})
    network.run()
    network.cut(30)
    assert network.server.report().warnings == ["/node0 has been silent for 30 s"]
    network.cut(GONE_SECONDS)
    network.serve([])
    network.run()
    assert [event for event, *_ in told(network)] == ["arrived", "left", "arrived"]
    assert len(network.gallery.sightings()) == 1


def test_what_was_decided_for_a_silent_node_outlasts_a_restart(network):
    client = network.client("gate")
    show(client, "gate", {1: look_of(1)}, frames=1)
    client.observe([Observation("gate", 1, (Seen(1, View(look_of(1), 0, 0.5), CROP),))])
    network.run()
    assert not network.gallery.sightings()
    network.cut(GONE_SECONDS + 1)
    network.serve([])
    network.restart()
    network.run(8)
    assert client.observe([Observation("gate", 2)]) == [Assignment("gate", 1, 1)]
    network.run()
    assert len(network.gallery.sightings()) == 1
    assert told(network)[-3:] == [(x, 1, "gate") for x in ("left", "arrived", "left")]


def test_a_vehicle_in_view_that_was_forgotten_arrives_under_its_new_identity(network):
    client = network.client("gate")
    show(client, "gate", {1: look_of(1)})
    network.run()
    network.gallery.forget([1])
    network.restart()
    show(client, "gate", {1: look_of(1)}, stamp_ns=3)
    network.run(8)
    assert told(network) == [("arrived", 1, "gate"), ("arrived", 2, "gate")]


class Watcher:
    """A client whose camera goes on seeing some vehicles, and the numbers that it publishes."""

    def __init__(self, network, camera, *vehicles):
        self.client, self._camera, self._vehicles = network.client(camera), camera, vehicles
        self.numbers = {}

    def look(self):
        answers = show(self.client, self._camera, {x: look_of(x) for x in self._vehicles}, 1)
        self.numbers |= {x.track: x.identity for x in answers}


def watch(network, seconds, *watchers):
    """Hold that at no moment two vehicles are published under one number."""
    for _ in range(seconds):
        network.run(1)
        for one in watchers:
            one.look()
        published = {x for one in watchers for x in one.numbers.items() if x[1]}
        assert len({number for _, number in published}) == len(published), published


@pytest.mark.parametrize("file", [False, True])
def test_after_a_gallery_is_lost_vehicles_keep_their_numbers_and_no_other_gets_one(tmp_path, file):
    with Network(tmp_path / "g.db" if file else "") as network:
        gate = Watcher(network, "gate", 7)
        watch(network, 8, gate)
        passed = network.client("road")
        show(passed, "road", {1: look_of(8)})
        passed.close()
        watch(network, 2, gate)
        assert (gate.numbers, told(network)[-1]) == ({7: 1}, ("left", 2, "road"))
        network.restart(lose_file=file)
        yard = Watcher(network, "yard", 9, 7)
        network.clients.reverse()  # the newcomer calls first
        watch(network, 12, gate, yard)
        assert (gate.numbers[7], yard.numbers[7], yard.numbers[9] > 2) == (1, 1, True)
        assert told(network).count(("arrived", 1, "gate")) == 1


def test_a_node_that_missed_the_restart_of_a_gallery_without_a_file_shares_no_number():
    with Network() as network:
        gate = Watcher(network, "gate", 7)
        watch(network, 8, gate)
        assert gate.numbers == {7: 1}
        network.unheard = "gate"
        network.cut(0)
        network.restart()
        yard = Watcher(network, "yard", 9)
        watch(network, 8, gate, yard)
        assert (gate.numbers, yard.numbers) == ({7: None}, {9: 1})
        network.unheard = None
        watch(network, 8, gate, yard)
        assert (gate.numbers, yard.numbers) == ({7: 2}, {9: 1})


@pytest.mark.parametrize(("file", "meanwhile"), [(False, None), (True, 1)])
def test_a_cut_link_costs_no_number(tmp_path, file, meanwhile):
    with Network(tmp_path / "g.db" if file else "") as network:
        gate = Watcher(network, "gate", 7)
        for network.unheard, expected in ((None, 1), ("gate", meanwhile), (None, 1)):
            watch(network, 9, gate)
            assert gate.numbers == {7: expected}
        assert told(network) == [("arrived", 1, "gate")]


def test_the_vehicles_of_a_camera_that_stalls_leave_once_and_may_come_back(network):
    gate, yard = Watcher(network, "gate", 7), Watcher(network, "yard", 9)
    watch(network, 5, gate, yard)
    watch(network, 30, yard)
    assert told(network)[2:] == [("left", 1, "gate")]
    watch(network, 2, gate, yard)
    watch(network, 30, yard)
    gate.client.observe([Observation("gate", 9)])
    watch(network, 2, yard)
    assert told(network)[2:] == [(x, 1, "gate") for x in ("left", "arrived", "left")]
    assert len(network.gallery.sightings()) == 2


def test_a_full_disk_ends_every_stay_that_was_announced_and_no_other(network):
    gate = network.client("gate")
    show(gate, "gate", {1: look_of(1), 2: look_of(2)})
    network.run(2)
    show(gate, "gate", {x: look_of(x) for x in range(1, 30) if x != 2})
    network.gallery._execute("PRAGMA max_page_count = 1")  # no larger than it is
    with pytest.raises(LuccError, match="disk is full"):
        network.run(2)
    for _ in range(2):
        network.events += network.server.fail([], "the disk is full")[1]
    assert sorted(told(network)) == [(x, n, "gate") for x in ("arrived", "left") for n in (1, 2)]
    network.gallery._execute("PRAGMA max_page_count = 100000")
    network.run(3)
    gate.close()
    network.run(2)
    for identity in range(1, 30):
        events = [event for event, number, _ in told(network) if number == identity]
        assert events == ["arrived", "left"] * (1 + (identity == 1))


@pytest.mark.parametrize(("ahead_s", "text"), [(2, "2.0 s ahead of"), (-60, "60.0 s behind")])
def test_clocks_that_differ_are_reported_on_both_sides(network, ahead_s, text):
    client = network.client("gate", ahead_s=ahead_s)
    network.run()
    for report in (client.report(), network.server.report()):
        assert f"the clock of /node0 is {text} the gallery's" in report.warnings[0]
        assert "use_sim_time" in report.warnings[0]  # a replay sets it on one side only


def test_a_slow_link_is_no_difference_of_clocks(network):
    client = network.client("gate")
    network.now += 2
    network.exchange()
    assert client.report().values["clock_ahead_s"] == "0.000"


def test_of_two_galleries_one_is_kept_and_both_are_named(network):
    client, other = network.client("gate"), network.make_server("/other")
    network.run()
    for _ in range(3):
        network.wait(1)
        network.replies += [data for _, data in other.handle(network.requests)[0]]
        network.exchange()
    assert client.report().errors == ["two galleries answer, /gallery and /other"]


def test_what_a_failed_commit_held_is_applied_afterwards(network, monkeypatch):
    client = network.client("gate")
    network.run()
    show(client, "gate", {1: look_of(1)})
    network.serve([network.requests.pop()])
    network.answer(network.replies.pop())
    with monkeypatch.context() as patch:
        patch.setattr(network.gallery, "note_batch", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            network.server.handle(network.requests)
    ((_, refusal),), _ = network.server.fail([network.requests.pop()], "the disk is full")
    network.answer(refusal)
    network.now += 2.9
    assert not client.observe([])
    network.run()
    assert client.observe([]) == [Assignment("gate", 1, 1)]
    assert [(x.first_ns, x.last_ns) for x in network.gallery.sightings()] == [(0, 2)]


def sound_request(network):
    """Return a request with a crop, that the server is about to apply."""
    client = network.client("gate")
    network.run()
    position = Position(np.array([1.0, 2]), np.array([[2.0, 1], [1, 2]]))
    seen = Seen(1, View(look_of(1), 0, 1.0), CROP, position, "car", np.array([0.0, 0, 9, 9]))
    client.observe([Observation("gate", 0, (seen,))])
    return client, wire.decode(network.requests.pop(), wire.Request)


def test_an_observation_arrives_as_it_was_sent(network):
    (packed,) = wire.contents_of(sound_request(network)[1]).observations
    (seen,) = packed.unpack(256).visible
    assert (seen.view.embedding == look_of(1)).all()
    assert (seen.kind, seen.view.camera, seen.box.tolist()) == ("car", "gate", [0, 0, 9, 9])
    assert (seen.position.covariance.tolist(), seen.crop) == ([[2, 1], [1, 2]], jpeg_of(CROP))


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("look", {"embedding": b"\0" * 1024}),
        ("look", {"embedding": b"\xff" * 1024}),
        ("look", {"embedding": look_of(1)[:-1].tobytes()}),
        ("look", {"orientation": 8}),
        ("look", {"quality": float("nan")}),
        ("look", {"quality": 0.0}),
        ("look", {"jpeg": b"no picture"}),
        ("look", {"jpeg": cv2.imencode(".jpg", np.zeros((999, 999), "B"))[1].tobytes()}),
        ("seen", {"position": (0.0, 0.0, 1.0, 1.0, 1.0)}),
        ("seen", {"box": (0.0, 0.0, float("inf"), 1.0)}),
        ("seen", {"track": -1}),
        ("observation", {"camera": "yard"}),
        ("observation", {"stamp_ns": 2**63}),
    ],
)
def test_a_malformed_observation_is_dropped_with_the_reason_and_holds_nothing_up(
    network, part, change
):
    client, request = sound_request(network)
    (observation,) = wire.contents_of(request).observations
    changes = {"look": {}, "seen": {}, "observation": {}} | {part: change}
    seen = observation.visible[0]
    seen = replace(seen, look=replace(seen.look, **changes["look"]), **changes["seen"])
    observation = replace(observation, visible=(seen,), **changes["observation"])
    network.serve(
        [wire.encode(replace(request, contents=wire.encode(wire.Contents([observation]))))]
    )
    show(client, "gate", {2: look_of(2)})
    network.run()
    assert "1 observations dropped: rejected: " in client.report().errors[0]
    assert "from /node0" in network.server.report().warnings[0]
    assert client.observe([]) == [Assignment("gate", 2, 1)]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=3), st.booleans())
def test_no_damaged_message_raises(damage, at_the_end):
    with Network() as network:
        client, request = sound_request(network)
        data = bytearray(wire.encode(request))
        for place, value in damage:
            data[-place if at_the_end else place] = value
        network.serve([bytes(data), bytes(data[:200]), b"", b"\x91" * 10**5, pickle.dumps(request)])
        for reply in map(bytearray, network.replies):
            for place, value in damage:
                reply[place % len(reply)] = value
            client.receive(bytes(reply))
        assert network.server.report().values["malformed"] >= 4


def test_a_backlog_tells_of_a_departure_before_the_same_vehicles_return():
    frames = [Observation("a", n, (Seen(track),)) for n, track in enumerate((1, 1, 2, 3))]
    answers = [Assignment("a", 1, 5), Assignment("a", 2, 5), Merge(5, 4)]
    events = Presence().follow(frames, answers)
    assert [(x["event"], x["identity"], x.get("track")) for x in events] == [
        ("arrived", 5, 1),
        ("left", 5, 1),
        ("arrived", 5, 2),
        ("merged", 5, None),
        ("left", 4, 2),
    ]
    assert (events[1]["first_ns"], events[1]["last_ns"], events[1]["time"]) == (0, 1, None)
