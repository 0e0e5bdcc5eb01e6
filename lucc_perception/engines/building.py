"""Compiling a model's graphs, and checking each new engine against PyTorch's results."""

import logging
from collections.abc import Collection, Sequence
from contextlib import closing

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.engines.cache import EngineCache
from lucc_perception.engines.exported_graphs import ExportedGraphs, find_export
from lucc_perception.engines.interface import Compiler, Graphs, Model, Tensors, is_out_of_memory
from lucc_perception.errors import EngineError, LuccError
from lucc_perception.geometry.pairing import best_pairs

logger = logging.getLogger(__name__)

# Most broken graphs are near 1. Each of these is a few times what sound engines show.
TOLERANCE = 0.15  # for bfloat16
FP16_TOLERANCE = 0.03  # an overflow that ends as zeros, not NaN, can cost as little as 0.04
INT8_TOLERANCE = 0.4  # but not for labels
_NOISE_FLOOR = 0.02


def deviation(actual: Array, expected: Array) -> float:
    """Return the share of labels that differ, or the mean error relative to the mean value."""
    if expected.dtype.kind != "f":
        return float(np.mean(actual != expected))
    return float(np.abs(actual - expected).mean() / (np.abs(expected).mean() + _NOISE_FLOOR))


def in_order_of(expected: Tensors, actual: Tensors) -> Tensors:
    """Reorder each image's rows, in all B x N x ... outputs alike, to lie nearest the expected."""
    wanted, found = (
        np.concatenate([np.atleast_3d(tensors[name]) for name in actual], 2)
        for tensors in (expected, actual)
    )
    distances = np.abs(wanted[:, :, None] - found[:, None]).sum(3)
    order = [[to for _, to in best_pairs(1 + one.max() - one)] for one in distances]
    return {name: x[np.arange(len(x))[:, None], order] for name, x in actual.items()}


def _graphs_of(model: Model) -> Graphs:
    if folder := find_export(model):
        return ExportedGraphs(folder)
    try:
        from lucc_perception.engines.torch_graphs import TorchGraphs  # noqa: PLC0415

        return TorchGraphs(model)
    except ModuleNotFoundError as error:
        raise LuccError(
            f"the {model.stages[0]} engine is not built, and {error.name} is not installed. "
            "Pass --weights a folder that this release's `lucc export` wrote with the same options"
        ) from error


def _checked_engine(
    model: Model,
    compiler: Compiler,
    graphs: Graphs,
    stage: str,
    half: bool,
    calibration: Sequence[Tensors] = (),
) -> bytes:
    fp16 = half and compiler.fp16
    compiled = compiler.compile(graphs.onnx(stage, fp16), model.max_batch, half, calibration)
    inputs, outputs = graphs.ports[stage]
    tolerance = INT8_TOLERANCE if calibration else FP16_TOLERANCE if fp16 else TOLERANCE
    rows = len(graphs.reference[inputs[0]])
    with closing(compiler.load({stage: compiled}, outputs, model.max_batch)) as engine:
        # A second size of batch shows a graph that has kept the size it was exported at.
        for count in {rows, min(rows + 1, model.max_batch)}:
            batch = {k: graphs.reference[k][np.arange(count) % rows] for k in (*inputs, *outputs)}
            found = engine.run({k: batch[k] for k in inputs}, outputs)
            for name, actual in (in_order_of(batch, found) if model.unordered else found).items():
                allowed = tolerance if actual.dtype.kind == "f" else min(tolerance, TOLERANCE)
                if (error := deviation(actual, batch[name])) > allowed:
                    raise EngineError(f"the new {stage} engine gets {name} wrong by {error:.0%}")
    return compiled


def _int8_engine(model: Model, compiler: Compiler, graphs: Graphs, stage: str) -> bytes | None:
    """Return a stage in INT8, if it is meant to be and passes its check on this processor."""
    if not (compiler.int8 and model.calibration and stage == model.stages[0]):
        return None
    try:
        return _checked_engine(model, compiler, graphs, stage, compiler.half, model.calibration())
    except EngineError as error:
        if is_out_of_memory(error):
            raise
        logger.warning("%s; building it without INT8", error)
        return None


def build_engines(
    model: Model, compiler: Compiler, cache: EngineCache, wanted: Collection[str]
) -> dict[str, bytes]:
    """Build, check and cache the wanted stages. One that fails in 16 bits is built in FP32."""
    if not wanted:
        return {}
    graphs, built = _graphs_of(model), {}
    for stage in (stage for stage in model.stages if stage in wanted):
        logger.info("building the %s engine for %s", stage, compiler.identity)
        half = compiler.half and not cache.fp16_failure(stage)
        try:
            quantised = _int8_engine(model, compiler, graphs, stage)
            built[stage] = quantised or _checked_engine(model, compiler, graphs, stage, half)
        except EngineError as error:
            if not half or is_out_of_memory(error):
                raise
            logger.warning("%s; building it in FP32", error)
            built[stage] = _checked_engine(model, compiler, graphs, stage, half=False)
            cache.record_fp16_failure(stage, str(error))  # only now is the cause known
        cache.write(cache.engine_file(stage), built[stage])
    return built
