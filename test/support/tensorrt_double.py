"""A test double for TensorRT and pycuda, which exercises our buffers and bindings.

It is written from their documentation and shows nothing about the libraries themselves. Its stream
does no work until it is waited for, so that memory which is reused too early gives wrong results.
"""

from collections import deque
from types import SimpleNamespace

import numpy as np

DEVICE_BASE = 2**20
# Each graph's tensors, the input first, and its formula.
GRAPHS = {
    b"root": (("x", "rooted", "root_health"), np.sqrt),
    b"sign": (("rooted", "large", "sign_health"), lambda rooted: rooted > 10.5),
}


class DoubleCuda:
    """Stands for `pycuda.driver`."""

    Error = RuntimeError
    event_flags = SimpleNamespace(BLOCKING_SYNC=1, DISABLE_TIMING=2)

    def __init__(self):
        self.depth, self.context_objects, self.queue = 0, 0, deque()
        self.memory, self.free_bytes = np.zeros(0, np.uint8), 2**30
        self.Context = SimpleNamespace(pop=lambda: self._push(-1))

    def init(self):
        pass

    def _push(self, step=1):
        self.depth += step

    def enqueue(self, work):
        assert self.depth > 0, "no context is current"
        self.queue.append(work)

    def wait(self, until=None):
        assert self.depth > 0, "no context is current"
        while self.queue and (until is None or until in self.queue):
            self.queue.popleft()()

    def at(self, address, size):
        assert DEVICE_BASE <= address <= DEVICE_BASE + len(self.memory) - size
        return self.memory[address - DEVICE_BASE :][:size]

    def Device(self, number):  # noqa: N802
        def retain():
            self.context_objects += 1
            return SimpleNamespace(push=self._push)

        return SimpleNamespace(
            name=lambda: "double", compute_capability=lambda: (0, 0), retain_primary_context=retain
        )

    def Stream(self):  # noqa: N802
        return SimpleNamespace(handle=1)  # to wait for a stream would spin

    def Event(self, flags):  # noqa: N802
        assert flags & self.event_flags.BLOCKING_SYNC, "a wait for this event would spin"

        def mark():
            pass

        return SimpleNamespace(
            record=lambda stream: self.enqueue(mark), synchronize=lambda: self.wait(mark)
        )

    def mem_alloc(self, size):
        if size > self.free_bytes:
            raise self.Error("cuMemAlloc failed: out of memory")
        self.memory = np.zeros(size, np.uint8)
        return DEVICE_BASE

    def pagelocked_empty(self, size, dtype):
        return np.full(size, 255, dtype)

    def memcpy_htod_async(self, address, host, stream):
        self.enqueue(lambda: np.copyto(self.at(address, host.nbytes), host))

    def memcpy_dtoh_async(self, host, address, stream):
        self.enqueue(lambda: np.copyto(host, self.at(address, host.nbytes)))


class DoubleEngine:
    """Stands for an engine and its one execution context."""

    num_io_tensors = 3

    def __init__(self, trt, names, formula):
        self._trt, self._names, self._formula = trt, names, formula
        self._addresses, self._batch = {}, -1

    def create_execution_context(self):
        return None if self._trt.fails == "context" else self

    def get_tensor_name(self, index):
        return self._names[index]

    def get_tensor_mode(self, name):
        return "input" if name == self._names[0] else "output"

    def get_tensor_shape(self, name):
        return (1,) if name == self._names[2] else (self._batch, 3)

    def get_tensor_dtype(self, name):
        return np.float32

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return address % 256 == 0 and self._trt.fails != "bind"

    def set_input_shape(self, name, shape):
        assert not self._trt.cuda.queue, "a shape changed under a run"
        self._batch = shape[0]
        return name == self._names[0] and shape[1:] == (3,)

    def execute_async_v3(self, handle):
        cuda, sizes = self._trt.cuda, (12 * self._batch, 12 * self._batch, 4)
        source, target, health = (
            cuda.at(self._addresses[name], size).view(np.float32)
            for name, size in zip(self._names, sizes, strict=True)
        )

        def work():
            with np.errstate(invalid="ignore"):
                target[:] = self._formula(source)
            health[:] = target.mean()

        cuda.enqueue(work)
        return self._trt.fails != "run"


class DoubleTensorRt:
    """Stands for `tensorrt`. `fails` names the call that is to report failure."""

    __name__, __version__ = "double", "0"
    TensorIOMode = SimpleNamespace(INPUT="input")
    nptype = staticmethod(np.dtype)

    def __init__(self):
        self.cuda, self.log, self.fails = DoubleCuda(), SimpleNamespace(errors=[]), None

    def Runtime(self, log):  # noqa: N802
        return self

    def deserialize_cuda_engine(self, graph):
        if self.fails == "load":
            self.log.errors.append("Error Code 2: OutOfMemory (Requested size was 1024 bytes.)")
        elif graph in GRAPHS:
            return DoubleEngine(self, *GRAPHS[graph])
        return None
