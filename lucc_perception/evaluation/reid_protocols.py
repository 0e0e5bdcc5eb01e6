"""Which crops are queries and which are the gallery, for each data set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lucc_perception.arrays import Array
from lucc_perception.datasets.vehicle_crops import VehicleCrop
from lucc_perception.datasets.vehicle_sets import (
    TURNTABLE_STEPS,
    CropFile,
    is_turntable,
    list_pairs,
    list_turntable,
    list_vehicle_id,
    list_veri,
)
from lucc_perception.errors import LuccError

DRAWS = 10
ANGLES = ((0, 30), (30, 90), (90, 150), (150, 180))
_MASK_MARGIN = 0.05

Trial = tuple[Array, Array]  # the numbers of the query crops and of the gallery crops


@dataclass(frozen=True)
class Benchmark:
    """Crops by number, and named groups of trials; each group gives one pooled result."""

    count: int
    crop: Callable[[int], VehicleCrop]
    trials: dict[str, list[Trial]]
    azimuths: Array | None = None  # where known, results are also given by the angle between views


def file_benchmark(files: Sequence[CropFile], trials: dict[str, list[Trial]]) -> Benchmark:
    """Number the files in their order."""
    return Benchmark(len(files), lambda index: files[index].read(), trials)


def _veri(root: Path) -> Benchmark:
    queries, gallery = list_veri(root, "query"), list_veri(root, "test")
    numbers = np.arange(len(queries) + len(gallery))
    return file_benchmark(
        queries + gallery, {"VeRi-776": [(numbers[: len(queries)], numbers[len(queries) :])]}
    )


def _vehicle_id(root: Path) -> Benchmark:
    """Draw one gallery image of each identity, ten times; all other images are queries."""
    files: list[CropFile] = []
    numbers: dict[Path, int] = {}
    trials: dict[str, list[Trial]] = {}
    lists = sorted(
        root.glob("train_test_split/test_list_*.txt"), key=lambda p: (len(p.name), p.name)
    )
    for name in [path.stem for path in lists] or ["test_list_800"]:
        listed = list_vehicle_id(root, name)
        for file in listed:
            if numbers.setdefault(file.path, len(files)) == len(files):
                files.append(replace(file, camera=len(files)))  # no cameras, so none is shared
        rows, identities = np.array([(numbers[file.path], file.identity) for file in listed]).T
        draws = trials[f"VehicleID {name.removeprefix('test_list_')}"] = []
        for draw in range(DRAWS):
            order = np.random.default_rng(draw).permutation(len(rows))
            chosen = order[np.unique(identities[order], return_index=True)[1]]
            draws.append((np.delete(rows, chosen), rows[chosen]))
    return file_benchmark(files, trials)


def _pairs(root: Path) -> Benchmark:
    """Query each camera against the others."""
    files = list_pairs(root, held_out=True)
    cameras = np.array([file.camera for file in files])
    trials = [
        (np.flatnonzero(cameras == c), np.flatnonzero(cameras != c)) for c in np.unique(cameras)
    ]
    return file_benchmark(files, {"pairs": trials})


def _turntable(root: Path, masks: Path | None) -> Benchmark:
    """Query each of 8 angles against one photo of every car from another angle."""
    files = [file for file in list_turntable(root) if file.camera % 2 == 0]
    at = {
        360 * step // TURNTABLE_STEPS: np.flatnonzero([file.camera == step for file in files])
        for step in range(0, TURNTABLE_STEPS, 2)
    }
    trials = {"front against rear": [(at[0], at[180]), (at[180], at[0])]} | {
        f"{apart} degrees apart": [
            (at[angle], at[(angle + turn) % 360]) for angle in at for turn in (apart, -apart)
        ]
        for apart in (45, 90, 135)
    }

    def crop(index: int) -> VehicleCrop:
        photo = files[index].read()
        if masks is None:
            return photo
        with Image.open(masks / f"{files[index].path.stem}_mask.gif") as mask:
            x, y, width, height = cv2.boundingRect(np.asarray(mask.convert("L")))
        across, down = round(_MASK_MARGIN * width), round(_MASK_MARGIN * height)
        rows = photo.image[max(y - down, 0) : y + height + down]
        return replace(photo, image=rows[:, max(x - across, 0) : x + width + across])

    return Benchmark(len(files), crop, trials)


def rendered_benchmark(root: Path, count: int) -> Benchmark:
    """Render new identities on the held-out bodies; each view is queried against the others."""
    from lucc_perception.datasets.rendering.crops import VIEWS, CropRenderer  # noqa: PLC0415

    renderer, numbers = CropRenderer(root, held_out=True, seed=0), np.arange(count)
    trials = [(numbers[numbers % VIEWS == v], numbers[numbers % VIEWS != v]) for v in range(VIEWS)]
    return Benchmark(
        count, renderer, {"rendered": trials}, np.array([renderer.azimuth(n) for n in range(count)])
    )


def open_benchmark(root: Path, rendered_count: int, masks: Path | None = None) -> Benchmark:
    """Recognise a folder's layout. With `masks`, turntable photos are cropped to the car."""
    if is_turntable(root):
        return _turntable(root, masks)
    if masks:
        raise LuccError(f"{root}: masks go with turntable photos, and these are none")
    if (root / "image_query").is_dir():
        return _veri(root)
    if (root / "train_test_split").is_dir():
        return _vehicle_id(root)
    return rendered_benchmark(root, rendered_count) if any(root.glob("*.glb")) else _pairs(root)
