"""Writing files atomically and privately, and telling which have changed or are results."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

OWNER_ONLY = 0o700


def files_fingerprint(paths: Iterable[Path]) -> str:
    """Return what changes when a file is added, removed or rewritten, without reading any."""
    facts = sorted((str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths)
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def make_private_folder(folder: Path) -> None:
    """Make what is missing of a path its owner's alone, since pictures show faces and plates.

    A folder that exists keeps its mode.
    """
    for part in (*reversed(folder.parents), folder):
        if not part.is_dir():
            part.mkdir(OWNER_ONLY, exist_ok=True)


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `target` if the block ends without an error."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays, because several writers pick their format by it.
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial{target.suffix}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def run_record(folder: Path, command: str) -> Path:
    """Return where a command describes its last run into a folder."""
    return folder / f"run-{command}.json"


def earlier_results(folder: Path, command: str = "*") -> set[Path]:
    """Return the files that a command's last run wrote into a folder; by default any command's."""
    records = list(folder.glob(run_record(folder, command).name))
    names: list[str] = []
    for record in records:
        with suppress(OSError, ValueError, KeyError, TypeError):
            names += [*map(str, json.loads(record.read_bytes())["results"]), record.name]
    if command in ("*", "anomaly") and run_record(folder, "anomaly") not in records:
        with suppress(OSError, ValueError, KeyError, TypeError):
            names += _indexed_results(folder / "anomalies.jsonl")
    paths = (Path(name) for name in names)
    return {folder / path for path in paths if not path.is_absolute() and ".." not in path.parts}


def _indexed_results(index: Path) -> Iterator[str]:
    """Version 0.2.0 left no record, but its index names each frame that it wrote files for."""
    for line in map(json.loads, index.read_bytes().splitlines()):
        name, camera = line["name"], line.get("camera")
        overlay = f"overlays/{camera}.mp4" if camera else f"overlays/{name}.jpg"
        yield from (f"masks/{name}.png", f"scores/{name}.npy", overlay, index.name)
