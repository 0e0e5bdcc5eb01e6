"""Both nodes with `lucc play` and calibrations, over real DDS."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import yaml
from footage import make_bag, make_video, street
from peers import NodeProcess, frame

# isort: split
from geometry_msgs.msg import Quaternion, TransformStamped
from rclpy.serialization import deserialize_message
from rosbags.highlevel import AnyReader
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2, PointField
from visualization_msgs.msg import Marker, MarkerArray

from lucc_perception.drawing.vehicle_sheets import colour_of
from lucc_perception.errors import LuccError
from lucc_perception.frames.bag_storage import read_storage, storage_files
from lucc_perception.frames.sources import open_sources
from lucc_perception.ros.messages.common import (
    cloud_message,
    detection_array,
    detection_boxes,
    header_of,
)
from lucc_perception.ros.nodes.calibration import Transforms

pytestmark = [pytest.mark.ros, pytest.mark.slow]
SAMPLE = Path(__file__).parents[2] / "sample"
LUCC = Path(sys.prefix, "bin", "lucc")


def points_of(cloud):
    kinds = {PointField.FLOAT32: "<f4", PointField.INT32: "<i4"}
    return np.frombuffer(
        cloud.data, [(field.name, kinds[field.datatype]) for field in cloud.fields]
    )


def excerpt(tmp_path, name, start, stop):
    """Return a part of a sample camera as a video, and the parameters of its pose."""
    images = [one.image for one in islice(open_sources([SAMPLE / f"{name}.mp4"])[0], start, stop)]
    calibration = yaml.safe_load(Path(shutil.copy(SAMPLE / f"{name}.yaml", tmp_path)).read_text())
    pose = {
        "camera_heights": calibration["camera_height"],
        "camera_pitches": calibration["camera_pitch"],
    }
    return make_video(tmp_path / f"{name}.mp4", images), pose


def play(peer, *arguments):
    with subprocess.Popen([LUCC, "play", *arguments]) as player:
        try:
            peer.until(lambda: player.poll() is not None)
        finally:
            player.kill()
    return player.returncode


def test_an_obstacle_in_metres_and_an_empty_cloud_before_it_is_confirmed(peer, tmp_path):
    video, pose = excerpt(tmp_path, "dash", 30, 35)
    clouds, roads = (
        peer.listen(f"/dash/image_raw/anomaly/{name}", PointCloud2)
        for name in ("obstacles", "clear_road")
    )
    markers, clock = (
        peer.listen("/dash/image_raw/anomaly/markers", MarkerArray),
        peer.listen("/clock", Clock),
    )
    with NodeProcess(
        "anomaly_node",
        tmp_path / "log",
        cameras="/dash/image_raw",
        profile="fast",
        use_sim_time=True,
        **pose,
    ):
        peer.status("no frames yet")  # so that this peer misses no output
        assert play(peer, video, "--lock-step") == 0
    assert [cloud.width > 0 for cloud in clouds] == [False, False, True, True, True]
    assert clouds[-1].header == header_of(1_400_000_000, "dash_optical")
    assert clock[-1].clock == clouds[-1].header.stamp
    truth = [
        json.loads(line) for line in (SAMPLE / "truth/obstacle.jsonl").read_text().splitlines()
    ]
    ahead = next(one["ahead_m"] for one in truth if one["frame"] == 35)
    assert np.median(points_of(clouds[-1])["z"]) == pytest.approx(ahead, rel=0.05)
    assert 15 < points_of(roads[-1])["z"].max() < ahead  # free only as far as a small box shows
    assert [marker.action for marker in markers[-1].markers] == [
        Marker.DELETEALL,
        Marker.ADD,
        Marker.ADD,
    ]


def test_without_calibration_there_is_no_geometry_and_the_node_says_what_is_missing(peer, tmp_path):
    clouds, masks = (
        peer.listen("/c/image/anomaly/obstacles", PointCloud2),
        peer.listen("/c/image/anomaly/mask", Image),
    )
    camera, sent = peer.node.create_publisher(Image, "/c/image", 1), frame(street())
    calibration = peer.node.create_publisher(CameraInfo, "/c/camera_info", 1)
    info = CameraInfo(
        width=640, height=360, k=[500.0, 0.0, 320.0, 0.0, 500.0, 180.0, 0.0, 0.0, 1.0]
    )
    with NodeProcess(
        "anomaly_node", tmp_path / "log", cameras="/c/image", profile="fast", treshold=0.5
    ) as node:
        peer.status("no CameraInfo on /c/camera_info", lambda: camera.publish(sent))
        peer.status("camera_heights", lambda: (calibration.publish(info), camera.publish(sent)))
        peer.until(lambda: masks)
    assert not clouds
    assert "did you mean threshold?" in node.log.read_text()


def test_the_reid_node_publishes_stored_identities_in_their_own_colours(peer, tmp_path, lucc):
    video, pose = excerpt(tmp_path, "pole1", 10, 20)
    clouds, overlays = (
        peer.listen(f"/pole1/image_raw/reid/{name}", kind)
        for name, kind in (("keypoints", PointCloud2), ("overlay", Image))
    )
    markers = peer.listen("/pole1/image_raw/reid/markers", MarkerArray)
    with NodeProcess(
        "reid_node", tmp_path / "log", cameras="/pole1/image_raw", gallery=tmp_path / "g.db", **pose
    ) as node:
        peer.status("no frames yet")  # so that this peer misses no output
        assert play(peer, video, "--lock-step") == 0
        node.process.kill()
    assert len(clouds) == len(overlays) == len(markers) == 10
    assert (overlays[-1].header, overlays[-1].width, overlays[-1].encoding) == (
        clouds[-1].header,
        800,
        "bgr8",
    )
    points = points_of(clouds[-1])
    assert points["index"].tolist() == list(range(20)) * (len(points) // 20)
    assert (
        (points["x"] >= 0) & (points["x"] <= 800) & (points["y"] >= 0) & (points["y"] <= 448)
    ).all()
    published = set(points["identity"].tolist()) - {-1}
    stored = {
        json.loads(line)["identity"]
        for line in lucc("gallery", "list", tmp_path / "g.db")[1].splitlines()
    }
    assert len(published) >= 2
    assert published <= stored
    named = [marker for marker in markers[-1].markers if marker.text.startswith("#")]
    assert named
    for marker in named:
        assert [round(255 * x) for x in (marker.color.b, marker.color.g, marker.color.r)] == list(
            colour_of(int(marker.text[1:]))
        )


def test_a_bag_is_replayed_as_it_was_recorded(peer, tmp_path):
    heard = peer.listen("/cam/compressed", CompressedImage)
    assert play(peer, make_bag(tmp_path / "bag", {"/cam/compressed": [street()] * 4})) == 0
    assert [message.header for message in heard] == [
        header_of(10**11 + n * 10**8, "camera") for n in range(4)
    ]


def test_results_as_a_bag(lucc, tmp_path):
    bag, options = (
        make_bag(tmp_path / "in", {"/cam/compressed": [street()] * 2}),
        ("--out", tmp_path, "--profile", "fast", "--bag"),
    )
    assert lucc("anomaly", bag, *options)[0] == 0
    stored = list(
        read_storage(
            storage_files(tmp_path / "bag")[0], lambda topic, _: topic == "/cam/anomaly/mask"
        )
    )
    masks = [deserialize_message(one.data, Image) for one in stored]
    assert [mask.header for mask in masks] == [
        header_of(10**11 + n * 10**8, "camera") for n in range(2)
    ]
    assert set(masks[0].data) == {0, 255}
    assert (
        lucc(
            "anomaly", excerpt(tmp_path, "dash", 30, 33)[0], "--out", tmp_path / "m", *options[2:]
        )[0]
        == 0
    )
    *_, last = read_storage(
        storage_files(tmp_path / "m/bag")[0], lambda topic, _: "obstacles" in topic
    )
    assert np.median(points_of(deserialize_message(last.data, PointCloud2))["z"]) == pytest.approx(
        21, abs=1
    )
    assert "never overwritten" in lucc("anomaly", bag, *options)[2]


def test_a_signal_during_an_engine_build_ends_the_node_cleanly(peer, tmp_path, monkeypatch):
    monkeypatch.setenv("LUCC_CACHE", str(tmp_path / "cache"))
    with NodeProcess("anomaly_node", tmp_path / "log", backend="openvino") as node:
        peer.until(lambda: "building" in node.log.read_text())
        # Linux may hand a process's signal to any thread; this asks for one that is not the first.
        threads = {int(path.name) for path in Path(f"/proc/{node.process.pid}/task").iterdir()}
        os.kill(min(threads - {node.process.pid}), signal.SIGINT)
        assert node.process.wait(10) == 0
    assert "Traceback" not in node.log.read_text()
    assert not list(tmp_path.rglob("*.engine"))


def test_clouds_agree_with_sensor_msgs_py():
    point_cloud2 = pytest.importorskip("sensor_msgs_py.point_cloud2")
    cloud = cloud_message(header_of(0, "camera"), x=np.array([1.5, 2]), identity=np.array([7, -1]))
    assert [tuple(point) for point in point_cloud2.read_points(cloud)] == [(1.5, 7), (2, -1)]


def test_given_detections_replace_the_detector(peer, tmp_path):
    vision = pytest.importorskip("vision_msgs.msg")
    rows = np.loadtxt(SAMPLE / "truth/pole1.txt", delimiter=",")
    left, top, width, height = max(rows[rows[:, 0] == 11, 2:6], key=lambda box: box[2])
    box, image = (
        np.array([left, top, left + width, top + height]),
        next(islice(open_sources([SAMPLE / "pole1.mp4"])[0], 10, 11)).image,
    )
    camera, detector = (
        peer.node.create_publisher(Image, "/cam", 5),
        peer.node.create_publisher(vision.Detection2DArray, "/boxes", 5),
    )
    heard, seconds = (
        peer.listen("/cam/reid/detections", vision.Detection2DArray),
        iter(range(1, 9999)),
    )

    def send():
        message = frame(image, next(seconds) / 4)
        camera.publish(message)
        boxes = detection_array(message.header, "Car", [(box, 0.4, "")])
        boxes.detections += detection_array(
            message.header, "person", [(np.array([5.0, 5, 90, 90]), 0.9, "")]
        ).detections
        detector.publish(boxes)

    with NodeProcess("reid_node", tmp_path / "log", cameras="/cam", detections="/boxes"):
        peer.until(lambda: heard and heard[-1].detections[0].id == "1", send)
    assert detection_boxes(heard[-1], ["vehicle"]) == pytest.approx(np.array([[*box, 0.4, 0]]))
    labels = [result.hypothesis.class_id for result in heard[-1].detections[0].results]
    assert labels == ["vehicle", "type:car", "track:1"]


def test_a_rotated_detection_gives_the_upright_box_round_it():
    pytest.importorskip("vision_msgs")
    boxes = detection_array(header_of(0, ""), "car", [(np.array([60.0, 90, 140, 110]), 0.5, "")])
    boxes.detections[0].bbox.center.theta = -np.pi / 2
    assert detection_boxes(boxes, ["car"])[0, :4] == pytest.approx([90, 60, 110, 140])


def test_objects_are_placed_by_tf_as_the_command_places_them_by_the_file(peer, tmp_path, lucc):
    vision = pytest.importorskip("vision_msgs.msg")
    pytest.importorskip("tf2_ros")
    video, _ = excerpt(tmp_path, "dash", 30, 34)
    topic = "/dash/image_raw"
    objects = peer.listen(f"{topic}/anomaly/objects", vision.Detection3DArray)
    regions = peer.listen(f"{topic}/anomaly/detections", vision.Detection2DArray)
    with NodeProcess(
        "anomaly_node", tmp_path / "log", cameras=topic, profile="fast", use_sim_time=True
    ) as node:
        peer.status("no frames yet")  # so that this peer misses no output
        assert play(peer, video, "--lock-step") == 0
        peer.until(
            lambda: len(regions) == 4 and objects and objects[-1].header == regions[-1].header
        )
    assert "Traceback" not in node.log.read_text()
    assert lucc("anomaly", video, "--out", tmp_path / "out", "--profile", "fast", "--bag")[0] == 0
    with AnyReader([tmp_path / "out/bag"]) as bag:  # by the definitions that the bag itself holds
        last = {x.topic: bag.deserialize(data, x.msgtype) for x, _, data in bag.messages()}
    (live,), (stored,) = objects[-1].detections, last[f"{topic}/anomaly/objects"].detections
    assert live.id == stored.id == regions[-1].detections[0].id
    here, there = live.bbox.center.position, stored.bbox.center.position
    assert (here.x, here.y, here.z) == pytest.approx((there.x, there.y, there.z), abs=0.01)


def test_the_reid_node_takes_a_pose_from_tf(peer, tmp_path):
    broadcaster = pytest.importorskip("tf2_ros").StaticTransformBroadcaster(peer.node)
    pose = TransformStamped(header=header_of(0, "map"), child_frame_id="camera")
    pose.transform.translation.z = 6.0
    pose.transform.rotation = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)
    broadcaster.sendTransform(pose)
    camera = peer.node.create_publisher(Image, "/cam", 1)

    def origin():
        status = peer.status("camera is black", lambda: camera.publish(frame(street() * 0)))
        return {pair.key: pair.value for pair in status.values}["pose"]

    with NodeProcess("reid_node", tmp_path / "log", cameras="/cam"):
        peer.until(lambda: origin() == "from TF")


def test_tf_is_read_at_the_frames_stamp(peer):
    tf2_ros = pytest.importorskip("tf2_ros")
    transforms, broadcaster = Transforms(peer.node), tf2_ros.TransformBroadcaster(peer.node)
    transforms.listen()

    def height_at(seconds):
        with suppress(LuccError):
            return transforms.lookup(
                "ground", header_of(round(seconds * 1e9), "optical")
            ).translation.z

    def rise():
        for seconds in (10, 12):
            pose = TransformStamped(
                header=header_of(seconds * 10**9, "ground"), child_frame_id="optical"
            )
            pose.transform.translation.z = seconds / 10
            broadcaster.sendTransform(pose)

    assert peer.until(lambda: height_at(11), rise) == pytest.approx(1.1)
    assert height_at(12.1) is None  # never an older pose


def test_the_reid_node_reports_a_blind_camera(peer, tmp_path):
    camera = peer.node.create_publisher(Image, "/cam", 1)
    with NodeProcess("reid_node", tmp_path / "log", cameras="/cam"):
        status = peer.status("camera is black", lambda: camera.publish(frame(street() * 0)))
    assert status.level == status.ERROR
    assert "appearance alone" in {pair.key: pair.value for pair in status.values}["pose"]
