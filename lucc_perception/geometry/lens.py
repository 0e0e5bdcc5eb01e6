"""A camera's intrinsics and distortion, which turn pixels into rays."""

import re
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.geometry.resizing import Size, same_shape

_FISHEYE = ("equidistant", "fisheye")
_PINHOLE = ("", "plumb_bob", "rational_polynomial")
_MOST_OFF_CENTRE = 0.2  # of the sensor's side; a matrix for half the size is off by 0.25
_WIDEST = np.tan(np.radians(85))  # OpenCV's fisheye model ends at 90 degrees from the axis


def is_rectified(topic: str) -> bool:
    """Tell by its name, such as `image_rect_color`, whether an image topic is undistorted."""
    return bool({"rect", "rectified", "undistorted"} & set(re.split(r"[/_]", topic.lower())))


@dataclass(frozen=True)
class Lens:
    """Intrinsics for images of `size`. As in ROS, pixel centres are whole numbers.

    `sensor` is the left, top, width and height of the full picture, if the images are cut from one.
    """

    size: Size
    matrix: Array
    distortion: Array
    model: str = "plumb_bob"
    sensor: tuple[int, int, int, int] | None = None

    def __post_init__(self) -> None:
        finite = np.isfinite(self.matrix).all() and np.isfinite(self.distortion).all()
        if not finite or not (self.matrix.diagonal() > 0).all() or min(self.size) < 1:
            raise LuccError("the camera is not calibrated: its matrix or size is zero")
        used = len(np.trim_zeros(self.distortion, "b"))
        if self.model not in _FISHEYE + _PINHOLE or used > self._most_coefficients:
            raise LuccError(f"cannot use the distortion model {self.model!r} with {used} values")

    @staticmethod
    def from_camera_info(info: Any, rectified: bool) -> "Lens":
        """Read a `sensor_msgs/CameraInfo`, for the raw images or for the rectified ones."""
        matrix = np.array(np.reshape(info.p if rectified else info.k, (3, -1))[:, :3], float)
        roi = info.roi
        matrix[:2, 2] -= (roi.x_offset, roi.y_offset)
        size = (roi.width or info.width, roi.height or info.height)
        sensor = (-roi.x_offset, -roi.y_offset, info.width, info.height)
        if rectified:
            return Lens(size, matrix, np.empty(0), sensor=sensor)
        return Lens(size, matrix, np.array(info.d, float), info.distortion_model, sensor)

    @property
    def _most_coefficients(self) -> int:
        return 4 if self.model in _FISHEYE else 14

    @property
    def _opencv(self) -> tuple[Any, Array]:
        """Return OpenCV's module for this model, and as many coefficients as it takes."""
        given = self.distortion[: self._most_coefficients]
        padded = np.pad(given.astype(float), (0, self._most_coefficients - len(given)))
        return cv2.fisheye if self.model in _FISHEYE else cv2, padded

    def check_fits(self, size: Size) -> None:
        """Refuse images that this calibration cannot be for: every range would be wrong."""
        (width, height), (own_width, own_height) = size, self.size
        if not same_shape(size, self.size):
            raise LuccError(
                f"the calibration is for {own_width}x{own_height}, not {width}x{height}"
            )
        left, top, *sides = self.sensor or (0, 0, *self.size)
        x, y = centre = self.matrix[:2, 2] - (left, top)
        if (np.abs(centre - np.divide(sides, 2)) > _MOST_OFF_CENTRE * np.array(sides)).any():
            raise LuccError(
                f"the calibration's principal point ({x:.0f}, {y:.0f}) is far from the centre of "
                f"{sides[0]}x{sides[1]}; is it for another size, or is binning applied twice?"
            )

    def rays(self, pixels: Array, size: Size) -> Array:
        """N x 2 pixels of an image of `size`, which may be binned or scaled -> N x 3 with z = 1.

        A pixel more than 85 degrees from the axis gives NaN.
        """
        if not len(pixels):
            return np.empty((0, 3))
        points = ((pixels + 0.5) * np.divide(self.size, size) - 0.5).astype(np.float64)
        opencv, coefficients = self._opencv
        ideal = opencv.undistortPoints(points[:, None], self.matrix, coefficients).reshape(-1, 2)
        ideal[np.hypot(*ideal.T) > _WIDEST] = np.nan
        return np.column_stack([ideal, np.ones(len(pixels))])

    def view_map(self, axes: Array, matrix: Array, view: Size, size: Size) -> Array:
        """Return, for `cv2.remap`, where a pinhole's `view` pixels lie in an image of `size`.

        The pinhole has its own `matrix`; the rows of `axes` are its right, down and ahead.
        """
        opencv, coefficients = self._opencv
        maps = opencv.initUndistortRectifyMap(
            self.matrix, coefficients, axes, matrix, view, cv2.CV_32FC1
        )
        return np.asarray((np.dstack(maps) + 0.5) * np.divide(size, self.size) - 0.5, np.float32)
