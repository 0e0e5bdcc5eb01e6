"""A frame's age is judged when it is published, by real nodes that are stopped on the way."""

import itertools
import os
import signal
import sys
import time

import pytest
from footage import street
from peers import NodeProcess, frame
from scenes import LENS

# isort: split
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from lucc_perception.frames.message_types import stamp_of
from lucc_perception.ros.messages.common import header_of

pytestmark = [pytest.mark.ros, pytest.mark.slow]

# A frame named "stop" stops the node once its messages are built. One named "slow"
# takes 3 s, in which the node goes on.
NODE = """
import signal, time
from lucc_perception.ros.nodes import anomaly_node

build, stopped = anomaly_node.topics.anomaly_messages, []

def held_up(wanted, header, image, result):
    messages = build(wanted, header, image, result)
    if header.frame_id == "stop" and not stopped:
        stopped.append(True)
        signal.raise_signal(signal.SIGSTOP)
    time.sleep(3 * (header.frame_id == "slow"))
    return messages

anomaly_node.topics.anomaly_messages = held_up
anomaly_node.main()
"""


class Drive:
    """A camera with a clock, and what a node says of its frames."""

    def __init__(self, peer, simulated):
        self._peer, self._simulated, self._seeds = peer, simulated, itertools.count()
        self._rays = peer.listen("/c/image/anomaly/clear_road", PointCloud2)
        self._free = peer.listen("/c/image/anomaly/free", Image)
        self._camera = peer.node.create_publisher(Image, "/c/image", 1)
        self._info = peer.node.create_publisher(CameraInfo, "/c/camera_info", 1)
        self._clock = peer.node.create_publisher(Clock, "/clock", 1)

    def tick(self):
        now = time.time() - 10**9 * self._simulated
        self._clock.publish(Clock(clock=header_of(round(now * 1e9), "").stamp))
        return now

    def send(self, name="camera"):
        self._info.publish(CameraInfo(width=640, height=360, k=LENS.matrix.ravel()))
        self._camera.publish(sent := frame(street(seed=next(self._seeds)), self.tick(), name))
        return stamp_of(sent)

    def until_clear(self):
        self._rays.clear()
        self._peer.until(lambda: self._rays and self._rays[-1].width, self.send, every=1)

    def answer(self, stamp_ns):
        """Return whether a frame has clearing rays, and free road as of its stamp."""
        rays, free = (
            self._peer.until(lambda x=heard: [one for one in x if stamp_of(one) == stamp_ns])[0]
            for heard in (self._rays, self._free)
        )
        return bool(rays.width), any(free.data)

    def wait(self, seconds):
        end = time.monotonic() + seconds
        self._peer.until(lambda: time.monotonic() > end, self.tick, every=0.1)


def start(tmp_path, simulated):
    (script := tmp_path / "node.py").write_text(NODE)
    pose = {"camera_heights": 1.2, "camera_pitches": 4, "use_sim_time": simulated}
    command = [sys.executable, script]
    return NodeProcess(command, tmp_path / "log", cameras="/c/image", profile="fast", **pose)


@pytest.mark.parametrize("simulated", [False, True], ids=["real time", "simulated time"])
def test_frames_in_hand_or_in_dds_during_a_stall_have_no_clearing_rays(peer, tmp_path, simulated):
    drive = Drive(peer, simulated)
    with start(tmp_path, simulated) as node:
        drive.until_clear()
        in_hand = drive.send("stop")
        os.waitid(os.P_PID, node.process.pid, os.WSTOPPED)
        in_dds = drive.send()
        drive.wait(2.5)
        node.process.send_signal(signal.SIGCONT)
        assert drive.answer(in_hand) == drive.answer(in_dds) == (False, True)
        drive.until_clear()


def test_a_slow_machine_clears_while_simulated_time_waits_for_it(peer, tmp_path):
    drive = Drive(peer, simulated=True)
    with start(tmp_path, simulated=True):
        drive.until_clear()
        assert drive.answer(drive.send("slow")) == (True, True)
