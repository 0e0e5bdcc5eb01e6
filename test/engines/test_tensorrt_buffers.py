"""`TensorRtEngine`'s own logic against a double. This says nothing about TensorRT or CUDA."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tensorrt_double import DoubleTensorRt
from toy_model import SQUARES, counts_right

from lucc_perception.engines import loading, tensorrt_backend, tensorrt_builder
from lucc_perception.engines.cache import EngineCache
from lucc_perception.engines.interface import StaleEngineError
from lucc_perception.engines.loading import load_model
from lucc_perception.engines.memory_plan import ALIGNMENT, MemoryPlan
from lucc_perception.engines.tensorrt_backend import Gpu, TensorRtCompiler
from lucc_perception.errors import EngineError


@pytest.fixture
def double(monkeypatch):
    trt = DoubleTensorRt()
    monkeypatch.setitem(sys.modules, "pycuda.driver", trt.cuda)
    monkeypatch.setattr(tensorrt_backend, "_gpu", cache(Gpu))
    monkeypatch.setattr(loading, "has_nvidia_gpu", lambda: True)
    for module in (tensorrt_backend, tensorrt_builder):
        monkeypatch.setattr(module, "import_tensorrt", lambda: (trt, trt.log))
    yield trt
    assert trt.cuda.depth == 0  # pycuda aborts a process that exits with a context pushed


def chain(root=b"root"):
    return TensorRtCompiler().load({"root": root, "sign": b"sign"}, ["large", "rooted"], 4)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([1, 3, 4, 4, 4, 9]), min_size=1, max_size=12), st.randoms())
def test_any_batches_started_together_get_their_own_results(double, sizes, order):
    roots = [np.arange(n, n + 3 * x, dtype=np.float32).reshape(x, 3) for n, x in enumerate(sizes)]
    with closing(chain()) as engine:
        runs = [(x, engine.start({"x": x**2}, ["rooted", "large"])) for x in roots]
        order.shuffle(runs)
        for expected, run in runs:
            assert np.array_equal(run.result()["rooted"], expected)
            assert np.array_equal(run.result()["large"], expected > 10.5)


def test_starting_waits_for_nothing_and_collecting_only_for_its_own_run(double):
    engine = chain()
    first, second = (engine.start({"x": x}, ["rooted"]) for x in (SQUARES[:2], SQUARES[2:4]))
    queued = len(double.cuda.queue)
    assert first.result()["rooted"][0].tolist() == [1, 2, 3]
    assert len(double.cuda.queue) == queued / 2 > 0
    engine.close()
    engine.close()
    assert second.result()["rooted"][0].tolist() == [7, 8, 9]


def test_a_run_starts_while_another_thread_waits_for_the_gpu(double, monkeypatch):
    is_waiting, may_end, wait = threading.Event(), threading.Event(), double.cuda.wait

    def slow_wait(until):
        is_waiting.set()
        assert may_end.wait(20)
        wait(until)

    with closing(chain()) as engine, ThreadPoolExecutor(1) as pool:
        first = engine.start({"x": SQUARES[:2]}, ["rooted"])
        monkeypatch.setattr(double.cuda, "wait", slow_wait)
        waiting = pool.submit(first.result)
        assert is_waiting.wait(20)
        second = engine.start({"x": SQUARES[2:4]}, ["rooted"])
        may_end.set()
        assert waiting.result()["rooted"][0].tolist() == [1, 2, 3]
        assert second.result()["rooted"][0].tolist() == [7, 8, 9]


def test_nan_belongs_to_the_run_that_had_it(double):
    with closing(chain()) as engine:
        bad = engine.start({"x": -SQUARES}, ["large"])
        assert counts_right(engine)
        with pytest.raises(EngineError, match="NaN or infinity in root"):
            bad.result()


def test_a_process_has_one_context_object(double):
    chain().close()
    chain().close()
    assert double.cuda.context_objects == 1


@pytest.mark.parametrize(("call", "named"), [("bind", "bind x"), ("run", "run an engine")])
def test_a_call_that_returns_false_is_an_error(double, call, named):
    double.fails = call
    with pytest.raises(EngineError, match=f"could not {named}"):
        counts_right(chain())


def test_an_engine_that_is_refused_is_stale(double):
    with pytest.raises(StaleEngineError):
        chain(b"of another GPU")


@pytest.mark.parametrize("call", ["load", "context", "allocate"])
def test_running_out_of_memory_rebuilds_nothing(double, model, loads, call):
    files = EngineCache("v1", TensorRtCompiler().identity)
    for stage in model.stages:
        files.write(f"{stage}.engine", stage.encode())
    double.fails, double.cuda.free_bytes = call, 0
    with pytest.raises(EngineError, match=r"(?i)out ?of ?memory"):
        load_model(model, "tensorrt")
    double.fails, double.cuda.free_bytes = None, 2**30
    loaded = load_model(model, "auto")
    assert (loaded.backend, loaded.warning, loads) == ("tensorrt", None, [])
    assert counts_right(loaded.engine)


@given(
    st.lists(st.tuples(st.integers(1, 300), st.sampled_from("Bif")), min_size=3, max_size=6),
    st.integers(1, 4),
)
def test_planned_tensors_are_aligned_apart_and_covered_by_one_copy(tensors, batch):
    shapes = {f"t{n}": ((4, size), np.dtype(kind)) for n, (size, kind) in enumerate(tensors)}
    plan = MemoryPlan(shapes, ["t2", "t0"])
    device, host = np.zeros(plan.device_bytes, np.uint8), np.zeros(plan.host_bytes, np.uint8)
    for name, slot in plan.slots.items():
        assert slot.offset % ALIGNMENT == 0
        slot.view(device, 4)[:] = int(name[1]) + 1
    span = plan.span(["t0", "t2"], batch)
    host[span] = device[span]
    for name in ("t0", "t2"):
        assert np.array_equal(
            plan.slots[name].view(host, batch),
            np.full((batch, shapes[name][0][1]), int(name[1]) + 1),
        )
    assert plan.slots["t1"].offset >= plan.host_bytes
