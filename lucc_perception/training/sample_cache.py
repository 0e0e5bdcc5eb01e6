"""Samples and frozen features on disk, computed once and picked up after an interruption."""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.format import open_memmap
from torch import Tensor
from tqdm import tqdm

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.files import atomic_path, make_private_folder
from lucc_perception.networks.device import training_device

Batch = dict[str, Tensor]


def stacked(samples: Iterable[object]) -> Batch:
    """Turn dataclasses of one kind into a batch of their fields."""
    rows = list(map(vars, samples))
    return {name: torch.from_numpy(np.stack([row[name] for row in rows])) for name in rows[0]}


class SampleCache:
    """Named arrays with one row a sample. Floats are stored in half precision."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.arrays = dict(arrays)

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __or__(self, other: "SampleCache") -> "SampleCache":
        return SampleCache(self.arrays | other.arrays)

    def batch(self, rows: Array | range, *names: str) -> Batch:
        """Read rows of the named arrays, or of all, onto the training device."""
        device, batch = training_device(), {}
        for name in names or self.arrays:
            tensor = torch.from_numpy(self.arrays[name][np.asarray(rows)]).to(device)
            batch[name] = tensor.float() if tensor.is_floating_point() else tensor
        return batch


class JoinedCaches:
    """Several caches, their rows numbered straight through."""

    def __init__(self, caches: Sequence[SampleCache]) -> None:
        self._caches = caches
        self._starts = np.cumsum([0, *map(len, caches)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def batch(self, rows: Array, *names: str) -> Batch:
        """Read rows, which must come in the order of the caches."""
        bounds = zip(self._caches, self._starts, self._starts[1:], strict=False)
        parts = [cache.batch(rows[(rows >= a) & (rows < b)] - a, *names) for cache, a, b in bounds]
        return {name: torch.cat([part[name] for part in parts]) for name in names}


def cached_samples(
    folder: Path,
    recipe: Mapping[str, Any],
    count: int,
    compute: Callable[[range], Batch],
    chunk: int = 4,
) -> SampleCache:
    """Fill `folder` with `count` samples; anew, if it lacks a file or has another `recipe`."""
    progress_path = folder / "progress.json"
    stamp = json.dumps([recipe, count], default=str, sort_keys=True)
    progress = json.loads(progress_path.read_text()) if progress_path.exists() else {}
    whole = progress.get("arrays") == sorted(path.stem for path in folder.glob("*.npy"))
    done = progress["done"] if whole and progress.get("recipe") == stamp else 0
    if not done:
        for stale in [progress_path, *folder.glob("*.npy")]:
            stale.unlink(missing_ok=True)
    make_private_folder(folder)
    arrays = {path.stem: open_memmap(path, "r+") for path in folder.glob("*.npy")}
    with tqdm(desc=folder.name, total=count, initial=done, disable=done == count) as bar:
        for start in range(done, count, chunk):
            rows = range(start, min(start + chunk, count))
            with torch.no_grad():
                batch = {
                    name: (tensor.half() if tensor.is_floating_point() else tensor).cpu().numpy()
                    for name, tensor in compute(rows).items()
                }
            arrays = arrays or _allocate(folder, batch, count)
            for name, values in batch.items():
                arrays[name][rows.start : rows.stop] = values
            with atomic_path(progress_path) as scratch:
                progress = {"recipe": stamp, "done": rows.stop, "arrays": sorted(arrays)}
                scratch.write_text(json.dumps(progress))
            bar.update(len(rows))
    return SampleCache(arrays)


def _allocate(folder: Path, batch: Mapping[str, Array], count: int) -> dict[str, Any]:
    # A memory map that outgrows its disk kills the process without a message.
    needed = count * sum(values[0].nbytes for values in batch.values())
    if needed > shutil.disk_usage(folder).free:
        raise LuccError(f"{folder}: the cache needs {needed / 1e9:.1f} GB, more than is free")
    return {
        name: open_memmap(folder / f"{name}.npy", "w+", values.dtype, (count, *values.shape[1:]))
        for name, values in batch.items()
    }
