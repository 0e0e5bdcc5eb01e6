"""SynBoost round a segmenter that is not ours: the stages before and after it."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from lucc_perception.model_store import PLAIN_DISSIMILARITY, ModelStore
from lucc_perception.networks.backbones import PATCH, Normalise
from lucc_perception.networks.layers import health, resize
from lucc_perception.networks.stage import Stage
from lucc_perception.networks.synboost.dissimilarity import Dissimilarity
from lucc_perception.networks.synboost.loading import load_synthesis
from lucc_perception.networks.synboost.segmentation import shrink, uncertainty
from lucc_perception.networks.synboost.synthesis import PyramidEncoder
from lucc_perception.networks.weights import load_weights


class Preparation(Stage):
    """The image as the segmenter takes it, and as the later stages do."""

    name = "preparation"
    inputs = ("image",)
    outputs = ("pixels", "small")

    def __init__(
        self,
        size: tuple[int, int],
        channels_last: bool,
        rgb: bool,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__()
        self.size, self.channels_last, self.rgb = size, channels_last, rgb
        self.ours = Normalise()
        self.theirs = Normalise(mean, std) if rgb else Normalise(mean[::-1], std[::-1])

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """B x 14G x 3 BGR bytes -> the segmenter's input, and the image at 8G."""
        image = image.to(self.ours.mean.dtype)
        pixels = functional.interpolate(self.theirs(image), self.size[::-1], mode="bilinear")
        pixels = pixels if self.rgb else pixels.flip(1)
        small = shrink(self.ours(image))
        return pixels.permute(0, 2, 3, 1) if self.channels_last else pixels, small, health(small)


class Uncertainty(Stage):
    """Labels, entropy and distance from logits of any resolution."""

    name = "uncertainty"
    inputs = ("logits",)
    outputs = ("labels", "entropy", "distance")

    def __init__(self, working: tuple[int, int]) -> None:
        super().__init__()
        self.size = [side // PATCH * 4 for side in working[::-1]]

    def forward(self, logits: Tensor) -> tuple[Tensor, ...]:
        """Return three B x 4G maps."""
        logits = functional.interpolate(logits, self.size, mode="bilinear")
        return *uncertainty(logits), health(logits)


class ImageContext(nn.Module):
    """The fourth stride of the encoder that compares the image with its redrawing."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.network = PyramidEncoder(source, (3,))
        (self.width,) = self.network.widths

    def forward(self, small: Tensor) -> Tensor:
        """B x 3 x 8G -> B x G x C."""
        return resize(self.network(small)[0], 2).permute(0, 2, 3, 1)


class PlainDissimilarity(Stage):
    """The third stage from the paper's inputs alone: image, synthesis, labels and uncertainty."""

    name = PLAIN_DISSIMILARITY
    inputs = ("small", *Dissimilarity.inputs[1:])
    outputs = ("score", "features")

    def __init__(self, context: ImageContext, network: Dissimilarity) -> None:
        super().__init__()
        self.context, self.network = context, network

    def forward(self, small: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
        """Return the B x 8G score in [0, 1], and the image's B x G x C features."""
        features = self.context(small)
        score, sound = self.network(features, *others)
        return score, features, sound


def load_wrapping(store: ModelStore, working: tuple[int, int]) -> list[Stage]:
    """Load the three stages that follow the segmenter."""
    synthesis = load_synthesis(store)
    context = ImageContext(store.backbone(store.describe("synthesis")["backbone"]))
    network = Dissimilarity(context.width, synthesis.encoder.widths)
    load_weights(network, store, PLAIN_DISSIMILARITY)
    return [Uncertainty(working), synthesis, PlainDissimilarity(context, network).eval()]
