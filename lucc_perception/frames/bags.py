"""Reading camera frames from bags."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from lucc_perception.errors import FrameError, LuccError, first_line
from lucc_perception.frames.bag_calibration import BagCalibration, tf_topics
from lucc_perception.frames.bag_cameras import ImageTopic, holds_images, not_cameras
from lucc_perception.frames.bag_storage import Stored, Wanted, count_messages, read_storage
from lucc_perception.frames.bit_depth import BitDepth
from lucc_perception.frames.cameras import CameraSettings
from lucc_perception.frames.decoder import Decoder, Picture
from lucc_perception.frames.deferred_decoder import DeferredDecoder
from lucc_perception.frames.encodings import unpack
from lucc_perception.frames.frame import Frame, Shot, Skipped, frame_name, loaded
from lucc_perception.frames.message_types import CAMERA_TYPES, deserialise
from lucc_perception.frames.names import Names
from lucc_perception.frames.recordings import Recording
from lucc_perception.frames.topics import absolute, camera_of, flat_name

GROUND_FRAME = CameraSettings.ground_frame
_SURVEY_TRIES = 10  # some drivers begin with empty messages
_DEPTH_SAMPLES = 200  # frames of a topic that set its white level before the first is converted


class BagSource:
    """The frames of a bag's cameras, each with its calibration.

    Args:
        recording: The bag.
        topics: The image topics to read; by default every camera's.
        prefix: Each camera is named this and its topic.
        ground_frame: The TF frame whose plane z = 0 is the ground.
        taken: The names of other inputs' cameras.

    Attributes:
        topics: The cameras' topics, with the leading slash. It may be empty.
        video_topics: Those whose messages need a `Decoder`, and none of which may be dropped.
        kinds: The message type of each image topic in the bag.
        tf_topics: The topics that hold TF.
        left_out: The other image topics, each with its reason.

    """

    def __init__(
        self,
        recording: Recording,
        topics: Sequence[str] = (),
        prefix: str = "",
        ground_frame: str = GROUND_FRAME,
        taken: Names | None = None,
    ) -> None:
        self.path, self._files, self._ground_frame = recording.path, recording.files, ground_frame
        self._errors: dict[Path, Exception] = {}  # of any pass, since one may fail alone
        self._counts = self._count(recording.promised)
        self._found = self._survey()
        self.kinds = {name: topic.kind for name, topic in self._found.items()}
        self.tf_topics = tf_topics(self._counts)
        reasons = not_cameras(self._found)
        if topics:
            chosen = {absolute(topic) for topic in topics}
            reasons = {
                name: "--topic does not name it" if topic.messages else reasons[name]
                for name, topic in self._found.items()
                if name not in chosen or not topic.messages
            }
        self.topics = [topic for topic in self._found if topic not in reasons]
        self.video_topics = [topic for topic in self.topics if self._found[topic].is_video]
        self.left_out = [
            Skipped(
                topic,
                f"{self.path}, {topic}: {why}",
                str(self.path),
                self._found[topic].messages,
                False,
            )
            for topic, why in reasons.items()
        ]
        taken = taken or Names()
        self._cameras = {
            topic: taken.claim(prefix + (flat_name(topic) or "camera")) for topic in self.topics
        }
        self.names = {
            alias: name
            for topic, name in self._cameras.items()
            for alias in (name, topic, camera_of(topic), topic[1:], camera_of(topic)[1:])
        }
        self.total = sum(self._found[topic].messages for topic in self.topics)

    def _count(self, promised: Counter[tuple[str, str]]) -> Counter[tuple[str, str]]:
        """Count by topic and type what the metadata or the files claim, whichever is more."""
        counts: Counter[tuple[str, str]] = Counter()
        problems = []
        for file in self._files:
            try:
                counts.update(count_messages(file))
            except Exception as error:  # each storage format fails in its own way
                problems.append(f"{file}: cannot be read as a bag: {first_line(error)}")
        if len(problems) == len(self._files):
            raise LuccError(
                problems[0] if problems else f"{self.path}: the bag's files are missing"
            )
        return Counter({key: max(counts[key], promised[key]) for key in [*promised, *counts]})

    def _survey(self) -> dict[str, ImageTopic]:
        """Find the image topics, and read as far as the first good message of each."""
        found: dict[str, ImageTopic] = {}
        for (topic, kind), count in self._counts.items():
            if holds_images(kind):
                earlier = found.get(topic, ImageTopic(kind, 0))
                found[topic] = earlier._replace(messages=earlier.messages + count)
        unseen = {
            name for name, topic in found.items() if topic.messages and topic.kind in CAMERA_TYPES
        }
        tries = Counter[str]()
        for stored in self._read(lambda name, kind: name in unseen and kind in CAMERA_TYPES):
            if (topic := stored.topic) not in unseen:
                continue
            with suppress(FrameError):
                found[topic] = found[topic].told_by(deserialise(stored.data, stored.kind))
            tries[topic] += 1
            if found[topic].known or tries[topic] == min(_SURVEY_TRIES, found[topic].messages):
                unseen.discard(topic)
            if not unseen:
                break
        return found

    def _read(self, wanted: Wanted) -> Iterator[Stored]:
        """Read what can be read. `messages` reports the damage."""
        for file in self._files if any(wanted(*key) for key in self._counts) else ():
            try:
                yield from read_storage(file, wanted)
            except Exception as error:  # each storage format fails in its own way
                self._errors[file] = error

    def damage(self) -> list[Skipped]:
        """Return the files that a pass has so far failed to read to their end."""
        return [
            Skipped(file.name, f"{file}: cut off or damaged: {first_line(error)}", str(self.path))
            for file, error in self._errors.items()
        ]

    def messages(self, other_kinds: Sequence[str] = ()) -> Iterator[Stored | Skipped]:
        """Yield the cameras' messages undecoded, with other types, then what is missing."""
        read, source = Counter[str](), str(self.path)

        def wanted(topic: str, kind: str) -> bool:
            return (topic in self._cameras and kind in CAMERA_TYPES) or kind in other_kinds

        for file in self._files:
            try:
                for message in read_storage(file, wanted):
                    read[message.topic] += 1
                    yield message
            except Exception as error:  # each storage format fails in its own way
                self._errors[file] = error
        yield from self.damage()
        for topic, camera in self._cameras.items():
            kind, promised, *_ = self._found[topic]
            reason = f"only {read[topic]} of the {promised} messages on {topic} are there"
            if kind not in CAMERA_TYPES:
                reason = f"{topic} has the type {kind}, which cannot be read"
            if read[topic] < promised:
                yield Skipped(camera, f"{self.path}: {reason}", source, promised - read[topic])

    def _learn_depth(self, topic: str, depth: BitDepth) -> None:
        """Look over a topic first, so that a drive that starts in the dark keeps one scale."""
        every = self._found[topic].messages // _DEPTH_SAMPLES + 1
        for stored in islice(self._read(lambda name, _: name == topic), 0, None, every):
            with suppress(FrameError):
                pixels, _ = unpack(deserialise(stored.data, stored.kind))
                depth.observe(pixels)

    def __iter__(self) -> Iterator[Frame | Skipped]:
        return loaded(self._shots(Decoder))

    def shots(self) -> Iterator[Shot | Skipped]:
        """Yield the frames undecoded, but for video whose times are known only from decoding."""
        return self._shots(DeferredDecoder)

    def _shots(self, decoder: type[Decoder]) -> Iterator[Shot | Skipped]:
        calibration = BagCalibration(self._read, self._counts, self._ground_frame)
        readers = {
            topic: _TopicReader(str(self.path), topic, camera, calibration, decoder())
            for topic, camera in self._cameras.items()
        }
        for topic, reader in readers.items():
            if self._found[topic].deep:
                self._learn_depth(topic, reader.decoder.depth)
        for stored in self.messages():
            yield from (
                [stored] if isinstance(stored, Skipped) else readers[stored.topic].read(stored)
            )
        for reader in readers.values():
            yield from reader.finish()


