"""Exporting a stage to ONNX."""

import copy
import logging
import warnings
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lucc_perception.networks.stage import Stage

OPSET = 18  # TensorRT 10.3 reads it, and it has LayerNormalization as one operator


class _AtPrecision(nn.Module):
    """Compute in `dtype` between single-precision ends, so that all graphs look alike outside."""

    def __init__(self, stage: Stage, dtype: torch.dtype) -> None:
        super().__init__()
        self.stage = copy.deepcopy(stage).to(dtype)
        self.dtype = dtype

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        results = self.stage(*(x.to(self.dtype) if x.is_floating_point() else x for x in inputs))
        return [x.float() if x.is_floating_point() else x for x in results]


def export_onnx(stage: Stage, tensors: Mapping[str, Tensor], half: bool, max_batch: int) -> bytes:
    """Export at the shapes of `tensors`. The batch is dynamic where `max_batch` is over 1."""
    inputs = [tensors[name].contiguous() for name in stage.inputs]
    dynamic = ([{0: torch.export.Dim.DYNAMIC} for _ in inputs],) if max_batch > 1 else None
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            _AtPrecision(stage, torch.float16 if half else torch.float32).eval(),
            (inputs,),
            input_names=stage.inputs,
            output_names=stage.output_names,
            opset_version=OPSET,
            dynamic_shapes=dynamic,
            dynamo=True,
            optimize=True,
            verbose=False,
        )
    assert program is not None
    return bytes(program.model_proto.SerializeToString())
