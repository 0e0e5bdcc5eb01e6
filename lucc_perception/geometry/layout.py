"""How a frame reaches the networks: turned upright, resized, and cut into tiles if it is wide."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.geometry.resizing import Fit, Size
from lucc_perception.geometry.turning import turn_image, turned_size

MOST_TILES = 16
_OVERLAP = 56  # working pixels, so that nothing is seen only at a tile's edge


@dataclass(frozen=True)
class Layout:
    """A `source` frame, which `turns` quarter turns put upright, on tiles of the size `tile`."""

    source: Size
    tile: Size
    turns: int = 0

    @property
    def upright(self) -> Size:
        """Return the size of the upright frame."""
        return turned_size(self.source, self.turns)

    @cached_property
    def tiles(self) -> int:
        """Return enough tiles for a panorama to fill their height, or to keep its own pixels."""
        across, down = np.divide(self.upright, self.tile)
        return max(min(round(across / down), math.ceil(across), MOST_TILES), 1)

    @cached_property
    def fit(self) -> Fit:
        """Return the fit of the upright frame to all the tiles together."""
        width, height = self.tile
        return Fit(self.upright, (width + (self.tiles - 1) * (width - _OVERLAP), height))

    def split(self, working: Array) -> Array:
        """Return the batch of tiles."""
        lefts = np.arange(self.tiles) * (self.tile[0] - _OVERLAP)
        return np.stack([working[:, left : left + self.tile[0]] for left in lefts])

    def join(self, maps: Array) -> Array:
        """Join the tiles' maps, of any resolution, in the middle of their overlaps."""
        half = round(_OVERLAP / 2 * maps.shape[2] / self.tile[0])
        if len(maps) == 1:
            return np.asarray(maps[0])
        return np.hstack([maps[0, :, :half], *maps[:, :, half:-half], maps[-1, :, -half:]])

    def to_source(self, values: Array, smooth: bool = True) -> Array:
        """Take a joined map to the frame's own pixels."""
        return turn_image(self.fit.to_source(values, smooth), -self.turns)
