"""Reading camera calibration files."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.geometry.camera import Camera
from lucc_perception.geometry.ground import Ground
from lucc_perception.geometry.lens import Lens

CALIBRATION_SUFFIXES = (".yaml", ".yml")
# Each writer's names for a field, in lower case.
_MATRIX = ("camera_matrix", "cameramatrix", "k", "mtx")
_DISTORTION = (
    *("distortion_coefficients", "distortion_coeffs", "dist_coeffs", "dist_coeff", "distcoeffs"),
    *("d", "dist"),
)
_SIZE = ("resolution", "cameraresolution", "image_size", "imagesize")
_MODELS = {"radtan": "plumb_bob", "pinhole": "plumb_bob", "none": "plumb_bob"}
_MODELS |= dict.fromkeys(("equi", "fisheye", "kannala_brandt"), "equidistant")


class CalibrationFile(NamedTuple):
    """A lens, and the ground if the file gives `camera_height` and `camera_pitch`."""

    lens: Lens
    ground: Ground | None


def _field(file: dict[str, Any], *names: str) -> Any:
    for name in names:
        if name in file:
            return file[name]
    raise LuccError(f"it has no {names[0]}")


def _numbers(file: dict[str, Any], *names: str, count: int | None = None) -> Array:
    """Read a number, a list, rows, or a matrix with `data`."""
    value = _field(file, *names)
    try:
        numbers = np.array(value["data"] if isinstance(value, dict) else value, float).ravel()
    except (KeyError, TypeError, ValueError) as error:
        raise LuccError(f"{names[0]} holds something that is not a number") from error
    if not np.isfinite(numbers).all() or count not in (None, len(numbers)):
        raise LuccError(f"{names[0]} needs {count or 'only'} finite number{'s' * (count != 1)}")
    return numbers


def _one_camera(file: Any, camera: str) -> dict[str, Any]:
    """Return the fields of the file, or of one camera in Kalibr's chain."""
    if not isinstance(file, dict):
        raise LuccError("it has no camera_matrix")
    chain = {key: one for key, one in file.items() if re.fullmatch(r"cam\d+", key)}
    if len(chain) > 1:
        fitting = {
            key: one
            for key, one in chain.items()
            if camera and camera in (key, *one.get("rostopic", "").split("/"))
        }
        if len(fitting) != 1:
            raise LuccError(f"it holds {', '.join(chain)}; keep only this camera's")
        chain = fitting
    return {key.lower(): value for one in (file, *chain.values()) for key, value in one.items()}


def _lens(file: dict[str, Any]) -> Lens:
    projection = file.get("camera_model", "pinhole").lower()
    if "intrinsics" in file:
        if projection != "pinhole":
            raise LuccError(f"cannot use the camera model {projection!r}, only 'pinhole'")
        fx, fy, cx, cy = _numbers(file, "intrinsics", count=4)
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    else:
        matrix = _numbers(file, *_MATRIX, count=9).reshape(3, 3)
    if file.keys() & _SIZE:
        width, height = _numbers(file, *_SIZE, count=2)
    else:
        (width,) = _numbers(file, "image_width", "width", count=1)
        (height,) = _numbers(file, "image_height", "height", count=1)
    # OpenCV's calibration sample writes a flag, and old versions of ROS's wrote `camera_model`.
    stated = "fisheye" if file.get("fisheye_model") in ("1", "true") else projection
    model = file.get("distortion_model", stated).lower()
    distortion = np.empty(0) if model == "none" else _numbers(file, *_DISTORTION)
    return Lens((int(width), int(height)), matrix, distortion, _MODELS.get(model, model))


def _ground(file: dict[str, Any]) -> Ground | None:
    if "camera_height" not in file and "camera_pitch" not in file:
        return None
    (height,) = _numbers(file, "camera_height", count=1)
    (pitch,) = _numbers(file, "camera_pitch", count=1)
    return Ground.from_pitch(float(height), float(pitch))


def read_calibration(path: Path, camera: str = "") -> CalibrationFile:
    """Read the YAML that ROS's `camera_calibration`, OpenCV's `FileStorage` or Kalibr writes.

    Of several cameras in a Kalibr file, `camera` (by default the file's stem) picks the one with
    that key, or with that name in its topic.
    """
    try:
        # OpenCV's first line, `%YAML:1.0`, is not YAML. The base loader reads past its tags.
        text = re.sub(rb"%YAML[: ]1\.\d", b"", path.read_bytes())
        documents = yaml.load_all(text, yaml.BaseLoader)
        file = _one_camera(next(documents, None), camera or path.stem)
        return CalibrationFile(_lens(file), _ground(file))
    except (yaml.YAMLError, AttributeError, OSError, LuccError) as error:
        raise LuccError(
            f"{path}: not a camera calibration: {' '.join(str(error).split())}"
        ) from error


def calibration_beside(video: Path, stream: int = 0) -> Path | None:
    """Find a video's `<stem>.yaml`, or `<stem>_2.yaml` for its second stream."""
    stem = f"{video.stem}_{stream + 1}" if stream else video.stem
    files = (video.with_name(stem + suffix) for suffix in CALIBRATION_SUFFIXES)
    return next((file for file in files if os.path.lexists(file)), None)


def camera_from_file(name: str, file: Path | None) -> Camera:
    """Return what a calibration file, if any, says of a camera, or why it cannot be used."""
    try:
        return Camera(name, *read_calibration(file)) if file else Camera(name)
    except LuccError as error:
        return Camera(name, problem=str(error))
