"""Vehicle identities: a body with its own proportions, paint, trim, stickers and load."""

import colorsys
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.datasets.rendering.camera import placement, transform
from lucc_perception.datasets.rendering.meshes import Mesh, box, read_glb, sheet
from lucc_perception.datasets.rendering.renderer import Decal, Item, Light
from lucc_perception.errors import LuccError

HELD_OUT_BODIES = ("comrade_wagon", "comrade_compact", "gazebo_pickup", "metadrive_130")
_BOX, _SHADOW = box(), sheet(np.zeros((1, 1, 3), np.uint8))
_ROOF, _FRONT_LOGO, _FRONT_PLATE, _MIRROR, _REAR_LOGO, _REAR_PLATE = slice(12, 16), 8, 9, 10, 18, 19
_PLATE_COLOURS = ((0.9, 0.9, 0.9), (0.9, 0.9, 0.9), (0.1, 0.2, 0.7), (0.9, 0.75, 0.15))


@dataclass(frozen=True, eq=False)
class Body:
    """A 3D model and its entry in bodies.json."""

    path: Path
    kind: str
    share: float  # how often it is drawn, against the others
    scale: float
    paint: Array
    keypoints: Array
    windows: Array | None = None  # centre and half size, where the texture paints them over

    @cached_property
    def mesh(self) -> Mesh:
        """Read the file."""
        return read_glb(self.path)

    @cached_property
    def hull(self) -> Array:
        """Return the vertices that lie farthest out, which is enough to bound any view."""
        points = np.vstack([part.vertices[:, :3] for part in self.mesh])
        directions = np.vstack(
            [np.eye(3), -np.eye(3), np.random.default_rng(0).normal(size=(150, 3))]
        )
        return np.asarray(points[np.unique((directions @ points.T).argmax(1))])


def load_bodies(folder: Path, held_out: bool | None = None) -> list[Body]:
    """Return the labelled bodies in a folder: the held-out ones, the others, or all."""
    labels = json.loads(Path(__file__).with_name("bodies.json").read_bytes())["bodies"]
    for entry in labels.values():
        entry.update({key: np.array(x) for key, x in entry.items() if isinstance(x, list)})
    bodies = [
        Body(folder / f"{name}.glb", **entry)
        for name, entry in labels.items()
        if (folder / f"{name}.glb").is_file() and held_out in (None, name in HELD_OUT_BODIES)
    ]
    if not bodies:
        raise LuccError(f"{folder}: holds none of the vehicle bodies that docs/training.md lists")
    return bodies


def _paint(rng: np.random.Generator, plain_share: float = 0.55) -> Array:
    """Draw a colour. Most real vehicles are white, silver, grey or black."""
    if rng.random() < plain_share:
        grey = rng.choice([0.92, 0.92, 0.68, 0.4, 0.1, 0.1]) * rng.uniform(0.85, 1.05)
        return np.asarray(grey * (1 + rng.normal(0, 0.025, 3)))
    hue = (rng.choice([0, 0, 0.6, 0.6, 0.13, 0.4, rng.random()]) + rng.normal(0, 0.025)) % 1
    return np.array(colorsys.hsv_to_rgb(hue, rng.uniform(0.3, 0.95), rng.uniform(0.25, 0.9)))


@dataclass(frozen=True)
class Vehicle:
    """One identity. Decals and loads are in the body's own frame."""

    body: Body
    proportions: Array
    paint: Array
    gloss: float
    decals: tuple[Decal, ...] = ()
    loads: tuple[Item, ...] = ()

    @staticmethod
    def random(rng: np.random.Generator, bodies: list[Body]) -> "Vehicle":
        """Draw an identity."""
        shares = np.array([body.share for body in bodies])
        body = bodies[rng.choice(len(bodies), p=shares / shares.sum())]
        proportions = body.scale * np.exp(rng.normal(0, (0.035, 0.07, 0.05)))
        if body.kind in ("truck", "bus"):
            proportions[2] *= rng.uniform(0.7, 1.05)
        return Vehicle(body, proportions, _paint(rng), rng.uniform(0.4, 1)).twin(rng)

    def twin(self, rng: np.random.Generator) -> "Vehicle":
        """Return the same make in the same paint, with other plates, trim, stickers and load."""
        decals = (*_trim(rng, self.body), *_stickers(rng, self.body), *_badges(rng, self.body))
        return replace(self, decals=decals, loads=_loads(rng, self.body))

    def matrix(self, position: Array, yaw: float) -> Array:
        """Return body frame to world."""
        return placement(position, yaw, self.proportions)

    def outline(self) -> Array:
        """Return body-frame points whose projection bounds the vehicle with its load."""
        corners = _BOX[0].vertices[:, :3]
        return np.vstack(
            [self.body.hull, *(transform(load.matrix, corners) for load in self.loads)]
        )

    def items(self, position: Array, yaw: float, light: Light, tag: int = 0) -> list[Item]:
        """Return what to draw: body, load and shadow."""
        matrix, body = self.matrix(position, yaw), self.body
        size = np.ptp(body.hull, axis=0) * self.proportions
        cast = -light.sun * (1, 0, 1) / light.sun[1] * size[1] * 0.3
        return [
            Item(body.mesh, matrix, self.paint, body.paint, self.gloss, self.decals, tag),
            *(replace(load, matrix=matrix @ load.matrix, tag=tag) for load in self.loads),
            Item(
                _SHADOW, placement(position + np.array([0, 0.04, 0]), yaw, size * 1.1), shadow=0.8
            ),
            Item(
                _SHADOW,
                placement(position + cast + (0, 0.06, 0), yaw, size * 1.15),
                shadow=0.05 + 0.8 * float(light.sunlight.mean()),
            ),
        ]


