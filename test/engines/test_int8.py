import platform
from pathlib import Path

import numpy as np
import pytest
import torch
from timm.models.vision_transformer import Block
from torch import nn

from lucc_perception.engines.building import deviation
from lucc_perception.engines.openvino_backend import import_openvino
from lucc_perception.engines.quantisation import quantise
from lucc_perception.frames.sources import open_sources
from lucc_perception.geometry.boxes import ious
from lucc_perception.networks.export import export_onnx
from lucc_perception.networks.stage import Stage
from lucc_perception.reid.settings import DetectorSettings
from lucc_perception.reid.tracking.detection import VehicleDetector

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="INT8 is for x86-64"),
]


class SmallTransformer(Stage):
    name, inputs, outputs = "small", ("tokens",), ("features",)

    def __init__(self):
        super().__init__()
        self.block, self.head = Block(64, 2, qkv_bias=True), nn.Conv2d(64, 4, 1)
        for weights in self.block.parameters():
            if weights.ndim == 2:  # long tails, as after training: even ones would saturate
                weights.data = 0.05 * torch.randn_like(weights) * torch.randn_like(weights)

    def forward(self, tokens):
        features = self.block(tokens)
        return features, self.head(features.transpose(1, 2)[..., None]).sum((1, 2, 3))


def test_without_vnni_linear_layers_run_as_int8_convolutions_at_any_batch():
    torch.manual_seed(0)
    stage, tokens, core = (
        SmallTransformer().eval(),
        torch.randn(3, 20, 64),
        import_openvino().Core(),
    )
    model = core.read_model(export_onnx(stage, {"tokens": tokens}, False, 4))
    calibration = [{"tokens": row[None].numpy()} for row in tokens]
    engine = core.compile_model(
        quantise(model, calibration, vnni=False), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    layers = [node.get_rt_info() for node in engine.get_runtime_model().get_ops()]
    kinds = [(x["layerType"].astype(str), x["runtimePrecision"].astype(str)) for x in layers]
    assert not [kind for kind, _ in kinds if kind.startswith("FullyConnected")]
    precisions = [precision for kind, precision in kinds if kind == "Convolution"]
    assert sorted(x[1:] for x in precisions) == ["32", "8", "8", "8", "8"]  # but for the head
    for count in (1, 3):
        added = engine(tokens[:count].numpy())["features"] - tokens[:count].numpy()
        expected = (stage(tokens[:count])[0] - tokens[:count]).detach().numpy()
        assert 0 < deviation(np.asarray(added), expected) < 0.05


def test_the_detector_in_int8_gives_boxes_of_the_size_that_fp32_gives():
    street = list(open_sources([Path(__file__).parents[2] / "sample/pole2.mp4"])[0])[30].image
    exact, ours = (
        VehicleDetector(DetectorSettings(backend=backend)).detect(street)
        for backend in ("torch", "openvino")
    )
    exact = exact[exact[:, 4] > 0.95]
    errors = ours[ious(exact, ours).argmax(1), :4] - exact[:, :4]
    assert len(errors) >= 2
    assert np.median(errors[:, 2] - errors[:, 0]) == pytest.approx(0, abs=2.5)
