"""The camera rig: it subscribes to, decodes, calibrates and supervises cameras for a job."""

import time
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Any

from rclpy.exceptions import NameValidationException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node

from lucc_perception.errors import LuccError
from lucc_perception.frames.topics import camera_of
from lucc_perception.overlap import WriteBehind
from lucc_perception.ros.nodes.calibration import Transforms
from lucc_perception.ros.nodes.job import Answer, Job
from lucc_perception.ros.nodes.live_camera import LiveCamera, Waiting
from lucc_perception.ros.nodes.mailbox import Mailbox

# Takes the settings, what they may call each camera -> its name, and TF.
OpenJob = Callable[[Any, Mapping[str, str], Transforms], Job[Any]]
Taken = list[tuple[LiveCamera, Waiting]]
Finish = Callable[[], tuple[dict[LiveCamera, Answer], float]]  # with the seconds of each

_BACKLOG_SECONDS = 0.5  # a frame that has waited longer would only hold up the newest
_WAKE_SECONDS = 0.2


class CameraRig:
    """Frames arrive on the executor, a worker starts the job, and another thread publishes.

    `settings` returns the node's present `NodeSettings`.
    """

    def __init__(
        self, node: Node, settings: Callable[[], Any], transforms: Transforms, open_job: OpenJob
    ) -> None:
        self._node, self._settings = node, settings
        given = settings().cameras
        topics = [self._resolve(name) for name in given]
        if not topics or len({camera_of(topic) for topic in topics}) < len(topics):
            raise LuccError(f"cameras is {topics}; name at least one camera, and each only once")
        names = {
            alias: camera_of(topic)
            for name, topic in zip(given, topics, strict=True)
            for alias in (topic, name)
        }
        self._worker = ThreadPoolExecutor(1, "job")
        opening = self._worker.submit(open_job, settings(), names, transforms)
        # A signal that Linux hands to another thread is handled only when this one wakes.
        while not futures.wait([opening], _WAKE_SECONDS).done:
            pass
        self._job = opening.result()
        self.cameras = [LiveCamera(node, topic, self._job, transforms) for topic in topics]
        self._mailbox: Mailbox[LiveCamera, Waiting] = Mailbox()
        self._serving: Future[None] | None = None

    def _resolve(self, name: str) -> str:
        try:
            expand_topic_name(name.rstrip("/"), self._node.get_name(), self._node.get_namespace())
            return str(self._node.resolve_topic_name(name.rstrip("/")))
        except (NameValidationException, RuntimeError, ValueError) as error:
            raise LuccError(f"{name!r} is not a valid topic name") from error

    @property
    def running(self) -> bool:
        """Tell whether it has been started and not stopped."""
        return self._serving is not None

    @property
    def has_failed(self) -> bool:
        """Tell whether the worker has ended by itself, which it does only on an error."""
        return self._serving is not None and self._serving.done()

    def start(self) -> None:
        """Begin to take frames."""
        companions = [(self._resolve(topic), types) for topic, types in self._job.companions]
        streams = self._job.models[0].streams
        self._mailbox = Mailbox(self._job.frames_at_once, streams, self._wake)
        for number, camera in enumerate(self.cameras):
            companion = companions[number] if companions else None
            camera.start(companion, self._mailbox, 1 / len(self.cameras))
        self._serving = self._worker.submit(self._serve, streams)

    def stop(self) -> BaseException | None:
        """Stop taking frames, and return the error that ended the work, if one did."""
        for camera in self.cameras:
            camera.stop()
        self._mailbox.close()
        serving, self._serving = self._serving, None
        return serving.exception() if serving else None

    def close(self) -> None:
        """Withdraw the topics of a stopped rig, and free the job."""
        for camera in self.cameras:
            camera.close()
        with self._worker:
            self._worker.submit(self._job.close).result()

    def _wake(self) -> None:
        if executor := self._node.executor:
            executor.wake()

    def _is_cheap(self, camera: LiveCamera, waiting: Waiting) -> bool:
        return self._job.is_cheap(camera.name, waiting.picture.stamp_ns)

    def _batches(self, streams: int) -> Iterator[tuple[Taken, int | None]]:
        """Yield the cheap frames that came during the last batch, and then the newest."""
        while True:
            for earlier in self._mailbox.take_backlog():
                cheap = []
                for camera, waiting in earlier:
                    fresh = time.monotonic() - waiting.arrived < _BACKLOG_SECONDS
                    if fresh and self._is_cheap(camera, waiting):
                        cheap.append((camera, waiting))
                    else:
                        camera.health.count_passed_over()
                yield cheap, 0
            taken, behind = self._mailbox.take(self._is_cheap, LiveCamera.is_outdated)
            if not taken:
                return
            yield taken, streams if behind else None

    def _serve(self, streams: int) -> None:
        """Two batches are in hand: one that the publisher waits for, and the next."""
        with WriteBehind() as publisher:
            for taken, most_costly in self._batches(streams):
                finish = self._start(taken, most_costly)
                if streams == 1:
                    finish()  # or the next frame would grow old in the engine's queue
                publisher.start(self._publish, taken, finish)

    def _start(self, taken: Taken, most_costly: int | None) -> Finish:
        settings = self._settings()
        ready = {
            camera: arrival
            for camera, waiting in taken
            if (arrival := camera.prepare(waiting, settings))
        }
        started = time.monotonic()
        wait = self._job.start(settings, list(ready.values()), most_costly) if ready else list

        @cache
        def finish() -> tuple[dict[LiveCamera, Answer], float]:
            answers = dict(zip(ready, wait(), strict=True))
            return answers, (time.monotonic() - started) / max(len(ready), 1)

        return finish

    def _publish(self, taken: Taken, finish: Finish) -> None:
        with ExitStack() as on_error:
            on_error.callback(self._mailbox.close)  # so that the worker ends, and `stop` finds it
            answers, seconds = finish()
            for camera, waiting in taken:
                if camera in answers:
                    camera.publish(waiting, answers[camera], seconds)
                camera.health.count_finished()
            on_error.pop_all()
