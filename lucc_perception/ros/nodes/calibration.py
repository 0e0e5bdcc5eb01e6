"""A live camera's lens, from CameraInfo, and its pose, from TF."""

import importlib
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from rclpy.clock import JumpThreshold
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from lucc_perception.errors import LuccError
from lucc_perception.frames.message_types import CAMERA_INFO, stamp_of
from lucc_perception.frames.topics import camera_info_topic
from lucc_perception.geometry.camera import Camera
from lucc_perception.geometry.ground import Ground
from lucc_perception.geometry.lens import Lens, is_rectified
from lucc_perception.ros.nodes.subscription import MatchingSubscription

_TF_PATIENCE = 0.25  # seconds for which a frame waits for a transform that is on its way
_REWIND = JumpThreshold(min_forward=None, min_backward=Duration(seconds=-1), on_clock_change=False)


class Transforms:
    """The node's one TF listener."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._tf2: Any = importlib.import_module("tf2_ros") if find_spec("tf2_ros") else None
        self._buffer: Any = None
        if self._tf2 is None:
            node.get_logger().warning(
                "tf2_ros is not installed, so poses come only from camera_heights"
            )

    def listen(self) -> None:
        """Start to listen, if that is possible and has not begun."""
        if self._tf2 and self._buffer is None:
            self._buffer = self._tf2.Buffer()
            self._listener = self._tf2.TransformListener(self._buffer, self._node)
            # When a replay starts again, tf2 would refuse its poses as old. Static ones are kept.
            self._on_rewind = self._node.get_clock().create_jump_callback(
                _REWIND, post_callback=lambda _: self._buffer.clear()
            )

    def lookup(self, target: str, header: Header) -> Any:
        """Return the `geometry_msgs/Transform` of the header's frame in `target`, at its stamp."""
        if self._buffer is None:
            raise LuccError("the camera's pose is unknown; install tf2_ros")
        # Drivers from ROS 1 write a leading slash, which tf2 drops when it stores, but not here.
        frames = (target.lstrip("/"), header.frame_id.lstrip("/"))
        if header.stamp.sec < 0:
            raise LuccError("TF has nothing for a negative stamp; check the camera's clock")
        stamp = Time.from_msg(header.stamp)
        try:
            newest = self._buffer.lookup_transform(*frames, Time())
        except self._tf2.TransformException as error:
            raise LuccError(f"no TF from {target} to {header.frame_id!r}; publish it") from error
        behind = (stamp.nanoseconds - stamp_of(newest)) / 1e9
        patience = Duration(seconds=_TF_PATIENCE if 0 < behind <= _TF_PATIENCE else 0)
        try:
            return self._buffer.lookup_transform(*frames, stamp, patience).transform
        except self._tf2.TransformException as error:
            raise LuccError(
                f"no TF from {target} to {header.frame_id!r} at the frame's stamp; "
                "check the clocks and use_sim_time"
            ) from error


class LiveCalibration:
    """Follows what is published of one camera. `on_info` is called for each CameraInfo."""

    def __init__(
        self, node: Node, image_topic: str, transforms: Transforms, on_info: Callable[[], None]
    ) -> None:
        self._transforms, self._on_info = transforms, on_info
        self._topic, self._rectified = camera_info_topic(image_topic), is_rectified(image_topic)
        self._info: Any = None
        self.subscription = MatchingSubscription(node, self._topic, [CAMERA_INFO], self._keep)

    def _keep(self, info: Any) -> None:
        self._info = info
        self._on_info()

    def at(self, header: Header, ground_frame: str | None) -> Camera:
        """Return the camera at a frame's stamp. Without a `ground_frame`, TF is not asked."""
        lens = ground = problem = None
        try:
            if ground_frame is not None:
                pose = self._transforms.lookup(ground_frame, header)
                turn = pose.rotation
                ground = Ground.from_pose(pose.translation.z, turn.x, turn.y, turn.z, turn.w)
        except LuccError as error:
            problem = f"{error}, or set camera_heights and camera_pitches"
        try:
            if self._info is None:
                raise LuccError(f"no CameraInfo on {self._topic}")
            lens = Lens.from_camera_info(self._info, self._rectified)
        except LuccError as error:
            problem = str(error)
        return Camera(lens=lens, ground=ground, problem=problem)
