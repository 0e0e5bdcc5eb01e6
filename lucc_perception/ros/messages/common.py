"""Building ROS messages from arrays."""

import array
import importlib
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from sensor_msgs.msg import CompressedImage, Image, PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from lucc_perception.arrays import Array
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.topics import made_up_topic
from lucc_perception.geometry.ground import Upright
from lucc_perception.geometry.rotations import quaternion_of

vision_msgs: Any = importlib.import_module("vision_msgs.msg") if find_spec("vision_msgs") else None
IMAGE_CLASSES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
SLAB_DEPTH = 0.2  # metres; one camera cannot see how deep a thing is
_MARKER_SECONDS = 2  # so that the markers of a camera that stalls go away


def byte_array(values: Array) -> "array.array[int]":
    """Return the one type that rclpy stores without checking each element."""
    data = array.array("B")
    data.frombytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return data


def image_message(image: Array, header: Header) -> Image:
    """Wrap a BGR, a one-channel byte, or a float32 image."""
    encoding = "bgr8" if image.ndim == 3 else "mono8" if image.dtype == np.uint8 else "32FC1"
    height, width = image.shape[:2]
    message = Image(header=header, height=height, width=width, encoding=encoding)
    message.step = image.nbytes // height
    message.data = byte_array(image)
    return message


def cloud_message(header: Header, **columns: Array) -> PointCloud2:
    """Pack equally long columns: whole numbers as int32, the others as float32."""
    layout = np.dtype(
        [(name, "<i4" if x.dtype.kind == "i" else "<f4") for name, x in columns.items()]
    )
    points = np.rec.fromarrays(list(columns.values()), dtype=layout)
    fields = [
        PointField(
            name=name,
            offset=4 * place,
            datatype=PointField.INT32 if layout[name].kind == "i" else PointField.FLOAT32,
            count=1,
        )
        for place, name in enumerate(columns)
    ]
    message = PointCloud2(header=header, height=1, width=len(points), fields=fields, is_dense=True)
    message.point_step, message.row_step, message.data = (
        layout.itemsize,
        points.nbytes,
        byte_array(points),
    )
    return message


def pose_of(position: Array, shape: Upright) -> Pose:
    """Return a pose whose x points away from the camera and whose z points up."""
    turn = quaternion_of(np.column_stack([shape.away, -shape.across, shape.up]))
    return Pose(
        position=Point(**dict(zip("xyz", position.tolist(), strict=True))),
        orientation=Quaternion(**dict(zip("xyzw", turn.tolist(), strict=True))),
    )


def marker_array(
    header: Header, shapes: Iterable[tuple[Upright, str, tuple[int, int, int]]]
) -> MarkerArray:
    """Replace the last frame's markers with a captioned slab for each (shape, text, BGR)."""
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for shape, text, (blue, green, red) in shapes:
        for kind, rise, size in (
            (Marker.CUBE, shape.height / 2, (SLAB_DEPTH, shape.width, shape.height)),
            (Marker.TEXT_VIEW_FACING, shape.height + 0.4, (0.2, 0.2, 0.5)),
        ):
            marker = Marker(header=header, id=len(markers), type=kind, text=text)
            marker.pose = pose_of(shape.foot + rise * shape.up, shape)
            marker.scale = Vector3(**dict(zip("xyz", size, strict=True)))
            marker.color = ColorRGBA(r=red / 255, g=green / 255, b=blue / 255, a=0.8)
            marker.lifetime.sec = _MARKER_SECONDS
            markers.append(marker)
    return MarkerArray(markers=markers)


def detection_array(header: Header, kind: str, found: Iterable[tuple[Array, float, str]]) -> Any:
    """Return a `vision_msgs/Detection2DArray` of (box, score, id)."""
    message = vision_msgs.Detection2DArray(header=header)
    for box, score, name in found:
        detection = vision_msgs.Detection2D(header=header, id=name)
        place = detection.bbox
        place.center.position.x, place.center.position.y = ((box[:2] + box[2:4]) / 2).tolist()
        place.size_x, place.size_y = (box[2:4] - box[:2]).tolist()
        hypothesis = vision_msgs.ObjectHypothesis(class_id=kind, score=float(score))
        detection.results.append(vision_msgs.ObjectHypothesisWithPose(hypothesis=hypothesis))
        message.detections.append(detection)
    return message


def detection_boxes(message: Any, classes: Sequence[str]) -> Array:
    """Return N x (left, top, right, bottom, score, index in `classes`); -1 for the unclassed."""
    rows = []
    for detection in message.detections:
        guesses = [result.hypothesis for result in detection.results]
        best = max(guesses, key=lambda guess: guess.score, default=None)
        if best is None or best.class_id.lower() in classes:
            box = detection.bbox
            centre, cos, sin = (
                box.center.position,
                np.cos(box.center.theta),
                np.sin(box.center.theta),
            )
            # A rotated box gives the upright one round it.
            size = np.abs([[cos, sin], [sin, cos]]) @ (box.size_x, box.size_y)
            corners = np.array([centre.x, centre.y]) + np.outer([-0.5, 0.5], size)
            rating = (best.score, classes.index(best.class_id.lower())) if best else (1.0, -1)
            rows.append([*corners.ravel(), *rating])
    return np.array(rows).reshape(-1, 6)


def header_of(stamp_ns: int, frame_id: str) -> Header:
    """Make a header."""
    header = Header(frame_id=frame_id)
    header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, 10**9)
    return header


def topic_of(frame: Frame) -> str:
    """Return the image topic of a frame from a bag, or make one up for a file."""
    return frame.topic or made_up_topic(frame.camera)


def frame_id_of(frame: Frame) -> str:
    """Return the optical frame of a frame from a bag, or make one up for a file."""
    return frame.frame_id if frame.topic else f"{topic_of(frame).split('/')[1]}_optical"
