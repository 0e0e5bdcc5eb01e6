"""SynBoost's second network: an image drawn from the labels, and its perceptual difference."""

import torch
from torch import Tensor, nn

from lucc_perception.networks.backbones import Normalise, load_pretrained
from lucc_perception.networks.layers import conv_block, double_size, health, one_hot, resize
from lucc_perception.networks.stage import Stage
from lucc_perception.networks.synboost.labels import CLASSES


class PyramidEncoder(nn.Module):
    """Some strides of a frozen convolutional network; by default the first three."""

    def __init__(self, source: str, strides: tuple[int, ...] = (0, 1, 2)) -> None:
        super().__init__()
        self.network = load_pretrained(
            source,
            features_only=True,
            # Unlike timm's default wrapper for MobileNet, this one drops the later blocks.
            feature_cfg={"flatten_sequential": True, "out_indices": strides},
        )
        self.widths: list[int] = self.network.feature_info.channels()

    def forward(self, small: Tensor) -> list[Tensor]:
        """B x 3 x 8G -> features at 4G, 2G, G and so on."""
        return list(self.network(small))


def perceptual_difference(seen: list[Tensor], drawn: list[Tensor]) -> Tensor:
    """Sum the layers' mean absolute differences into one unscaled B x 4G map."""
    layers = [(x - r).abs().mean(1, keepdim=True) for x, r in zip(seen, drawn, strict=True)]
    return (layers[0] + resize(layers[1], 2) + resize(layers[2], 4))[:, 0]


class Generator(nn.Module):
    """A small U-Net that sees the label map and nothing else."""

    typical_difference: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.fine = conv_block(len(CLASSES), 16, 1)
        self.middle = conv_block(16, 32, stride=2)
        self.coarse = nn.Sequential(
            conv_block(32, 48, stride=2),
            conv_block(48, 48, dilation=2),
            conv_block(48, 48, dilation=4),
            double_size(48, 32),
        )
        self.rise = nn.Sequential(conv_block(32, 32), double_size(32, 16))
        self.draw = nn.Sequential(conv_block(16, 16), double_size(16, 3))
        # Measured once in training, so that the difference means the same on every frame.
        self.register_buffer("typical_difference", torch.ones(()))

    def forward(self, labels: Tensor) -> Tensor:
        """B x 4G labels -> a normalised B x 3 x 8G image."""
        fine = self.fine(one_hot(labels, len(CLASSES), self.typical_difference.dtype))
        middle = self.middle(fine)
        return self.draw(fine + self.rise(middle + self.coarse(middle)))


class Synthesis(Stage):
    """The second engine. It hands on the encoder's features, which the third needs too."""

    name = "synthesis"
    inputs = ("labels", "small")
    outputs = ("perceptual", "synthesis", "pair_fine", "pair_middle", "pair_coarse")

    def __init__(self, generator: Generator, encoder: PyramidEncoder) -> None:
        super().__init__()
        self.normalise = Normalise()
        self.generator = generator
        self.encoder = encoder

    def forward(self, labels: Tensor, small: Tensor) -> tuple[Tensor, ...]:
        """Return V at 4G, the drawing as 8G BGR, and both images' features joined per level."""
        drawing = self.generator(labels)
        seen, drawn = self.encoder(small), self.encoder(drawing)
        difference = perceptual_difference(seen, drawn)
        squared = (difference / self.generator.typical_difference).float().square()
        pairs = [torch.cat(pair, 1) for pair in zip(seen, drawn, strict=True)]
        perceptual = squared / (squared + 4)  # twice the typical difference gives one half
        return perceptual, self.normalise.undo(drawing), *pairs, health(drawing, difference)
