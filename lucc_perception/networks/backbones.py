"""Pretrained backbones, and the colour normalisation that they expect."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from lucc_perception.errors import LuccError, first_line
from lucc_perception.model_store import REVISIONS
from lucc_perception.networks.hub import configure_hub

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
PATCH = 14  # the side of the transformer's patches, in pixels


def load_pretrained(source: str, **options: Any) -> Any:
    """Load a frozen timm model by Hugging Face name or from a folder."""
    configure_hub()
    # timm warns of the classifier that we drop on purpose.
    logging.getLogger("timm").setLevel(logging.ERROR)
    hub = f"hf-hub:{source}@{REVISIONS[source]}" if source in REVISIONS else f"hf-hub:{source}"
    name = f"local-dir:{source}" if Path(source).is_dir() else hub
    try:
        model = timm.create_model(name, pretrained=True, **options)
    except Exception as error:  # the hub, HTTP and torch each have errors of their own
        raise LuccError(f"cannot load the backbone {source}: {first_line(error)}") from error
    return model.eval().requires_grad_(False)


class Normalise(nn.Module):
    """Camera pixels to network input."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
    ) -> None:
        super().__init__()
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, 255.0 * torch.tensor(values).view(3, 1, 1), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        """B x H x W x 3 BGR in 0..255 -> B x 3 x H x W normalised RGB."""
        # On a CPU, whole planes change places several times faster than each pixel's colours.
        return (image.to(self.mean.dtype).permute(0, 3, 1, 2).flip(1) - self.mean) / self.std

    def undo(self, image: Tensor) -> Tensor:
        """Invert `forward`, to floats in 0..255."""
        return (image * self.std + self.mean).clamp(0, 255).flip(1).permute(0, 2, 3, 1)


class PatchFeatures(nn.Module):
    """A frozen vision transformer at one input size, tapped at several blocks."""

    def __init__(self, source: str, size: tuple[int, int], taps: tuple[int, ...]) -> None:
        super().__init__()
        self.transformer = load_pretrained(source)
        self.transformer.set_input_size((size[1], size[0]))
        self.taps = list(taps)

    def forward(self, image: Tensor) -> Tensor:
        """B x 3 x H x W normalised -> B x H/14 x W/14 x (taps x width)."""
        tokens = self.transformer.forward_intermediates(
            image, indices=self.taps, norm=True, output_fmt="NLC", intermediates_only=True
        )
        joined = torch.cat(tokens, 2)  # `unflatten` would fix the batch in a traced graph
        return joined.reshape(-1, *self.transformer.patch_embed.grid_size, int(joined.shape[2]))
