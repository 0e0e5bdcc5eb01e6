"""Choosing a back end, and getting a model's engines from the cache or building them."""

import logging
import statistics
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from lucc_perception.engines.building import build_engines
from lucc_perception.engines.cache import EngineCache, machine_to_itself
from lucc_perception.engines.interface import Compiler, Engine, Model, StaleEngineError
from lucc_perception.engines.nvidia_driver import has_nvidia_gpu
from lucc_perception.engines.openvino_backend import OpenVinoCompiler
from lucc_perception.engines.tensorrt_backend import TensorRtCompiler
from lucc_perception.errors import EngineError, LuccError, first_line

logger = logging.getLogger(__name__)

COMPILERS: dict[str, type[TensorRtCompiler | OpenVinoCompiler]] = {
    "tensorrt": TensorRtCompiler,
    "openvino": OpenVinoCompiler,
}
# Each back end, and whether it is to run on the GPU.
_FASTEST_FIRST = (("tensorrt", True), ("torch", True), ("openvino", False), ("torch", False))
_TIMED_RUNS, _TIMING_SECONDS = 15, 1.0


@dataclass(frozen=True)
class LoadedModel:
    """A model on a back end."""

    model: Model
    engine: Engine
    backend: str
    identity: str
    passed_over: str = ""  # why a machine with a GPU does not run it on TensorRT
    in_fp32: tuple[str, ...] = ()  # each stage that failed in 16 bits, and how
    streams: int = 1  # how many runs it was loaded to take side by side

    @property
    def warning(self) -> str | None:
        """Say why it runs slower than this machine could run it, if it does."""
        return "; ".join(filter(None, (self.passed_over, *self.in_fp32))) or None

    def seconds_per_run(self, anew: bool = False) -> float:
        """Return the time of a run on the probe, measured once and then kept with the engines."""
        cache = EngineCache(self.model.fingerprint, self.identity)
        if not anew and (stored := cache.read("seconds")):
            return float(stored)
        probe, outputs = self.model.probe(), self.model.outputs[:1]
        durations: list[float] = []
        with machine_to_itself():
            while len(durations) < 2 or (
                len(durations) < _TIMED_RUNS and sum(durations) < _TIMING_SECONDS
            ):
                start = time.perf_counter()
                runs = [self.engine.start(probe, outputs) for _ in range(self.streams)]
                for run in runs:
                    run.result()
                durations.append((time.perf_counter() - start) / self.streams)
        seconds = statistics.median(durations[1:])
        cache.write("seconds", str(seconds).encode())
        return seconds


def first_compiler(backend: str) -> Compiler:
    """Return the named compiler, or with `auto` the first that starts on this machine."""
    if backend == "auto" and has_nvidia_gpu():
        with suppress(Exception):  # each library fails in its own way
            return COMPILERS["tensorrt"]()
    return COMPILERS.get(backend, OpenVinoCompiler)()


def fp32_stages(model: Model, cache: EngineCache) -> tuple[str, ...]:
    """Describe each stage that has fallen back to FP32."""
    return tuple(
        f"the {stage} engine runs in FP32, having failed in 16 bits ({reason})"
        for stage in model.stages
        if (reason := cache.fp16_failure(stage))
    )


def load_compiled(model: Model, compiler: Compiler, streams: int = 1) -> Engine:
    """Load cached engines. Build those that are missing, damaged, or refused by the back end."""
    cache = EngineCache(model.fingerprint, compiler.identity)

    def load(graphs: dict[str, bytes]) -> Engine:
        chain = {stage: graphs[stage] for stage in model.stages}
        return compiler.load(chain, model.outputs, model.max_batch, streams)

    graphs = cache.engines(model.stages)
    if len(graphs) < len(model.stages):
        with machine_to_itself():
            graphs = cache.engines(model.stages)  # whoever had the lock may have built them
            graphs |= build_engines(model, compiler, cache, set(model.stages) - graphs.keys())
    try:
        return load(graphs)
    except StaleEngineError as error:
        logger.warning("the cached engines are stale: %s", error)
    with machine_to_itself():
        return load(build_engines(model, compiler, cache, model.stages))


def _on_compiler(model: Model, backend: str, streams: int) -> LoadedModel:
    if backend == "tensorrt" and not has_nvidia_gpu():
        raise EngineError("no NVIDIA GPU was found")
    compiler = COMPILERS[backend]()
    engine = load_compiled(model, compiler, streams)
    cache = EngineCache(model.fingerprint, compiler.identity)

    def use_fp32_next_time(stage: str) -> None:
        if not cache.fp16_failure(stage):
            logger.warning("the %s engine will be rebuilt in FP32 at the next start", stage)
            with suppress(OSError):  # a read-only cache must not hide the fault itself
                cache.record_fp16_failure(stage, "NaN or infinity on a frame")

    if compiler.fp16:
        engine.on_overflow = use_fp32_next_time
    in_fp32 = fp32_stages(model, cache)
    return LoadedModel(model, engine, backend, compiler.identity, in_fp32=in_fp32, streams=streams)


def _on_torch(model: Model, needs_gpu: bool) -> LoadedModel:
    from lucc_perception.engines.torch_backend import TorchEngine, torch_has_gpu  # noqa: PLC0415

    if needs_gpu and not torch_has_gpu():
        raise EngineError("this build of torch finds no GPU")
    engine = TorchEngine(model, gpu=needs_gpu)
    return LoadedModel(model, engine, "torch", engine.identity)


def _load_on(model: Model, backend: str, on_gpu: bool, streams: int) -> LoadedModel:
    try:
        with ExitStack() as unless_it_runs:
            loaded = (
                _on_torch(model, on_gpu)
                if backend == "torch"
                else _on_compiler(model, backend, streams)
            )
            unless_it_runs.callback(loaded.engine.close)
            if on_gpu:  # a library without kernels for this GPU fails only now
                loaded.engine.run(model.probe(), [])
            unless_it_runs.pop_all()
            return loaded
    except Exception as error:  # each library fails in its own way
        if isinstance(error, LuccError) and not isinstance(error, EngineError):
            raise  # bad weights are bad on every back end
        raise EngineError(f"{backend} cannot run: {first_line(error)}") from error


def load_model(model: Model, backend: str, streams: int = 1) -> LoadedModel:
    """Load on the named back end, or with `auto` on the fastest that works, and say which.

    On a CPU, more `streams` give more runs a second if they are all kept busy, but each run
    takes longer.
    """
    gpu, reasons = has_nvidia_gpu(), list[str]()
    for candidate, on_gpu in _FASTEST_FIRST:
        if backend not in ("auto", candidate):
            continue
        if backend == "auto" and candidate == "torch" and on_gpu and not gpu:
            continue  # without importing torch to hear the same
        try:
            loaded = _load_on(model, candidate, on_gpu, streams)
        except EngineError as error:
            reasons.append(str(error))
            continue
        failures = "; ".join(reasons)
        why = f"the fastest that works ({failures})" if reasons else "the fastest"
        why = why if backend == "auto" else "as asked"
        logger.info("back end for %s: %s, %s", model.stages[0], loaded.identity, why)
        if gpu and reasons:
            unused = "TensorRT is not in use" if on_gpu else "the GPU is not in use"
            loaded = replace(loaded, passed_over=f"{unused}: {failures}")
        if loaded.warning:
            logger.warning("%s", loaded.warning)
        return loaded
    raise EngineError("; ".join(dict.fromkeys(reasons)))
