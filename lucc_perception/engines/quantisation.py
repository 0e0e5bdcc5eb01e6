"""INT8 on OpenVINO."""

import contextlib
import importlib
import io
import logging
import math
import sys
from collections.abc import Sequence
from typing import Any

from lucc_perception.engines.interface import Tensors
from lucc_perception.engines.pointwise import linear_layers_to_convolutions

_HEADS_SHARE = 0.25  # of the linear layers' weights
_SLIGHT_SHARE = 0.0025  # of all layers' operations
_SMOOTHING = 0.6  # how far the activations' outliers move into the weights


def import_nncf() -> Any:
    """Import NNCF without the library through which it reports usage over the network."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # it misses CUDA
    return importlib.import_module("nncf")


def _weight_count(layers: Sequence[Any]) -> int:
    weights = (layer.input_value(1).get_node() for layer in layers)
    return sum(x.data.size for x in weights if x.get_type_name() == "Constant")


def _operations(layer: Any) -> int:
    """Count a matrix product's or a convolution's multiplications; an open batch counts as one."""
    given, made = (
        [x.get_length() if x.is_static else 1 for x in port.get_partial_shape()]
        for port in (layer.input(0), layer.output(0))
    )
    is_product = layer.get_type_name() == "MatMul"
    return int(math.prod(made) * (given[-1] if is_product else _weight_count([layer]) // made[1]))


def _left_alone(model: Any, vnni: bool) -> list[str]:
    convolutions, products = (
        [node for node in model.get_ops() if node.get_type_name().endswith(kinds)]
        for kinds in (("Convolution", "BackpropData"), "MatMul")
    )
    # Beside a transformer, they are small heads: they cost little, and their precision shows.
    are_heads = _weight_count(convolutions) < _HEADS_SHARE * _weight_count(products)
    # Without VNNI, attention is fastest in FP32, where it is one fused kernel.
    attention = [] if vnni else [node for node in products if not _weight_count([node])]
    # Such as a detector's decoder, which in INT8 makes every box too wide.
    least = _SLIGHT_SHARE * sum(map(_operations, convolutions + products))
    slight = [node for node in products if _operations(node) < least]
    return [node.get_friendly_name() for node in attention + slight + convolutions * are_heads]


def quantise(model: Any, calibration: Sequence[Tensors], vnni: bool) -> Any:
    """Return an OpenVINO model whose costly layers are in INT8."""
    # NNCF reports on standard output, where commands write their results.
    with contextlib.redirect_stdout(io.StringIO()):
        nncf = import_nncf()
        nncf.set_log_level(logging.ERROR)
        scope = getattr(nncf, "Scope", None) or nncf.IgnoredScope  # its name on Python 3.10
        quantised = nncf.quantize(
            model,
            nncf.Dataset(calibration),
            subset_size=len(calibration),
            model_type=nncf.ModelType.TRANSFORMER,
            ignored_scope=scope(names=_left_alone(model, vnni), validate=False),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(
                    matmul=_SMOOTHING, convolution=-1
                )
            ),
        )
    if not vnni:
        linear_layers_to_convolutions(quantised)
    return quantised
