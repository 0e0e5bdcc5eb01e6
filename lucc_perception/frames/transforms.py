"""A tree of coordinate frames over time, as TF messages describe it."""

import bisect
import math
from array import array
from collections import defaultdict
from typing import Any

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.frames.message_types import stamp_of
from lucc_perception.geometry.ground import Ground
from lucc_perception.geometry.rotations import quaternion_matrix

_STALE_NS = 10**9  # a moving link is unknown this far from its nearest message


class _Link:
    """A frame's poses in its parent: x, y, z and a quaternion."""

    def __init__(self) -> None:
        self.parent, self._moves = "", False
        self._stamps, self._poses = array("q"), array("d")

    def add(self, stamp_ns: int, pose: "array[float]", static: bool) -> None:
        if static:
            del self._stamps[:], self._poses[:]
        self._moves = bool(self._poses) and (self._moves or pose != self._poses[:7])
        place = bisect.bisect(self._stamps, stamp_ns)
        self._stamps.insert(place, stamp_ns)
        self._poses[7 * place : 7 * place] = pose

    def at(self, stamp_ns: int) -> Array | None:
        if not self._moves:
            return np.array(self._poses[:7])
        place = bisect.bisect(self._stamps, stamp_ns)
        sides = max(place - 1, 0), min(place, len(self._stamps) - 1)
        start, end = (self._stamps[side] for side in sides)
        if min(abs(stamp_ns - start), abs(end - stamp_ns)) > _STALE_NS:
            return None
        first, second = (np.array(self._poses[7 * side : 7 * side + 7]) for side in sides)
        if first[3:] @ second[3:] < 0:  # the same turn, the long way round
            second[3:] *= -1
        return first + (second - first) * ((stamp_ns - start) / (end - start) if end > start else 0)


class TransformTree:
    """Collects TF messages, and says how a camera stood over the ground at any time."""

    def __init__(self) -> None:
        self._links: defaultdict[str, _Link] = defaultdict(_Link)

    def add(self, message: Any, static: bool) -> None:
        """Take a `tf2_msgs/TFMessage`. As in tf2, a transform that is not valid is ignored."""
        for stamped in message.transforms:
            shift, turn = stamped.transform.translation, stamped.transform.rotation
            pose = array("d", (shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w))
            if math.isfinite(sum(pose)) and abs(math.hypot(*pose[3:]) - 1) < 0.1:
                link = self._links[stamped.child_frame_id.lstrip("/")]
                link.parent = stamped.header.frame_id.lstrip("/")
                link.add(stamp_of(stamped), pose, static)

    def _ancestors(self, frame: str) -> list[str]:
        chain = [frame.lstrip("/")]
        while chain[-1] in self._links and self._links[chain[-1]].parent not in chain:
            chain.append(self._links[chain[-1]].parent)
        return chain

    def connects(self, first: str, second: str) -> bool:
        """Tell whether a chain of links joins two frames."""
        return bool(set(self._ancestors(first)) & set(self._ancestors(second)))

    def _pose(self, chain: list[str], stamp_ns: int) -> tuple[Array, Array]:
        turn, shift = np.eye(3), np.zeros(3)
        for frame in chain:
            pose = self._links[frame].at(stamp_ns)
            if pose is None:
                raise LuccError(f"no TF for {frame} within a second of the frame's stamp")
            step = quaternion_matrix(*pose[3:])
            turn, shift = step @ turn, step @ shift + pose[:3]
        return turn, shift

    def ground(self, ground_frame: str, optical_frame: str, stamp_ns: int) -> Ground:
        """Return the plane z = 0 of `ground_frame` as a camera saw it, or raise why not."""
        camera, base = self._ancestors(optical_frame), self._ancestors(ground_frame)
        shared = next((frame for frame in camera if frame in base), None)
        if shared is None:
            raise LuccError(f"no TF from {ground_frame} to {optical_frame!r}")
        turn, shift = self._pose(camera[: camera.index(shared)], stamp_ns)
        base_turn, base_shift = self._pose(base[: base.index(shared)], stamp_ns)
        height = float(base_turn[:, 2] @ (shift - base_shift))
        return Ground.from_rotation(height, base_turn.T @ turn)
