"""The nodes over DDS, in processes of their own."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image

from lucc_perception.arrays import Array
from lucc_perception.benchmarks.measures import Row, gpu_megabytes, latencies, megabytes, runs_for
from lucc_perception.benchmarks.scenes import at_size
from lucc_perception.benchmarks.traffic import Traffic, camera_topics
from lucc_perception.errors import LuccError
from lucc_perception.geometry.resizing import Size
from lucc_perception.ros.messages.common import header_of, image_message
from lucc_perception.ros.replay.local_nodes import running_node
from lucc_perception.ros.replay.player import open_player

_PATIENCE_SECONDS = 120


class NodeBench(ExitStack):
    """Runs one node for each job in `parameters`, all at once and on the same cameras."""

    def __init__(
        self, parameters: Mapping[str, Mapping[str, object]], cameras: int, rate: float
    ) -> None:
        super().__init__()
        self._parameters, self._topics, self._rate = parameters, camera_topics(cameras), rate
        self._reports: dict[str, dict[str, str]] = {}
        self._processes: dict[str, int] = {}
        self._stamps = itertools.count(10**9, round(1e9 / rate / cameras))

    def measure(
        self, images: Sequence[Array], sizes: Sequence[Size], seconds: float
    ) -> Iterator[Row]:
        """Start the nodes, and yield a row for each node at each size."""
        self._player, idle_gpu = self.enter_context(open_player()), gpu_megabytes()
        self._traffic = Traffic(self._player, self._topics)
        self._player.node.create_subscription(DiagnosticArray, "/diagnostics", self._note, 10)
        first = image_message(images[0], header_of(0, ""))
        started = {job: self._start(job, first) for job in self._parameters}
        for size in sizes:
            frames = [image_message(image, header_of(0, "")) for image in at_size(images, size)]
            frames += frames[::-1]
            alone = self._one_at_a_time(frames, seconds) if len(self._topics) == 1 else {}
            for job, flooded in self._flood(frames, seconds).items():
                row = {"node": job, "cameras": len(self._topics), "size": size} | flooded
                row |= {"first_result_s": started[job]} | alone.get(job, {})
                row["peak_mb"] = round(megabytes(self._processes[job], peak=True))
                if idle_gpu is not None and (busy_gpu := gpu_megabytes()) is not None:
                    row["gpu_mb_of_all_nodes"] = busy_gpu - idle_gpu
                yield row

    def _note(self, report: DiagnosticArray) -> None:
        for status in report.status:
            self._reports[status.name] = {pair.key: pair.value for pair in status.values}

    def _wait_until_idle(self) -> dict[str, Array]:
        """Return each node's counts of frames and of pipeline seconds, over all cameras."""
        names = {f"{job}_node: {topic}" for job in self._processes for topic in self._topics}

        def report() -> dict[str, list[float]]:
            self._reports.clear()
            if not self._player.spin_until(
                lambda: names <= self._reports.keys(), _PATIENCE_SECONDS
            ):
                raise LuccError("a node has stopped; its own message is above")
            return {
                name: [
                    float(self._reports[name][key])
                    for key in ("waiting", "processed", "pipeline_s")
                ]
                for name in names
            }

        report()  # this one may be older than the last frame sent
        counts = report()
        while any(waiting for waiting, *_ in counts.values()):
            counts = report()
        return {
            job: np.sum([counts[f"{job}_node: {x}"][1:] for x in self._topics], 0)
            for job in self._processes
        }

    def _start(self, job: str, frame: Image) -> float:
        """Return the seconds from the start of a node's process to its first answer."""
        started = time.monotonic()
        node = running_node(self._player, job, self._topics, **self._parameters[job])
        self._processes[job], answers = self.enter_context(node), self._traffic.answers[job]
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._player.spin_until(lambda: answers, 0.05):
            if time.monotonic() > deadline:
                raise LuccError(f"{job}_node does not answer")
            self._traffic.send(0, frame, next(self._stamps))
        return round(answers[0].at - started, 2)

    def _one_at_a_time(self, frames: Sequence[Image], seconds: float) -> dict[str, Row]:
        """Time frames that never wait, and take off what the node spent in its pipeline."""
        before, ages = self._wait_until_idle(), {job: list[float]() for job in self._processes}
        for number in runs_for(seconds):
            self._traffic.answers.clear()
            self._traffic.send(0, frames[number % len(frames)], next(self._stamps))
            if not self._player.spin_until(
                lambda: len(self._traffic.answers) == len(ages), _PATIENCE_SECONDS
            ):
                raise LuccError("a frame got no answer")
            for job, seen in ages.items():
                seen.extend(one.age for one in self._traffic.answers[job])
        after, rows = self._wait_until_idle(), {}
        for job, seen in ages.items():
            count, inside = after[job] - before[job]
            added = round(1000 * (np.mean(seen) - inside / count), 2)
            rows[job] = {"one_at_a_time": latencies(seen) | {"node_adds_ms": added}}
        return rows

    def _frame_at(self, frames: Sequence[Image], _camera: int, tick: int) -> tuple[Image, int]:
        return frames[tick % len(frames)], next(self._stamps)

    def _flood(self, frames: Sequence[Image], seconds: float) -> dict[str, Row]:
        before = self._wait_until_idle()
        self._traffic.answers.clear()
        started, used = time.monotonic(), time.process_time()
        ticks = self._traffic.flood(partial(self._frame_at, frames), self._rate, seconds)
        sent, ended = len(list(ticks)) * len(self._topics), time.monotonic()
        cores = (time.process_time() - used) / (ended - started)
        after, rows = self._wait_until_idle(), {}
        for job in self._processes:
            answers = self._traffic.answers[job]
            # Later answers had the processor to themselves, and no newer frames to take.
            busy = [one for one in answers if one.at <= ended]
            rows[job] = latencies([one.age for one in busy]) | {
                "sent": sent,
                "processed": round(after[job][0] - before[job][0]),  # by the node's own count
                "dropped": sent - len(answers),
                "frames_per_s": round(len(busy) / (busy[-1].at - started), 2) if busy else 0,
                "publisher_cores": round(cores, 2),
            }
        return rows
