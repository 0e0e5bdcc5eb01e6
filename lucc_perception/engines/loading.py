"""Choosing a back end, and getting a model's engines from the cache or building them."""

import ctypes
import logging
import statistics
import time
from dataclasses import dataclass

from lucc_perception.engines.cache import EngineCache
from lucc_perception.engines.interface import Compiler, Engine, Model
from lucc_perception.engines.openvino_backend import OpenVinoCompiler
from lucc_perception.engines.tensorrt_backend import TensorRtCompiler
from lucc_perception.errors import EngineError, LuccError, first_line

logger = logging.getLogger(__name__)

COMPILERS: dict[str, type[TensorRtCompiler | OpenVinoCompiler]] = {
    "tensorrt": TensorRtCompiler,
    "openvino": OpenVinoCompiler,
}
_TIMED_RUNS, _TIMING_SECONDS = 15, 1.0


@dataclass(frozen=True)
class LoadedModel:
    """A model on a back end."""

    model: Model
    engine: Engine
    backend: str
    identity: str

    def seconds_per_run(self, anew: bool = False) -> float:
        """Return the time of a run on the probe, measured once and then kept with the engines."""
        cache = EngineCache(self.model.fingerprint, self.identity)
        if not anew and (stored := cache.read("seconds")):
            return float(stored)
        probe = self.model.probe()
        durations: list[float] = []
        while len(durations) < 2 or (
            len(durations) < _TIMED_RUNS and sum(durations) < _TIMING_SECONDS
        ):
            start = time.perf_counter()
            self.engine.run(probe, self.model.outputs[:1])
            durations.append(time.perf_counter() - start)
        seconds = statistics.median(durations[1:])
        cache.write("seconds", str(seconds).encode())
        return seconds


def has_nvidia_gpu() -> bool:
    """Ask the driver, which is quicker than importing a library that would."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def load_compiled(model: Model, compiler: Compiler) -> Engine:
    """Load cached engines. Build those that are missing, damaged, or refused by the back end."""
    cache = EngineCache(model.fingerprint, compiler.identity)

    def cached() -> dict[str, bytes]:
        return {stage: graph for stage in model.stages if (graph := cache.read(f"{stage}.engine"))}

    graphs, refused = cached(), False
    if len(graphs) == len(model.stages):
        try:
            return compiler.load(graphs, model.outputs, model.max_batch)
        except (EngineError, RuntimeError) as error:
            logger.warning("the cached engines are stale: %s", first_line(error))
            refused = True

    from lucc_perception.engines.building import build_graphs  # noqa: PLC0415 (imports torch)

    with cache.building():
        graphs = {} if refused else cached()
        if missing := set(model.stages) - graphs.keys():
            for stage, graph in build_graphs(model, compiler, missing):
                cache.write(f"{stage}.engine", graph)
                graphs[stage] = graph
    return compiler.load(
        {stage: graphs[stage] for stage in model.stages}, model.outputs, model.max_batch
    )


def _load_on(model: Model, backend: str) -> LoadedModel:
    try:
        if backend == "torch":
            from lucc_perception.engines.torch_backend import TorchEngine  # noqa: PLC0415

            engine = TorchEngine(model)
            return LoadedModel(model, engine, backend, engine.identity)
        if backend == "tensorrt" and not has_nvidia_gpu():
            raise EngineError("no NVIDIA GPU was found")
        compiler = COMPILERS[backend]()
        return LoadedModel(model, load_compiled(model, compiler), backend, compiler.identity)
    except Exception as error:  # each library fails in its own way
        if isinstance(error, LuccError) and not isinstance(error, EngineError):
            raise  # bad weights are bad on every back end
        raise EngineError(f"{backend} cannot run: {first_line(error)}") from error


def load_model(model: Model, backend: str) -> LoadedModel:
    """Load on the named back end, or with `auto` on the fastest that works, and say which."""
    order = [backend]
    if backend == "auto":
        order = (
            ["tensorrt", "torch", "openvino"]
            if has_nvidia_gpu()
            else ["tensorrt", "openvino", "torch"]
        )
    reasons = []
    for candidate in order:
        try:
            loaded = _load_on(model, candidate)
        except EngineError as error:
            reasons.append(str(error))
            continue
        why = f"the fastest that works ({'; '.join(reasons)})" if reasons else "the fastest"
        logger.info("back end: %s, %s", loaded.identity, why if backend == "auto" else "as asked")
        return loaded
    raise EngineError("; ".join(reasons))
