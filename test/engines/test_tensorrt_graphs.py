"""Every shipped graph, in half precision, through the real TensorRT builder."""

from contextlib import closing

import onnx
import pytest

from lucc_perception.cli.models import ModelSettings, chosen_models
from lucc_perception.engines.building import FP16_TOLERANCE, deviation
from lucc_perception.engines.cache import EngineCache
from lucc_perception.engines.tensorrt_builder import build_engine
from lucc_perception.engines.torch_graphs import TorchGraphs
from lucc_perception.errors import EngineError

pytestmark = pytest.mark.slow
pytest.importorskip("tensorrt_rtx")
MODELS = chosen_models(ModelSettings())
TRANSFORMERS = {"segmentation": 12, "keypoints": 13, "detector": 18}  # layers of attention


def attention_layers(nodes):
    """Yield the operators that make each attention's keys, and those that read its softmax."""
    makers = {output: node for node in nodes for output in node.output}
    for softmax in (node for node in nodes if node.op_type == "Softmax"):
        logits = makers[softmax.input[0]]
        product = makers[logits.input[0]] if logits.op_type == "Add" else logits  # past a mask
        if product.op_type == "MatMul" and product.input[1] in makers:
            readers = [node.op_type for node in nodes if softmax.output[0] in node.input]
            yield makers[product.input[1]].op_type, *readers


@pytest.mark.parametrize("name", MODELS)
def test_half_precision_graphs_compile_and_mean_the_same(name, exact_reader):
    model = MODELS[name]
    graphs = TorchGraphs(model)
    for stage, (inputs, outputs) in graphs.ports.items():
        graph = graphs.onnx(stage, half=True)
        assert len(build_engine(graph, model.max_batch)) > len(graph) / 3
        nodes = onnx.load_from_string(graph).graph.node
        assert {node.op_type for node in nodes if "image" in node.input} <= {"Cast"}
        if stage in TRANSFORMERS:  # in the only form that TensorRT before 10.8 fuses
            assert list(attention_layers(nodes)) == [("Transpose", "MatMul")] * TRANSFORMERS[stage]
        # TensorRT cannot run here, but another runtime can tell whether the graph is right.
        compiled = {stage: exact_reader.compile(graph, model.max_batch)}
        with closing(exact_reader.load(compiled, outputs, model.max_batch)) as engine:
            found = engine.run({key: graphs.reference[key] for key in inputs}, outputs)
        for key, actual in found.items():
            assert deviation(actual, graphs.reference[key]) < FP16_TOLERANCE, key


def test_an_fp32_graph_builds_and_the_timing_cache_is_kept(model):
    graph, timings = TorchGraphs(model).onnx("root", half=False), EngineCache("timings", "any")
    timings.write("timings", b"not of this TensorRT")
    assert build_engine(graph, model.max_batch, half=False, timings=timings)
    assert timings.read("timings") != b"not of this TensorRT"


def test_a_failed_build_gives_the_builders_own_reason(model):
    with pytest.raises(EngineError, match="no optimization profile"):
        build_engine(TorchGraphs(model).onnx("root", half=True), max_batch=1)
