"""The message types that cameras publish, and reading them with no ROS installed."""

from functools import cache
from typing import TYPE_CHECKING, Any

from lucc_perception.errors import FrameError

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

_FOXGLOVE_HEADER = "builtin_interfaces/Time timestamp, string frame_id"
# The fields of the types that a ROS installation may lack.
_FIELDS = {
    "foxglove_msgs/msg/CompressedVideo": f"{_FOXGLOVE_HEADER}, uint8[] data, string format",
    "foxglove_msgs/msg/CompressedImage": f"{_FOXGLOVE_HEADER}, uint8[] data, string format",
    "foxglove_msgs/msg/RawImage": (
        f"{_FOXGLOVE_HEADER}, uint32 width, uint32 height, string encoding, uint32 step, "
        "uint8[] data"
    ),
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": (
        "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, "
        "uint8 flags, bool is_bigendian, uint8[] data"
    ),
}
CAMERA_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", *_FIELDS)
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TF_MESSAGE = "tf2_msgs/msg/TFMessage"


@cache
def typestore() -> "Typestore":
    """Return the definitions of the standard messages and of all `CAMERA_TYPES`."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore  # noqa: PLC0415 (nodes need none)

    store = get_typestore(Stores.ROS2_HUMBLE)
    for kind, fields in _FIELDS.items():
        store.register(get_types_from_msg(fields.replace(", ", "\n"), kind))
    return store


def deserialise(data: bytes, kind: str) -> Any:
    """Read CDR bytes, from a bag or a raw subscription. Arrays share the memory of `data`."""
    try:
        return typestore().deserialize_cdr(data, kind)
    except Exception as error:  # generated code, which fails in many ways
        raise FrameError(f"a damaged {kind} message") from error


def stamp_of(message: Any) -> int:
    """Return a message's stamp in nanoseconds."""
    stamp = message.header.stamp if hasattr(message, "header") else message.timestamp
    return int(stamp.sec) * 10**9 + int(stamp.nanosec)


def frame_id_in(message: Any) -> str:
    """Return a message's coordinate frame. Foxglove's types have no header to hold it."""
    return str(getattr(message, "header", message).frame_id)
