"""OpenVINO on the CPU."""

import importlib
import io
import os
import platform
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from lucc_perception.arrays import Array
from lucc_perception.engines.interface import (
    Engine,
    StaleEngineError,
    Tensors,
    ThreadedEngine,
    is_out_of_memory,
)
from lucc_perception.engines.quantisation import quantise
from lucc_perception.errors import EngineError

_CONFIG = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
_FP32_MARK = b"FP32"  # starts an engine that declines bfloat16, which OpenVINO does not store
_MOST_AT_ONCE = 4  # on a CPU, a larger batch takes more memory and no less time


def _config(exact: bool) -> dict[str, Any]:
    return _CONFIG | ({"INFERENCE_PRECISION_HINT": "f32"} if exact else {})


def import_openvino() -> Any:
    """Import OpenVINO without its model converter, which reports usage over the network."""
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    if limit := os.environ.get("ONEDNN_MAX_CPU_ISA"):
        os.environ.setdefault("OV_CPU_MAX_ISA", limit)  # or it asks for kernels that are barred
    openvino = importlib.import_module("openvino")
    openvino.Type.f32.to_dtype()  # a run needs this, and two threads deadlock over its first call
    return openvino


@contextmanager
def _failing_as(kind: type[EngineError]) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        message = " ".join(str(error).split())  # the cause is on its last line
        raise (EngineError if is_out_of_memory(error) else kind)(message) from error


class OpenVinoEngine(ThreadedEngine):
    """Each graph reads its inputs in place from the graphs before it."""

    def __init__(self, models: Mapping[str, Any], max_batch: int, streams: int) -> None:
        fixed = any(model.input(0).partial_shape.is_static for model in models.values())
        batch = 1 if fixed or streams > 1 else min(max_batch, _MOST_AT_ONCE)
        super().__init__(list(models), batch, streams)
        self._idle = [
            [(model, model.create_infer_request()) for model in models.values()]
            for _ in range(streams)
        ]

    def _execute(self, inputs: Tensors, outputs: Sequence[str]) -> dict[str, Array]:
        tensors, requests = dict(inputs), self._idle.pop()
        try:
            for model, request in requests:
                given = {x: tensors[next(iter(x.names & tensors.keys()))] for x in model.inputs}
                results = request.infer(given, share_inputs=True, share_outputs=True)
                tensors.update({name: results[x] for x in model.outputs for name in x.names})
                self._end_stage()
            return {name: tensors[name].copy() for name in outputs}
        finally:
            self._idle.append(requests)

    def close(self) -> None:
        """Drop the compiled models."""
        super().close()
        self._idle.clear()


class OpenVinoCompiler:
    """Compiles for this processor, in bfloat16 where it has that."""

    fp16 = False

    def __init__(self) -> None:
        openvino = import_openvino()
        self._core = openvino.Core()
        processor = self._core.get_property("CPU", "FULL_DEVICE_NAME").strip()
        precision = self._core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
        self.identity = f"OpenVINO {openvino.__version__.split('-')[0]}, {processor}, {precision}"
        self.int8 = platform.machine() == "x86_64"
        self.half = precision == "bf16"

    def compile(
        self, onnx: bytes, max_batch: int, half: bool = False, calibration: Sequence[Tensors] = ()
    ) -> bytes:
        """Return a serialised engine. A dynamic batch needs no bound here."""
        del max_batch
        stream, exact = io.BytesIO(), self.half and not half
        with _failing_as(EngineError), TemporaryDirectory() as folder:
            model = self._core.read_model(onnx)
            if calibration:
                # Only at a fixed shape do the transposes around its convolutions cost nothing.
                model.reshape({port: [1, *list(port.partial_shape)[1:]] for port in model.inputs})
                model = quantise(model, calibration, self.half)  # those have VNNI too
            elif half:  # an engine holds its weights as given, besides those that it uses
                import_openvino().save_model(model, f"{folder}/half.xml", compress_to_fp16=True)
                model = self._core.read_model(f"{folder}/half.xml")
            self._core.compile_model(model, "CPU", _config(exact)).export_model(stream)
        return _FP32_MARK * exact + stream.getvalue()

    def load(
        self, graphs: Mapping[str, bytes], outputs: Sequence[str], max_batch: int, streams: int = 1
    ) -> Engine:
        """Chain serialised engines. Every output is in host memory already."""
        del outputs
        models = {}
        with _failing_as(StaleEngineError):
            for stage, graph in graphs.items():
                config = _config(graph.startswith(_FP32_MARK)) | {"NUM_STREAMS": str(streams)}
                models[stage] = self._core.import_model(
                    graph.removeprefix(_FP32_MARK), "CPU", config
                )
        return OpenVinoEngine(models, max_batch, streams)
