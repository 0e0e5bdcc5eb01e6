"""A street with traffic, watched by several calibrated cameras."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.datasets.rendering.camera import NEAR, Pinhole, placement, transform
from lucc_perception.datasets.rendering.meshes import box
from lucc_perception.datasets.rendering.renderer import Decal, Item, Light, Renderer
from lucc_perception.datasets.rendering.scenery import LANE_WIDTH, Scenery
from lucc_perception.datasets.rendering.vehicles import Vehicle, load_bodies
from lucc_perception.geometry.resizing import Size

OBSTACLE_TAG = 255
MAX_VEHICLES = 250
_SPEED, _CAMERA_SPACING = 9.0, 22.0
_DRAW_DISTANCE = 110
_DASH_LANE, _DASH_HEIGHT = -1.5 * LANE_WIDTH, 1.4
# Side of the road, height, direction along it, and distance to the point aimed at.
_MOUNTS = ((-1, 6.5, 1, 13), (1, 5.0, -1, 12), (1, 8.0, 1, 9), (-1, 4.5, -1, 7))


@dataclass(frozen=True)
class Drive:
    """A vehicle that keeps its lane and speed. Traffic drives on the right."""

    vehicle: Vehicle
    lane: float  # x
    start: float  # z at time 0

    def pose(self, seconds: float) -> tuple[Array, float]:
        """Return position and yaw."""
        position = np.array([self.lane, 0, self.start - np.sign(self.lane) * _SPEED * seconds])
        return position, 0 if self.lane < 0 else np.pi


@dataclass(frozen=True)
class Shot:
    """One frame with its truth."""

    image: Array
    vehicles: list[tuple[int, Array, float]]  # identity, box clipped to the frame, share in view
    obstacle: Array  # mask
    obstacle_ahead: float  # metres along the road from the camera to its near face


class Street:
    """With `dash`, camera 0 rides in the kerb lane and brakes for a box that lies there."""

    def __init__(
        self, bodies: Path, seed: int, cameras: int, vehicles: int, dash: bool, size: Size
    ) -> None:
        rng = np.random.default_rng([seed, 77])
        self._renderer, self._size, self._dash = Renderer(), size, dash
        self._light = Light.random(rng)
        poles = cameras - dash
        self._poles = [
            self._pole(rng, number, (number - (poles - 1) / 2) * _CAMERA_SPACING)
            for number in range(poles)
        ]
        # No two cameras agree on exposure and white balance.
        self._gains = np.exp(rng.normal(0, 0.08, (cameras, 1)) + rng.normal(0, 0.025, (cameras, 3)))
        half = poles * _CAMERA_SPACING / 2 + 8
        self._drives = _traffic(rng, bodies, vehicles, half, dash)
        farthest = max(np.sign(drive.lane) * drive.start for drive in self._drives)
        self.seconds = float((farthest + half) / _SPEED)
        self._obstacle_z = half - 6
        self._props = _roadside(rng, half) + (_cargo(self._obstacle_z) if dash else [])
        self._ground = _ground(Scenery(rng))

    def _pole(self, rng: np.random.Generator, number: int, z: float) -> Pinhole:
        side, height, along, reach = _MOUNTS[number % len(_MOUNTS)]
        target = np.array([side * 1.5, 0, z])
        position = np.array([side * (2 * LANE_WIDTH + 3), height, z - along * reach]) + rng.normal(
            0, 0.3, 3
        )
        return Pinhole.looking_at(position, target, 0.9 * self._size[0], self._size)

    def camera(self, number: int, seconds: float) -> Pinhole:
        """Return where a camera is at a time."""
        if not self._dash or number:
            return self._poles[number - self._dash]
        left = max(1 - seconds / self.seconds, 0)
        position = np.array(
            [_DASH_LANE, _DASH_HEIGHT, self._obstacle_z - 7 - 5 * self.seconds * left**1.4]
        )
        return Pinhole.looking_at(
            position, position + np.array([0, -0.05, 1]), 0.85 * self._size[0], self._size
        )

    def shoot(self, number: int, seconds: float) -> Shot:
        """Render a camera's frame."""
        camera = self.camera(number, seconds)
        items = self._ground + [
            item for item in self._props if _may_show(camera, item.matrix[:3, 3], 14)
        ]
        boxes = {}
        for identity, drive in enumerate(self._drives, 1):
            position, yaw = drive.pose(seconds)
            if _may_show(camera, position, 8):
                items += drive.vehicle.items(position, yaw, self._light, identity)
                pixels, depths = camera.project(
                    transform(drive.vehicle.matrix(position, yaw), drive.vehicle.outline())
                )
                if (depths > NEAR).sum() > 2:
                    boxes[identity] = pixels[depths > NEAR].astype(np.float32)
        fine = camera.cropped(
            np.zeros(2), np.array(self._size), (self._size[0] * 3 // 2, self._size[1] * 3 // 2)
        )
        rendering = self._renderer.render(fine, items, self._light)
        tags: Array = cv2.resize(rendering.tags, self._size, interpolation=cv2.INTER_NEAREST_EXACT)
        image = cv2.resize(rendering.image, self._size, interpolation=cv2.INTER_AREA)
        seen = np.bincount(tags.ravel(), minlength=256)
        vehicles = [
            (
                identity,
                np.concatenate([pixels.min(0), pixels.max(0)]).clip(0, self._size * 2),
                min(seen[identity] / cv2.contourArea(cv2.convexHull(pixels)) / 0.9, 1),
            )
            for identity, pixels in boxes.items()
            if seen[identity]
        ]
        image = cv2.transform(image, np.diag(self._gains[number]))
        return Shot(image, vehicles, tags == OBSTACLE_TAG, self._obstacle_z - camera.position[2])


def _may_show(camera: Pinhole, position: Array, radius: float) -> bool:
    across, _, depth = camera.rotation @ (position - camera.position)
    reach = max(depth, 0) * camera.centre[0] / camera.focal[0] + radius
    return bool(-radius < depth < _DRAW_DISTANCE and abs(across) < reach)


def _traffic(
    rng: np.random.Generator, folder: Path, count: int, half: float, dash: bool
) -> list[Drive]:
    """Queue vehicles up at both ends. The sample is short, so there they start in view."""
    bodies, drives = load_bodies(folder), []
    reached = dict.fromkeys((-1, 1), 0.25 * half if dash else half)
    for number in range(count):
        vehicle, side = Vehicle.random(rng, bodies), (-1, 1)[number % 2]
        length = np.ptp(vehicle.body.hull[:, 2]) * vehicle.proportions[2]
        lane = 0.5 if dash and side < 0 else rng.choice([0.5, 1.5])
        drives.append(
            Drive(
                vehicle,
                side * lane * LANE_WIDTH + rng.normal(0, 0.12),
                side * (reached[side] + length / 2),
            )
        )
        reached[side] += length + rng.uniform(4, 10)
    return drives


def _ground(scenery: Scenery) -> list[Item]:
    pavements = [
        Item(scenery.pavement, placement((side * (2 * LANE_WIDTH + 1.5), 0, 0), 0, (3, 0.12, 600)))
        for side in (-1, 1)
    ]
    return pavements + scenery.ground(4, 600)


def _roadside(rng: np.random.Generator, half: float) -> list[Item]:
    scenery, items = Scenery(rng), []
    for side in (-1, 1):
        for z in np.arange(-half - 60, half + 130, 14):
            items.append(scenery.house(rng, np.array([side * rng.uniform(21, 24), 0, z])))
    return items


def _cargo(z: float) -> list[Item]:
    """Return a taped cardboard box whose near face is at `z`."""
    tape = Decal((0, 0.5, 0), (0.07, 1, 1), (0.85, 0.8, 0.65))
    label = Decal((0.28, 0.55, -0.5), (0.14, 0.18, 0.1), (0.95, 0.95, 0.95), lettering=0.03)
    matrix = placement((_DASH_LANE + 0.2, 0, z + 0.3), 0, (0.9, 0.65, 0.6))
    return [Item(box(), matrix, (0.78, 0.5, 0.24), decals=(tape, label), tag=OBSTACLE_TAG)]
