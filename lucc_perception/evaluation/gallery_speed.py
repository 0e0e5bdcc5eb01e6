"""How the gallery's time and memory grow with its size."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from lucc_perception.frames.frame import Array
from lucc_perception.reid.gallery import Gallery, pack
from lucc_perception.reid.gallery_file import open_for_writing
from lucc_perception.reid.views import View

_WIDTH, _VIEWS_PER_IDENTITY, _QUERIES, _CHUNK = 256, 4, 100, 10_000


def resident_megabytes(process: int | str = "self") -> float:
    """Return how much memory a process holds."""
    return int(Path(f"/proc/{process}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def _unit(rng: np.random.Generator, count: int) -> Array:
    vectors = rng.standard_normal((count, _WIDTH), np.float32)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def time_gallery(size: int) -> dict[str, Any]:
    """Measure a gallery file of `size` random embeddings. Exact search takes as long on any."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gallery.db")
        with open_for_writing(path) as database, database:
            numbers = range(1, size // _VIEWS_PER_IDENTITY + 2)
            database.executemany(
                "INSERT INTO identities VALUES (?, NULL, ?)", ((n, n) for n in numbers)
            )
            database.executemany(
                "INSERT INTO sightings VALUES (?, ?, 'a', 0, 0, 0)", ((n, n) for n in numbers)
            )
            for start in range(0, size, _CHUNK):
                vectors = enumerate(_unit(rng, min(_CHUNK, size - start)), start)
                rows = (
                    (n // _VIEWS_PER_IDENTITY + 1, n % _VIEWS_PER_IDENTITY, pack(x))
                    for n, x in vectors
                )
                database.executemany("INSERT INTO views VALUES (NULL, ?, ?, 1, 1, ?)", rows)

        before, started = resident_megabytes(), time.perf_counter()
        with open_for_writing(path) as database:
            gallery = Gallery(database, _unit(rng, 64), size, keep_all=True)
            result = {"embeddings": len(gallery), "open_s": round(time.perf_counter() - started, 2)}
            result["memory_mb"] = round(resident_megabytes() - before)
            durations = []
            for query in _unit(rng, _QUERIES):
                started = time.perf_counter()
                gallery.candidates([View(query, 0, 1)])
                durations.append(1000 * (time.perf_counter() - started))
        return result | {
            f"search_p{p}_ms": round(float(np.percentile(durations, p)), 1) for p in (50, 99)
        }
