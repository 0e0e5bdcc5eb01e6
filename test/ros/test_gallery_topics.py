"""Events, queries and diagnostics of the nodes that own or share a gallery, over real DDS."""

import json
import signal
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import cv2
import pytest
from aged_gallery import aged_gallery
from computers import SUPPORT, Switch, node_command, ros_arguments, wait_for
from passing_vehicles import CROP, Lane, look_of
from peers import NodeProcess
from true_boxes import START_NS, STEP_NS, Camera, boxes_of, jpegs

# isort: split
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String, UInt8MultiArray

from lucc_perception.errors import LuccError
from lucc_perception.frames.images import decode_image
from lucc_perception.reid.embedder import Embedder
from lucc_perception.reid.gallery.store import open_gallery, read_gallery
from lucc_perception.reid.observation import Observation, Seen
from lucc_perception.reid.presence import merged
from lucc_perception.reid.settings import GallerySettings
from lucc_perception.reid.tracking.crops import crop_of
from lucc_perception.reid.views import Similarity, View
from lucc_perception.ros.messages.common import header_of
from lucc_perception.ros.nodes.events import KEPT_EVENTS, KEPT_MERGES, EventPublisher
from lucc_perception.ros.nodes.gallery_link import GalleryLink, bytes_message
from lucc_perception.ros.nodes.owned_gallery import OwnedGallery
from lucc_perception.ros.nodes.settings import ReidNodeSettings

