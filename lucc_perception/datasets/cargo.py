"""Lost cargo, rendered in 3D with its shadow: boxes, planks, pallets, drums, tyres and lumps.

A body is a list of convex parts, each given by N x 3 points: across, up and away from the camera.
"""

import cv2
import numpy as np
from scipy.spatial import ConvexHull

from lucc_perception.arrays import Array
from lucc_perception.datasets.photometry import log_uniform, smooth_noise

_SIDE = 192  # of the canvas; the body's longest side takes half of it
_CUBE = np.array([(x, y, z) for x in (-0.5, 0.5) for y in (0, 1) for z in (-0.5, 0.5)])


def _circle(count: int) -> tuple[Array, Array]:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.cos(angles), np.sin(angles)


def _drum(radius: float, low: float, high: float, taper: float = 1.0) -> Array:
    x, z = _circle(14)
    rings = ((radius, low), (radius * taper, high))
    return np.vstack([np.column_stack([x * r, np.full(14, y), z * r]) for r, y in rings])


def _boxes(rng: np.random.Generator) -> list[Array]:
    size = rng.uniform(0.4, 1, 3)
    count = rng.choice([1, 1, 1, 2, 3])
    return [_CUBE * size + (rng.normal(0, 0.15), n * size[1], 0) for n in range(count)]


def _plank(rng: np.random.Generator) -> list[Array]:
    return [_CUBE * (1, log_uniform(rng, 0.04, 0.16), log_uniform(rng, 0.08, 0.8))]


def _pallet(rng: np.random.Generator) -> list[Array]:
    slats, filled = rng.integers(4, 8), rng.uniform(0.25, 0.85)
    beams = [_CUBE * (1, 0.09, 0.08) + (0, 0, z) for z in (-0.33, 0, 0.33)]
    slat = _CUBE * (filled / slats, 0.025, 0.75)
    return [*beams, *(slat + np.array([x, 0.09, 0]) for x in np.linspace(-0.45, 0.45, slats))]


def _upright(rng: np.random.Generator) -> list[Array]:
    """Return a drum, bucket, post or cone, in bands."""
    radius, taper = log_uniform(rng, 0.08, 0.45), float(rng.choice([1, 1, 1.08, 0.6]))
    return [_drum(radius * taper**n, n / 3, (n + 1) / 3, taper) for n in range(3)]


def _pipe(rng: np.random.Generator) -> list[Array]:
    return [_drum(log_uniform(rng, 0.03, 0.35), -0.5, 0.5)[:, [1, 0, 2]]]


def _tyre(rng: np.random.Generator) -> list[Array]:
    outer, inner = (_drum(radius, 0, 0.3) for radius in (0.5, rng.uniform(0.25, 0.35)))
    corners = [[n, (n + 1) % 14, n + 14, (n + 1) % 14 + 14] for n in range(14)]
    axes = [0, 1, 2] if rng.random() < 0.7 else [0, 2, 1]
    return [np.vstack([outer[some], inner[some]])[:, axes] for some in corners]


def _lumps(rng: np.random.Generator) -> list[Array]:
    """Return rocks, or a sack."""
    size, parts = np.array([0.5, rng.uniform(0.12, 0.45), 0.4]), []
    for _ in range(rng.integers(1, 4)):
        points = rng.normal(size=(rng.integers(10, 40), 3))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        parts.append(points * size * rng.uniform(0.5, 1) + rng.normal(0, (0.2, 0, 0.2)))
    return parts


_BODIES = (_boxes, _boxes, _plank, _pallet, _upright, _upright, _pipe, _tyre, _lumps, _lumps)


def _surface(rng: np.random.Generator, photo: Array, colour: Array) -> Array:
    span = int(min(photo.shape[:2]) * rng.uniform(0.1, 0.8)) + 1
    top, left = (rng.integers(extent - span + 1) for extent in photo.shape[:2])
    print_ = cv2.resize(photo[top : top + span, left : left + span], (_SIDE, _SIDE))
    grain = smooth_noise(rng, (_SIDE, _SIDE), tuple(rng.uniform(2, 20, 2))) * rng.uniform(0, 0.15)
    return np.asarray(
        (colour + (print_ - colour) * rng.uniform(0, 1) ** 2) * (1 + grain[..., None])
    )


def render_cargo(
    rng: np.random.Generator, photo: Array, elevation: float, ground_colour: Array
) -> Array:
    """Return H x W x (blue, green, red, cover, shade), seen from `elevation` radians above.

    `photo` gives its print. Every fourth body has nearly the colour of the ground.
    """
    body = _BODIES[rng.integers(len(_BODIES))]
    yaw = rng.uniform(0, np.pi)
    turn = np.array([[np.cos(yaw), 0, np.sin(yaw)], [0, 1, 0], [-np.sin(yaw), 0, np.cos(yaw)]])
    parts = [part @ turn for part in body(rng)]
    points = np.vstack(parts)
    parts = [(part - (0, points[:, 1].min(), 0)) / np.ptp(points, axis=0).max() for part in parts]
    sine, cosine = np.sin(elevation), np.cos(elevation)
    lens, eye = np.array([[1, 0], [0, -cosine], [0, -sine]]), np.array([0, sine, -cosine])
    sun = np.array([rng.normal(0, 0.5), 1, rng.normal(0, 0.5)])
    hardness = rng.uniform(0.1, 0.7)

    def pixels(corners: Array) -> Array:
        return np.asarray(
            cv2.convexHull(((corners @ lens + (1, 1.4)) * _SIDE / 2).astype(np.int32))
        )

    colour = log_uniform(rng, 25, 250) * np.exp(rng.normal(0, rng.choice([0.05, 0.5]), 3))
    if body is _tyre:
        colour = np.full(3, rng.uniform(15, 70))
    elif rng.random() < 0.25:
        colour = ground_colour * rng.uniform(0.9, 1.7)
    elif rng.random() < 0.3:
        colour = np.array([110, 160, 200]) * rng.uniform(0.5, 1.2)  # cardboard or wood
    light, shade = np.zeros((2, _SIDE, _SIDE), np.float32)
    for part in sorted(parts, key=lambda part: part.mean(0) @ eye):
        cv2.fillConvexPoly(shade, pixels(part - part[:, 1:2] * sun), (hardness,))
        hull, tone = ConvexHull(part), rng.uniform(0.85, 1.15)
        for corners, normal in zip(hull.simplices, hull.equations[:, :3], strict=True):
            if normal @ eye > 0:
                sunlit = max(normal @ sun / np.linalg.norm(sun), 0)
                lit = (1 - hardness) * (0.8 + 0.25 * normal[1]) + 1.3 * hardness * sunlit
                cv2.fillConvexPoly(light, pixels(part[corners]), (max(lit * tone, 0.05),))
    contact = np.zeros_like(shade)
    cv2.fillConvexPoly(contact, pixels(np.vstack(parts) * (1.05, 0, 1.05)), (0.5,))
    soft = cv2.GaussianBlur(np.maximum(shade, contact), (0, 0), 4.5 - 5 * hardness)
    surface = _surface(rng, photo, colour) * np.where(light > 0, light, 0.6)[..., None]
    return np.dstack([np.clip(surface, 0, 255), light > 0, soft]).astype(np.float32)
