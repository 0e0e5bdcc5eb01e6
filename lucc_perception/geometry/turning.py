"""Quarter turns of pictures and of the points in them. A positive turn is clockwise."""

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.geometry.resizing import Size

_TURNS = (cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_COUNTERCLOCKWISE)


def turned_size(size: Size, turns: int) -> Size:
    """Return a picture's width and height once it is turned."""
    return (size[1], size[0]) if turns % 2 else size


def turn_image(image: Array, turns: int) -> Array:
    """Turn a picture. Without a turn, it is not copied."""
    if not turns % 4:
        return image
    values = image.view(np.uint8) if image.dtype == bool else image
    return cv2.rotate(values, _TURNS[turns % 4 - 1]).view(image.dtype)


def turn_points(points: Array, size: Size, turns: int) -> Array:
    """Return where N x 2 points of a picture of `size` go. Pixel edges are whole numbers."""
    for turn in range(turns % 4):
        points = np.column_stack([turned_size(size, turn)[1] - points[:, 1], points[:, 0]])
    return points


def turn_boxes(boxes: Array, size: Size, turns: int) -> Array:
    """Turn boxes of a picture of `size`. Each starts with left, top, right and bottom."""
    if not turns % 4:
        return boxes
    corners = turn_points(boxes[..., :4].reshape(-1, 2), size, turns).reshape(-1, 2, 2)
    return np.concatenate([np.sort(corners, 1).reshape(*boxes.shape[:-1], 4), boxes[..., 4:]], -1)
