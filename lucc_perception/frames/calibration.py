"""A camera's lens and its place over the ground, which together turn pixels into metres."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from lucc_perception.errors import LuccError
from lucc_perception.frames.frame import Array
from lucc_perception.frames.geometry import Size

_FISHEYE = ("equidistant", "fisheye")
_PINHOLE = ("", "plumb_bob", "rational_polynomial")


@dataclass(frozen=True)
class Lens:
    """Intrinsics for images of `size`. As in ROS, pixel centres are whole numbers."""

    size: Size
    matrix: Array
    distortion: Array
    model: str = "plumb_bob"

    def __post_init__(self) -> None:
        if (
            not (self.matrix.diagonal() > 0).all()
            or not np.isfinite(self.matrix).all()
            or min(self.size) < 1
        ):
            raise LuccError("the camera is not calibrated: its matrix or size is zero")
        allowed = (4,) if self.model in _FISHEYE else (0, 4, 5, 8, 12, 14)
        if self.model not in _FISHEYE + _PINHOLE or len(self.distortion) not in allowed:
            raise LuccError(
                f"cannot use the distortion model {self.model!r} with {len(self.distortion)} values"
            )

    @staticmethod
    def from_camera_info(info: Any, rectified: bool) -> "Lens":
        """Read a `sensor_msgs/CameraInfo`, for the raw images or for the rectified ones."""
        matrix = (
            np.reshape(info.p, (3, 4))[:, :3].copy()
            if rectified
            else np.reshape(info.k, (3, 3)).copy()
        )
        matrix[:2, 2] -= (info.roi.x_offset, info.roi.y_offset)
        size = (info.roi.width or info.width, info.roi.height or info.height)
        if rectified:
            return Lens(size, matrix, np.empty(0))
        return Lens(size, matrix, np.array(info.d, float), info.distortion_model)

    def rays(self, pixels: Array, size: Size) -> Array:
        """N x 2 pixels of an image of `size`, which may be binned or scaled -> N x 3 with z = 1."""
        scale = np.divide(self.size, size)

        if not len(pixels):
            return np.empty((0, 3))
        points = ((pixels + 0.5) * scale - 0.5).reshape(-1, 1, 2).astype(np.float64)
        undistort = cv2.fisheye.undistortPoints if self.model in _FISHEYE else cv2.undistortPoints
        ideal = undistort(
            points, self.matrix, self.distortion if len(self.distortion) else np.zeros(5)
        )
        return np.column_stack([ideal.reshape(-1, 2), np.ones(len(pixels))])


@dataclass(frozen=True)
class Ground:
    """A flat ground, in the camera's optical frame: x right, y down, z ahead."""

    down: Array  # unit vector
    height: float

    @staticmethod
    def from_pitch(height: float, degrees: float) -> "Ground":
        """Take a level camera that is tilted down by `degrees`."""
        pitch = np.radians(degrees)
        return Ground(np.array([0, np.cos(pitch), np.sin(pitch)]), height)

    @staticmethod
    def from_pose(height: float, x: float, y: float, z: float, w: float) -> "Ground":
        """Take the optical frame's height and quaternion in a frame whose z is up."""
        return Ground(
            -np.array([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)]), height
        )

    def hit(self, rays: Array, max_range: float) -> Array:
        """Return where rays meet the ground; NaN if farther along it than `max_range`, or never."""
        falls = rays @ self.down
        points = rays * (self.height / np.where(falls > 1e-6, falls, np.nan))[:, None]
        return np.where((self.ranges(points) <= max_range)[:, None], points, np.nan)

    def ranges(self, points: Array) -> Array:
        """Return how far points are from the camera, measured along the ground."""
        return np.asarray(np.linalg.norm(points - np.outer(points @ self.down, self.down), axis=1))


@dataclass(frozen=True)
class Upright:
    """A flat shape that stands on the ground and faces the camera."""

    foot: Array  # the middle of its lower edge
    across: Array  # unit vectors: to the right, and up
    up: Array
    width: float
    height: float


@dataclass(frozen=True)
class Calibration:
    """All that turns one camera's pixels into metres."""

    lens: Lens
    ground: Ground
    size: Size  # of the frames
    max_range: float

    def __post_init__(self) -> None:
        (width, height), (lens_width, lens_height) = self.size, self.lens.size
        if abs(width * lens_height / (height * lens_width) - 1) > 0.02:
            raise LuccError(
                f"the calibration is for {lens_width}x{lens_height}, not {width}x{height}"
            )

    def on_ground(self, pixels: Array) -> Array:
        """N x 2 pixels -> the N x 3 points of ground that they show; NaN out of range."""
        return self.ground.hit(self.lens.rays(pixels, self.size), self.max_range)

    def stand_up(self, box: Array) -> Upright | None:
        """Place a box (left, top, right, bottom, at pixel edges) by its lower edge."""
        left, top, right, bottom = box[:4] - 0.5
        middle = (left + right) / 2
        feet = self.on_ground(np.array([[middle, bottom]]))
        if np.isnan(feet).any():
            return None
        ray = self.lens.rays(np.array([[middle, top], [left, bottom], [right, bottom]]), self.size)
        foot, down = feet[0], self.ground.down
        across = np.cross(down, foot) / np.linalg.norm(np.cross(down, foot))
        facing = np.cross(across, down)
        head, *sides = ray * (foot @ facing / (ray @ facing))[:, None]
        width, height = abs((sides[1] - sides[0]) @ across), abs((foot - head) @ down)
        return Upright(foot, across, -down, float(width), float(height))


def read_calibration(path: Path) -> Lens:
    """Read a file as ROS's `camera_calibration` writes it."""
    try:
        file = yaml.safe_load(path.read_bytes())
        return Lens(
            (int(file["image_width"]), int(file["image_height"])),
            np.array(file["camera_matrix"]["data"], float).reshape(3, 3),
            np.array(file["distortion_coefficients"]["data"], float),
            file.get("distortion_model", "plumb_bob"),
        )
    except (yaml.YAMLError, KeyError, TypeError, ValueError, LuccError) as error:
        raise LuccError(
            f"{path}: not a camera calibration: {' '.join(str(error).split())}"
        ) from error
