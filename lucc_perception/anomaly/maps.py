"""The networks' maps of one frame: at its own size for users, and as cells for reasoning."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from lucc_perception.anomaly.far_look import FarLook
from lucc_perception.arrays import Array, read_only
from lucc_perception.geometry.layout import Layout
from lucc_perception.geometry.resizing import Size, resize_mask, size_of
from lucc_perception.geometry.turning import turn_boxes, turn_image

_ROUNDING = 1e-5
_PARENT = 3  # in OpenCV's hierarchy, where only the outline of a hole has one


@dataclass(frozen=True)
class Region:
    """A connected part of the mask, in source pixels."""

    left: int
    top: int
    width: int
    height: int
    area: int
    score: float  # the highest inside it

    @property
    def box(self) -> Array:
        """Return left, top, right and bottom."""
        return np.array(
            [self.left, self.top, self.left + self.width, self.top + self.height], float
        )


@dataclass(frozen=True, eq=False)
class AnomalyMaps:
    """Each map is enlarged only when it is asked for. Cells are upright, and the score's pixels."""

    outputs: Mapping[str, Array]  # as the engines gave them, with the tiles joined
    layout: Layout
    threshold: float
    ignored: Array | None = None  # at the source's size; true where the score is 0
    far: FarLook | None = None
    made_up: Array | None = None  # at any size, turned like the source; true where nothing shows

    @cached_property
    def score(self) -> Array:
        """Return float32 scores in [0, 1]."""
        score = self.layout.fit.to_source(self.outputs["score"])
        if self.far:
            score[self.far.window.slices] = self.far.score
        score = turn_image(score, -self.layout.turns)
        if self.ignored is not None:
            score[self.ignored] = 0
        return read_only(np.clip(score, 0, 1, out=score))  # interpolation can round past the ends

    @cached_property
    def is_empty(self) -> bool:
        """Tell, without enlarging anything, that no pixel can reach the threshold."""
        return bool(self.score_cells.max() < self.threshold - _ROUNDING)

    @cached_property
    def mask(self) -> Array:
        """Return 255 where the score reaches the threshold, and 0 elsewhere."""
        if self.is_empty:
            return read_only(np.zeros(self.layout.source[::-1], np.uint8))
        mask = (self.score >= self.threshold).view(np.uint8)
        return read_only(np.negative(mask, out=mask))

    @cached_property
    def regions(self) -> tuple[Region, ...]:
        """Return the mask's connected parts, the largest first."""
        if self.is_empty:
            return ()
        # Outlines are many times quicker than labelling every pixel of a large frame.
        outlines, nesting = cv2.findContours(self.mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        regions = [self._region(x) for n, x in enumerate(outlines) if nesting[0, n, _PARENT] < 0]
        return tuple(sorted(regions, key=lambda region: (-region.area, region.top, region.left)))

    def _region(self, outline: Array) -> Region:
        left, top, width, height = cv2.boundingRect(outline)
        window = np.s_[top : top + height, left : left + width]
        # Other regions may reach into the box, so this one is filled with a value of its own.
        own, seed = self.mask[window].copy(), (outline[0, 0] - (left, top)).tolist()
        area = cv2.floodFill(own, None, seed, (1,), flags=8)[0]
        peak = cv2.minMaxLoc(self.score[window], (own == 1).view(np.uint8))[1]
        return Region(left, top, width, height, area, round(peak, 4))

    def image(self, name: str) -> Array:
        """Return bytes: `labels` as class numbers, `synthesis` as BGR, other maps times 255."""
        values = self.outputs[name]
        if name == "labels":
            return self.layout.to_source(values.astype(np.uint8), smooth=False)
        return self.layout.to_source(
            cv2.convertScaleAbs(values, alpha=1 if name == "synthesis" else 255)
        )

    @cached_property
    def score_cells(self) -> Array:
        """Return the higher score of the two looks, ignored or not."""
        cells = self.layout.fit.crop(self.outputs["score"])
        if self.far is None:
            return cells
        cells, window = cells.copy(), self.far.window
        scale = np.divide(size_of(cells), self.layout.upright)
        left, top = (scale * (window.left, window.top)).astype(int)
        width, height = np.ceil(scale * (window.width, window.height)).astype(int)
        part = cells[top : top + height, left : left + width]
        peaks = cv2.dilate(
            self.far.score, np.ones(np.ceil(1 / scale[::-1]).astype(int) + 2, np.uint8)
        )
        peaks = cv2.resize(peaks, size_of(part), interpolation=cv2.INTER_NEAREST_EXACT)
        np.maximum(part, peaks, out=part)
        return cells

    @property
    def grid(self) -> Size:
        """Return how many cells there are across and down."""
        return size_of(self.score_cells)

    @cached_property
    def cell_size(self) -> Array:
        """Return a cell's width and height in source pixels."""
        return np.asarray(np.divide(self.layout.upright, self.grid))

    @cached_property
    def label_cells(self) -> Array:
        """Return the Cityscapes classes."""
        labels = self.layout.fit.crop(self.outputs["labels"]).astype(np.uint8)
        return cv2.resize(labels, self.grid, interpolation=cv2.INTER_NEAREST_EXACT)

    @cached_property
    def visibility_cells(self) -> Array:
        """Return the probability that an obstacle would show."""
        cells = cv2.resize(self.layout.fit.crop(self.outputs["visibility"]), self.grid)
        if self.made_up is not None and self.made_up.any():
            cells[resize_mask(turn_image(self.made_up, self.layout.turns), self.grid)] = 0
        return cells

    @cached_property
    def ignored_cells(self) -> Array:
        """Return true on the cells that hold any ignored pixel."""
        if self.ignored is None:
            return np.zeros(self.grid[::-1], bool)
        reach = np.ones(np.ceil(self.cell_size[::-1]).astype(int) // 2 * 2 + 1, np.uint8)
        grown = cv2.dilate(turn_image(self.ignored, self.layout.turns).view(np.uint8), reach)
        return cv2.resize(grown, self.grid, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)

    def upright_box(self, box: Array) -> Array:
        """Return a box of source pixels in the upright frame."""
        return turn_boxes(box, self.layout.source, self.layout.turns)

    def cells_of(self, box: Array) -> tuple[int, int, int, int]:
        """Return the left, top, right and bottom of the cells under a box of source pixels."""
        low, high = self.upright_box(box).reshape(2, 2) / self.cell_size
        low = np.clip(low.round(), 0, np.subtract(self.grid, 1))
        high = np.clip(high.round(), low + 1, self.grid)
        return int(low[0]), int(low[1]), int(high[0]), int(high[1])

    def enlarge(self, cells: Array) -> Array:
        """Return 255 on the source pixels of true cells, and 0 elsewhere."""
        method, upright = cv2.INTER_NEAREST_EXACT, self.layout.upright
        pixels = cv2.resize(np.negative(cells.view(np.uint8)), upright, interpolation=method)
        return read_only(turn_image(pixels, -self.layout.turns))
