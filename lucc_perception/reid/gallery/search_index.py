"""Nearest-neighbour search with FAISS: exact among the latest vectors, approximate beyond."""

import logging
import math
from functools import cached_property
from typing import Any

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.engines.nvidia_driver import compute_capability
from lucc_perception.errors import first_line

logger = logging.getLogger(__name__)

_OLDEST_GPU = (7, 0)  # the least compute capability for which faiss-gpu has kernels
_GPU_SCRATCH_BYTES = 64 * 2**20
_DIMENSIONS = 64  # principal components that the approximate index keeps
_LISTS_PER_ROOT, _SAMPLES_PER_LIST, _ITERATIONS = 1, 40, 8
_SCANNED = 12_000  # vectors, for each query
_CHUNK = 65_536


def _faiss() -> Any:
    import faiss  # noqa: PLC0415 (a node's first frames need not wait for it)

    return faiss


def _moved_to_gpu(index: Any) -> Any:
    """Return an index on the GPU, or as it is where FAISS cannot use one."""
    faiss = _faiss()
    # The driver is asked first: a CUDA call that fails inside FAISS aborts the process.
    if compute_capability() < _OLDEST_GPU or not faiss.get_num_gpus():
        return index
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(_GPU_SCRATCH_BYTES)
    resources.setPinnedMemory(0)  # it serves only batches of queries far larger than ours
    try:
        return faiss.index_cpu_to_gpu(resources, 0, index)  # which keeps the resources alive
    except RuntimeError as error:  # such as a GPU whose memory is taken
        logger.warning("FAISS searches on the CPU: %s", first_line(error))
        return index


class SearchIndex:
    """Exact, on a GPU if the installed build can use one.

    Append-only, with the keys kept beside it: that is all a flat GPU index allows. FAISS is loaded
    with the first vector.
    """

    def __init__(self, width: int) -> None:
        self._width, self._keys, self._length = width, np.empty(0, np.int64), 0

    @property
    def on_gpu(self) -> bool:
        """Tell where it searches."""
        return not isinstance(self._index, _faiss().IndexFlat)

    @cached_property
    def _index(self) -> Any:
        return _moved_to_gpu(_faiss().IndexFlatIP(self._width))

    def __len__(self) -> int:
        return self._length

    @property
    def keys(self) -> Array:
        """Return the keys in the order in which they were added."""
        return self._keys[: len(self)].copy()

    def add(self, keys: Array, vectors: Array) -> None:
        """Append N unit vectors."""
        start, end = len(self), len(self) + len(keys)
        if end > len(self._keys):
            self._keys = np.resize(self._keys, 2 * end)
        self._keys[start:end], self._length = keys, end
        self._index.add(np.ascontiguousarray(vectors, np.float32))

    def nearest(self, queries: Array, count: int) -> list[int]:
        """Return the keys that are among the nearest `count` of any query."""
        if not self:
            return []
        _, rows = self._index.search(np.ascontiguousarray(queries, np.float32), count)
        return sorted(set(self._keys[rows[rows >= 0]].tolist()))

    def clear(self) -> None:
        """Remove everything."""
        if self:
            self._index.reset()
        self._length = 0


class ApproximateIndex:
    """Inverted lists of principal components at 8 bits each, over some rows of a matrix.

    It is fitted to those rows in seconds, so no file of its own can fall out of step with the
    gallery. It runs on the CPU, where rows can be removed. Rank what it returns again.
    """

    def __init__(self, vectors: Array, rows: Array) -> None:
        faiss, self.fitted_to = _faiss(), len(rows)
        lists = math.ceil(_LISTS_PER_ROOT * math.sqrt(len(rows)))
        sample = vectors[np.random.default_rng(0).permutation(rows)[: lists * _SAMPLES_PER_LIST]]
        axes = np.linalg.eigh(np.cov(sample.T))[1][:, ::-1][:, :_DIMENSIONS]
        self._axes = np.ascontiguousarray(axes, np.float32)
        width = self._axes.shape[1]
        self._index = faiss.IndexIVFScalarQuantizer(
            faiss.IndexFlatL2(width),
            width,
            lists,
            faiss.ScalarQuantizer.QT_8bit,
            faiss.METRIC_L2,
            False,
        )
        self._index.cp.niter, self._index.cp.min_points_per_centroid = _ITERATIONS, 1
        self._index.train(sample @ self._axes)
        self.add(vectors, rows)

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, vectors: Array, rows: Array) -> None:
        """Add more rows of the matrix."""
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            self._index.add_with_ids(vectors[chunk] @ self._axes, chunk)
        self._index.nprobe = math.ceil(self._index.nlist * min(_SCANNED / max(len(self), 1), 1))

    def remove(self, rows: Array) -> None:
        """Remove rows, in one pass over all of them."""
        self._index.remove_ids(rows)

    def nearest(self, query: Array, count: int) -> Array:
        """Return about the nearest `count` rows."""
        _, rows = self._index.search(query[None] @ self._axes, count)
        return np.asarray(rows[rows >= 0])