class _TopicReader:
    """Turns each message of one camera into a `Shot` or a `Skipped`."""

    def __init__(
        self, source: str, topic: str, camera: str, calibration: BagCalibration, decoder: Decoder
    ) -> None:
        self._source, self._topic, self._camera = source, topic, camera
        self._calibration = calibration
        self.decoder = decoder
        self._index = self._recorded_ns = self._early = self._lost = 0

    def read(self, stored: Stored) -> Iterator[Shot | Skipped]:
        self._recorded_ns = stored.recorded_ns
        try:
            pictures = self.decoder.decode(
                deserialise(stored.data, stored.kind), stored.recorded_ns
            )
        except FrameError as error:
            yield self._skip(str(error))
        else:
            yield from self._shots(pictures)

    def finish(self) -> Iterator[Shot | Skipped]:
        waited = self.decoder.waiting
        pictures = self.decoder.flush()
        if waited and not pictures:
            for _ in range(self.decoder.before_keyframe - self._early):
                yield self._skip("no keyframe came, so the video cannot be decoded")
        else:
            yield from self._shots(pictures)

    def _skipped(self, index: int, reason: str, lost: bool = True) -> Skipped:
        where = f"{self._topic}, frame {index}" if lost else self._topic
        return Skipped(frame_name(self._camera, index), f"{where}: {reason}", self._source, 1, lost)

    def _skip(self, reason: str, lost: bool = True) -> Skipped:
        self._index += 1
        return self._skipped(self._index - 1, reason, lost)

    def _shots(self, pictures: list[Picture]) -> Iterator[Shot | Skipped]:
        if not pictures and self.decoder.waiting:
            return
        for _ in range(self.decoder.before_keyframe - self._early):
            yield self._skip("frames before the first keyframe", lost=False)
        for _ in range(self.decoder.lost - self._lost):
            yield self._skip("the packet gave no picture")
        self._early, self._lost = self.decoder.before_keyframe, self.decoder.lost
        for picture in pictures:
            load = partial(self._frame, picture, self._index, self._recorded_ns)
            self._index += 1
            yield Shot(self._camera, self._index - 1, picture.stamp_ns, load)

    def _frame(self, picture: Picture, index: int, recorded_ns: int) -> Frame | Skipped:
        try:
            image = picture.bgr()
        except FrameError as error:
            return self._skipped(index, str(error))
        stamp_ns, frame_id = picture.stamp_ns, picture.frame_id
        return Frame(
            image,
            self._camera,
            index,
            frame_name(self._camera, index),
            stamp_ns,
            self._topic,
            frame_id,
            self._source,
            self._calibration.view(self._camera, self._topic, frame_id, stamp_ns, recorded_ns),
            smeared=picture.is_smeared(),
        )
