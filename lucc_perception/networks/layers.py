"""Small building blocks that several networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv_block(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU."""
    padding = dilation * (kernel // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def resize(maps: Tensor, scale: float) -> Tensor:
    """Scale B x C x H x W maps bilinearly."""
    size = [round(int(extent) * scale) for extent in maps.shape[2:]]
    return functional.interpolate(maps, size, mode="bilinear")


def one_hot(labels: Tensor, classes: int, dtype: torch.dtype) -> Tensor:
    """B x H x W -> B x classes x H x W. A label out of range gives all zeros."""
    values = torch.arange(classes, dtype=labels.dtype, device=labels.device)
    return (labels[..., None] == values).to(dtype).permute(0, 3, 1, 2)


def health(*tensors: Tensor) -> Tensor:
    """Return one number that is finite only if every value is.

    Argmax, ReLU and fast sigmoids turn NaN into ordinary numbers, so each graph reports this.
    """
    return torch.stack([tensor.float().mean() for tensor in tensors]).sum(0, keepdim=True)


class MixBlock(nn.Module):
    """A residual block that mixes neighbours, then channels."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(width, width, kernel, padding=kernel // 2, groups=width, bias=False),
            conv_block(width, 2 * width, 1),
            nn.Conv2d(2 * width, width, 1),
        )

    def forward(self, maps: Tensor) -> Tensor:
        """B x C x H x W -> the same."""
        return maps + self.body(maps)


class TokenReader(nn.Module):
    """Frozen transformer features to narrow feature maps."""

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout2d(dropout)
        self.body = nn.Sequential(conv_block(inputs, width, 1), MixBlock(width))

    def forward(self, features: Tensor) -> Tensor:
        """B x H x W x C -> B x width x H x W."""
        return self.body(self.dropout(features.permute(0, 3, 1, 2)))


def double_size(inputs: int, outputs: int) -> nn.Sequential:
    """Learn each of the four cells that a cell splits into."""
    return nn.Sequential(nn.Conv2d(inputs, 4 * outputs, 1), nn.PixelShuffle(2))
