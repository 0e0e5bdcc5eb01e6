"""From one camera's maps to finished results: all that depends on its earlier frames."""

import pickle
from dataclasses import replace

import numpy as np

from lucc_perception.anomaly.confirmation import Confirmer, Followed, weak_regions
from lucc_perception.anomaly.footing import Foot, Footing
from lucc_perception.anomaly.free_space import (
    check_road_is_on_the_ground,
    least_cells_a_metre,
    surely_near_cells,
)
from lucc_perception.anomaly.maps import AnomalyMaps
from lucc_perception.anomaly.obstacles import Placer
from lucc_perception.anomaly.result import AnomalyResult, Confirmed, GroundView
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.frames.clock import FrameClock
from lucc_perception.frames.frame import Frame
from lucc_perception.geometry.camera import Camera
from lucc_perception.geometry.ground_rays import GroundRays


class Interpreter:
    """Confirms, places and supervises for one camera. Feed it every frame, in order."""

    def __init__(self) -> None:
        self._clock = FrameClock()
        self._confirmer, self._placer = Confirmer(), Placer()
        self._on_road: set[int] = set()
        self._rays: tuple[bytes, GroundRays] | None = None

    def interpret(
        self,
        frame: Frame,
        maps: AnomalyMaps,
        settings: AnomalySettings,
        blind: str | None = None,
        frozen: bool = False,
        stale: bool = False,
    ) -> AnomalyResult:
        """Return a frame's result. The regions of a photo, which has no stamp, count at once."""
        try:
            ground, no_geometry = self._ground(frame.view, maps, settings), None
        except LuccError as error:
            ground, no_geometry = None, str(error)
        if blind:  # it tells nothing of what is followed, and an empty list would mean a clear road
            return AnomalyResult(maps, None, None, blind, False, stale, no_geometry)
        self._clock.tick(frame.stamp_ns or 0)
        frames = 1 if frame.stamp_ns is None else settings.confirm_frames
        followed = self._confirmer.update(maps.regions, self._clock, frames, weak_regions(maps))
        feet = self._feet([one for one in followed if one.confirmed], maps)
        return AnomalyResult(
            maps,
            tuple(
                Confirmed(one.number, one.region, foot.on_road, one.missed) for one, foot in feet
            ),
            self._placer.place(feet, maps, ground.projection, settings.pitch_error)
            if ground
            else None,
            frozen=frozen,
            stale=stale,
            no_geometry=no_geometry,
            expected=tuple(one.region for one in followed if one.missed),
            ground=ground,
            near=ground.rays.resolved if ground else self._near_without_geometry(frame.view, maps),
        )

    def _near_without_geometry(self, camera: Camera, maps: AnomalyMaps) -> Array | None:
        """A calibration that fails must never free more road than one that works."""
        if self._rays is not None:  # it has worked, perhaps from higher than any vehicle
            return np.zeros(maps.grid[::-1], bool)
        return surely_near_cells(maps) if camera.lens or camera.ground else None

    def _feet(self, confirmed: list[Followed], maps: AnomalyMaps) -> list[tuple[Followed, Foot]]:
        """A held region keeps what it stood on, since this frame does not show it."""
        if not confirmed:
            return []
        footing, feet = Footing(maps), []
        for one in confirmed:
            foot = footing.of(one.region.box)
            if one.missed:
                foot = replace(foot, on_road=one.number in self._on_road)
            feet.append((one, foot))
        self._on_road = {one.number for one, foot in feet if foot.on_road}
        return feet

    def _ground(self, camera: Camera, maps: AnomalyMaps, settings: AnomalySettings) -> GroundView:
        projection = camera.projection(maps.layout.source, settings.max_range)
        # Lens and pose come anew with every frame, and seldom differ.
        key = pickle.dumps((projection, maps.grid))
        if self._rays is None or self._rays[0] != key:
            rays = GroundRays(projection, maps.grid, least_cells_a_metre(maps), maps.ignored_cells)
            self._rays = key, rays
        check_road_is_on_the_ground(maps, self._rays[1].on_ground)
        return GroundView(projection, self._rays[1], settings.raytrace_min_range)
