"""`--segmenter`, with graphs that call whatever is grey a road."""

import json
from contextlib import closing

import numpy as np
import onnx
import pytest
import torch
from footage import street
from onnx import TensorProto, helper, numpy_helper

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.anomaly.segmenter import read_segmenter
from lucc_perception.anomaly.segmenter_stage import SegmenterStage
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.errors import LuccError
from lucc_perception.frames.images import write_image

ROAD, TERRAIN, SKY = 0, 9, 10


def graph(
    path, shape=(1, 3, 128, 256), classes=19, last=None, kind=TensorProto.FLOAT, bgr=False, stride=2
):
    weight, bias = np.zeros((classes, 3, 1, 1), np.float32), np.full(classes, -9, np.float32)
    weight[TERRAIN, :, 0, 0], weight[SKY, :, 0, 0] = (-20, 20, 0), (-9, 0, 9)
    bias[[ROAD, TERRAIN, SKY]] = 0, -8, -6
    order = (0, 3, 1, 2) if shape[-1] == 3 else (0, 1, 2, 3)
    nodes = [
        helper.make_node("Cast", ["image"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["pixels"], perm=order),
        helper.make_node("Conv", ["pixels", "w", "b"], ["logits"], strides=(stride, stride)),
        *([helper.make_node(last, ["logits"], ["last"], axis=1)] if last else []),
    ]
    result = TensorProto.INT64 if last == "ArgMax" else TensorProto.FLOAT
    body = helper.make_graph(
        nodes,
        "own",
        [helper.make_tensor_value_info("image", kind, shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], result, None)],
        [
            numpy_helper.from_array(weight[:, ::-1] if bgr else weight, "w"),
            numpy_helper.from_array(bias, "b"),
        ],
    )
    onnx.save(helper.make_model(body, opset_imports=[helper.make_opsetid("", 13)]), path)
    return str(path)


def stage(**settings):
    return SegmenterStage(read_segmenter(AnomalySettings(**settings), (504, 280)))


@pytest.mark.parametrize(
    ("made", "settings", "reason"),
    [
        ({"classes": 21}, {}, "gives 1x21x64x128, not 1x19"),
        ({"last": "ArgMax"}, {}, "gives 1x1x64x128, not 1x19"),
        ({"last": "Softmax"}, {}, "probabilities"),
        ({"shape": (1, 4, 128, 256)}, {}, "input is 1x4x128x256"),
        ({"shape": (8, 3, 128, 256)}, {}, "input is 8x3x128x256"),
        ({"shape": (1, 3, 9000, 256)}, {}, "a side outside"),
        ({"kind": TensorProto.UINT8}, {}, "UINT8"),
        ({}, {"segmenter_size": "512x256"}, "is 256x128, not 512x256"),
        ({}, {"segmenter_size": "large"}, "1024x512"),
        ({}, {"segmenter_mean": ("123.7", "116.3", "103.5")}, "divide by 255"),
        ({}, {"segmenter_std": ("1", "1")}, "one number or three"),
    ],
)
def test_a_graph_that_does_not_fit_is_refused_with_the_reason(tmp_path, made, settings, reason):
    with pytest.raises(LuccError, match=reason):
        stage(segmenter=graph(tmp_path / "own.onnx", **made), **settings)


@pytest.mark.parametrize("contents", [None, b"", b"not a graph"])
def test_a_file_that_is_no_graph_is_named(tmp_path, contents):
    if contents is not None:
        (tmp_path / "own.onnx").write_bytes(contents)
    with pytest.raises(LuccError, match=r"own\.onnx"):
        stage(segmenter=str(tmp_path / "own.onnx"))


@pytest.mark.parametrize(("asked", "size"), [("", (288, 512)), ("320 X 160", (160, 320))])
def test_a_graph_of_any_size_takes_the_stated_one_or_the_profiles(tmp_path, asked, size):
    own = stage(segmenter=graph(tmp_path / "own.onnx", ("n", 3, "h", "w")), segmenter_size=asked)
    assert own(torch.zeros(1, 3, *size))[0].shape == (1, 19, size[0] // 2, size[1] // 2)


def ending_in(path, operator, *constants, **attributes):
    model = onnx.load(path)
    names = [f"constant{n}" for n in range(len(constants))]
    model.graph.initializer.extend(map(numpy_helper.from_array, constants, names))
    model.graph.node.append(helper.make_node(operator, ["logits", *names], ["end"], **attributes))
    model.graph.output[0].name = "end"
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("shape", "order", "cells"),
    [((1, 152, 256, 3), (0, 2, 3, 1), (19, 32)), ((1, 3, 256, 152), (0, 1, 2, 3), (32, 19))],
)
def test_19_rows_or_columns_are_not_taken_for_the_classes(tmp_path, shape, order, cells):
    path = graph(tmp_path / "own.onnx", shape, stride=8)
    logits = stage(segmenter=ending_in(path, "Transpose", perm=order))(torch.zeros(shape))[0]
    assert logits.shape == (1, 19, *cells)
    assert (logits.argmax(1) == ROAD).all()


def test_a_graph_that_only_claims_any_size_is_refused_with_the_size_that_was_tried(tmp_path):
    path = graph(tmp_path / "own.onnx", ("n", 3, "h", "w"))
    ending_in(path, "Add", np.zeros((64, 128), np.float32))
    with pytest.raises(LuccError, match="cannot run at 512x288"):
        stage(segmenter=path)
    assert stage(segmenter=path, segmenter_size="256x128").graph


@pytest.mark.slow
@pytest.mark.parametrize(
    ("made", "order"), [({}, "rgb"), ({"shape": (1, 128, 256, 3), "bgr": True}, "bgr")]
)
def test_the_labels_are_the_graphs_own_in_either_layout(tmp_path, made, order):
    path = graph(tmp_path / "own.onnx", **made)
    settings = AnomalySettings(
        segmenter=path, segmenter_order=order, profile="fast", backend="torch"
    )
    with closing(AnomalyPipeline(settings)) as pipeline:
        result = pipeline.process(street((560, 280)))
    labels = result.image("labels")
    assert not result.image("visibility").any()
    assert not result.free.any()
    assert [labels[20, 20], labels[130, 20], labels[260, 200]] == [SKY, TERRAIN, ROAD]


@pytest.mark.slow
def test_the_command_finds_the_box_and_records_the_segmenter(lucc, tmp_path):
    write_image(tmp_path / "road.png", street((1120, 560)))
    path, out = graph(tmp_path / "own.onnx", (1, 3, 256, 512)), tmp_path / "out"
    options = ("--segmenter", path, "--scores", "--out", out)
    assert lucc("anomaly", tmp_path / "road.png", *options)[0] == 0
    score = np.load(out / "scores/road.npy")
    assert score[400:450, 690:710].mean() > 4 * score[480:, 200:500].mean()
    weights = json.loads((out / "run-anomaly.json").read_text())["weights"]
    assert weights.keys() == {"segmenter", "synthesis", "plain-dissimilarity"}
