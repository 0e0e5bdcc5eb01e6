import pytest
import torch
from torch.nn import functional

from lucc_perception.networks.attention import PlainAttention

GENERATOR = torch.Generator().manual_seed(0)
QUERY, KEY, VALUE = torch.randn(3, 2, 3, 5, 8, generator=GENERATOR)
BIAS = torch.randn(2, 1, 5, 5, generator=GENERATOR)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": 0.9},
        {"attn_mask": BIAS},
        {"attn_mask": (BIAS > 0) | torch.eye(5, dtype=torch.bool)},
        {"is_causal": True},
    ],
)
def test_it_is_torchs_attention(options):
    expected = functional.scaled_dot_product_attention(QUERY, KEY, VALUE, **options)
    with PlainAttention():
        actual = functional.scaled_dot_product_attention(QUERY, KEY, VALUE, **options)
    torch.testing.assert_close(actual, expected)
