"""Building TensorRT engines from ONNX. With `tensorrt-rtx` this needs no GPU."""

import importlib
from functools import cache
from importlib.util import find_spec
from typing import Any

from lucc_perception.errors import EngineError


@cache
def import_tensorrt() -> tuple[Any, Any]:
    """Return `tensorrt`, or else `tensorrt_rtx`, and the one logger that it allows a process."""
    name = next((name for name in ("tensorrt", "tensorrt_rtx") if find_spec(name)), None)
    if name is None:
        raise EngineError("neither tensorrt nor tensorrt-rtx is installed")
    trt = importlib.import_module(name)
    return trt, trt.Logger(trt.Logger.ERROR)


def build_engine(onnx: bytes, max_batch: int) -> bytes:
    """Compile a half-precision graph, for batches up to `max_batch` where that is dynamic."""
    trt, logger = import_tensorrt()
    version = tuple(int(part) for part in trt.__version__.split(".")[:2])
    # Strong typing, where the graph sets the precision, is complete from TensorRT 10.12.
    weakly_typed = trt.__name__ == "tensorrt" and version < (10, 12)
    builder = trt.Builder(logger)
    strong = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder.create_network(0 if weakly_typed else strong)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(onnx):
        raise EngineError(f"TensorRT cannot read the graph: {parser.get_error(0)}")

    config = builder.create_builder_config()
    if weakly_typed:
        config.set_flag(trt.BuilderFlag.FP16)
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
    if max_batch > 1:
        profile = builder.create_optimization_profile()
        for tensor in map(network.get_input, range(network.num_inputs)):
            rest = tuple(tensor.shape)[1:]
            profile.set_shape(tensor.name, (1, *rest), (max_batch, *rest), (max_batch, *rest))
        config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise EngineError("TensorRT could not build the engine; its own message is above")
    return bytes(plan)
