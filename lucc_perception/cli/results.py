"""Replacing a command's results in a folder all at once, with a record of the run."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout

from lucc_perception import __version__
from lucc_perception.cli.footage import Progress
from lucc_perception.errors import LuccError
from lucc_perception.files import atomic_path, earlier_results, make_private_folder, run_record

_BAG = "bag"  # never replaced or removed


class Input(Protocol):
    """A source, or anything else that a command reads."""

    @property
    def path(self) -> Path:
        """Return its file or folder."""


@dataclass
class Results:
    """A run in progress.

    Attributes:
        folder: Where to write, laid out as the output folder will be.
        record: What the command adds to `run-<command>.json`: `profile`, `backend`, `weights`.

    """

    folder: Path
    record: dict[str, Any] = field(default_factory=dict)


@contextmanager
def staged_results(
    out: Path, command: str, sources: Sequence[Input], progress: Progress[Any] | None = None
) -> Iterator[Results]:
    """Yield a staging folder whose files, if the block succeeds, replace the last run's in `out`.

    Only files that the last run of `command` wrote are removed, and never an input. Enter this
    first, so that every writer has closed its file when it ends.

    Args:
        out: The output folder.
        command: Its name, such as `anomaly`.
        sources: What `open_sources` returned.
        progress: What counted the frames, and those that were skipped.

    """
    work = out / f".lucc-{command}.partial"
    make_private_folder(work)
    lock = FileLock(work / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise LuccError(f"{out}: another `lucc {command}` is writing there") from error
    try:
        _roll_back(out, work)  # what a killed run left
        results = Results(work / "new")
        make_private_folder(results.folder)
        yield results
        _write_record(results, command, sources, progress)
        _swap(out, work, command, {source.path.resolve() for source in sources})
    finally:
        _roll_back(out, work)
        shutil.rmtree(work, ignore_errors=True)
        lock.release()


def _files_in(folder: Path) -> list[Path]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in paths if path.parts[0] != _BAG)


def _write_record(
    results: Results, command: str, sources: Sequence[Input], progress: Progress[Any] | None
) -> None:
    left_out = [*getattr(sources, "left_out", ()), *(progress.left_out if progress else ())]
    record = {
        "command": command,
        "version": __version__,
        **({"frames": progress.frames, "complete": not progress.skipped} if progress else {}),
        **results.record,
        "inputs": list(dict.fromkeys(str(source.path) for source in sources)),
        "left_out": [asdict(item) for item in left_out],
        "results": [path.as_posix() for path in _files_in(results.folder)],
    }
    run_record(results.folder, command).write_text(json.dumps(record, indent=1, default=str) + "\n")


def _swap(out: Path, work: Path, command: str, inputs: set[Path]) -> None:
    """Move the old files aside and the new ones in, having noted how to undo that."""
    new = [out / path for path in _files_in(work / "new")]
    for path in new:
        if path.resolve() in inputs or path.is_dir():
            raise LuccError(f"{path}: the results would overwrite it; choose another --out")
    # An overlay that another command has written since is no longer this one's.
    mine = run_record(out, command)
    others = {
        path
        for record in out.glob(run_record(out, "*").name)
        if mine.exists() and record.stat().st_mtime_ns > mine.stat().st_mtime_ns
        for path in earlier_results(out, record.stem.removeprefix("run-"))
    }
    old = [
        path
        for path in (earlier_results(out, command) - others) | set(new)
        if path.is_file() and path.resolve() not in inputs
    ]
    if (work / "new" / _BAG).exists():
        if (out / _BAG).exists():
            raise LuccError(f"{out / _BAG}: exists already, and a bag is never overwritten")
        new.insert(0, out / _BAG)
    # The index and the record, at the top, leave first and arrive last: they mark a whole run.
    leaving = sorted((path.relative_to(out) for path in old), key=lambda path: len(path.parts))
    arriving = sorted((path.relative_to(out) for path in new), key=lambda path: -len(path.parts))
    moves = [(path, Path(work.name, "old", path)) for path in leaving]
    moves += [(Path(work.name, "new", path), path) for path in arriving]
    with atomic_path(work / "moves.json") as journal:
        journal.write_text(json.dumps(moves, default=str))
    for origin, target in moves:
        _move(out / origin, out / target)
    (work / "moves.json").unlink()
    for folder in sorted({path.parent for path in old} - {out}, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def _move(origin: Path, target: Path) -> None:
    make_private_folder(target.parent)
    shutil.move(origin, target)


def _roll_back(out: Path, work: Path) -> None:
    """Undo a swap that did not finish, and drop whatever is staged."""
    journal = work / "moves.json"
    if journal.exists():
        for origin, target in reversed(json.loads(journal.read_bytes())):
            inside = all(
                not Path(p).is_absolute() and ".." not in Path(p).parts for p in (origin, target)
            )
            if inside and (out / target).exists() and not (out / origin).exists():
                _move(out / target, out / origin)
        journal.unlink()
    for folder in ("new", "old"):
        shutil.rmtree(work / folder, ignore_errors=True)
