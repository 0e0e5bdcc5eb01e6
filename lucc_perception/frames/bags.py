"""Reading camera frames from ROS 2 bags (mcap, sqlite3) and ROS 1 bags."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml
import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from lucc_perception.errors import FrameError, LuccError, first_line
from lucc_perception.frames.encodings import camera_of, decode_message, stamp_of
from lucc_perception.frames.frame import Frame, Skipped

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_STORAGE_ENDINGS = (".mcap", ".db3", ".bag", ".mcap.zstd", ".db3.zstd")
_NOT_A_CAMERA = re.compile(r"depth|/(anomaly|reid)/", re.IGNORECASE)


def storage_files(path: Path) -> list[Path]:
    """Return the files of a bag in recording order; none if `path` is no bag."""
    candidates = path.iterdir() if path.is_dir() else [path]
    files = {
        file
        for file in candidates
        if file.name.lower().endswith(_STORAGE_ENDINGS) and not file.name.startswith(".")
    }
    # A split that was unpacked in place is there twice.
    files -= {file.with_name(file.name + ".zstd") for file in files}
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.name))


@contextmanager
def _open_storage(file: Path) -> Iterator[Any]:
    """Open one file directly: through a folder's metadata, `rosbags` can drop topics silently."""
    with ExitStack() as stack:
        if file.suffix == ".zstd":
            unpacked = Path(stack.enter_context(tempfile.TemporaryDirectory()), file.stem)
            with zstandard.open(file) as packed, unpacked.open("wb") as plain:
                shutil.copyfileobj(packed, plain)
            file = unpacked
        library = rosbag1 if file.suffix.lower() == ".bag" else rosbag2
        yield stack.enter_context(library.Reader(file))


def _promised_counts(path: Path) -> Counter[str]:
    """Return the image topics that a bag's metadata lists, with their message counts."""
    metadata = path / "metadata.yaml"
    if not metadata.is_file():
        return Counter()
    try:
        topics = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]
        return Counter(
            {
                entry["topic_metadata"]["name"]: entry["message_count"]
                for entry in topics["topics_with_message_count"]
                if entry["topic_metadata"]["type"] in IMAGE_TYPES
            }
        )
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise LuccError(f"{metadata}: damaged; remove it to read the bag without it") from error


class BagSource:
    """The frames of a bag's cameras. Each camera is named `prefix` + its topic."""

    def __init__(self, path: Path, topics: Sequence[str] = (), prefix: str = "") -> None:
        self._path, self._files = path, storage_files(path)
        self._promised = _promised_counts(path) or self._count_stored()
        present = [topic for topic, count in self._promised.items() if count]
        self._topics = ["/" + topic.lstrip("/") for topic in topics] or [
            topic
            for topic in present
            if not _NOT_A_CAMERA.search(topic)
            and (camera_of(topic) == topic or camera_of(topic) not in present)
        ]
        missing = [topic for topic in self._topics if topic not in present]
        if missing or not self._topics:
            raise LuccError(
                f"{path}: no camera images{' on ' + missing[0] if missing else ''}; "
                f"its image topics are: {', '.join(present) or 'none'}"
            )
        self._cameras: dict[str, str] = {}
        for topic in self._topics:
            name = prefix + re.sub(r"\W+", "_", camera_of(topic)).strip("_")
            while name in self._cameras.values():
                name += "_"
            self._cameras[topic] = name
        self.total = sum(self._promised[topic] for topic in self._topics)

    def _count_stored(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        problems = []
        for file in self._files:
            try:
                with _open_storage(file) as reader:
                    for connection in reader.connections:
                        if connection.msgtype in IMAGE_TYPES:
                            counts[connection.topic] += connection.msgcount
            except Exception as error:  # each storage format fails in its own way
                problems.append(f"{file}: cannot be read as a bag: {first_line(error)}")
        if problems and not counts:
            raise LuccError(problems[0])
        return counts

    def __iter__(self) -> Iterator[Frame | Skipped]:
        read: Counter[str] = Counter()
        for file in self._files:
            try:
                yield from self._frames(file, read)
            except Exception as error:  # each storage format fails in its own way
                yield Skipped(file.name, f"{file}: cannot be read to its end: {first_line(error)}")
        for topic in self._topics:
            if read[topic] < self._promised[topic]:
                found = f"{read[topic]} of the {self._promised[topic]} messages"
                yield Skipped(
                    self._cameras[topic], f"{self._path}: only {found} on {topic} are there"
                )

    def _frames(self, file: Path, read: Counter[str]) -> Iterator[Frame | Skipped]:
        if file.suffix.lower() == ".bag":
            deserialise = get_typestore(Stores.ROS1_NOETIC).deserialize_ros1
        else:
            deserialise = get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr
        with _open_storage(file) as reader:
            connections = [c for c in reader.connections if c.topic in self._topics]
            for connection, recorded_ns, data in (
                reader.messages(connections) if connections else ()
            ):
                camera, index = self._cameras[connection.topic], read[connection.topic]
                read[connection.topic] += 1
                name = f"{camera}_{index:06d}"
                try:
                    if bytes(data[:4]) == zstandard.FRAME_HEADER:
                        data = zstandard.decompress(data)  # noqa: PLW2901
                    message = deserialise(data, connection.msgtype)
                    image = decode_message(message)
                except (FrameError, SerdeError, zstandard.ZstdError) as error:
                    yield Skipped(name, f"{connection.topic}, frame {index}: {first_line(error)}")
                else:
                    yield Frame(image, camera, index, name, stamp_of(message) or recorded_ns)
