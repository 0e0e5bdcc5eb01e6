"""The visibility network, which tells where the picture is good enough to show an obstacle.

G stands for the transformer's grid, one cell to 14 x 14 pixels of the working size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lucc_perception.model_store import ModelStore
from lucc_perception.networks.layers import MixBlock, conv_block, double_size, health, resize
from lucc_perception.networks.stage import Stage
from lucc_perception.networks.weights import load_weights

CELL = 7
_STEPS = (1, 2, 4)  # pixels across which detail is measured
_FINE, _COARSE = 16, 48


class Detail(nn.Module):
    """Colour, and the strength of detail at three scales. Nothing here is trained."""

    laplacian: Tensor

    def __init__(self) -> None:
        super().__init__()
        kernel = torch.tensor([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])
        self.register_buffer("laplacian", kernel.view(1, 1, 3, 3), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        """B x 14G x 3 BGR bytes -> B x 6 x 2G, as logarithms."""
        pixels = image.to(self.laplacian.dtype).permute(0, 3, 1, 2)
        green = pixels[:, 1:2]  # whole numbers, which stay exact in 16-bit floats
        # torch 2.5 has no such padding in FP16 on a CPU.
        padded = (functional.pad(green.float(), (step,) * 4, "replicate") for step in _STEPS)
        edges = [
            functional.conv2d(one.to(green.dtype), self.laplacian, dilation=step).abs()
            for one, step in zip(padded, _STEPS, strict=True)
        ]
        colour = (functional.avg_pool2d(pixels, CELL) / 64 + 0.03).log()
        return torch.cat(
            [colour, *((functional.avg_pool2d(x, CELL) + 0.3).log() for x in edges)], 1
        )


class VisibilityHead(nn.Module):
    """Detail tells that a place is blank; the transformer tells smooth asphalt from a smear."""

    def __init__(self, feature_width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv_block(3 + len(_STEPS), _FINE), conv_block(_FINE, _FINE))
        self.down = conv_block(_FINE, _COARSE, stride=2)
        self.context = nn.Linear(feature_width, _COARSE)
        self.coarse = nn.Sequential(
            MixBlock(_COARSE, 5), conv_block(_COARSE, _COARSE, dilation=3), MixBlock(_COARSE, 5)
        )
        self.up = double_size(_COARSE, _FINE)
        self.decide = nn.Sequential(conv_block(2 * _FINE, _FINE), nn.Conv2d(_FINE, 1, 1))

    def forward(self, detail: Tensor, features: Tensor | None) -> Tensor:
        """B x 6 x 2G and B x G x C -> B x 1 x 2G logits. No features count as all zero."""
        fine = self.fine(detail)
        context = (
            self.context.bias.view(1, 1, 1, -1) if features is None else self.context(features)
        )
        coarse = self.coarse(self.down(fine) + context.permute(0, 3, 1, 2))
        return self.decide(torch.cat([self.up(coarse), fine], 1))


class Visibility(Stage):
    """The fourth anomaly engine. Beside another transformer than its own, it reads pixels alone."""

    name = "visibility"
    outputs = ("visibility",)

    def __init__(self, head: VisibilityHead, with_features: bool) -> None:
        super().__init__()
        self.inputs = ("image", "features") if with_features else ("image",)
        self.detail, self.head = Detail(), head

    def forward(self, image: Tensor, features: Tensor | None = None) -> tuple[Tensor, ...]:
        """Return the B x 4G probability that an obstacle would show."""
        logits = self.head(self.detail(image), features)
        return resize(logits, 2)[:, 0].float().sigmoid(), health(logits)


def load_visibility(store: ModelStore) -> Visibility:
    """Load the stage, to run after the store's segmenter."""
    own, segmenter = store.describe("visibility"), store.describe("segmentation")
    head = load_weights(VisibilityHead(own["feature_width"]), store, "visibility")
    return Visibility(head, all(own[key] == segmenter[key] for key in ("backbone", "taps"))).eval()
