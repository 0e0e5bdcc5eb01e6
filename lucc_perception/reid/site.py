"""The site file: when each camera's video starts, where the camera is, and travel times."""

import logging
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from lucc_perception.errors import LuccError
from lucc_perception.frames.calibration_files import read_calibration
from lucc_perception.frames.timebase import is_clock_time
from lucc_perception.geometry.lens import Lens
from lucc_perception.geometry.pose import Pose

logger = logging.getLogger(__name__)

_MOST_UPWARDS = 10  # degrees
_YEARS = range(1970, 2200)  # a stamp must fit 64 bits of nanoseconds


@dataclass(frozen=True)
class SiteCamera:
    """What the file says of one camera."""

    start_ns: int | None = None
    pose: Pose | None = None
    lens: Lens | None = None  # in place of the one that comes with the frames


@dataclass(frozen=True)
class Site:
    """Every part is optional.

    Args:
        cameras: By name.
        travel_times: The least and the most seconds from leaving one camera to entering another.
        max_speed: In m/s. Too low, and fast vehicles get a second identity.
        frame: The TF frame in which a node looks up the poses that `cameras` lacks.

    """

    cameras: Mapping[str, SiteCamera] = field(default_factory=dict)
    travel_times: Mapping[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    max_speed: float = 50.0
    frame: str = "map"

    @property
    def names(self) -> set[str]:
        """Return every camera that it mentions."""
        return {*self.cameras, *(name for pair in self.travel_times for name in pair)}

    def start_ns(self, camera: str) -> int:
        """Return when a camera's video starts: if not given, at 0, or at the first clock time."""
        if (start_ns := self.cameras.get(camera, SiteCamera()).start_ns) is not None:
            return start_ns
        starts = (one.start_ns or 0 for one in self.cameras.values())
        return min(filter(is_clock_time, starts), default=0)

    def renamed(self, names: Mapping[str, str]) -> "Site":
        """Follow `names`, which maps what a user may call a camera to its name in the frames.

        The start of a topic will do too, if only one camera has it: `gate` for `/gate/image_raw`.
        """

        def rename(name: str) -> str:
            start = f"/{name.strip('/')}/"
            fitting = {
                one for alias, one in names.items() if f"/{alias.strip('/')}/".startswith(start)
            }
            return names.get(name) or (fitting.pop() if len(fitting) == 1 else name)

        return replace(
            self,
            cameras={rename(name): camera for name, camera in self.cameras.items()},
            travel_times={(rename(a), rename(b)): x for (a, b), x in self.travel_times.items()},
        )


class _Loader(yaml.BaseLoader):
    """Leaves every value as text, so that a camera may be called `01` or `no`."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if len(mapping := super().construct_mapping(node, deep)) < len(keys):
            raise LuccError(f"{max(keys, key=keys.count)} is given twice")
        return mapping


def _fields(value: Any, where: str, known: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(value or {}, dict):
        raise LuccError(f"{where} must be a mapping of names to values")
    for key in value if value and known else ():
        if key not in known:
            raise LuccError(f"{where} has no field {key!r}; use {', '.join(known)}")
    return value or {}


def _number(value: Any, where: str, least: float = -4e9) -> float:
    try:
        if least <= float(value) <= 4e9:
            return float(value)
    except (TypeError, ValueError):
        pass
    bound = f" of {least:g} or more" if least >= 0 else ""
    raise LuccError(
        f"{where} is {'missing' if value is None else repr(value)}; give a number{bound}"
    )


def _start_ns(text: Any, where: str) -> int:
    if re.fullmatch(r"20\d\d[01]\d[0-3]\d", str(text)):
        raise LuccError(
            f"{where} is {text}; write a date as 2026-03-01 08:00:00, or seconds as {text}.0"
        )
    if ":" not in str(text):
        return round(_number(text, where, 0) * 1e9)
    try:
        moment = datetime.fromisoformat(str(text).replace("Z", "+00:00"))
    except ValueError as error:
        raise LuccError(f"{where} is {text!r}; give seconds, or 2026-03-01 08:00:00") from error
    if moment.year not in _YEARS:
        raise LuccError(f"{where} is {text!r}; the year must be {_YEARS[0]} to {_YEARS[-1]}")
    return round(moment.timestamp() * 1e6) * 1000


def _camera(name: str, value: Any, folder: Path) -> SiteCamera:
    given, pose = _fields(value, name, ("start", "calibration", "pose")), None
    if "pose" in given:
        axes = ("x", "y", "z", "yaw", "pitch", "roll")
        values = {"roll": 0} | _fields(given["pose"], f"{name}.pose", axes)
        numbers = [_number(values.get(axis), f"{name}.pose.{axis}") for axis in axes]
        _number(numbers[2], f"{name}.pose.z", least=0.1)
        if numbers[4] <= -_MOST_UPWARDS:
            raise LuccError(
                f"{name}.pose.pitch is {numbers[4]:g}; a camera that looks down has a positive one"
            )
        pose = Pose.from_angles(np.array(numbers[:3]), *numbers[3:])
    file = (
        folder / Path(str(given["calibration"])).expanduser() if given.get("calibration") else None
    )
    return SiteCamera(
        _start_ns(given["start"], f"{name}.start") if "start" in given else None,
        pose,
        read_calibration(file, name).lens if file else None,
    )


def _travel_time(value: Any) -> tuple[tuple[str, str], tuple[float, float]]:
    link = _fields(value, "each of travel_times", ("from", "to", "min", "max"))
    if not {"from", "to"} <= link.keys():
        raise LuccError("each of travel_times needs from and to")
    where = f"the travel time from {link['from']} to {link['to']}"
    least = _number(link.get("min", 0), f"min of {where}", 0)
    most = _number(link["max"], f"max of {where}", least) if "max" in link else math.inf
    return (str(link["from"]), str(link["to"])), (least, most)


def _travel_times(links: Any) -> dict[tuple[str, str], tuple[float, float]]:
    if not isinstance(links or [], list):
        raise LuccError("travel_times must be a list; begin each with a dash")
    times: dict[tuple[str, str], tuple[float, float]] = {}
    for pair, seconds in map(_travel_time, links or []):
        if times.setdefault(pair, seconds) != seconds:
            raise LuccError(f"the travel time from {pair[0]} to {pair[1]} is given twice")
    return times


def read_site(path: Path) -> Site:
    """Read a site file, or name what is wrong with it."""
    try:
        known = ("cameras", "travel_times", "max_speed", "frame")
        file = _fields(yaml.load(path.read_bytes(), _Loader), "the site", known)
        if not any(file.values()):
            logger.warning("%s is empty: it gives no camera and no travel time", path)
        given = _fields(file.get("cameras"), "cameras")
        cameras = {name: _camera(name, value, path.parent) for name, value in given.items()}
        if len({is_clock_time(x.start_ns) for x in cameras.values() if x.start_ns is not None}) > 1:
            raise LuccError("give every start in seconds, or every start as a date and time")
        return Site(
            cameras,
            _travel_times(file.get("travel_times")),
            _number(file.get("max_speed", Site.max_speed), "max_speed", least=0.1),
            str(file.get("frame", Site.frame)),
        )
    except (yaml.YAMLError, OSError, LuccError) as error:
        raise LuccError(f"{path}: {' '.join(str(error).split())}") from error
