"""Attention in the form that TensorRT 10.3 to 10.7 fuse: product, softmax, product.

torch's exporters scale the keys as well as the queries, and guard a masked softmax against NaN.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_TORCH_ATTENTION: Callable[..., Tensor] = functional.scaled_dot_product_attention


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """B x heads x N x C each -> the same, as `scaled_dot_product_attention` in inference."""
    if dropout_p or is_causal or enable_gqa:
        options = {"scale": scale, "enable_gqa": enable_gqa}  # no vision network of ours has these
        return _TORCH_ATTENTION(query, key, value, attn_mask, dropout_p, is_causal, **options)
    scale = int(query.shape[-1]) ** -0.5 if scale is None else scale
    logits = (query * scale) @ key.transpose(-2, -1)
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = (~attn_mask).to(logits.dtype) * torch.finfo(logits.dtype).min
        logits = logits + attn_mask
    return logits.softmax(-1) @ value


class PlainAttention(TorchFunctionMode):
    """Inside this context, every network's attention takes that form."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        return (_attention if function is _TORCH_ATTENTION else function)(*args, **(kwargs or {}))
