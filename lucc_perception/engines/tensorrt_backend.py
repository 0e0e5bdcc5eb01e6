"""TensorRT in half precision, on one pycuda stream."""

import importlib
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.engines.cache import EngineCache
from lucc_perception.engines.interface import (
    Collect,
    Engine,
    StaleEngineError,
    Tensors,
    is_out_of_memory,
)
from lucc_perception.engines.memory_plan import MemoryPlan
from lucc_perception.engines.tensorrt_builder import build_engine, failure, import_tensorrt

RUNS_IN_FLIGHT = 4  # starting one more waits for the oldest


class Gpu:
    """The first GPU's primary context, which torch and FAISS share."""

    def __init__(self) -> None:
        self.cuda: Any = importlib.import_module("pycuda.driver")
        self.cuda.init()
        device = self.cuda.Device(0)
        major, minor = device.compute_capability()
        self.name = f"{device.name()} (SM {major}{minor})"
        self._context = device.retain_primary_context()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the context current for a block; pycuda aborts if one is left pushed at exit."""
        self._context.push()
        try:
            yield
        finally:
            self.cuda.Context.pop()

    def event(self) -> Any:
        """Return a CUDA event for which a thread sleeps; any other wait spins a core."""
        flags = self.cuda.event_flags
        return self.cuda.Event(flags.BLOCKING_SYNC | flags.DISABLE_TIMING)


_first_use = threading.Lock()
_gpu = cache(Gpu)


def the_gpu() -> Gpu:
    """Return the process's one `Gpu`: to pycuda, a second object would be another context."""
    with _first_use:
        return _gpu()


def _require(succeeded: object, action: str) -> None:
    """TensorRT reports failure by returning False or None."""
    if not succeeded:
        raise failure(action)


@dataclass
class _Lane:
    """A pinned host block, through which one run's inputs go up and its outputs come down."""

    host: Array
    arrived: Any  # a CUDA event
    collect: Collect | None = None  # of the run that used it last


