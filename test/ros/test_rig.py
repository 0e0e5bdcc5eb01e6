"""Which frames the rig gives a job, and when, over real DDS. The job runs no network."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from footage import street
from peers import frame

# isort: split
from sensor_msgs.msg import Image

from lucc_perception.frames.cameras import Cameras
from lucc_perception.ros.nodes.calibration import Transforms
from lucc_perception.ros.nodes.job import Answer, Job
from lucc_perception.ros.nodes.rig import CameraRig
from lucc_perception.ros.nodes.settings import NodeSettings

pytestmark = pytest.mark.ros
SETTINGS = NodeSettings(cameras=("/held",))


class HeldJob(Job):
    """Its frames end only after `go`. Frame 2 is not cheap."""

    in_metres, needs_listeners, backlog = (), False, 4

    def __init__(self, streams):
        self.outputs, self.cameras = {}, Cameras(SETTINGS)
        self.models = [SimpleNamespace(streams=streams, warning=None, identity="")]
        self.started, self.go = [], threading.Event()

    def is_cheap(self, _, stamp_ns):
        return stamp_ns != 2 * 10**9

    def start(self, _, arrivals, most_costly):
        self.started += [(one.frame.stamp_ns // 10**9, most_costly) for one in arrivals]
        return lambda: self.go.wait(60) and [Answer(dict) for _ in arrivals]

    def close(self):
        pass


@contextmanager
def fed(peer, job, frames):
    """Send frames 0, 1, 2 ... each after the last has arrived. Yield what reads a count."""
    rig = CameraRig(peer.node, lambda: SETTINGS, Transforms(peer.node), lambda *_: job)
    publisher, (camera,) = peer.node.create_publisher(Image, "/held", 1), rig.cameras

    def count(name):
        return next(int(x.value) for x in camera.status("").values if x.key == name)

    rig.start()
    try:
        peer.until(publisher.get_subscription_count, camera.refresh)
        for number in range(frames):
            publisher.publish(frame(street((64, 36)), number))
            peer.until(lambda sent=number + 1: job.started and count("received") == sent)
        yield count
    finally:
        job.go.set()
        assert rig.stop() is None
        rig.close()
        peer.node.destroy_publisher(publisher)


@pytest.mark.parametrize(("patience", "answered"), [(600, [1, 3]), (0, [])])
def test_cheap_frames_that_came_meanwhile_are_answered_before_the_newest_unless_old(
    peer, monkeypatch, patience, answered
):
    monkeypatch.setattr("lucc_perception.ros.nodes.rig._BACKLOG_SECONDS", patience)
    job = HeldJob(streams=1)
    with fed(peer, job, 5) as count:
        assert job.started == [(0, None)]
        job.go.set()
        peer.until(lambda: not count("waiting"))
        assert (count("processed"), count("dropped")) == (2 + len(answered), 3 - len(answered))
    assert job.started == [(0, None), *((number, 0) for number in answered), (4, None)]


def test_with_two_streams_a_cameras_next_frame_starts_before_its_last_has_ended(peer):
    job = HeldJob(streams=2)
    with fed(peer, job, 2) as count:
        peer.until(lambda: len(job.started) == 2, seconds=30)
        assert count("processed") == 0
