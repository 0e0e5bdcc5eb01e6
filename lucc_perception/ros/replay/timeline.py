"""Footage as ROS messages in the order of time."""

import heapq
import importlib
import logging
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import Quaternion, TransformStamped
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo

from lucc_perception.errors import FrameError
from lucc_perception.frames.bags import BagSource
from lucc_perception.frames.cameras import CameraSettings
from lucc_perception.frames.decoder import Decoder, Picture
from lucc_perception.frames.frame import Frame, Skipped
from lucc_perception.frames.message_types import deserialise
from lucc_perception.frames.sources import LostSource, Source
from lucc_perception.frames.topics import camera_info_topic, made_up_topic
from lucc_perception.frames.videos import VideoSource
from lucc_perception.geometry.ground import Ground
from lucc_perception.geometry.lens import Lens
from lucc_perception.ros.messages.common import (
    IMAGE_CLASSES,
    frame_id_of,
    header_of,
    image_message,
    topic_of,
)

logger = logging.getLogger(__name__)

_tf2_msgs: Any = importlib.import_module("tf2_msgs.msg") if find_spec("tf2_msgs") else None
_START_NS = 10**9  # ROS takes a stamp of 0 to mean none


class Timed(NamedTuple):
    """A message and when it is due."""

    due_ns: int
    topic: str
    message: Any


def _camera_info(lens: Lens, header: Any) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=lens.size[0],
        height=lens.size[1],
        distortion_model=lens.model,
        d=lens.distortion.tolist(),
        k=lens.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.column_stack([lens.matrix, np.zeros(3)]).ravel(),
    )


def _pitch(ground: Ground) -> float:
    return float(np.arcsin(ground.down[2]))


def _mounting(ground: Ground, header: Any) -> TransformStamped:
    """Place a level camera over the origin of the ground frame, facing along x."""
    mounting = TransformStamped(child_frame_id=header.frame_id)
    mounting.header.stamp, mounting.header.frame_id = header.stamp, CameraSettings.ground_frame
    mounting.transform.translation.z = ground.height
    half_turn = (np.pi / 2 + _pitch(ground)) / 2
    tilt, rest = float(np.sin(half_turn) / np.sqrt(2)), float(np.cos(half_turn) / np.sqrt(2))
    mounting.transform.rotation = Quaternion(x=-tilt, y=tilt, z=-rest, w=rest)
    return mounting


def _from_bag(bag: BagSource) -> Iterator[Timed | Skipped]:
    classes: dict[str, Any] = IMAGE_CLASSES | {"sensor_msgs/msg/CameraInfo": CameraInfo}
    if _tf2_msgs:
        classes["tf2_msgs/msg/TFMessage"] = _tf2_msgs.TFMessage
    # These go out as raw images: a packet cannot be sent again, and its type may not be installed.
    decoders = {
        topic: Decoder()
        for topic in bag.topics
        if topic in bag.video_topics or bag.kinds[topic] not in IMAGE_CLASSES
    }
    # Until a robot's own TF is advertised, a node would take that of an outer namespace.
    unadvertised, due_ns = bag.tf_topics if _tf2_msgs else [], 0
    for stored in bag.messages([kind for kind in classes if kind not in IMAGE_CLASSES]):
        if isinstance(stored, Skipped):
            yield stored
            continue
        topic, kind, due_ns, data = stored
        yield from (Timed(due_ns, name, _tf2_msgs.TFMessage()) for name in unadvertised)
        unadvertised = []
        try:
            if topic in decoders:
                pictures = decoders[topic].decode(deserialise(data, kind), due_ns)
                yield from _as_images(pictures, topic, due_ns)
            else:
                yield Timed(due_ns, topic, deserialize_message(data, classes[kind]))
        except (RuntimeError, FrameError):
            yield Skipped(topic, f"{topic}: a damaged message")
    for topic, decoder in decoders.items():
        waited, pictures = decoder.waiting, decoder.flush()
        yield from _as_images(pictures, topic, due_ns)
        if lost := decoder.lost + decoder.before_keyframe * (waited and not pictures):
            yield Skipped(topic, f"{topic}: {lost} packets gave no picture")


def _smeared(topic: str) -> Skipped:
    """A raw image could not tell a node that its road is not to be trusted."""
    return Skipped(topic, f"{topic}: frames that build on a lost one", frames=1, lost=False)


def _as_images(pictures: list[Picture], topic: str, due_ns: int) -> Iterator[Timed | Skipped]:
    for picture in pictures:
        header = header_of(picture.stamp_ns, picture.frame_id)
        try:
            message = image_message(picture.bgr(), header)
            yield _smeared(topic) if picture.is_smeared() else Timed(due_ns, topic, message)
        except FrameError as error:
            yield Skipped(topic, f"{topic}: {error}")


def _from_files(sources: Sequence[Source], photo_rate: float) -> Iterator[Timed | Skipped]:
    frames, mounted = (item for source in sources for item in source), False
    for position, frame in enumerate(frames):
        if not isinstance(frame, Frame) or frame.smeared:
            yield _smeared(topic_of(frame)) if isinstance(frame, Frame) else frame
            continue
        due_ns = _START_NS + (
            round(position * 1e9 / photo_rate) if frame.stamp_ns is None else frame.stamp_ns
        )
        header, topic = header_of(due_ns, frame_id_of(frame)), topic_of(frame)
        if frame.view.ground and _tf2_msgs and not mounted:
            transforms, mounted = [_mounting(frame.view.ground, header)], True
            yield Timed(due_ns, "/tf_static", _tf2_msgs.TFMessage(transforms=transforms))
        if frame.view.lens:
            yield Timed(due_ns, camera_info_topic(topic), _camera_info(frame.view.lens, header))
        yield Timed(due_ns, topic, image_message(frame.image, header))


def timeline(sources: Sequence[Source], photo_rate: float) -> Iterator[Timed | Skipped]:
    """Merge the inputs by time. A video's calibration is the `<stem>.yaml` beside it, if any."""
    photos = [source for source in sources if not isinstance(source, BagSource | VideoSource)]
    streams = [_from_files(photos, photo_rate)]
    for source in sources:
        if isinstance(source, BagSource):
            streams.append(_from_bag(source))
        elif isinstance(source, VideoSource):
            if source.view.problem:
                logger.warning("replaying without a calibration: %s", source.view.problem)
            streams.append(_from_files([source], photo_rate))
    return heapq.merge(*streams, key=lambda item: item.due_ns if isinstance(item, Timed) else 0)


def image_topics(sources: Sequence[Source]) -> list[str]:
    """Return the topics on which `timeline` puts the cameras."""
    topics = (
        source.topics
        if isinstance(source, BagSource)
        else [source.topic if isinstance(source, VideoSource) else made_up_topic("")]
        for source in sources
        if not isinstance(source, LostSource)
    )
    return list(dict.fromkeys(topic for some in topics for topic in some))


def video_poses(sources: Sequence[Source]) -> dict[str, dict[str, float | str]]:
    """Return by topic a calibrated video's `height` and `pitch`, and the TF `frame` under it."""
    return {
        source.topic: {
            "height": ground.height,
            "pitch": round(float(np.degrees(_pitch(ground))), 6),
            "frame": CameraSettings.ground_frame,
        }
        for source in sources
        if isinstance(source, VideoSource) and (ground := source.view.ground)
    }
