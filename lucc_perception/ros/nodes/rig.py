"""The camera rig: it subscribes to, decodes, calibrates and supervises cameras for a job."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from rclpy.exceptions import NameValidationException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node

from lucc_perception.engines.interface import MOST_STREAMS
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


class CameraRig:
    """Frames arrive on the executor, workers run the job, and another thread publishes.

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
        self._worker = ThreadPoolExecutor(MOST_STREAMS, "job")
        self._job = self._worker.submit(open_job, settings(), names, transforms).result()
        self.cameras = [LiveCamera(node, topic, self._job, transforms) for topic in topics]
        self._mailbox: Mailbox[LiveCamera, Waiting] = Mailbox()
        self._serving: list[Future[None]] = []
        self._publisher = WriteBehind()

    def _resolve(self, name: str) -> str:
        try:
            expand_topic_name(name.rstrip("/"), self._node.get_name(), self._node.get_namespace())
            return str(self._node.resolve_topic_name(name.rstrip("/")))
        except (NameValidationException, RuntimeError, ValueError) as error:
            raise LuccError(f"{name!r} is not a valid topic name") from error

    @property
    def running(self) -> bool:
        """Tell whether it has been started and not stopped."""
        return bool(self._serving)

    @property
    def has_failed(self) -> bool:
        """Tell whether a worker has ended by itself, which it does only on an error."""
        return any(worker.done() for worker in self._serving)

    def start(self) -> None:
        """Begin to take frames."""
        companions = [(self._resolve(topic), types) for topic, types in self._job.companions]
        self._mailbox = Mailbox(self._job.frames_at_once, self._job.streams, self._wake)
        for number, camera in enumerate(self.cameras):
            camera.start(companions[number] if companions else None, self._mailbox)
        workers = self._job.streams if self._job.frames_at_once == 1 else 1
        self._publisher = WriteBehind()
        self._serving = [self._worker.submit(self._serve) for _ in range(workers)]

    def stop(self) -> BaseException | None:
        """Stop taking frames, and return the error that ended the work, if one did."""
        for camera in self.cameras:
            camera.stop()
        self._mailbox.close()
        serving, self._serving = self._serving, []
        if not serving:
            return None
        try:
            with self._publisher:
                for worker in wait(serving).done:
                    worker.result()
        except Exception as error:  # whatever the job has raised
            return error
        return None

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

    def _serve(self) -> None:
        while True:
            taken, behind = self._mailbox.take(self._is_cheap, LiveCamera.is_outdated)
            if not taken:
                return
            self._publisher.start(self._publish, *self._run(taken, behind))
            self._mailbox.give_back(camera for camera, _ in taken)

    def _run(self, taken: Taken, behind: bool) -> tuple[Taken, dict[LiveCamera, Answer], float]:
        settings = self._settings()
        ready = {
            camera: replace(arrival, behind=behind)
            for camera, waiting in taken
            if (arrival := camera.prepare(waiting, settings))
        }
        started = time.monotonic()
        answers = self._job.run(settings, list(ready.values())) if ready else []
        seconds = (time.monotonic() - started) / max(len(ready), 1)
        return taken, dict(zip(ready, answers, strict=True)), seconds

    def _publish(self, taken: Taken, answers: Mapping[LiveCamera, Answer], seconds: float) -> None:
        with ExitStack() as on_error:
            on_error.callback(self._mailbox.close)  # so that the workers end, and `stop` finds it
            for camera, waiting in taken:
                if camera in answers:
                    camera.publish(waiting, answers[camera], seconds)
                camera.health.count_finished()
            on_error.pop_all()
