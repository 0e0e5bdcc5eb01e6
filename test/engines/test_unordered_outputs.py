"""The build check of a model whose rows come in any order, as a detector's queries do."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lucc_perception.engines.building import in_order_of
from lucc_perception.engines.loading import load_model
from lucc_perception.errors import EngineError
from lucc_perception.networks.layers import health
from lucc_perception.networks.stage import Stage


@given(st.integers(1, 3), st.integers(1, 40), st.integers(0, 99))
def test_any_shuffle_is_undone_despite_rounding(images, rows, seed):
    rng = np.random.default_rng(seed)
    expected = {"boxes": rng.random((images, rows, 4)), "scores": rng.random((images, rows))}
    order = np.arange(images)[:, None], [rng.permutation(rows) for _ in range(images)]
    actual = {name: x[order].astype(np.float16) for name, x in expected.items()}
    for name, values in in_order_of(expected, actual).items():
        assert np.array_equal(values, expected[name].astype(np.float16))


class Queries(Stage):
    name, inputs, outputs = "queries", ("x",), ("scores", "boxes")

    def forward(self, x):
        scores, boxes = x / x.amax(1, keepdim=True), x[..., None] / 100
        if torch.compiler.is_compiling():
            scores, boxes = self.exported(scores, boxes)
        return scores, boxes, health(x)


class Reversed(Queries):
    def exported(self, scores, boxes):
        return scores.flip(1), boxes.flip(1)


class OnlyScoresReversed(Queries):
    def exported(self, scores, boxes):
        return scores.flip(1), boxes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "unordered", "is_kept"),
    [(Reversed, True, True), (Reversed, False, False), (OnlyScoresReversed, True, False)],
)
def test_rows_may_change_places_but_not_come_apart(model, stage, unordered, is_kept):
    model = replace(
        model,
        stages=("queries",),
        outputs=stage.outputs,
        load=lambda: [stage()],
        probe=lambda: {"x": np.float32([[10, 40, 100], [90, 20, 5]])},
        unordered=unordered,
    )
    if is_kept:
        assert load_model(model, "openvino").warning is None
    else:
        with pytest.raises(EngineError, match="wrong by"):
            load_model(model, "openvino")
