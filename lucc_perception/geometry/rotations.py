"""Rotation matrices. SciPy has these too, but importing it is much of a node's start."""

import cv2
import numpy as np

from lucc_perception.arrays import Array


def quaternion_matrix(x: float, y: float, z: float, w: float) -> Array:
    """Take a quaternion of any length. One of length 0 gives no turn."""
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], float)
    scale = 2 / (x * x + y * y + z * z + w * w or 1)
    return np.asarray(np.eye(3) + scale * (w * cross + cross @ cross))


def euler_matrix(yaw: float, pitch: float, roll: float) -> Array:
    """Take degrees about z, then about the turned y, then about the turned x."""
    x, y, z = (cv2.Rodrigues(turn)[0] for turn in np.diag(np.radians([roll, pitch, yaw])))
    return np.asarray(z @ y @ x)


def quaternion_of(matrix: Array) -> Array:
    """Return x, y, z and w."""
    axis = cv2.Rodrigues(matrix)[0].ravel()
    angle = np.linalg.norm(axis)
    return np.append(axis * np.sinc(angle / 2 / np.pi) / 2, np.cos(angle / 2))
