"""What the anomaly pipeline finds in one frame."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from lucc_perception.frames.frame import Array
from lucc_perception.frames.geometry import Fit
from lucc_perception.frames.labels import ROAD

_ROUNDING = 1e-5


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


@dataclass(frozen=True)
class AnomalyResult:
    """Maps come at the source's size, and each is enlarged only when it is asked for."""

    outputs: Mapping[str, Array]  # as the engines gave them
    fit: Fit
    threshold: float
    ignored: Array | None = None  # true where the score is 0 whatever is there
    blind: str | None = None  # why the camera sees nothing, if so; the score is then 1

    @cached_property
    def score(self) -> Array:
        """Return float32 scores in [0, 1]."""
        score = self.fit.to_source(self.outputs["score"])
        if self.ignored is not None:
            score[self.ignored] = 0
        return np.clip(score, 0, 1, out=score)  # interpolation can round past the ends

    @cached_property
    def is_empty(self) -> bool:
        """Tell, without enlarging anything, that no pixel can reach the threshold."""
        return bool(self.outputs["score"].max() < self.threshold - _ROUNDING)

    @cached_property
    def mask(self) -> Array:
        """Return 255 where the score reaches the threshold, and 0 elsewhere."""
        if self.is_empty:
            return np.zeros(self.fit.source[::-1], np.uint8)
        mask = (self.score >= self.threshold).view(np.uint8)
        return np.negative(mask, out=mask)

    @cached_property
    def regions(self) -> list[Region]:
        """Return the mask's connected parts, the largest first."""
        left, top, width, height = (0,) * 4 if self.is_empty else cv2.boundingRect(self.mask)
        if not width:
            return []
        window = np.s_[top : top + height, left : left + width]
        count, parts, stats, _ = cv2.connectedComponentsWithStats(self.mask[window])
        inside, peaks = parts > 0, np.zeros(count, np.float32)
        np.maximum.at(peaks, parts[inside].astype(np.intp), self.score[window][inside])
        regions = [
            Region(left + x, top + y, w, h, area, round(peak, 4))
            for (x, y, w, h, area), peak in zip(stats[1:].tolist(), peaks[1:].tolist(), strict=True)
        ]
        return sorted(regions, key=lambda region: -region.area)

    @cached_property
    def clear_road(self) -> Array:
        """Return where the segmenter sees road and the mask is empty. Needs the `labels` output."""
        clear = (self.image("labels") == ROAD) & (self.mask == 0)
        return np.asarray(clear if self.ignored is None else clear & ~self.ignored)

    def image(self, name: str) -> Array:
        """Return bytes: `labels` as class numbers, `synthesis` as BGR, other maps times 255."""
        values = self.outputs[name]
        if name == "labels":
            return self.fit.to_source(values.astype(np.uint8), smooth=False)
        return self.fit.to_source(
            cv2.convertScaleAbs(values, alpha=1 if name == "synthesis" else 255)
        )
