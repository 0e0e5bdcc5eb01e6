"""A live camera's lens, from CameraInfo, and its pose, from TF."""

import importlib
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from rclpy.clock import JumpThreshold
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from std_msgs.msg import Header

from lucc_perception.errors import LuccError
from lucc_perception.frames.message_types import CAMERA_INFO, TF_MESSAGE, stamp_of
from lucc_perception.frames.topics import camera_info_topic, tf_namespace
from lucc_perception.geometry.camera import Camera
from lucc_perception.geometry.ground import Ground
from lucc_perception.geometry.lens import Lens, is_rectified
from lucc_perception.ros.nodes.subscription import MatchingSubscription, message_class

_TF_PATIENCE = 0.25  # seconds for which a frame waits for a transform that is on its way
_TF_TOPICS = {"tf": DurabilityPolicy.VOLATILE, "tf_static": DurabilityPolicy.TRANSIENT_LOCAL}
_REWIND = JumpThreshold(min_forward=None, min_backward=Duration(seconds=-1), on_clock_change=False)


class Transforms:
    """The node's TF, in a buffer for each namespace that one of its cameras takes it from."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._tf2: Any = importlib.import_module("tf2_ros") if find_spec("tf2_ros") else None
        self._buffers: dict[str, Any] = {}
        if self._tf2 is None:
            node.get_logger().warning(
                "tf2_ros is not installed, so poses come only from camera_heights"
            )

    def listen(self) -> None:
        """Start to listen, if that is possible and has not begun."""
        if self._tf2 and not self._buffers:
            self._subscribe("")
            self._on_rewind = self._node.get_clock().create_jump_callback(
                _REWIND, post_callback=self._forget
            )

    def follow(self, camera: str) -> None:
        """Listen to a camera's own namespace too, once TF is published there."""
        if self._buffers and (namespace := self._namespace(camera)) not in self._buffers:
            self._subscribe(namespace)

    def _namespace(self, camera: str) -> str:
        """A namespace keeps its place when its publishers go, or another robot's TF would count."""
        return tf_namespace(
            camera,
            lambda one: (
                one in self._buffers
                or any(self._node.count_publishers(f"{one}/{name}") for name in _TF_TOPICS)
            ),
        )

    def _subscribe(self, namespace: str) -> None:
        """Humble's `TransformListener` takes no other topics than the global ones."""
        buffer = self._buffers[namespace] = self._tf2.Buffer()

        def keep(store: Callable[[Any, str], None], message: Any) -> None:
            for transform in message.transforms:
                store(transform, namespace or "/")

        stores = buffer.set_transform, buffer.set_transform_static
        for (name, durability), store in zip(_TF_TOPICS.items(), stores, strict=True):
            qos = QoSProfile(depth=100, durability=durability)
            self._node.create_subscription(
                message_class(TF_MESSAGE), f"{namespace}/{name}", partial(keep, store), qos
            )

    def _forget(self, _: object) -> None:
        """When a replay starts again, tf2 would refuse its poses as old. Static ones are kept."""
        for buffer in self._buffers.values():
            buffer.clear()

    def lookup(self, target: str, header: Header, camera: str = "") -> Any:
        """Return the `geometry_msgs/Transform` of the header's frame in `target`, at its stamp.

        `camera` is the image topic, which decides whose TF counts.
        """
        if not self._buffers:
            raise LuccError("the camera's pose is unknown; install tf2_ros")
        namespace = self._namespace(camera)
        buffer = self._buffers.get(namespace) or self._tf2.Buffer()  # empty until `follow`
        missing = (
            f"no TF from {target} to {header.frame_id!r}{f' in {namespace}' if namespace else ''}"
        )
        # Drivers from ROS 1 write a leading slash, which tf2 drops when it stores, but not here.
        frames = (target.lstrip("/"), header.frame_id.lstrip("/"))
        if header.stamp.sec < 0:
            raise LuccError("TF has nothing for a negative stamp; check the camera's clock")
        stamp = Time.from_msg(header.stamp)
        try:
            newest = buffer.lookup_transform(*frames, Time())
        except self._tf2.TransformException as error:
            raise LuccError(f"{missing}; publish it") from error
        behind = (stamp.nanoseconds - stamp_of(newest)) / 1e9
        patience = Duration(seconds=_TF_PATIENCE if 0 < behind <= _TF_PATIENCE else 0)
        try:
            return buffer.lookup_transform(*frames, stamp, patience).transform
        except self._tf2.TransformException as error:
            raise LuccError(
                f"{missing} at the frame's stamp; check the clocks and use_sim_time"
            ) from error


class LiveCalibration:
    """Follows what is published of one camera. `on_info` is called for each CameraInfo."""

    def __init__(
        self, node: Node, image_topic: str, transforms: Transforms, on_info: Callable[[], None]
    ) -> None:
        self._camera, self._transforms, self._on_info = image_topic, transforms, on_info
        self._topic, self._rectified = camera_info_topic(image_topic), is_rectified(image_topic)
        self._info: Any = None
        self.subscription = MatchingSubscription(node, self._topic, [CAMERA_INFO], self._keep)

    def refresh(self) -> None:
        """Follow the publishers of CameraInfo and TF."""
        self.subscription.refresh()
        self._transforms.follow(self._camera)

    def _keep(self, info: Any) -> None:
        self._info = info
        self._on_info()

    def at(self, header: Header, ground_frame: str | None) -> Camera:
        """Return the camera at a frame's stamp. Without a `ground_frame`, TF is not asked."""
        lens = ground = problem = None
        try:
            if ground_frame is not None:
                pose = self._transforms.lookup(ground_frame, header, self._camera)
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
