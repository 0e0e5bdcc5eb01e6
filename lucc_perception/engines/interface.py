"""What a pipeline asks to run, and the engine that it gets."""

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.errors import EngineError, first_line

if TYPE_CHECKING:
    from lucc_perception.networks.stage import Stage

Tensors = Mapping[str, Array]
Collect = Callable[[], dict[str, Array]]
HEALTH_SUFFIX = "_health"
MOST_STREAMS = 2  # with more, `reid_node` would pass 1 GB


@dataclass(frozen=True)
class Model:
    """A chain of graphs that connect by tensor name. Describing one does not import torch."""

    stages: tuple[str, ...]
    fingerprint: str  # covers the weights, the working size and `graph_code`, on any machine
    outputs: tuple[str, ...]  # the most often wanted first
    load: Callable[[], Sequence["Stage"]]
    probe: Callable[[], Tensors]  # an input on which to check and time new engines
    max_batch: int = 1
    # Inputs that span the range of real ones. With them, the first graph may run in INT8.
    calibration: Callable[[], Sequence[Tensors]] | None = None
    exports: Path | None = None  # where `lucc export` may have left its graphs
    unordered: bool = False  # each image's outputs are rows of a set, in an order of no meaning


class StaleEngineError(EngineError):
    """A back end refuses a cached engine, which a new build would replace."""


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an error, in any runtime's words, is no fault of the engine."""
    words = "out ?of ?memory|bad_alloc|(failed|unable) to allocate|allocation fail"
    return isinstance(error, MemoryError) or bool(re.search(words, str(error), re.IGNORECASE))


def streams_for(frames: int) -> int:
    """Return on how many of some independent frames this machine should work side by side."""
    return max(min(frames, len(os.sched_getaffinity(0)), MOST_STREAMS), 1)


class Run:
    """A batch that an engine has started."""

    def __init__(self, collect: Collect) -> None:
        self._collect = cache(collect)

    def result(self) -> dict[str, Array]:
        """Wait for the outputs, which the caller owns. NaN anywhere is an `EngineError`."""
        return self._collect()


class Engine(ABC):
    """A chain of graphs, ready to run. Any thread may use it; one at a time, each of its runs."""

    def __init__(self, stages: Sequence[str], max_batch: int) -> None:
        self.health_names = [stage + HEALTH_SUFFIX for stage in stages]
        self.max_batch = max_batch
        self.busy_seconds = 0.0  # for how long it has held up its callers
        self.on_overflow: Callable[[str], None] | None = None  # gets the first stage with NaN
        self._stage_ends: list[float] | None = None

    def start(self, inputs: Tensors, outputs: Sequence[str]) -> Run:
        """Begin a batch of any size, and return while it runs.

        The inputs are copied. Further runs may be started meanwhile, and collected in any order.
        """
        count, size, names = len(next(iter(inputs.values()))), self.max_batch, tuple(outputs)
        with self._working():
            parts = [
                self._submit(
                    {k: x[n : n + size] for k, x in inputs.items()}, [*self.health_names, *names]
                )
                for n in range(0, count, size)
            ]
        return Run(lambda: self._collect(parts, names))

    def run(self, inputs: Tensors, outputs: Sequence[str]) -> dict[str, Array]:
        """Start a batch and wait for its result."""
        return self.start(inputs, outputs).result()

    def time_stages(self, inputs: Tensors) -> list[float]:
        """Run one batch, waiting for the device after each graph, and return their seconds."""
        ends = self._stage_ends = [time.perf_counter()]
        try:
            self.run(inputs, [])
        finally:
            self._stage_ends = None
        return np.diff(ends).tolist()

    def _collect(self, waiting: Sequence[Collect], outputs: Sequence[str]) -> dict[str, Array]:
        with self._working():
            parts = [collect() for collect in waiting]
        for name, values in chain.from_iterable(part.items() for part in parts):
            if not np.isfinite(values).all():
                if self.on_overflow and name in self.health_names:
                    self.on_overflow(name.removesuffix(HEALTH_SUFFIX))
                raise EngineError(f"NaN or infinity in {name.removesuffix(HEALTH_SUFFIX)}")
        if len(parts) == 1:
            return {name: parts[0][name] for name in outputs}
        return {name: np.concatenate([part[name] for part in parts]) for name in outputs}

    @contextmanager
    def _working(self) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        except Exception as error:  # each runtime has errors of its own
            raise EngineError(f"an engine failed: {first_line(error)}") from error
        self.busy_seconds += time.perf_counter() - started

    def _end_stage(self, wait: Callable[[], object] | None = None) -> None:
        if self._stage_ends is not None:
            if wait:
                wait()
            self._stage_ends.append(time.perf_counter())

    @abstractmethod
    def _submit(self, inputs: Tensors, outputs: Sequence[str]) -> Collect:
        """Queue up to `max_batch` rows, from any thread, and return what waits for the outputs."""

    @abstractmethod
    def close(self) -> None:
        """Finish the runs that were started, and free the engine's memory."""


class ThreadedEngine(Engine):
    """For a runtime whose calls block without the GIL: runs queue for a thread of each stream."""

    def __init__(self, stages: Sequence[str], max_batch: int, streams: int = 1) -> None:
        super().__init__(stages, max_batch)
        self._worker = ThreadPoolExecutor(streams, "engine")

    def _submit(self, inputs: Tensors, outputs: Sequence[str]) -> Collect:
        copies = {name: values.copy() for name, values in inputs.items()}
        return self._worker.submit(self._execute, copies, outputs).result

    @abstractmethod
    def _execute(self, inputs: Tensors, outputs: Sequence[str]) -> dict[str, Array]:
        """Run one batch; the caller owns the arrays that come back."""

    def close(self) -> None:
        """Finish the runs that were started."""
        self._worker.shutdown()


class Compiler(Protocol):
    """A back end that compiles ONNX ahead of time."""

    identity: str  # library, version, device and precision: all that a compiled graph depends on
    half: bool  # whether it can compute in 16 bits
    fp16: bool  # whether it then takes FP16 graphs, or else rounds FP32 ones to bfloat16
    int8: bool  # whether it gains from a calibration

    def compile(
        self, onnx: bytes, max_batch: int, half: bool = False, calibration: Sequence[Tensors] = ()
    ) -> bytes:
        """Return a serialised engine in FP32 or `half` precision, and INT8 given a calibration."""

    def load(
        self, graphs: Mapping[str, bytes], outputs: Sequence[str], max_batch: int, streams: int = 1
    ) -> Engine:
        """Chain serialised engines, given by stage name and in order.

        A CPU's cores are divided among the `streams`, each of which runs one image at a time.
        """


class Graphs(Protocol):
    """A model's graphs in ONNX, and what they should give."""

    ports: Mapping[str, tuple[Sequence[str], Sequence[str]]]  # each stage's inputs and outputs
    reference: Tensors  # every tensor of a run on the probe, by PyTorch in FP32

    def onnx(self, stage: str, half: bool) -> bytes:
        """Return a stage's graph in FP16 or FP32."""
