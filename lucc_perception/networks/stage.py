"""A stage: a torch module that becomes one graph and one engine."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn


class Stage(nn.Module):
    """`forward` takes `inputs` and returns `outputs`, then its `health`.

    Stages of one model connect by these names.
    """

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    @property
    def output_names(self) -> tuple[str, ...]:
        """Name everything that `forward` returns."""
        return (*self.outputs, f"{self.name}_health")


@torch.no_grad()
def run_stages(stages: Sequence[Stage], inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Run stages in order, and return every tensor that went in or came out."""
    tensors = dict(inputs)
    for stage in stages:
        results = stage(*(tensors[name] for name in stage.inputs))
        tensors.update(zip(stage.output_names, results, strict=True))
    return tensors
