"""Worker processes on this machine, each with a GPU or some cores of its own."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import numpy as np

from lucc_perception.engines.nvidia_driver import count_nvidia_gpus

_CORES_A_WORKER = 2  # one engine gains little from many more
_SPAWN = multiprocessing.get_context("spawn")  # CUDA and OpenVINO do not survive a fork


class WorkerDiedError(Exception):
    """Each process that tried a task was killed, or crashed."""


def _start_worker(lifeline: Connection, cores: Sequence[int], gpu: str | None, talks: bool) -> None:
    def end_with_parent() -> None:
        with suppress(OSError):
            lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on
    threading.Thread(target=end_with_parent, daemon=True).start()
    os.sched_setaffinity(0, cores)
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    logger, handler = logging.getLogger("lucc_perception"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("lucc: %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if talks else logging.WARNING)


class _Worker:
    """A pool of one, so that a crash takes no other worker's recording with it."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments
        self._pool: ProcessPoolExecutor | None = None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._pool = self._pool or ProcessPoolExecutor(1, _SPAWN, _start_worker, self._arguments)
        try:
            return self._pool.submit(function, *arguments).result()
        except BrokenExecutor:
            self.close()
            raise

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _gpus() -> list[str]:
    visible, count = os.environ.get("CUDA_VISIBLE_DEVICES"), count_nvidia_gpus()
    return visible.split(",")[:count] if visible else list(map(str, range(count)))


class LocalWorkers(ThreadPoolExecutor):
    """Runs each task in a worker process, and once more in a new one if that dies.

    Args:
        wanted: How many; by default one for each GPU, or else for every two cores.
        tasks: No more workers than this are of use.
        on_gpus: Whether the back end can use one.

    """

    def __init__(self, wanted: int | None, tasks: int, on_gpus: bool) -> None:
        cores, gpus = sorted(os.sched_getaffinity(0)), _gpus() if on_gpus else []
        self.count = max(min(wanted or len(gpus) or len(cores) // _CORES_A_WORKER, tasks), 1)
        super().__init__(self.count)
        lifeline, self._lifeline = _SPAWN.Pipe(duplex=False)
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        for number, own in enumerate(np.array_split(cores, self.count)):
            gpu = gpus[number % len(gpus)] if gpus else None
            self._idle.put(_Worker(lifeline, own.tolist() or cores, gpu, number == 0))

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        """Queue a call."""
        return super().submit(self._call, function, *arguments)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        worker = self._idle.get()
        try:
            for _ in range(2):
                if not self._lifeline.closed:
                    with suppress(BrokenExecutor):
                        return worker.call(function, *arguments)
            raise WorkerDiedError
        finally:
            self._idle.put(worker)

    def __exit__(self, error: object, *_: object) -> None:
        if error:  # the workers end at once
            self._lifeline.close()
        self.shutdown(cancel_futures=True)
        while not self._idle.empty():
            self._idle.get().close()
        self._lifeline.close()
