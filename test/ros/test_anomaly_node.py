import itertools
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from footage import street
from peers import NodeProcess, frame
from scenes import LENS, Drive, Scene, result_of

# isort: split
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.ros.messages.anomaly import IN_METRES, anomaly_messages
from lucc_perception.ros.messages.common import byte_array, header_of

pytestmark = [pytest.mark.ros, pytest.mark.slow]
ENCODINGS = {
    "mask": "mono8",
    "free": "mono8",
    "score": "32FC1",
    "labels": "mono8",
    "overlay": "bgr8",
} | {
    "debug/entropy": "mono8",
    "debug/distance": "mono8",
    "debug/perceptual": "mono8",
    "debug/synthesis": "bgr8",
}


@pytest.fixture
def start(tmp_path):
    return lambda **given: NodeProcess(
        "anomaly_node", tmp_path / "log", **{"profile": "fast"} | given
    )


def test_every_output_has_the_header_and_size_of_its_frame(peer, start):
    image = street((1281, 721))
    with closing(AnomalyPipeline(AnomalySettings(profile="fast"))) as pipeline:
        expected = pipeline.process(image).mask
    heard = {name: peer.listen(f"/front/anomaly/{name}", Image) for name in ENCODINGS}
    rear_masks = peer.listen("/rear/anomaly/mask", Image)
    front, sent = (
        peer.node.create_publisher(Image, "/front", 1),
        frame(image, 12.5, "front_optical"),
    )
    rear = peer.node.create_publisher(CompressedImage, "/rear/compressed", qos_profile_sensor_data)
    jpeg = CompressedImage(
        format="jpeg", data=byte_array(cv2.imencode(".jpg", street((320, 480)))[1])
    )

    with start(cameras="[/front, /rear/compressed]"):
        peer.until(
            lambda: all(heard.values()) and rear_masks,
            lambda: (front.publish(sent), rear.publish(jpeg)),
        )
    for name, (message, *_) in heard.items():
        assert (message.header, message.width, message.height) == (sent.header, 1281, 721)
        assert message.encoding == ENCODINGS[name]
        assert len(message.data) == message.step * message.height
    assert expected.any()
    assert np.array_equal(np.reshape(heard["mask"][0].data, (721, 1281)), expected)
    assert (rear_masks[0].width, rear_masks[0].height) == (320, 480)


def test_broken_frames_overruns_restarts_and_silence_are_reported(peer, start):
    masks, good, short = peer.listen("/cam/anomaly/mask", Image), frame(street()), frame(street())
    short.data = short.data[:100]
    with start(cameras="/cam") as node:
        assert peer.status("/cam: no frames yet").level == DiagnosticStatus.WARN
        camera = peer.node.create_publisher(Image, "/cam", 1)
        assert (
            peer.status("100 bytes", lambda: camera.publish(short)).level == DiagnosticStatus.ERROR
        )
        assert not masks
        peer.until(lambda: masks, lambda: camera.publish(good))

        for second in range(2, 60):
            camera.publish(frame(street(), second))
        peer.until(lambda: masks[-1].header.stamp.sec == 59)
        assert len(masks) < 58

        peer.node.destroy_publisher(camera)
        assert peer.status("/cam: stalled").level == DiagnosticStatus.ERROR
        camera = peer.node.create_publisher(Image, "/cam", qos_profile_sensor_data)
        peer.until(lambda: masks[-1].header.stamp.sec == 1, lambda: camera.publish(good))
        assert node.stop(signal.SIGTERM) == 0
    assert "/cam: skipped a frame" in node.log.read_text()
    assert "Traceback" not in node.log.read_text()


