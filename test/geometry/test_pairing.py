import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import linear_sum_assignment

from lucc_perception.geometry.pairing import best_pairs

SHAPES = array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=9)


@given(arrays("float32", SHAPES, elements=st.floats(-1, 2, width=32)))
def test_pairs_are_positive_one_to_one_and_as_good_as_scipys(scores):
    pairs, positive = best_pairs(scores), scores.clip(0)
    assert len({row for row, _ in pairs}) == len({column for _, column in pairs}) == len(pairs)
    assert all(scores[pair] > 0 for pair in pairs)
    best = positive[linear_sum_assignment(positive, maximize=True)].sum()
    assert sum(scores[pair] for pair in pairs) == pytest.approx(best, abs=1e-5)
