"""What becomes of a stage that fails in FP16. OpenVINO is given the FP16 graphs to run."""

from dataclasses import replace

import pytest
import torch
from toy_model import SQUARES, Root, Sign, counts_right

from lucc_perception.engines import loading
from lucc_perception.engines.loading import load_model
from lucc_perception.engines.openvino_backend import OpenVinoCompiler
from lucc_perception.errors import EngineError

pytestmark = pytest.mark.slow


class WrongInHalf(Root):
    def forward(self, x):
        return super().forward(x * 1.21 if x.dtype == torch.float16 else x)


class NanInHalf(Root):
    def forward(self, x):
        return super().forward(-x if x.dtype == torch.float16 else x)


@pytest.fixture
def builds(monkeypatch):
    """Whether each build was in FP16."""
    halves = []

    class TakesFp16(OpenVinoCompiler):
        def __init__(self):
            super().__init__()
            self.half = self.fp16 = True

        def compile(self, onnx, max_batch, half, calibration):
            halves.append(half)
            return super().compile(onnx, max_batch)

    monkeypatch.setitem(loading.COMPILERS, "openvino", TakesFp16)
    return halves


@pytest.mark.parametrize(("root", "named"), [(WrongInHalf, "rooted wrong"), (NanInHalf, "NaN")])
def test_only_the_stage_that_fails_its_check_is_rebuilt_and_only_once(model, builds, root, named):
    for _ in range(2):
        loaded = load_model(replace(model, load=lambda: [root(), Sign()]), "openvino")
        assert counts_right(loaded.engine)
        assert builds == [True, False, True]
        assert "the root engine runs in FP32" in loaded.warning
        assert named in loaded.warning


def test_nan_on_a_later_frame_means_fp32_from_the_next_start(model, builds):
    loaded = load_model(model, "openvino")
    assert loaded.warning is None
    with pytest.raises(EngineError, match="NaN"):
        loaded.engine.run({"x": -SQUARES}, ["large"])
    assert "the root engine runs in FP32" in load_model(model, "openvino").warning
    assert builds == [True, True, False]


def test_running_out_of_memory_is_not_blamed_on_fp16(model, builds, monkeypatch):
    def starved(*_):
        raise EngineError("TensorRT could not build the engine; Error Code 2: OutOfMemory")

    with monkeypatch.context() as patch:
        patch.setattr(OpenVinoCompiler, "compile", starved)
        with pytest.raises(EngineError, match="OutOfMemory"):
            load_model(model, "openvino")
    assert load_model(model, "openvino").warning is None
    assert builds == [True] * 3


def test_a_stage_that_fails_its_check_in_int8_is_built_without(model, monkeypatch):
    calibrated = []

    class WrongInInt8(OpenVinoCompiler):
        def __init__(self):
            super().__init__()
            self.int8 = True

        def compile(self, onnx, max_batch, half, calibration):
            calibrated.append(bool(calibration))
            if calibration:
                raise EngineError("the new root engine gets rooted wrong")
            return super().compile(onnx, max_batch)

    monkeypatch.setitem(loading.COMPILERS, "openvino", WrongInInt8)
    loaded = load_model(replace(model, calibration=lambda: [model.probe()]), "openvino")
    assert counts_right(loaded.engine)
    assert calibrated == [True, False, False]


def test_a_stage_that_fails_in_bfloat16_runs_in_fp32_also_from_the_cache(model):
    class NeedsManyBits(Root):
        def forward(self, x):
            large = (x + 2**16) @ torch.eye(3)
            return super().forward(large - 2**16)

    if not OpenVinoCompiler().half:
        pytest.skip("needs a processor with bfloat16")
    for _ in range(2):
        loaded = load_model(replace(model, load=lambda: [NeedsManyBits(), Sign()]), "openvino")
        assert "the root engine runs in FP32" in loaded.warning
        assert counts_right(loaded.engine)