def test_a_blind_camera_is_an_error_and_a_masked_box_is_no_anomaly(peer, start, tmp_path):
    ignored = np.zeros((90, 160), np.uint8)
    ignored[50:, 75:] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), ignored)
    masks = peer.listen("/cam/anomaly/mask", Image)
    camera = peer.node.create_publisher(Image, "/cam", 1)
    with start(cameras="cam", ignore_masks=f"cam={tmp_path / 'mask.png'}"):
        status = peer.status("camera is black", lambda: camera.publish(frame(street() * 0)))
        assert status.level == DiagnosticStatus.ERROR
        assert peer.until(lambda: masks)[0].data[0] == 255
        peer.status("another shape", lambda: camera.publish(frame(street((300, 300)))))
        peer.until(
            lambda: masks[-1].header.stamp.sec == 2, lambda: camera.publish(frame(street(), 2))
        )
        assert not any(masks[-1].data)


def test_a_blind_frame_gives_no_list_of_obstacles():
    seeing, blind = (
        anomaly_messages(
            ["anomaly/mask", *IN_METRES],
            header_of(0, ""),
            street(),
            Drive().see(Scene(), blind=reason),
        )
        for reason in (None, "black")
    )
    assert (set(seeing) - set(blind), set(blind)) == (set(IN_METRES), {"anomaly/mask"})


def test_objects_have_an_id_a_size_and_a_covariance():
    pytest.importorskip("vision_msgs")
    result = result_of(Scene().add(0, 10, (1, 0.5, 0)))
    messages = anomaly_messages(["anomaly/objects"], header_of(0, "optical"), street(), result)
    (box,) = messages["anomaly/objects"].detections
    centre, size, covariance = (
        box.bbox.center.position,
        box.bbox.size,
        box.results[0].pose.covariance,
    )
    assert box.id == "1"
    assert (centre.x, centre.y, centre.z, size.y, size.z) == pytest.approx(
        (0, 1.25, 10, 1, 0.5), abs=0.1
    )
    assert np.sqrt(covariance[14]) == pytest.approx(1.2, rel=0.05)


def test_frozen_pictures_and_stale_stamps_are_named_and_stop_clearing(peer, start):
    rays, masks = (
        peer.listen("/c/image/anomaly/clear_road", PointCloud2),
        peer.listen("/c/image/anomaly/mask", Image),
    )
    camera = peer.node.create_publisher(Image, "/c/image", 1)
    calibration, seeds = (
        peer.node.create_publisher(CameraInfo, "/c/camera_info", 1),
        itertools.count(),
    )

    def send(age=0, seed=None):
        calibration.publish(CameraInfo(width=640, height=360, k=LENS.matrix.ravel()))
        camera.publish(frame(street(seed=next(seeds) if seed is None else seed), time.time() - age))

    def goes_on_without_rays(repeat):
        masks.clear(), rays.clear()
        peer.until(lambda: len(masks) > 1 and len(rays) > 1, repeat)
        return any(masks[-1].data) and not rays[-1].width

    with start(cameras="/c/image", camera_heights=1.2, camera_pitches=4):
        peer.status(
            "CameraInfo arrives, but frames are lost in transport",
            lambda: calibration.publish(CameraInfo()),
        )
        peer.until(lambda: rays and rays[-1].width, send)
        values = {pair.key: pair.value for pair in peer.status("/c/image", send).values}
        assert 2.5 < float(values["raytrace_min_range"]) < 3.5
        assert float(values["stamp_latency_p50_ms"]) > float(values["latency_p50_ms"])
        peer.status("s old", lambda: send(age=3600))
        assert goes_on_without_rays(lambda: send(age=3600))
        assert peer.status("frozen", lambda: send(seed=1)).level == DiagnosticStatus.ERROR
        assert goes_on_without_rays(lambda: send(seed=1))


