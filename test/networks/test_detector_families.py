"""Other detectors of the DETR family, with random weights: their engines build."""

from contextlib import closing

import pytest
import torch
import transformers
from footage import street

from lucc_perception.engines.building import TOLERANCE, deviation, in_order_of
from lucc_perception.engines.loading import load_model
from lucc_perception.engines.tensorrt_builder import build_engine
from lucc_perception.errors import LuccError
from lucc_perception.networks.export import export_onnx
from lucc_perception.networks.stage import run_stages
from lucc_perception.reid.detector_model import WORKING_SIZE, detector_model
from lucc_perception.reid.settings import DetectorSettings
from lucc_perception.reid.tracking.detection import VehicleDetector

SMALL = {"decoder_layers": 2, "num_queries": 20, "id2label": {0: "person", 1: "car", 2: "Truck"}}


def rt_detr():
    backbone = transformers.RTDetrResNetConfig(depths=[1] * 4, out_indices=[2, 3, 4])
    return transformers.RTDetrConfig(backbone_config=backbone, **SMALL)


def d_fine():
    backbone = transformers.HGNetV2Config(
        stage_num_blocks=[1] * 4, stage_numb_of_layers=[1] * 4, out_indices=[2, 3, 4]
    )
    return transformers.DFineConfig(
        backbone_config=backbone, max_num_bins=8, depth_mult=0.34, **SMALL
    )


def random_detector(folder, configure, lively=False):
    """As transformers initialises it, all queries nearly tie. A `lively` one tells them apart."""
    torch.manual_seed(0)
    network = transformers.AutoModelForObjectDetection.from_config(configure())
    for layer in network.modules() if lively else ():
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
            layer.reset_parameters()
    network.save_pretrained(folder)
    transformers.RTDetrImageProcessor().save_pretrained(folder)
    return DetectorSettings(detector=str(folder), backend="openvino")


@pytest.mark.slow
@pytest.mark.parametrize("configure", [rt_detr, d_fine])
def test_exports_and_compiles(tmp_path, exact_reader, configure):
    pytest.importorskip("tensorrt_rtx")
    model = detector_model(random_detector(tmp_path, configure))
    (stage,) = model.load()
    image = street(WORKING_SIZE)[None]
    reference = run_stages([stage], {"image": torch.tensor(image)})
    onnx = export_onnx(stage, reference, half=True, max_batch=1)
    assert len(build_engine(onnx, 1)) > len(onnx) / 3
    with closing(
        exact_reader.load({stage.name: exact_reader.compile(onnx, 1)}, stage.outputs, 1)
    ) as engine:
        found = engine.run({"image": image}, stage.outputs)
    assert found["boxes"].shape == (1, 20, 4)
    assert found["scores"].mean() == pytest.approx(reference["scores"].mean().item(), abs=0.05)
    with pytest.raises(LuccError, match="no class 'truk'; it has truck"):
        VehicleDetector(
            DetectorSettings(
                detector=str(tmp_path), vehicle_classes=("car", "truk"), backend="torch"
            )
        )


@pytest.mark.slow
@pytest.mark.parametrize(("configure", "lively"), [(rt_detr, False), (d_fine, True)])
def test_an_engine_is_built_and_finds_what_torch_does(tmp_path, monkeypatch, configure, lively):
    monkeypatch.setenv("LUCC_CACHE", str(tmp_path / "cache"))
    model = detector_model(random_detector(tmp_path, configure, lively))
    found = {}
    for backend in ("torch", "openvino"):
        with closing(load_model(model, backend).engine) as engine:
            found[backend] = engine.run(model.probe(), model.outputs)
    for name, values in in_order_of(found["torch"], found["openvino"]).items():
        assert deviation(values, found["torch"][name]) < TOLERANCE, name
    assert model.unordered