class TensorRtEngine(Engine):
    """Graphs share one device block, so that tensors pass between them without a copy.

    Runs queue on one stream, whose order keeps them from overwriting each other there.
    """

    def __init__(
        self, gpu: Gpu, graphs: Mapping[str, bytes], outputs: Sequence[str], max_batch: int
    ) -> None:
        super().__init__(list(graphs), max_batch)
        self._gpu = gpu
        self._engines: list[Any] = []
        self._contexts: list[tuple[Any, list[str]]] = []
        self._lanes: deque[_Lane] = deque()
        self._runtime: Any = None
        self._stream: Any = None
        self._device: Any = None
        self._batch = 0
        self._queueing = threading.Lock()
        try:
            with gpu.current():
                self._allocate(self._deserialise(graphs, outputs))
        except BaseException:
            self.close()  # whatever is tried next needs the memory
            raise

    def _deserialise(self, graphs: Mapping[str, bytes], outputs: Sequence[str]) -> MemoryPlan:
        trt, log = import_tensorrt()
        log.errors.clear()
        self._runtime = trt.Runtime(log)
        tensors: dict[str, tuple[tuple[int, ...], np.dtype[Any]]] = {}
        from_host = []
        for stage, graph in graphs.items():
            engine = self._runtime.deserialize_cuda_engine(graph)
            if engine is None:
                error = failure(f"load the {stage} engine on {self._gpu.name}")
                raise error if is_out_of_memory(error) else StaleEngineError(error)
            self._engines.append(engine)
            context = engine.create_execution_context()
            _require(context is not None, f"start the {stage} engine: out of memory")
            names = [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)]
            inputs = [n for n in names if engine.get_tensor_mode(n) == trt.TensorIOMode.INPUT]
            self._contexts.append((context, inputs))
            from_host += [name for name in inputs if name not in tensors]
            for name in inputs:
                shape = (self.max_batch, *tuple(engine.get_tensor_shape(name))[1:])
                _require(context.set_input_shape(name, shape), f"set {name} to {shape}")
            for name in names:  # only the context knows the outputs' shapes for certain
                dtype = np.dtype(trt.nptype(engine.get_tensor_dtype(name)))
                tensors[name] = (tuple(context.get_tensor_shape(name)), dtype)
        return MemoryPlan(tensors, [*from_host, *self.health_names, *outputs])

    def _allocate(self, plan: MemoryPlan) -> None:
        cuda, self._plan = self._gpu.cuda, plan
        self._stream, self._device = cuda.Stream(), cuda.mem_alloc(plan.device_bytes)
        for _ in range(RUNS_IN_FLIGHT):
            host = cuda.pagelocked_empty(plan.host_bytes, np.uint8)
            self._lanes.append(_Lane(host, self._gpu.event()))
        for engine, (context, _) in zip(self._engines, self._contexts, strict=True):
            for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
                address = int(self._device) + plan.slots[name].offset
                _require(context.set_tensor_address(name, address), f"bind {name}")

    def _drain(self) -> None:
        drained = self._gpu.event()
        drained.record(self._stream)
        drained.synchronize()

    def _set_batch(self, batch: int) -> None:
        self._drain()  # a context must not change under a run
        self._batch = 0  # until every context has taken it
        for context, names in self._contexts:
            for name in names:
                shape = (batch, *self._plan.slots[name].shape[1:])
                _require(context.set_input_shape(name, shape), f"set {name} to {shape}")
        self._batch = batch

    def _submit(self, inputs: Tensors, outputs: Sequence[str]) -> Collect:
        with self._queueing:
            return self._queue(inputs, outputs)

    def _queue(self, inputs: Tensors, outputs: Sequence[str]) -> Collect:
        batch = len(next(iter(inputs.values())))
        plan, cuda, device = self._plan, self._gpu.cuda, int(self._device)
        self._lanes.rotate()
        lane = self._lanes[0]
        if lane.collect:
            lane.collect()  # the oldest run takes its outputs out first
        for name, values in inputs.items():
            np.copyto(plan.slots[name].view(lane.host, batch), values)
        up, down = plan.span(list(inputs), batch), plan.span(outputs, batch)
        with self._gpu.current():
            if batch != self._batch:
                self._set_batch(batch)
            cuda.memcpy_htod_async(device + up.start, lane.host[up], self._stream)
            for context, _ in self._contexts:
                _require(context.execute_async_v3(self._stream.handle), "run an engine")
                self._end_stage(self._drain)
            cuda.memcpy_dtoh_async(lane.host[down], device + down.start, self._stream)
            lane.arrived.record(self._stream)

        @cache
        def take_outputs() -> dict[str, Array]:
            with self._gpu.current():
                lane.arrived.synchronize()
            return {name: plan.slots[name].view(lane.host, batch).copy() for name in outputs}

        taking = threading.Lock()  # of this run alone, so that others start while it is awaited

        def collect() -> dict[str, Array]:
            with taking:
                return take_outputs()

        lane.collect = collect
        return collect

    def close(self) -> None:
        """Free contexts before engines and engines before their runtime, as TensorRT needs."""
        with self._queueing, self._gpu.current():
            while self._lanes:
                lane = self._lanes.pop()
                with suppress(self._gpu.cuda.Error):  # after a fault, every CUDA call fails
                    if lane.collect:
                        lane.collect()
                del lane.host, lane.arrived, lane.collect  # a run may outlive the engine
            self._contexts.clear()
            self._engines.clear()
            self._runtime = self._device = self._stream = None


class TensorRtCompiler:
    """Compiles for the first GPU; `CUDA_VISIBLE_DEVICES` picks another."""

    half, fp16, int8 = True, True, False

    def __init__(self) -> None:
        trt, _ = import_tensorrt()
        self._gpu = the_gpu()
        self.identity = f"{trt.__name__} {trt.__version__}, {self._gpu.name}, f16"

    def compile(
        self, onnx: bytes, max_batch: int, half: bool = False, calibration: Sequence[Tensors] = ()
    ) -> bytes:
        """Return a serialised engine. All models on this GPU share one timing cache."""
        del calibration
        with self._gpu.current():
            return build_engine(onnx, max_batch, half, EngineCache("timings", self.identity))

    def load(
        self, graphs: Mapping[str, bytes], outputs: Sequence[str], max_batch: int, streams: int = 1
    ) -> Engine:
        """Chain serialised engines. Only `outputs` get pinned host memory."""
        del streams
        return TensorRtEngine(self._gpu, graphs, outputs, max_batch)
