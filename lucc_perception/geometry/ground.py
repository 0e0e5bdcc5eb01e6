"""Ground projection: a camera's place over a flat ground turns its rays into metres."""

from dataclasses import dataclass

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.geometry.lens import Lens
from lucc_perception.geometry.resizing import Size
from lucc_perception.geometry.rotations import quaternion_matrix
from lucc_perception.geometry.turning import turn_points, turned_size

_HIGHEST = 3  # times the range; a height in centimetres or millimetres is more
_LOOKS_DOWN = 0.3  # with less of the vertical in the picture's plane, no side of it is up


@dataclass(frozen=True)
class Ground:
    """A flat ground, in the camera's optical frame: x right, y down, z ahead."""

    down: Array  # unit vector
    height: float

    @staticmethod
    def from_pitch(height: float, degrees: float) -> "Ground":
        """Take a level camera that is tilted down by `degrees`."""
        if not (0 < height < 1000 and abs(degrees) <= 90):
            raise LuccError(
                f"a camera's height is {height:g} and its pitch {degrees:g}; "
                "they are metres above 0 and under 1000, and degrees from -90 to 90"
            )
        pitch = np.radians(degrees)
        return Ground(np.array([0, np.cos(pitch), np.sin(pitch)]), height)

    @staticmethod
    def from_pose(height: float, x: float, y: float, z: float, w: float) -> "Ground":
        """Take the optical frame's height and quaternion in a frame whose z is up."""
        return Ground.from_rotation(height, quaternion_matrix(x, y, z, w))

    @staticmethod
    def from_rotation(height: float, rotation: Array) -> "Ground":
        """Take the same with the rotation as a matrix."""
        down = -rotation[2]
        # In a body frame (x ahead, z up) the camera would seem to look at the sky.
        if not (height > 0 and down[2] >= -0.7):
            raise LuccError("the image's TF frame is not an optical frame above the ground")
        return Ground(down, height)

    @property
    def turns(self) -> int:
        """Return the quarter turns clockwise that put the picture nearest to upright."""
        x, y, _ = self.down
        return round(np.arctan2(x, y) / (np.pi / 2)) % 4 if np.hypot(x, y) > _LOOKS_DOWN else 0

    def rolled(self, turns: int) -> "Ground":
        """Return the ground of a camera whose picture needs this many turns more."""
        x, y, z = self.down
        for _ in range(turns % 4):
            x, y = y, -x
        return Ground(np.array([x, y, z]), self.height)

    def level(self, vectors: Array) -> Array:
        """Return the parts of vectors that run along the ground."""
        return np.asarray(vectors - (vectors @ self.down)[..., None] * self.down)

    def hit(self, rays: Array, max_range: float) -> Array:
        """Return where rays meet the ground; NaN if farther along it than `max_range`, or never."""
        falls = rays @ self.down
        points = rays * (self.height / np.where(falls > 1e-6, falls, np.nan))[:, None]
        return np.where((self.ranges(points) <= max_range)[:, None], points, np.nan)

    def ranges(self, points: Array) -> Array:
        """Return how far points are from the camera, measured along the ground."""
        return np.asarray(np.linalg.norm(self.level(points), axis=-1))


@dataclass(frozen=True)
class Upright:
    """A flat shape that stands on the ground and faces the camera."""

    foot: Array  # the middle of its lower edge
    across: Array  # unit vectors: to the right, and up
    up: Array
    width: float
    height: float

    @property
    def away(self) -> Array:
        """Return the unit vector along the ground that points away from the camera."""
        return np.asarray(np.cross(self.up, self.across))


@dataclass(frozen=True)
class GroundProjection:
    """All that turns one camera's pixels into metres, in its optical frame.

    Frames have `size`. Pixels are those of a frame after `turns` quarter turns have put it upright.
    """

    lens: Lens
    ground: Ground
    size: Size
    max_range: float
    turns: int = 0

    def __post_init__(self) -> None:
        self.lens.check_fits(self.size)
        if self.ground.height > self.max_range * _HIGHEST:
            raise LuccError(
                f"the camera is {self.ground.height:g} m high, far beyond max_range; "
                "is its height in metres?"
            )

    @property
    def focal_length(self) -> float:
        """Return the frame's pixels to a radian, near its centre."""
        return float(self.lens.matrix[0, 0] * self.size[0] / self.lens.size[0])

    def rays(self, pixels: Array) -> Array:
        """N x 2 pixels -> their N x 3 directions."""
        upright = turned_size(self.size, self.turns)
        return self.lens.rays(turn_points(pixels + 0.5, upright, -self.turns) - 0.5, self.size)

    def stand_up(self, box: Array, distance: float | None = None) -> Upright | None:
        """Place a box (left, top, right, bottom, at pixel edges) by its lower edge.

        Where that edge is not the foot, give the `distance` along the ground.
        """
        left, top, right, bottom = box[:4] - 0.5
        middle, ground = (left + right) / 2, self.ground
        rays = self.rays(
            np.array([[middle, bottom], [middle, top], [left, bottom], [right, bottom]])
        )
        away = ground.level(rays[0]) / ground.ranges(rays[0])
        if distance is None:
            foot = ground.hit(rays[:1], self.max_range)[0]
        else:
            foot = ground.height * ground.down + distance * away
        if np.isnan(foot).any():
            return None
        across = np.cross(ground.down, away)
        # A corner without a ray, at a fisheye's rim, costs the shape its size but not its place.
        head, *sides = rays[1:] * (foot @ away / (rays[1:] @ away))[:, None]
        width, height = np.nan_to_num([(sides[1] - sides[0]) @ across, (foot - head) @ ground.down])
        return Upright(foot, across, -ground.down, abs(float(width)), abs(float(height)))
