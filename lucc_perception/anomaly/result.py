"""What the anomaly pipeline finds in one frame."""

from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from lucc_perception.anomaly import free_space
from lucc_perception.anomaly.maps import AnomalyMaps, Region
from lucc_perception.anomaly.obstacles import Obstacle
from lucc_perception.anomaly.road_users import road_user_points
from lucc_perception.arrays import Array, read_only
from lucc_perception.geometry.ground import GroundProjection
from lucc_perception.geometry.ground_rays import GroundRays

_SCRAPS, _MUCH = 0.04, 1 / 3  # shares of the road
_Found = TypeVar("_Found", bound=Sized)


@dataclass(frozen=True)
class Confirmed:
    """A region that has lasted, with the number that it keeps from frame to frame."""

    number: int
    region: Region
    on_road: bool
    held: bool  # missing from this frame's mask: `region` is where it is expected


@dataclass(frozen=True, eq=False)
class GroundView:
    """A calibrated camera's view of the ground."""

    projection: GroundProjection
    rays: GroundRays
    raytrace_min_range: float

    @property
    def rays_are_held_back(self) -> bool:
        """Tell whether some rays are still in the blind strip where a costmap starts to clear."""
        return (self.rays.blind_range or 0) > self.raytrace_min_range


@dataclass(frozen=True, eq=False)
class AnomalyResult:
    """One frame's result. Each part is worked out when it is first read, and is read-only.

    Maps and boxes are in the frame's own pixels, and points in its optical frame, in metres.
    None stands for unknown: an empty list or cloud says that nothing is there.

    Attributes:
        blind: "black", "blinded", "covered" or "blank". The score is then 1 everywhere.
        frozen: No new picture has come for 2 s. No road is then free.
        stale: The frame's stamp is far from the present. No ray then clears a costmap.
        no_geometry: Why there is nothing in metres, if the camera is not calibrated.
        near: The cells known to be near enough to show an obstacle; None with no calibration.

    """

    maps: AnomalyMaps
    lasting: tuple[Confirmed, ...] | None = ()
    placed: tuple[Obstacle, ...] | None = None
    blind: str | None = None
    frozen: bool = False
    stale: bool = False
    no_geometry: str | None = None
    expected: tuple[Region, ...] = ()  # followed regions that this frame's mask lacks
    ground: GroundView | None = None
    near: Array | None = None

    @property
    def lost_geometry(self) -> bool:
        """Tell whether the camera has a calibration that does not work for this frame."""
        return self.near is not None and self.ground is None

    @property
    def confirmed(self) -> tuple[Confirmed, ...] | None:
        """Return the regions that have lasted."""
        return self._known(self.lasting)

    @property
    def obstacles(self) -> tuple[Obstacle, ...] | None:
        """Return those of them that are on the road and in range. That takes a calibration."""
        return self._known(self.placed)

    def _known(self, found: _Found | None) -> _Found | None:
        """To have found nothing means nothing, if no road could be seen."""
        if found is None or len(found):
            return found
        return None if self.frozen or self.unseen_share == 1 else found

    @property
    def threshold(self) -> float:
        """Return the score from which a pixel is masked."""
        return self.maps.threshold

    @property
    def score(self) -> Array:
        """Return float32 scores in [0, 1]."""
        return self.maps.score

    @property
    def mask(self) -> Array:
        """Return 255 where the score reaches the threshold, and 0 elsewhere."""
        return self.maps.mask

    @property
    def regions(self) -> list[Region]:
        """Return the mask's connected parts, the largest first."""
        return list(self.maps.regions)

    def image(self, name: str) -> Array:
        """Return `labels`, `visibility`, or one of the `extras` that was asked for, as bytes."""
        return self.maps.image(name)

    @cached_property
    def free(self) -> Array:
        """Return 255 where the road is seen to be free. What is not masked either is unknown."""
        return self.maps.enlarge(self._free_cells)

    @cached_property
    def _seen(self) -> Array:
        return free_space.seen_cells(self.maps) & (not self.blind and not self.frozen)

    @cached_property
    def _examined(self) -> Array:
        near = True if self.near is None else self.near
        # In a road that is otherwise hidden, a few cells that seem clear are mistakes.
        road = np.count_nonzero(self._road)
        return self._seen & near & (np.count_nonzero(self._road & self._seen) >= _SCRAPS * road)

    @cached_property
    def _free_cells(self) -> Array:
        blocked = (region.box for region in self.expected)
        return read_only(free_space.free_cells(self.maps, self._examined, blocked))

    @cached_property
    def unseen(self) -> Array:
        """Return 255 on road that is hidden, or too far away to show an obstacle."""
        return self.maps.enlarge(self._road & ~self._examined)

    @cached_property
    def _road(self) -> Array:
        return free_space.road_cells(self.maps, self._seen)

    @cached_property
    def unseen_share(self) -> float:
        """Return the share of the road's pixels that is unseen."""
        return float(np.sum(self._road & ~self._examined) / np.maximum(self._road.sum(), 1))

    @property
    def is_mostly_unseen(self) -> bool:
        """Tell whether so much of the road is unseen that somebody should know."""
        return self.unseen_share > _MUCH

    @property
    def smallest_obstacle(self) -> int:
        """Return the side, in the frame's pixels, below which downscaling loses most obstacles."""
        fit = self.maps.layout.fit
        return round(
            free_space.SMALLEST_PIXELS * np.prod(np.divide(fit.source, fit.content)) ** 0.5
        )

    @property
    def blind_range(self) -> float | None:
        """Return the metres within which the camera cannot see the ground."""
        return self.ground.rays.blind_range if self.ground else None

    @cached_property
    def clear_road(self) -> Array | None:
        """Return the N x 3 ends of rays that, beyond the blind strip, cross only free road."""
        if self.ground is None or self.blind:
            return None
        if self.stale:
            return np.empty((0, 3))
        return read_only(self.ground.rays.ends(self._free_cells, self.ground.raytrace_min_range))

    @cached_property
    def obstacle_points(self) -> Array | None:
        """Return N x 3 points that cover the obstacles."""
        if self.obstacles is None:
            return None
        return read_only(np.vstack([np.empty((0, 3)), *(one.points() for one in self.obstacles)]))

    @cached_property
    def road_users(self) -> Array | None:
        """Return N x 3 points on people and vehicles."""
        if self.ground is None or self.blind:
            return None
        return self._known(read_only(road_user_points(self.maps, self.ground.projection)))
