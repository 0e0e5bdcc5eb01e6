"""The engine machinery on a tiny two-stage model, with the real back ends."""

import platform
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from toy_model import SQUARES, Root, Sign, counts_right

from lucc_perception.engines import loading, torch_backend
from lucc_perception.engines.cache import EngineCache, machine_to_itself
from lucc_perception.engines.loading import load_compiled, load_model
from lucc_perception.engines.nvidia_driver import has_nvidia_gpu
from lucc_perception.engines.openvino_backend import OpenVinoCompiler
from lucc_perception.errors import EngineError

pytestmark = pytest.mark.slow
BACKENDS = ["torch", "openvino", pytest.param("tensorrt", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_chains_batches_and_reports_nan(model, backend):
    with closing(load_model(model, backend).engine) as engine:
        first = engine.run({"x": SQUARES}, ["rooted", "large"])
        assert engine.run({"x": SQUARES[:1]}, ["large"])["large"].tolist() == [[0, 0, 0]]
        assert first["rooted"].ravel() == pytest.approx(range(1, 22), rel=0.01)
        assert first["large"].sum() == 11
        with pytest.raises(EngineError, match="NaN or infinity in root"):
            engine.run({"x": -SQUARES}, ["large"])


@pytest.mark.parametrize("backend", BACKENDS)
def test_runs_start_before_earlier_ones_are_collected(model, backend):
    with closing(load_model(model, backend).engine) as engine:
        reused, runs = np.empty_like(SQUARES), []
        for scale in (1, 4, -1, 9, 16):
            reused[:] = scale * SQUARES
            runs.append(engine.start({"x": reused}, ["rooted"]))
        assert counts_right(engine)
        with pytest.raises(EngineError, match="NaN or infinity in root"):
            runs.pop(2).result()
    for scale, run in zip((4, 3, 2, 1), reversed(runs), strict=True):
        assert run.result()["rooted"] == pytest.approx(scale * np.sqrt(SQUARES), rel=0.01)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("streams", [1, 2])
def test_threads_that_share_an_engine_each_get_their_own_results(model, backend, streams):
    def root_of(scale):
        return engine.run({"x": SQUARES * scale**2}, ["rooted"])["rooted"] / scale

    engine = load_model(model, backend, streams).engine
    with closing(engine), ThreadPoolExecutor(4) as pool:
        for rooted in pool.map(root_of, [1, 2, 4, 8] * 15):
            assert rooted == pytest.approx(np.sqrt(SQUARES), rel=0.01)


def test_start_returns_while_the_run_goes_on_by_itself(model):
    may_go, has_run = threading.Event(), threading.Event()

    class Held(Root):
        def forward(self, x):
            assert may_go.wait(20)
            has_run.set()
            return super().forward(x)

    with closing(load_model(replace(model, load=lambda: [Held(), Sign()]), "torch").engine) as held:
        run = held.start({"x": SQUARES}, ["large"])
        may_go.set()
        assert has_run.wait(20)
        assert run.result()["large"].sum() == 11


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_only_missing_damaged_or_stale_engines_are_built(model, loads, backend):
    cache = EngineCache("v1", load_model(model, backend).identity)
    load_model(model, backend)
    assert len(loads) == 1
    file = cache.folder / "sign.engine"
    file.write_bytes(file.read_bytes()[:-9])
    load_model(model, backend)
    assert len(loads) == 2
    cache.write("root.engine", b"whole, but from another machine")
    assert counts_right(load_model(model, backend).engine)
    assert len(loads) == 3
    load_model(replace(model, fingerprint="v2"), backend)
    assert len(loads) == 4


def test_two_that_start_together_build_once(model, loads):
    with ThreadPoolExecutor(2) as pool:
        engines = list(pool.map(lambda _: load_compiled(model, OpenVinoCompiler()), range(2)))
    assert all(map(counts_right, engines))
    assert len(loads) == 1


@pytest.mark.parametrize("job", ["build", "time"])
def test_nothing_is_built_or_timed_during_a_build(model, monkeypatch, tmp_path, caplog, job):
    loaded = load_model(model, "openvino")
    jobs = {"build": lambda: load_model(model, "openvino"), "time": loaded.seconds_per_run}
    caplog.set_level("INFO")
    with ThreadPoolExecutor(1) as pool:
        with machine_to_itself():
            monkeypatch.setenv("LUCC_CACHE", str(tmp_path / "another user"))
            waiting = pool.submit(jobs[job])
            while "waiting for another" not in caplog.text and not waiting.done():
                time.sleep(0.01)
            assert not waiting.done()
        assert waiting.result()


def test_an_engine_that_differs_from_the_reference_is_not_kept(model, tmp_path):
    class ExportsBadly(Root):
        def forward(self, x):
            return super().forward(x * (4 if torch.compiler.is_compiling() else 1))

    with pytest.raises(EngineError, match="gets rooted wrong"):
        load_model(replace(model, load=lambda: [ExportsBadly(), Sign()]), "openvino")
    assert not list(tmp_path.rglob("*.engine"))


def test_an_engine_that_is_right_only_at_the_probes_batch_size_is_not_kept(model):
    class KeepsThree(Root):
        def forward(self, x):
            return super().forward(x * (torch.arange(x.shape[0]) < 3)[:, None])

    with pytest.raises(EngineError, match="gets rooted wrong"):
        load_model(replace(model, load=lambda: [KeepsThree(), Sign()]), "openvino")


@pytest.mark.skipif(has_nvidia_gpu(), reason="needs a machine without a GPU")
def test_without_a_gpu_auto_says_why_and_tensorrt_is_refused(model, caplog):
    with caplog.at_level("INFO"):
        loaded = load_model(model, "auto")
    assert (loaded.backend, loaded.warning) == ("openvino", None)
    assert "no NVIDIA GPU" in caplog.text
    with pytest.raises(EngineError, match="tensorrt cannot run"):
        load_model(model, "tensorrt")


@pytest.fixture
def broken_tensorrt(monkeypatch):
    def start():
        raise ImportError("libnvinfer.so.10 is missing")

    monkeypatch.setattr(loading, "has_nvidia_gpu", lambda: True)
    monkeypatch.setitem(loading.COMPILERS, "tensorrt", start)


@pytest.mark.skipif(has_nvidia_gpu(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("torch_claims_it", [False, True])
def test_a_gpu_that_nothing_can_use_leaves_openvino_and_a_warning(
    model, broken_tensorrt, monkeypatch, torch_claims_it
):
    monkeypatch.setattr(torch_backend, "torch_has_gpu", lambda: torch_claims_it)
    loaded = load_model(model, "auto")
    assert loaded.backend == "openvino"
    assert "the GPU is not in use" in loaded.warning
    assert "libnvinfer.so.10" in loaded.warning
    assert "the GPU is not in use" in load_model(model, "torch").warning
    assert load_model(model, "openvino").warning is None  # as asked


def test_openvino_loads_without_its_telemetry():
    code = (
        "import sys; from lucc_perception.engines.openvino_backend import OpenVinoCompiler;"
        "OpenVinoCompiler(); print([name for name in sys.modules if 'telemetry' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="limits an x86 processor")
def test_openvino_keeps_to_the_instructions_that_onednn_is_limited_to(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    code = (
        "from lucc_perception.engines.openvino_backend import OpenVinoCompiler;"
        "print(OpenVinoCompiler().identity)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith(", f32\n")


def test_nncf_loads_without_its_telemetry():
    code = (
        "import sys; from lucc_perception.engines import openvino_backend, quantisation;"
        "openvino_backend.import_openvino(); quantisation.import_nncf();"
        "print([n for n, x in sys.modules.items() if x and n.startswith('openvino_telemetry')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("[]\n")


def test_threads_that_make_openvinos_first_conversion_together_do_not_deadlock():
    code = """
import sys, threading, time
from lucc_perception.engines.openvino_backend import import_openvino
openvino, start = import_openvino(), time.time() + 0.1
sys.setswitchinterval(1e-5)
def convert():
    while time.time() < start:
        pass
    openvino.Type.f32.to_dtype()
for _ in range(4):
    threading.Thread(target=convert).start()
"""
    for _ in range(6):  # each has about an even chance to show it
        assert subprocess.run([sys.executable, "-c", code], timeout=60, check=False).returncode == 0
