"""INT8 for a transformer on OpenVINO."""

import contextlib
import importlib
import io
import logging
import sys
from collections.abc import Sequence
from typing import Any

from lucc_perception.engines.interface import Tensors

# The small trained heads cost little, and their precision shows in the score.
_LEFT_ALONE = ["Convolution", "GroupConvolution", "ConvolutionBackpropData"]
_SMOOTHING = 0.6  # how far the activations' outliers move into the weights


def import_nncf() -> Any:
    """Import NNCF without the library through which it reports usage over the network."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # it misses CUDA
    return importlib.import_module("nncf")


def quantise(model: Any, calibration: Sequence[Tensors]) -> Any:
    """Return an OpenVINO model whose matrix products are in INT8."""
    # NNCF reports on standard output, where commands write their results.
    with contextlib.redirect_stdout(io.StringIO()):
        nncf = import_nncf()
        return nncf.quantize(
            model,
            nncf.Dataset(calibration),
            subset_size=len(calibration),
            model_type=nncf.ModelType.TRANSFORMER,
            ignored_scope=nncf.IgnoredScope(types=_LEFT_ALONE, validate=False),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=_SMOOTHING)
            ),
        )
