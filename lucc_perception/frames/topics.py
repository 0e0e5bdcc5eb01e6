"""The names of a camera's topics."""

import hashlib
import re
from collections.abc import Callable

# What `image_transport` plugins and camera drivers append to a raw topic, best picture first.
TRANSPORTS = (
    *("compressed", "ffmpeg", "foxglove", "compressed_video", "h264", "h265", "hevc"),
    *("theora", "zstd", "compressedDepth"),
)
_LONGEST_NAME = 100  # ROS takes about 250 characters for a whole topic


def absolute(topic: str) -> str:
    """Return a topic with the leading slash that ROS 1 recorders may leave off."""
    return "/" + topic.lstrip("/")


def camera_of(topic: str) -> str:
    """Return the name under which a topic's outputs go: the topic less its transport."""
    camera, _, last = topic.rpartition("/")
    return camera if camera and last in TRANSPORTS else topic


def flat_name(topic: str) -> str:
    """Return a topic's camera as one word: `/front/image/compressed` is `front_image`."""
    return re.sub(r"\W+", "_", camera_of(topic)).strip("_")


def camera_info_topic(image_topic: str) -> str:
    """Return the topic on which, by convention, a camera's calibration comes."""
    return f"{camera_of(image_topic).rpartition('/')[0]}/camera_info"


def namespace_of(topic: str) -> str:
    """Return a topic less its last part; the global namespace is empty."""
    return absolute(topic).rpartition("/")[0]


def tf_namespace(image_topic: str, has_tf: Callable[[str], object]) -> str:
    """Return the nearest namespace round a camera that has TF, or else the global one.

    Robots use the same frame names, so the TF of two namespaces must never mix.
    """
    namespace = absolute(camera_of(image_topic)).rstrip("/")
    while namespace and not has_tf(namespace):
        namespace = namespace_of(namespace)
    return namespace


def ros_name(camera: str) -> str:
    """Spell any name as one part of a topic. What is not ASCII becomes its code: 北 is `u5317`."""
    spelled = "".join(letter if letter.isascii() else f"u{ord(letter):04x}" for letter in camera)
    name = re.sub(r"[^A-Za-z0-9]+", "_", spelled).strip("_") or "camera"
    if len(name) > _LONGEST_NAME:
        name = name[: _LONGEST_NAME - 8] + hashlib.sha256(name.encode()).hexdigest()[:8]
    return name if name[0].isalpha() else f"camera_{name}"


def made_up_topic(camera: str) -> str:
    """Return a valid image topic for a video's name, or for photos, which have none.

    Names that differ only in punctuation share one. `VideoSource.topic` and `Frame.topic` tell
    even those apart.
    """
    return f"/{ros_name(camera)}/image_raw"
