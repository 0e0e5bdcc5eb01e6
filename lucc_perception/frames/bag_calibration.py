"""The lenses and poses of a bag's cameras, from its CameraInfo and TF."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from operator import itemgetter
from typing import Any

from lucc_perception.errors import FrameError, LuccError
from lucc_perception.frames.bag_storage import Stored, Wanted
from lucc_perception.frames.message_types import CAMERA_INFO, TF_MESSAGE, deserialise, stamp_of
from lucc_perception.frames.topics import camera_info_topic, camera_of, namespace_of, tf_namespace
from lucc_perception.frames.transforms import TransformTree
from lucc_perception.geometry.camera import Camera
from lucc_perception.geometry.ground import Ground
from lucc_perception.geometry.lens import Lens, is_rectified

_AHEAD_NS = 10**9  # how much later than a frame its calibration may be recorded
_Take = Callable[[Stored, Any], None]


class _Lookahead:
    """Reads some topics of a bag only as far as they are asked for."""

    def __init__(self, messages: Iterator[Stored], counts: Counter[str], take: _Take) -> None:
        self._messages, self._unread, self._take = messages, counts, take
        self._reached: dict[str, int] = {}

    def read_to(self, recorded_ns: float, *topics: str) -> None:
        for topic in topics or list(self._unread):
            while self._unread[topic] > 0 and self._reached.get(topic, -1) <= recorded_ns:
                stored = next(self._messages, None)
                if stored is None:
                    return
                self._unread[stored.topic] -= 1
                self._reached[stored.topic] = stored.recorded_ns
                with suppress(FrameError):
                    self._take(stored, deserialise(stored.data, stored.kind))


class _RecordedTf:
    """The TF of one namespace."""

    def __init__(self, ahead: Callable[[Wanted, _Take], _Lookahead], namespace: str) -> None:
        def topics(static: bool) -> _Lookahead:
            return ahead(
                lambda topic, kind: (
                    (kind, namespace_of(topic), topic.endswith("tf_static"))
                    == (TF_MESSAGE, namespace, static)
                ),
                lambda _, message: self._tree.add(message, static),
            )

        self._tree, self._needs_moving = TransformTree(), False
        self._static, self._moving = topics(static=True), topics(static=False)

    def ground(self, ground_frame: str, frame_id: str, stamp_ns: int, recorded_ns: int) -> Ground:
        self._static.read_to(float("inf"))
        # /tf is large, and most cameras are fixed to the ground frame without it.
        self._needs_moving |= not self._tree.connects(ground_frame, frame_id)
        if self._needs_moving:
            self._moving.read_to(recorded_ns + _AHEAD_NS)
        return self._tree.ground(ground_frame, frame_id, stamp_ns)


class BagCalibration:
    """Gives each frame of one pass through a bag its `Camera`.

    Args:
        read: Starts a pass over the wanted messages.
        counts: The bag's messages, by topic and type.
        ground_frame: The TF frame whose plane z = 0 is the ground.

    """

    def __init__(
        self,
        read: Callable[[Wanted], Iterator[Stored]],
        counts: Mapping[tuple[str, str], int],
        ground_frame: str,
    ) -> None:
        def ahead(wanted: Wanted, take: _Take) -> _Lookahead:
            some = Counter({key[0]: count for key, count in counts.items() if wanted(*key)})
            return _Lookahead(read(wanted), some, take)

        self._ground_frame = ground_frame
        namespaces = {"", *map(namespace_of, tf_topics(counts))}
        self._tf = {namespace: _RecordedTf(ahead, namespace) for namespace in namespaces}
        self._info_topics = {topic for topic, kind in counts if kind == CAMERA_INFO}
        self._infos: defaultdict[str, list[tuple[int, Any]]] = defaultdict(list)
        self._info = ahead(lambda _, kind: kind == CAMERA_INFO, self._keep_info)

    def _keep_info(self, stored: Stored, info: Any) -> None:
        """Keep a CameraInfo only where it differs from the last."""
        kept = self._infos[stored.topic]
        if not kept or _contents(kept[-1][1]) != _contents(info):
            bisect.insort(kept, (stamp_of(info) or stored.recorded_ns, info), key=itemgetter(0))

    def _ground(self, topic: str, frame_id: str, stamp_ns: int, recorded_ns: int) -> Ground:
        namespace = tf_namespace(topic, self._tf.get)
        try:
            return self._tf[namespace].ground(self._ground_frame, frame_id, stamp_ns, recorded_ns)
        except LuccError as error:
            raise LuccError(f"{error}{f' in {namespace}' if namespace else ''}") from error

    def view(self, name: str, topic: str, frame_id: str, stamp_ns: int, recorded_ns: int) -> Camera:
        """Return the camera `name`, which publishes `topic`, as it was at a frame's stamp."""
        under = f"{camera_of(topic)}/camera_info"
        info_topic = under if under in self._info_topics else camera_info_topic(topic)
        self._info.read_to(recorded_ns + _AHEAD_NS, info_topic)
        lens = None
        try:
            if not (infos := self._infos[info_topic]):
                raise LuccError(f"no CameraInfo on {info_topic}")
            _, info = infos[max(bisect.bisect(infos, stamp_ns, key=itemgetter(0)) - 1, 0)]
            lens = Lens.from_camera_info(info, is_rectified(topic))
            ground = self._ground(topic, frame_id or info.header.frame_id, stamp_ns, recorded_ns)
        except LuccError as error:
            return Camera(name, lens, problem=str(error))
        return Camera(name, lens, ground)


def tf_topics(counts: Mapping[tuple[str, str], int]) -> list[str]:
    """Return the topics on which a bag has any TF."""
    return [topic for (topic, kind), count in counts.items() if kind == TF_MESSAGE and count]


def _contents(info: Any) -> tuple[Any, ...]:
    numbers = (values.tobytes() for values in (info.d, info.k, info.p))
    return info.width, info.height, info.distortion_model, info.roi, *numbers