def _trim(rng: np.random.Generator, body: Body) -> list[Decal]:
    roof, belt, axle = (
        body.keypoints[_ROOF, 1].min(),
        body.keypoints[_MIRROR, 1],
        body.keypoints[0, 1],
    )
    bands = [
        (0.1, roof + 0.45, 0.5, _paint(rng, 0.9)),
        (0.3, 0.0, axle * rng.uniform(1.1, 1.7), _paint(rng, 1.0) * 0.5),
        (0.15, rng.uniform(axle * 1.5, belt), rng.uniform(0.03, 0.15), _paint(rng, 0.3)),
    ]
    decals = [
        Decal((0, height, 0), (9, half, 9), colour, paint_only=True)
        for share, height, half, colour in bands
        if rng.random() < share
    ]
    if body.kind == "car" and rng.random() < 0.3:
        sunroof = body.keypoints[12] * (0, 1, 1) - (0, 0, 0.45)
        decals.append(Decal(sunroof, (0.38, 0.2, 0.22), (0.05, 0.06, 0.07)))
    if body.windows is not None:
        decals.append(Decal(body.windows[0], body.windows[1], (0.06, 0.07, 0.08)))
    return decals


def _stickers(rng: np.random.Generator, body: Body) -> list[Decal]:
    decals = []
    large = body.kind != "car"
    for _ in range(min(rng.poisson(1.2 if large else 0.6), 2)):
        size = rng.uniform(0.08, (0.7, 0.3) if large else (0.35, 0.13))
        if rng.random() < 0.5:  # on both sides
            height = body.keypoints[_MIRROR, 1] * rng.uniform(0.6, 0.85)
            centre = np.array([0, height, rng.uniform(-0.5, 0.3) * body.hull[:, 2].max()])
            half = (3.0, size[1], size[0])
        else:
            centre = body.keypoints[rng.choice([_FRONT_LOGO, _REAR_LOGO])] + (
                rng.uniform(-0.4, 0.4),
                0.2,
                0,
            )
            half = (size[0] * 0.7, size[1] * 0.7, 0.6)
        paint, ink = _paint(rng, 0.25), float(rng.choice([0.05, 0.95]))
        decals.append(Decal(centre, half, paint, False, size[1] / 5, ink))
    return decals


def _badges(rng: np.random.Generator, body: Body) -> list[Decal]:
    colour = np.array(_PLATE_COLOURS[rng.integers(len(_PLATE_COLOURS))]) * rng.uniform(0.9, 1)
    half = np.array([(0.24, 0.06, 0.3), (0.17, 0.085, 0.3)][rng.integers(2)]) / body.scale
    ink = 0.9 if colour.mean() < 0.5 else 0.05
    points = body.keypoints
    return [
        *(
            Decal(points[k], (0.05, 0.035, 0.15), (0.8, 0.8, 0.82))
            for k in (_FRONT_LOGO, _REAR_LOGO)
        ),
        *(Decal(points[k], half, colour, False, 0.02, ink) for k in (_FRONT_PLATE, _REAR_PLATE)),
    ]


def _loads(rng: np.random.Generator, body: Body) -> tuple[Item, ...]:
    roof, back = body.keypoints[_ROOF], body.hull[:, 2].min()
    if body.kind in ("pickup", "truck") and rng.random() < 0.5 and roof[2, 2] - back > 1:
        # A cargo box behind the cab, which leaves the lamps and plate below it in view.
        floor = body.keypoints[16, 1] + 0.25
        height = max(roof[2, 1], body.hull[:, 1].max()) * rng.uniform(1.02, 1.25) - floor
        size = np.array([2.02 * body.hull[:, 0].max(), height, roof[2, 2] - back - 0.05])
        lettering = Decal((0, 0.6, 0), (1, 0.15, 0.3), _paint(rng, 0.5), False, 0.03, rng.random())
        door_gap = Decal((0, 0.5, -0.5), (0.012, 0.5, 0.05), (0.15, 0.15, 0.15))
        matrix = placement((0, floor, back + size[2] / 2 - 0.03), 0, size)
        return (Item(_BOX, matrix, _paint(rng, 0.4), gloss=0.1, decals=(lettering, door_gap)),)
    if rng.random() < 0.18:
        size = rng.uniform((0.3, 0.1, 0.15), (0.8, 0.3, 0.7 * np.ptp(roof[:, 2]) + 0.15))
        return (
            Item(
                _BOX,
                placement(roof.mean(0) + np.array([0, 0.03, 0]), 0, size),
                _paint(rng),
                gloss=0.3,
            ),
        )
    return ()
