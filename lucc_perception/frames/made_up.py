"""Finding the parts of a picture that a decoder made up: streaks and fills."""

import cv2
import numpy as np

from lucc_perception.arrays import Array

# A band and a block that smooth road does not fill by chance: the height and width as shares of
# the picture, and the most columns that may repeat above the seam too.
_SHAPES = ((1 / 24, 0.95, 0.65), (1 / 9, 0.25, 0.5))
_RIPPLE = 2  # grey levels that a later encoder leaves on a repeated row
_SEAM = 6  # rows over which it blurs the upper edge
_CRUSHED = 8
_NEARLY_ALL, _MOST = 0.92, 0.7


def made_up_cells(cells: Array) -> Array:
    """Return true where, from a level seam, one row of grey cells is repeated downwards."""
    found = np.zeros_like(cells)
    for tall, wide, above in _SHAPES:
        height, width = int(tall * len(cells)) | 1, int(wide * cells.shape[1]) | 1
        share = _repeated_share(cells, height, width)
        inside = (share >= round(255 * _NEARLY_ALL)).view(np.uint8)
        seams = inside.copy()
        seams[_SEAM:] &= share[:-_SEAM] <= round(255 * above)
        centres = inside & (cells <= _CRUSHED)  # shows nothing, whoever made it
        seams &= ~centres
        while seams.any():
            top, left = divmod(int(seams.argmax()), seams.shape[1])
            *_, across, down = cv2.floodFill(inside, None, (left, top), (2,), flags=8)[3]
            area = inside >> 1
            inside &= 1
            seams &= inside
            # The picture's own edge is a seam only for what runs right across or down it.
            spans = max((down + height) / len(cells), (across + width) / cells.shape[1])
            has_seam = spans > _NEARLY_ALL or top > height // 2
            if has_seam and not _is_plain_road(cells[top:], area[top:]):
                centres |= area
        if centres.any():
            found |= cv2.dilate(centres, np.ones((height + _SEAM, width), np.uint8))
    return np.asarray(found.view(bool))


def _repeated_share(cells: Array, height: int, width: int) -> Array:
    """Return how many columns, of 255, are one grey in the rectangle round each cell."""
    spread = cv2.morphologyEx(cells, cv2.MORPH_GRADIENT, np.ones((height, 1), np.uint8))
    repeated = np.negative((spread <= _RIPPLE).view(np.uint8))
    repeated[: height // 2] = repeated[-(height // 2) :] = 0
    return cv2.blur(repeated, (width, 1), borderType=cv2.BORDER_CONSTANT)


def _is_plain_road(cells: Array, area: Array) -> bool:
    """A simulator's road repeats its rows too, but it widens downwards and has one colour."""
    if cv2.boundingRect(area[:_SEAM])[2] >= _MOST * cv2.boundingRect(area)[2]:
        return False
    greys = np.bincount(cells[area.view(bool)])
    return bool(np.convolve(greys, np.ones(_RIPPLE + 1)).max() > _NEARLY_ALL * greys.sum())
