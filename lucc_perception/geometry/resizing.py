"""Fitting a frame of any size to a network's working size, and taking maps back."""

from dataclasses import dataclass

import cv2
import numpy as np

from lucc_perception.arrays import Array

MAX_STRETCH = 1.35  # the networks train on up to about this much distortion
_SHAPE_TOLERANCE = 0.02

Size = tuple[int, int]  # width, height


def size_of(image: Array) -> Size:
    """Return an image's width and height."""
    return image.shape[1], image.shape[0]


def same_shape(first: Size, second: Size) -> bool:
    """Tell whether one size is the other scaled, but for rounding."""
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) <= _SHAPE_TOLERANCE


def resize_image(image: Array, size: Size) -> Array:
    """Resize without aliasing. Exact halvings are much faster than one area resize."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def resize_mask(mask: Array, size: Size) -> Array:
    """Resize a boolean image."""
    return cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def shrink(image: Array, longest: int) -> Array:
    """Scale an image down if a side of it is over `longest`."""
    scale = longest / max(size_of(image))
    if scale >= 1:
        return image
    width, height = (max(round(extent * scale), 1) for extent in size_of(image))
    return resize_image(image, (width, height))


@dataclass(frozen=True)
class Fit:
    """The source fills the top left `content` of the working size."""

    source: Size
    working: Size

    @property
    def content(self) -> Size:
        """Stretch the source as far as is harmless."""
        scales = np.divide(self.working, self.source)
        width, height = np.minimum(scales, scales.min() * MAX_STRETCH) * self.source
        return max(round(width), 1), max(round(height), 1)

    def to_working(self, image: Array, border: int = cv2.BORDER_REFLECT) -> Array:
        """Resize and fill the rest, by default with a reflection: a flat bar is an anomaly."""
        resized = resize_image(image, self.content)
        right, bottom = np.subtract(self.working, self.content).tolist()
        if not right and not bottom:
            return resized
        return cv2.copyMakeBorder(resized, 0, bottom, 0, right, border)

    def crop(self, values: Array) -> Array:
        """Cut the content out of a map that covers the working size, at any resolution."""
        covered = np.divide(self.content, self.working) * size_of(values)
        width, height = np.maximum(covered.round().astype(int), 1)
        return values[:height, :width]

    def to_source(self, values: Array, smooth: bool = True) -> Array:
        """Take such a map to the source's pixels."""
        method = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST_EXACT
        return cv2.resize(self.crop(values), self.source, interpolation=method)