def test_lifecycle_and_parameters(peer, start):
    masks, camera = (
        peer.listen("/cam/anomaly/mask", Image),
        peer.node.create_publisher(Image, "/cam", 1),
    )
    with start(cameras="/cam", autostart=False) as node:
        assert peer.state(node) == "unconfigured"
        for second in (1, 2):
            assert peer.change_state(node, "configure")
            assert peer.change_state(node, "activate")
            sent = frame(street(), second)
            peer.until(
                lambda s=sent: masks and masks[-1].header == s.header,
                lambda s=sent: camera.publish(s),
            )
            assert any(masks[-1].data) == (second == 1)
            assert "0.0 to 1.0" in peer.set_parameter(node, "threshold", 7).reason
            assert "unconfigured" in peer.set_parameter(node, "profile", "accurate").reason
            assert peer.set_parameter(node, "threshold", 1).successful
            assert peer.change_state(node, "deactivate")
            assert peer.change_state(node, "cleanup")
        peer.until(lambda: not peer.node.count_publishers("/cam/anomaly/mask"))
        assert node.stop() == 0


@pytest.mark.parametrize(
    ("parameters", "named"),
    [
        ({"weights": "/nowhere"}, "/nowhere"),
        ({"backend": "gpu"}, "use one of"),
        ({"cameras": "/a-b"}, "/a-b"),
    ],
)
def test_a_node_that_cannot_start_says_why_and_exits(start, parameters, named):
    with start(**parameters) as node:
        assert node.process.wait(60) == 1
    assert named in node.log.read_text().splitlines()[-1]
    assert "Traceback" not in node.log.read_text()


FAILING_NODE = """
from lucc_perception.errors import EngineError
from lucc_perception.ros.nodes import anomaly_node

def fail(*_):
    raise EngineError("NaN or infinity in segmentation")

anomaly_node.AnomalyJob.start = {}
anomaly_node.main()
"""


@pytest.mark.parametrize("job", ["fail", "lambda *_: fail"], ids=["starting", "finishing"])
def test_an_engine_fault_is_reported_and_ends_the_active_state(peer, tmp_path, job):
    script = tmp_path / "failing_node"
    script.write_text(f"#!{sys.executable}{FAILING_NODE.format(job)}")
    script.chmod(0o755)
    masks, camera = (
        peer.listen("/cam/anomaly/mask", Image),
        peer.node.create_publisher(Image, "/cam", 1),
    )
    with NodeProcess([script], tmp_path / "log", cameras="/cam", profile="fast") as node:
        status = peer.status("not active: NaN", lambda: camera.publish(frame(street())))
        assert (status.level, peer.state(node)) == (DiagnosticStatus.ERROR, "inactive")
    assert not masks


def test_a_stopped_node_leaves_no_shared_memory(peer, tmp_path):
    peers_memory = set(Path("/dev/shm").iterdir())
    with NodeProcess("anomaly_node", tmp_path / "log", cameras="/c/image", profile="fast") as node:
        peer.status("no frames yet")
        maps = Path(f"/proc/{node.process.pid}/maps").read_text().splitlines()
        segments = {Path(line.split()[5]) for line in maps if "/dev/shm/fast" in line}
        own = {path for path in segments - peers_memory if "_port" not in path.name}
    assert own
    assert not any(path.exists() for path in own)


def test_flooded_cameras_are_all_served_and_their_unread_frames_are_counted(peer, start):
    names, ticks, message = "abc", itertools.count(1), frame(street((320, 180)))
    masks = [peer.listen(f"/{name}/anomaly/mask", Image) for name in names]
    cameras = [peer.node.create_publisher(Image, f"/{name}", 1) for name in names]

    def send():
        message.header = header_of(next(ticks) * 10**7, "camera")
        for camera in cameras:
            camera.publish(message)

    with start(cameras="[/a, /b, /c]"):
        peer.until(lambda: min(map(len, masks)) >= 3, send, every=0.01)
        peer.until(lambda: all(heard[-1].header == message.header for heard in masks))
        peer.status("/c: ")  # this one may be older than the last frame
        values = {x.key: x.value for x in peer.status("/c: ").values}
    assert int(values["dropped"]) > 0
    assert int(values["received"]) - int(values["dropped"]) == len(masks[2])
