"""Reading camera frames from bags."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from lucc_perception.errors import FrameError, LuccError, first_line
from lucc_perception.frames.bag_storage import Stored, count_messages, read_storage, storage_files
from lucc_perception.frames.encodings import IMAGE_TYPES, camera_of, decode_message, stamp_of
from lucc_perception.frames.frame import Frame, Skipped

_NOT_A_CAMERA = re.compile(r"depth|/(anomaly|reid)/", re.IGNORECASE)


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
        self.topics = ["/" + topic.lstrip("/") for topic in topics] or [
            topic
            for topic in present
            if not _NOT_A_CAMERA.search(topic)
            and (camera_of(topic) == topic or camera_of(topic) not in present)
        ]
        missing = [topic for topic in self.topics if topic not in present]
        if missing or not self.topics:
            raise LuccError(
                f"{path}: no camera images{' on ' + missing[0] if missing else ''}; "
                f"its image topics are: {', '.join(present) or 'none'}"
            )
        self._cameras: dict[str, str] = {}
        for topic in self.topics:
            name = prefix + re.sub(r"\W+", "_", camera_of(topic)).strip("_")
            while name in self._cameras.values():
                name += "_"
            self._cameras[topic] = name
        self.names = {
            alias: name
            for topic, name in self._cameras.items()
            for alias in (name, topic, camera_of(topic))
        }
        self.total = sum(self._promised[topic] for topic in self.topics)

    def _count_stored(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        problems = []
        for file in self._files:
            try:
                counts += count_messages(file, lambda _, kind: kind in IMAGE_TYPES)
            except Exception as error:  # each storage format fails in its own way
                problems.append(f"{file}: cannot be read as a bag: {first_line(error)}")
        if problems and not counts:
            raise LuccError(problems[0])
        return counts

    def messages(self, other_kinds: Sequence[str] = ()) -> Iterator[Stored | Skipped]:
        """Yield the cameras' messages undecoded, with other types, then what is missing."""
        read: Counter[str] = Counter()
        for file in self._files:
            try:
                for message in read_storage(
                    file, lambda topic, kind: topic in self.topics or kind in other_kinds
                ):
                    read[message.topic] += 1
                    yield message
            except Exception as error:  # each storage format fails in its own way
                yield Skipped(file.name, f"{file}: cut off or damaged: {first_line(error)}")
        for topic in self.topics:
            if read[topic] < self._promised[topic]:
                found = f"{read[topic]} of the {self._promised[topic]} messages"
                yield Skipped(
                    self._cameras[topic], f"{self._path}: only {found} on {topic} are there"
                )

    def __iter__(self) -> Iterator[Frame | Skipped]:
        types, read = get_typestore(Stores.ROS2_HUMBLE), Counter[str]()
        for stored in self.messages():
            if isinstance(stored, Skipped):
                yield stored
                continue
            camera, index = self._cameras[stored.topic], read[stored.topic]
            read[stored.topic] += 1
            name = f"{camera}_{index:06d}"
            try:
                message: Any = types.deserialize_cdr(stored.data, stored.kind)
                image = decode_message(message)
            except (FrameError, SerdeError) as error:
                yield Skipped(name, f"{stored.topic}, frame {index}: {first_line(error)}")
            else:
                stamp_ns = stamp_of(message) or stored.recorded_ns
                yield Frame(
                    image, camera, index, name, stamp_ns, stored.topic, message.header.frame_id
                )
