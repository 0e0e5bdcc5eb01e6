"""The part of a camera's picture that never counts, such as the vehicle's own hood."""

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.errors import FrameError
from lucc_perception.geometry.resizing import Size, resize_mask, same_shape, size_of


class IgnoreMask:
    """`ignored` is true where to ignore, at any size of the frames' shape. `name` is for errors."""

    def __init__(self, ignored: Array, name: str = "the ignore mask") -> None:
        self.name = name
        self._ignored = self._latest = np.ascontiguousarray(ignored, bool)

    def at(self, size: Size) -> Array:
        """Return true where a frame of this size is ignored."""
        if size_of(self._latest) != size:
            width, height = size_of(self._ignored)
            if not same_shape(size, (width, height)):
                raise FrameError(
                    f"{self.name}: the mask is {width}x{height}, "
                    f"another shape than the {size[0]}x{size[1]} frame"
                )
            self._latest = resize_mask(self._ignored, size)
        return self._latest
