"""All that is known of one camera."""

from dataclasses import dataclass

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.geometry.ground import Ground, GroundProjection
from lucc_perception.geometry.ignore_mask import IgnoreMask
from lucc_perception.geometry.lens import Lens
from lucc_perception.geometry.resizing import Size


@dataclass(frozen=True)
class Camera:
    """A camera as it was when a frame was taken. Every part is optional.

    Args:
        name: The `Frame.camera` of its frames.
        lens: Its intrinsics. Results in metres need this and `ground`.
        ground: Its pose over the ground.
        rotation: Degrees clockwise (0, 90, 180 or 270) that turn its picture upright.
            None takes them from `ground`.
        ignore_mask: Where in its picture nothing counts.
        problem: Why `lens` or `ground` is missing, if that is known.

    """

    name: str = ""
    lens: Lens | None = None
    ground: Ground | None = None
    rotation: int | None = None
    ignore_mask: IgnoreMask | None = None
    problem: str | None = None

    @property
    def turns(self) -> int:
        """Return the quarter turns clockwise that put its picture upright."""
        if self.rotation is not None:
            return self.rotation // 90 % 4
        return self.ground.turns if self.ground else 0

    @property
    def expects_metres(self) -> bool:
        """Tell whether a calibration was given or looked for, so that its failure needs naming."""
        return bool(self.lens or self.ground or self.problem)

    def ignored(self, size: Size) -> Array | None:
        """Return true where a frame of `size` is ignored, or None if nothing is."""
        return self.ignore_mask.at(size) if self.ignore_mask else None

    def projection(self, size: Size, max_range: float) -> GroundProjection:
        """Return what turns pixels of a frame of `size` into metres, or raise why nothing can."""
        if self.lens is None or self.ground is None:
            missing = "calibration" if self.lens is None else "height and pitch"
            raise LuccError(self.problem or f"the camera has no {missing}")
        # A height and a pitch, or a TF frame that ignores the mounting, describe an upright camera.
        ground = self.ground.rolled(self.turns - self.ground.turns)
        return GroundProjection(self.lens, ground, size, max_range, self.turns)
