"""Writing the nodes' messages to a bag, for the commands."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rclpy.serialization import serialize_message
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from std_msgs.msg import Header

from lucc_perception.anomaly.result import AnomalyResult
from lucc_perception.files import OWNER_ONLY
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.topics import camera_of, made_up_topic
from lucc_perception.reid.vehicle import Vehicle
from lucc_perception.ros.messages import anomaly as anomaly_messages
from lucc_perception.ros.messages import reid as reid_messages
from lucc_perception.ros.messages.common import frame_id_of, header_of, topic_of, vision_msgs

_PHOTO_STEP_NS = 10**9


class ResultBag:
    """Holds what the nodes publish, less the large debug, label and score images."""

    def __init__(self, writer: Writer, overlays: bool) -> None:
        self._writer = writer
        self._types = get_typestore(Stores.ROS2_JAZZY)
        large = ("/debug/", "/score", "/labels", *(() if overlays else ("/overlay",)))
        self._wanted = {
            output
            for output in (*anomaly_messages.OUTPUTS, *reid_messages.OUTPUTS)
            if not any(part in output for part in large)
        }
        if vision_msgs:
            from ament_index_python.packages import get_package_share_path  # noqa: PLC0415

            for file in get_package_share_path("vision_msgs").glob("msg/*.msg"):
                self._types.register(
                    get_types_from_msg(file.read_text(), f"vision_msgs/msg/{file.stem}")
                )
        self._connections: dict[str, Any] = {}
        self._cameras: dict[str, str] = {}
        self._photos = 0

    def write_anomalies(self, frame: Frame, result: AnomalyResult) -> None:
        """Add a frame's anomalies."""
        stamp_ns, header = self._stamp(frame)
        self._write(
            frame,
            stamp_ns,
            anomaly_messages.anomaly_messages(self._wanted, header, frame.image, result),
        )

    def write_vehicles(self, frame: Frame, vehicles: Sequence[Vehicle]) -> None:
        """Add a frame's vehicles."""
        stamp_ns, header = self._stamp(frame)
        self._write(
            frame,
            stamp_ns,
            reid_messages.reid_messages(self._wanted, header, frame.image, vehicles),
        )

    def _stamp(self, frame: Frame) -> tuple[int, Header]:
        self._photos += frame.stamp_ns is None
        stamp_ns = self._photos * _PHOTO_STEP_NS if frame.stamp_ns is None else frame.stamp_ns
        return stamp_ns, header_of(stamp_ns, frame_id_of(frame))

    def _write(self, frame: Frame, stamp_ns: int, messages: Mapping[str, Any]) -> None:
        camera = camera_of(topic_of(frame))
        if self._cameras.setdefault(camera, frame.camera) != frame.camera:
            camera = made_up_topic(frame.camera)  # two recordings have the same topic
        for output, message in messages.items():
            topic = f"{camera}/{output}"
            if topic not in self._connections:
                kind = f"{type(message).__module__.split('.')[0]}/msg/{type(message).__name__}"
                self._connections[topic] = self._writer.add_connection(
                    topic, kind, typestore=self._types
                )
            self._writer.write(self._connections[topic], stamp_ns, serialize_message(message))


@contextmanager
def write_result_bag(folder: Path, overlays: bool) -> Iterator[ResultBag]:
    """Write an mcap bag into a new folder, within a private one."""
    with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        folder.chmod(OWNER_ONLY)  # the writer insists on making it
        yield ResultBag(writer, overlays)
