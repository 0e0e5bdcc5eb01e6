"""Reading vehicle data sets in the layouts in which they are distributed."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.datasets.vehicle_crops import UNKNOWN, VehicleCrop, no_keypoints
from lucc_perception.errors import LuccError
from lucc_perception.frames.images import list_images, read_image
from lucc_perception.geometry.resizing import size_of
from lucc_perception.networks.aaver.landmarks import KEYPOINTS, ORIENTATIONS

_VERI_NAME = re.compile(r"(\d+)_c(\d+)_.*")
_PAIR_NAME = re.compile(r"(.+_(\d+))_cam(\d+)(_.*)?")
_TURNTABLE_NAME = re.compile(r"([0-9a-f]{12})_(0[1-9]|1[0-6])")
TURNTABLE_STEPS = 16
_FIELDS = 2 * len(KEYPOINTS) + 2


@dataclass(frozen=True)
class CropFile:
    """A crop on disk, with what is known of it."""

    path: Path
    identity: int = UNKNOWN
    camera: int = UNKNOWN
    orientation: int = UNKNOWN
    pixels: Array = field(default_factory=lambda: np.full((len(KEYPOINTS), 2), -1.0))

    def read(self) -> VehicleCrop:
        """Load the image."""
        image = read_image(self.path)
        seen = np.column_stack([self.pixels / size_of(image), np.ones(len(KEYPOINTS))])
        keypoints = np.where((self.pixels >= 0).all(1, keepdims=True), seen, no_keypoints())
        return VehicleCrop(image, self.identity, self.camera, self.orientation, keypoints)


def _lines(path: Path) -> list[tuple[str, list[str]]]:
    """Return each line that is not blank as `file:line` and its words."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise LuccError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    lines = [
        (f"{path}:{n}", line.split()) for n, line in enumerate(text.split("\n"), 1) if line.strip()
    ]
    if not lines:
        raise LuccError(f"{path}: the file is empty")
    return lines


def read_keypoint_file(path: Path, root: Path | None = None) -> list[CropFile]:
    """Read lines of `path x1 y1 ... x20 y20 orientation`; paths start at `root` or the file."""
    crops = []
    for where, words in _lines(path):
        try:
            numbers = np.array(words[1 - _FIELDS :], float)
        except ValueError:
            numbers = np.array([])
        if len(words) < _FIELDS or len(numbers) != _FIELDS - 1 or not np.isfinite(numbers).all():
            raise LuccError(
                f"{where}: expected a path, 40 coordinates and an orientation, between spaces"
            )
        if numbers[-1] not in range(UNKNOWN, len(ORIENTATIONS)):
            raise LuccError(
                f"{where}: the orientation is {words[-1]}; use 0 to 7, or -1 for unknown"
            )
        name = Path(PureWindowsPath(" ".join(words[: 1 - _FIELDS])).as_posix())
        # VeRi's files start each path with the data set's own folder, which may have been renamed.
        folder = root or path.parent
        image = next(
            (p for p in (folder / name, folder.joinpath(*name.parts[1:])) if p.is_file()), None
        )
        if image is None:
            raise LuccError(f"{where}: there is no image {name} under {folder}")
        crops.append(
            CropFile(image, orientation=int(numbers[-1]), pixels=numbers[:-1].reshape(-1, 2))
        )
    return crops


def list_veri(root: Path, split: str) -> list[CropFile]:
    """List `train`, `query` or `test` of VeRi-776, with `keypoint_<split>.txt` if it is there."""
    annotations = root / f"keypoint_{split}.txt"
    labelled = (
        {c.path.name: c for c in read_keypoint_file(annotations)} if annotations.exists() else {}
    )
    crops = []
    for path in list_images(root / f"image_{split}"):
        if not (name := _VERI_NAME.fullmatch(path.stem)):
            raise LuccError(f"{path}: VeRi's names look like 0001_c001_00016450_0.jpg")
        crop = labelled.get(path.name, CropFile(path))
        crops.append(replace(crop, identity=int(name[1]), camera=int(name[2])))
    if not crops:
        raise LuccError(f"{root / f'image_{split}'}: holds no images")
    return crops


def list_vehicle_id(root: Path, name: str) -> list[CropFile]:
    """Read one list of VehicleID, such as `train_list` or `test_list_800`."""
    crops = []
    for where, words in _lines(root / "train_test_split" / f"{name}.txt"):
        if len(words) != 2 or not words[1].isdecimal():
            raise LuccError(f"{where}: expected an image name and an identity number")
        crops.append(CropFile(root / "image" / f"{words[0]}.jpg", int(words[1])))
    return crops


def list_pairs(root: Path, held_out: bool) -> list[CropFile]:
    """List crops named `<type>_<number>_cam<camera>[_anything]`.

    Cars, trucks and buses with an even number are the validation split.
    """
    crops, identities = [], dict[str, int]()
    for path in list_images(root):
        if not (name := _PAIR_NAME.fullmatch(path.stem)):
            raise LuccError(f"{path}: expected a name like car_0012_cam1.jpg")
        validates = path.name.startswith(("car_", "truck_", "bus_")) and int(name[2]) % 2 == 0
        if validates == held_out:
            crops.append(
                CropFile(path, identities.setdefault(name[1], len(identities)), int(name[3]))
            )
    if not crops:
        raise LuccError(f"{root}: no crops in the {'validation' if held_out else 'training'} split")
    return crops


def is_turntable(root: Path) -> bool:
    """Tell whether a folder holds photos named as Carvana's are."""
    return any(_TURNTABLE_NAME.fullmatch(path.stem) for path in list_images(root))


def list_turntable(root: Path) -> list[CropFile]:
    """List the validation photos `<id>_<step>`: those of the cars whose id starts with b to f.

    The camera is the step, from 0 at the front to 15.
    """
    crops, identities = [], dict[str, int]()
    for path in list_images(root):
        name = _TURNTABLE_NAME.fullmatch(path.stem)
        if name and name[1] >= "b":
            identity = identities.setdefault(name[1], len(identities))
            crops.append(CropFile(path, identity, int(name[2]) - 1))
    if not crops:
        raise LuccError(f"{root}: no cars whose id starts with b to f, which are those scored")
    return crops