pytestmark = [pytest.mark.ros, pytest.mark.slow]
HISTORY = QoSProfile(depth=10_000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
GALLERY_NODE = node_command("gallery_node")


def reid_node(folder, **parameters):
    command = [sys.executable, SUPPORT / "true_boxes.py", "node", folder]
    return NodeProcess(command, folder / "reid.log", cameras="/pole1/compressed", **parameters)


def parsed(messages, event=None):
    return [x for x in (json.loads(m.data) for m in messages) if event in (None, x.get("event"))]


def frames(start=3, stop=10):
    return [(stamp_ns, jpeg) for _, stamp_ns, jpeg in islice(jpegs(["pole1"]), start, stop)]


def largest_vehicle(stamp_ns, jpeg):
    box = max(boxes_of("pole1", (stamp_ns - START_NS) // STEP_NS), key=lambda x: x[2] - x[0])
    return cv2.imencode(".jpg", crop_of(decode_image(jpeg), box))[1].tobytes()


def ask(peer, *photos):
    answers = peer.listen("/reid/answer", String)
    queries = peer.node.create_publisher(CompressedImage, "/reid/query", 10)
    found = []
    for number, photo in enumerate(photos):
        query = CompressedImage(header=header_of(number * 10**9 + 7, '"me"'), data=photo)
        header = {"stamp": {"sec": number, "nanosec": 7}, "frame_id": '"me"'}
        found += peer.until(
            lambda header=header: [x for x in parsed(answers) if x["header"] == header][:1],
            lambda query=query: queries.publish(query),
            every=3,
        )
    return found


def test_a_late_subscriber_gets_merges_that_much_traffic_has_followed(peer):
    publisher = EventPublisher(peer.node)
    publisher.publish(merged(n + 2, 1) for n in range(KEPT_MERGES))
    publisher.publish({"event": "left"} for _ in range(3 * KEPT_EVENTS))
    heard = peer.listen("/reid/events", String, HISTORY)
    peer.until(lambda: len(heard) == KEPT_MERGES + KEPT_EVENTS)
    assert parsed(heard, "merged") == [merged(n + 2, 1) for n in range(KEPT_MERGES)]


def test_a_reid_node_announces_its_vehicles_and_finds_them_by_photo(peer, tmp_path):
    events, camera, shown = peer.listen("/reid/events", String), Camera(peer, "pole1"), frames()
    with reid_node(tmp_path, gallery=tmp_path / "g.db", answer_queries=True) as node:
        peer.status("no frames yet")
        peer.until(camera.is_connected)
        published = set().union(*(camera.show(*frame) for frame in shown)) - {-1}
        broken, answer = ask(peer, b"no photo", largest_vehicle(*shown[-1]))
        node.process.send_signal(signal.SIGINT)
        peer.until(lambda: node.process.poll() is not None)
        peer.until(lambda: len(parsed(events, "left")) == len(parsed(events, "arrived")), seconds=9)
    assert len(published) >= 2
    arrivals = {x["identity"]: x for x in parsed(events, "arrived")}
    assert published <= arrivals.keys()
    assert {(x["camera"], x["type"], x["time"][:4]) for x in arrivals.values()} == {
        ("/pole1", "car", "2027")
    }
    assert (broken["matches"], "not an image" in broken["error"]) == ([], True)
    best = answer["matches"][0]
    assert (best["match"], best["identity"] in published) == (True, True)
    assert best["sightings"][0]["first_ns"] == arrivals[best["identity"]]["first_ns"]


def test_an_idle_gallery_tells_of_stored_merges_and_lets_old_sightings_expire(peer, tmp_path):
    settings = GallerySettings(gallery=str(tmp_path / "g.db"), retention_days=3 / 86400)
    with open_gallery(settings.gallery_path) as gallery:
        gallery.adopt_weights(embedder := Embedder(lazy=True))
        gallery.load_index(Similarity(embedder.cohort), 100)
        with gallery.transaction():
            first, second = (gallery.add_sighting(None, "gate", 0)[0] for _ in range(2))
            gallery.merge(second, first)
    with closing(OwnedGallery(peer.node, replace(settings, retention_days=0), None)) as owned:
        owned.start(embedder)
        heard = peer.listen("/reid/events", String, HISTORY)
        assert parsed(peer.until(lambda: heard)) == [merged(second, first)]
    with closing(OwnedGallery(peer.node, settings, None)) as owned:
        owned.start(embedder)
        with owned.use() as local, local.service.transaction():
            local.gallery.add_sighting(None, "gate", 0)

        def is_empty():
            with owned.use() as local:
                return not local.gallery.sightings()

        wait_for(is_empty)


@contextmanager
def owning(peer, path, retention_s=0):
    settings = GallerySettings(gallery=str(path), retention_days=retention_s / 86400)
    with closing(OwnedGallery(peer.node, settings, None)) as owned:
        owned.start(Embedder(lazy=True))
        yield owned


def in_view(camera, *vehicles):
    visible = tuple(Seen(x, View(look_of(x), 0, 1.0), CROP) for x in vehicles)
    return [Observation(camera, time.time_ns(), visible) for _ in range(3)]


def pass_by(owned, camera, vehicle):
    owned.observe([*in_view(camera, vehicle), Observation(camera, 0)], 0.9)


def merge(owned, identity, into):
    with owned.use() as local, local.service.transaction():
        local.gallery.merge(identity, into)
    owned.announce([merged(identity, into)])


def told(messages):
    return [(x["event"], x["identity"]) for x in parsed(messages)]


def linger(peer, seconds):
    end = time.monotonic() + seconds
    peer.until(lambda: time.monotonic() > end)


def told_late(peer):
    heard = peer.listen("/reid/events", String, HISTORY)
    linger(peer, 1)
    return sorted(told(heard))


def test_an_expired_vehicle_reaches_no_late_subscriber_and_the_others_still_do(peer, tmp_path):
    with owning(peer, tmp_path / "g.db", retention_s=8) as owned:
        live = peer.listen("/reid/events", String, HISTORY)
        for camera, vehicle in (("a", 1), ("b", 2)):
            pass_by(owned, camera, vehicle)
        merge(owned, 2, into=1)
        linger(peer, 6)
        pass_by(owned, "c", 3)
        linger(peer, 4)
        with owned.use() as local:
            assert [x.identity for x in local.gallery.sightings()] == [3]
        assert told_late(peer) == [("arrived", 3), ("left", 3)]
        assert len(live) == 7  # none came twice


def test_a_forgotten_vehicle_reaches_no_late_subscriber(peer, tmp_path):
    with owning(peer, tmp_path / "g.db") as owned:
        for vehicle in (1, 2, 3, 4):
            pass_by(owned, f"camera{vehicle}", vehicle)
        merge(owned, 2, into=1)
        merge(owned, 4, into=3)
        with owned.use() as local:
            local.gallery.forget([1])
        linger(peer, 2.5)
        pass_by(owned, "gate", 5)
        assert told_late(peer) == [("arrived", 5), ("left", 5), ("merged", 4)]


def test_the_merges_of_what_ran_out_between_runs_are_never_published(peer, tmp_path):
    with owning(peer, tmp_path / "g.db") as owned:
        for camera, vehicle in (("a", 1), ("b", 2)):
            pass_by(owned, camera, vehicle)
        with owned.use() as local, local.service.transaction():
            local.gallery.merge(2, into=1)
    time.sleep(1)
    with owning(peer, tmp_path / "g.db", retention_s=1):
        assert told_late(peer) == []


def test_vehicles_leave_when_the_disk_is_full(peer, tmp_path):
    with owning(peer, tmp_path / "g.db") as owned:
        owned.observe(in_view("gate", 1), 0.9)
        with owned.use() as local:
            local.gallery._execute("PRAGMA max_page_count = 1")  # no larger than it is
        with pytest.raises(LuccError, match="disk is full"):
            owned.observe(in_view("gate", *range(1, 20)), 0.9)
        assert told_late(peer) == [("arrived", 1), ("left", 1)]


def test_the_vehicles_of_a_camera_that_stalls_leave(peer, tmp_path):
    with owning(peer, tmp_path / "g.db") as owned:
        heard = peer.listen("/reid/events", String, HISTORY)
        owned.observe(in_view("gate", 1), 0.9)
        peer.until(
            lambda: parsed(heard, "left"),
            lambda: owned.observe(in_view("yard", 2), 0.9),
            seconds=20,
        )
        assert told(heard) == [("arrived", 1), ("arrived", 2), ("left", 1)]


def test_a_gallery_node_without_a_file_gives_no_number_twice_across_a_restart(peer, tmp_path):
    with closing(GalleryLink(peer.node, ["/gate/image"], ReidNodeSettings())) as link:
        link.start(Embedder(lazy=True))
        lane = Lane("/gate/image", link, time.time_ns)

        def published():
            return {(x["first_ns"], x["identity"]) for x in lane.log if x.get("identity")}

        for vehicles in (3, 8):
            with NodeProcess(GALLERY_NODE, tmp_path / "log"):
                peer.until(lambda n=vehicles: len(published()) >= n, lane.step, every=0.1)
    assert len(dict(published())) == len({number for _, number in published()}) == len(published())


A_YEAR_AHEAD = """
import time
from lucc_perception.ros.nodes.gallery_node import main

time.time = lambda true=time.time: true() + 365 * 86400
main()
"""


def test_a_node_whose_clock_has_jumped_erases_only_what_is_due(peer, tmp_path):
    path = aged_gallery(tmp_path / "g.db")
    command = [sys.executable, "-c", A_YEAR_AHEAD]
    with NodeProcess(command, tmp_path / "log", gallery=path, retention_days=30) as node:
        peer.status("", name=node.name)
        linger(peer, 2)
    with read_gallery(path) as gallery:
        assert [one.camera for one in gallery.sightings()] == ["29 days ago"]


SLOW_EMBEDDING = """
import importlib, sys, time
from types import SimpleNamespace
import numpy as np
from lucc_perception.reid import pipeline
from lucc_perception.reid.embedder import Embedder

def embed(self, crops):
    found = [SimpleNamespace(embedding=np.ones(256), orientation=0) for _ in crops]
    print("embedding", flush=True)
    time.sleep(0.05 * len(found))
    return found

Embedder.embed, Embedder.loaded = embed, SimpleNamespace(engine=SimpleNamespace(close=int))
pipeline.VehicleDetector = lambda *_: SimpleNamespace(close=int)
importlib.import_module(f"lucc_perception.ros.nodes.{sys.argv[1]}").main()
"""


@pytest.mark.parametrize("executable", ["gallery_node", "reid_node"])
def test_a_node_that_is_stopped_while_it_embeds_again_leaves_the_one_file(tmp_path, executable):
    with open_gallery(path := tmp_path / "g.db") as gallery:
        gallery.load_index(Similarity(look_of(0)[None]), 1000)
        with gallery.transaction():
            for vehicle in range(600):
                _, sighting = gallery.add_sighting(None, "gate", 0)
                gallery.extend_sighting(sighting, 1, [(View(look_of(vehicle), 0, 1), CROP[:8])])
    before = path.read_bytes()
    command = [sys.executable, "-c", SLOW_EMBEDDING, executable]
    with NodeProcess(command, tmp_path / "log", gallery=path) as node:
        wait_for(lambda: "embedding\n" in node.log.read_text() or node.process.poll())
        assert node.stop(signal.SIGTERM) == 0
    assert list(tmp_path.glob("g.db*")) == [path]
    assert path.read_bytes() == before


def test_vehicles_stay_undecided_until_the_gallery_comes(peer, tmp_path):
    events, camera, shown = (
        peer.listen("/reid/events", String, HISTORY),
        Camera(peer, "pole1"),
        frames(),
    )
    with reid_node(tmp_path, shared_gallery=True) as node:
        assert peer.status("gallery unreachable").name == f"{node.name}: gallery"
        peer.until(camera.is_connected)
        assert set().union(*(camera.show(*frame) for frame in shown[:-1])) == {-1}
        # The values go 2 s after a frame came, which a loaded machine may take to answer it.
        again = CompressedImage(header=header_of(shown[-2][0], "camera"), data=shown[-2][1])
        status = peer.status("stale stamps", lambda: camera._publisher.publish(again))
        values = {x.key: x.value for x in status.values}
        assert "gallery unreachable" in values["undecided"]
        with NodeProcess(GALLERY_NODE, tmp_path / "log", answer_queries=True, detector="''"):
            peer.until(lambda: parsed(events, "arrived"))
            peer.status("running", name=f"{node.name}: gallery")
            published = camera.show(*shown[-1]) - {-1}
            (answer,) = ask(peer, largest_vehicle(*shown[-1]))
            assert answer["matches"][0]["identity"] in published
            assert node.stop() == 0
            peer.until(lambda: published <= {x["identity"] for x in parsed(events, "left")})


def test_a_gallery_node_names_what_is_wrong_and_goes_on(peer, tmp_path):
    (tmp_path / "site.yaml").write_text("travel_times: [{from: gate, to: yrad, min: 5}]")
    requests = peer.node.create_publisher(UInt8MultiArray, "/shared_gallery/observations", 1)
    clock = peer.node.create_publisher(Clock, "/clock", 1)
    parameters = {"gallery": tmp_path / "g.db", "site": tmp_path / "site.yaml"}
    with (
        NodeProcess(GALLERY_NODE, tmp_path / "log", use_sim_time=True, **parameters) as node,
        closing(GalleryLink(peer.node, ["/gate/image"], ReidNodeSettings())) as link,
    ):
        link.start(SimpleNamespace(weights_id="theirs"))
        refusal = f"/{peer.node.get_name()} has other weights (theirs)"
        peer.status(refusal)
        peer.until(lambda: refusal in link.report().errors[0])
        link.start(Embedder(lazy=True))
        peer.status("malformed", lambda: requests.publish(bytes_message(b"\x80\x04junk")))
        peer.status("the site names yrad, which no node has")
        hour_ago = Clock(clock=header_of(time.time_ns() - 3600 * 10**9, "").stamp)
        peer.status("s ahead of the gallery's", lambda: clock.publish(hour_ago))
        assert f"clock of /{peer.node.get_name()} is 36" in link.report().warnings[0]
        lane = Lane("/gate/image", link, time.time_ns)
        peer.until(lambda: any("identity" in x for x in lane.log), lane.step, every=0.1)
        assert not peer.node.count_subscribers("/reid/query")
        (tmp_path / "g.db").unlink()
        assert peer.status("was deleted").level == b"\x02"
        peer.until(lambda: any("was deleted" in x for x in link.report().errors), lane.step)
        assert link.waiting
        assert node.stop() == 0
    assert "Traceback" not in node.log.read_text()


STUCK = """
import sys, time, true_boxes
from functools import partial
from lucc_perception.ros.nodes import reid_node

class Stuck(true_boxes.TruePipeline):
    def update(self, frames, *_):
        for _ in range(3):
            super().update(frames)
        print("busy", flush=True)
        time.sleep(600)

reid_node.ReidPipeline = partial(Stuck, sys.argv[1])
reid_node.main()
"""
CAMERA = """
import peers, true_boxes
_, stamp_ns, jpeg = list(true_boxes.jpegs(["pole1"]))[4]
camera = true_boxes.Camera(peer := peers.Peer(), "pole1")
peer.status("no frames yet")
camera.show(stamp_ns, jpeg)
"""


def test_a_busy_node_that_is_stopped_leaves_no_log_file_and_no_shared_memory(tmp_path):
    python, log = ["env", "-C", SUPPORT, sys.executable, "-c"], tmp_path / "log"
    arguments = ros_arguments("busy", cameras="/pole1/compressed", gallery=tmp_path / "g.db")
    with Switch() as switch:
        computer = switch.computer()
        node = computer.start([*python, STUCK, tmp_path, *arguments], log)
        switch.computer().start([*python, CAMERA], tmp_path / "camera.log")
        wait_for(lambda: "busy\n" in log.read_text() or node.poll())
        assert (tmp_path / "g.db-wal").exists(), log.read_text()
        assert "fast" in computer.shell("ls /dev/shm")
        node.terminate()
        assert node.wait(30) == 0
        assert "fast" not in computer.shell("ls /dev/shm")
    assert not list(tmp_path.glob("g.db-*"))
    with read_gallery(tmp_path / "g.db") as gallery:
        assert all(gallery.strip(one.number) for one in gallery.sightings())  # each was ended
        assert gallery.sightings()
