"""A camera's pose at a site, and where on the ground it sees vehicles."""

from dataclasses import dataclass

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.geometry.ground import Ground
from lucc_perception.geometry.lens import Lens
from lucc_perception.geometry.resizing import Size
from lucc_perception.geometry.rotations import euler_matrix, quaternion_matrix
from lucc_perception.geometry.turning import turn_points, turned_size

_OPTICAL_TO_BODY = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_CENTRE_BEHIND_FOOT = 1.8  # metres from the lower edge of a vehicle's box to its centre
_ALONG_M, _ACROSS_M = 1.3, 0.6  # how far that centre is off, along and across the line of sight
_ANGLE_ERROR = 0.008  # radians, of the calibration and of a box's edge together
_MOST_ERROR_M = 8.0
_EDGE = 0.01  # of the frame: a box this near its border is cut off


@dataclass(frozen=True)
class Position:
    """A point on the ground in metres, with its 2 x 2 covariance."""

    xy: Array
    covariance: Array


@dataclass(frozen=True)
class Pose:
    """The optical frame in a site frame whose plane z = 0 is the ground, with z up."""

    position: Array
    rotation: Array  # 3 x 3, optical to site

    def __post_init__(self) -> None:
        if not (np.isfinite([*self.position, *self.rotation.flat]).all() and self.position[2] > 0):
            raise LuccError("a camera's pose must be finite, and above the ground")

    @staticmethod
    def from_angles(position: Array, yaw: float, pitch: float, roll: float = 0) -> "Pose":
        """Take degrees as in ROS: yaw from +x towards +y, pitch down, roll clockwise."""
        return Pose(position, euler_matrix(yaw, pitch, roll) @ _OPTICAL_TO_BODY)

    @staticmethod
    def from_quaternion(position: Array, x: float, y: float, z: float, w: float) -> "Pose":
        """Take the optical frame's rotation, as TF gives it."""
        Ground.from_pose(position[2], x, y, z, w)  # refuses what cannot be an optical frame
        return Pose(position, quaternion_matrix(x, y, z, w))

    def locate(self, lens: Lens, size: Size, boxes: Array, turns: int = 0) -> list[Position | None]:
        """Return the centre of the vehicle in each box; None if it is too far, or cut off.

        The boxes lie in a frame of `size` after `turns` quarter turns have put it upright.
        """
        upright = turned_size(size, turns)
        feet = np.column_stack([boxes[:, [0, 2]].mean(1), boxes[:, 3]])
        rays = lens.rays(turn_points(feet, upright, -turns) - 0.5, size) @ self.rotation.T
        whole = (boxes[:, 0] > _EDGE * upright[0]) & (
            boxes[:, 2:4] < (1 - _EDGE) * np.array(upright)
        ).all(1)
        return [self._on_ground(ray) if ok else None for ray, ok in zip(rays, whole, strict=True)]

    def _on_ground(self, ray: Array) -> Position | None:
        height, level = self.position[2], np.hypot(*ray[:2])
        if not ray[2] < 0 or not level:
            return None
        ahead, distance = ray[:2] / level, height * level / -ray[2]
        along = np.hypot(_ALONG_M, _ANGLE_ERROR * (distance**2 / height + height))
        if along > _MOST_ERROR_M:
            return None
        axes = np.array([ahead * along, (-ahead[1], ahead[0])]).T
        axes[:, 1] *= np.hypot(_ACROSS_M, _ANGLE_ERROR * distance)
        return Position(self.position[:2] + ahead * (distance + _CENTRE_BEHIND_FOOT), axes @ axes.T)
