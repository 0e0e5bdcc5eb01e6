"""Exporting a stage to ONNX."""

import copy
import io
import logging
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from lucc_perception.networks.attention import PlainAttention
from lucc_perception.networks.stage import Stage

OPSET = 18  # TensorRT 10.3 reads it, and it has LayerNormalization as one operator


class _AtPrecision(nn.Module):
    """Compute in `dtype` between single-precision ends, so that all graphs look alike outside."""

    def __init__(self, stage: Stage, dtype: torch.dtype) -> None:
        super().__init__()
        self.stage = copy.deepcopy(stage).to(dtype)
        self.dtype = dtype

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        inputs = [x.to(self.dtype) if x.is_floating_point() else x for x in inputs]
        with PlainAttention():
            results = self.stage(*inputs)
        return [x.float() if x.is_floating_point() else x for x in results]


def _only_cast_bytes(graph: onnx.GraphProto) -> None:
    """Have whatever asks a uint8 input for its shape ask its cast: TensorRT allows no other use."""
    for tensor in graph.input:
        if tensor.type.tensor_type.elem_type == onnx.TensorProto.UINT8:
            readers = [node for node in graph.node if tensor.name in node.input]
            cast = copy.deepcopy(next(node for node in readers if node.op_type == "Cast"))
            for node in readers:
                if node.op_type == "Shape":
                    node.input[0] = cast.output[0]
            graph.node.remove(cast)
            graph.node.insert(0, cast)


def export_onnx(stage: Stage, tensors: Mapping[str, Tensor], half: bool, max_batch: int) -> bytes:
    """Export at the shapes of `tensors`. The batch is dynamic where `max_batch` is over 1."""
    module = _AtPrecision(stage, torch.float16 if half else torch.float32).eval()
    inputs = [tensors[name].contiguous() for name in stage.inputs]
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # JetPack 6 has a torch from before the exporter that is built on `torch.export`.
        export = _export if hasattr(torch.export.Dim, "DYNAMIC") else _trace
        model = export(module, inputs, max_batch > 1)
    _only_cast_bytes(model.graph)
    return bytes(model.SerializeToString())


def _export(module: _AtPrecision, inputs: list[Tensor], dynamic: bool) -> onnx.ModelProto:
    program = torch.onnx.export(
        module,
        (inputs,),
        input_names=module.stage.inputs,
        output_names=module.stage.output_names,
        opset_version=OPSET,
        dynamic_shapes=([{0: torch.export.Dim.DYNAMIC} for _ in inputs],) if dynamic else None,
        dynamo=True,
        optimize=True,
        verbose=False,
    )
    assert program is not None
    return program.model_proto


def _trace(module: _AtPrecision, inputs: list[Tensor], dynamic: bool) -> onnx.ModelProto:
    stage = module.stage
    file: Any = io.BytesIO()
    with torch.no_grad():
        torch.onnx.export(
            module,
            (inputs,),
            file,
            input_names=list(stage.inputs),
            output_names=list(stage.output_names),
            opset_version=OPSET,
            dynamic_axes={x: {0: "batch"} for x in (*stage.inputs, *stage.outputs) if dynamic},
        )
    return onnx.load_from_string(file.getvalue())
