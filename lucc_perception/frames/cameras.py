"""What the settings say of each camera."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lucc_perception.errors import LuccError
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.mask_files import read_ignore_mask
from lucc_perception.frames.topics import flat_name
from lucc_perception.geometry.camera import Camera
from lucc_perception.geometry.ground import Ground
from lucc_perception.settings import Settings, setting

_ROTATIONS = {str(degrees): degrees % 360 for degrees in range(-270, 360, 90)}


@dataclass(frozen=True)
class CameraSettings(Settings):
    """Each list holds `CAMERA=VALUE`, a value for every camera in order, or one for all."""

    camera_heights: tuple[str, ...] = setting(
        (), "Each camera's metres above the ground; empty to use TF or the calibration file."
    )
    camera_pitches: tuple[str, ...] = setting((), "Each camera's degrees below the horizon.")
    camera_rotations: tuple[str, ...] = setting(
        (),
        "Degrees clockwise (0, 90, 180 or 270) that turn each camera's picture upright; "
        "empty to use TF.",
    )
    ground_frame: str = setting("base_footprint", "The TF frame in which the ground is z = 0.")
    max_range: float = setting(
        30.0,
        "Metres beyond which nothing is placed. Errors grow with the square of the range.",
        limits=(1.0, 300.0),
        live=True,
    )


def _spelling(name: str) -> str:
    """Make the ways to write one camera equal."""
    return flat_name(name.strip().rstrip("/"))


class Cameras:
    """Lays the settings over what each frame knows of its own camera.

    Args:
        settings: The heights, pitches and rotations.
        names: What a user may call each camera -> its `Frame.camera`, in the cameras' order.
            Without them, a setting may name any camera.
        ignore_masks: Files, as a list like those of the settings.
        some: These are only some of the cameras that the settings speak of.

    Attributes:
        absent: With `some`, what the settings call the others.

    """

    def __init__(
        self,
        settings: CameraSettings,
        names: Mapping[str, str] | None = None,
        ignore_masks: Sequence[str] = (),
        some: bool = False,
    ) -> None:
        self._some, self.absent = some, set[str]()
        self._exact = names
        self._loose = {_spelling(alias): name for alias, name in (names or {}).items()}
        self.names = list(dict.fromkeys((names or {}).values()))
        self._given: dict[str | None, dict[str, Any]] = defaultdict(dict)  # None: all the others
        heights = self._by_camera("camera_heights", settings.camera_heights)
        pitches = self._by_camera("camera_pitches", settings.camera_pitches)
        for name in heights | pitches:
            if name is None and self.names and {*self.names} <= {*heights, *pitches}:
                continue  # no camera is left over for it
            pose = (values.get(name, values.get(None, "")) for values in (heights, pitches))
            self._given[name]["ground"] = _ground(*pose)
        for name, text in self._by_camera("camera_rotations", settings.camera_rotations).items():
            if (degrees := _ROTATIONS.get(text.removesuffix(".0"))) is None:
                raise LuccError(f"camera_rotations has {text!r}; use 0, 90, 180 or 270")
            self._given[name]["rotation"] = degrees
        for name, file in self._by_camera("ignore_masks", ignore_masks).items():
            self._given[name]["ignore_mask"] = read_ignore_mask(Path(file).expanduser())

    def _by_camera(self, parameter: str, entries: Sequence[str]) -> dict[str | None, str]:
        # A file's own name may hold an equals sign.
        bare = [x for x in entries if "=" not in x or Path(x).expanduser().exists()]
        if len(bare) > 1 and not len(bare) == len(entries) == len(self.names):
            each = f" for {len(self.names)} cameras; give one for each," if self.names else "; give"
            raise LuccError(
                f"{parameter} has {len(entries)} values{each} one for all, or write CAMERA=VALUE"
            )
        values = dict(zip(self.names if len(bare) > 1 else [None], bare, strict=False))
        for alias, _, value in (x.partition("=") for x in entries if x not in bare):
            if (name := self._find(alias.strip())) is None:
                if self._some:
                    self.absent.add(alias.strip())
                    continue
                known = ", ".join(self.names) or "none"
                raise LuccError(f"{parameter}: no camera {alias.strip()}; there are: {known}")
            if name in values:
                raise LuccError(f"{parameter}: two values for {name}")
            values[name] = value
        return {name: value.strip() for name, value in values.items()}

    def _find(self, alias: str) -> str | None:
        if self._exact is None:
            return alias
        return self._exact.get(alias) or self._loose.get(_spelling(alias))

    def named(self, name: str, view: Camera | None = None) -> Camera:
        """Return a camera as the settings have it, over what else is known of it."""
        given = self._given.get(None, {}) | self._given.get(name, {})
        return replace(view or Camera(), name=name, **given)

    def of(self, frame: Frame) -> Camera:
        """Return a frame's camera."""
        return self.named(frame.camera, frame.view)


def _ground(height: str, pitch: str) -> Ground:
    try:
        return Ground.from_pitch(float(height), float(pitch))
    except ValueError as error:
        raise LuccError(
            f"camera_heights and camera_pitches give a camera {height!r} and {pitch!r}; "
            "it needs both, as numbers"
        ) from error
    except LuccError as error:
        raise LuccError(f"camera_heights and camera_pitches: {error}") from error
