"""Opening a gallery's SQLite file safely: one writer, a known format, and no harm done."""

import fcntl
import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from lucc_perception.errors import LuccError
from lucc_perception.files import atomic_path
from lucc_perception.reid.gallery import schema

BUSY_SECONDS = 5
_CHECKED_BYTES = 2**28  # a larger file would hold up a start; SQLite checks each page that it uses


@contextmanager
def gallery_errors(path: Path | None) -> Iterator[None]:
    """Name the file in whatever SQLite reports."""
    try:
        yield
    except sqlite3.Error as error:
        full = "; is the disk full?" if "I/O" in str(error) else ""
        raise LuccError(f"{path or 'the gallery'}: {error}{full}") from error


def companion(path: Path, suffix: str) -> Path:
    """Return where SQLite keeps a gallery's `-wal` or `-shm` file."""
    return Path(f"{path.resolve()}{suffix}")


def _connect(path: Path | None, options: str) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?{options}" if path else ":memory:"
    # A node closes its gallery on the thread that opened it, but a library user need not.
    database = sqlite3.connect(address, timeout=BUSY_SECONDS, uri=True, check_same_thread=False)
    if "unix-none" in options:  # keeps the log's index in memory, in place of a `-shm` file
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
    database.execute("PRAGMA temp_store = MEMORY")
    return database


@contextmanager
def _made_private(path: Path) -> Iterator[None]:
    """Close a gallery's files to others before SQLite opens it, since that hands on its mode.

    If the block refuses the file, they get their modes back. On a read-only mount, or with
    another's files, nothing can be changed.
    """
    with ExitStack() as undo:
        for one in (path, *(companion(path, suffix) for suffix in ("-wal", "-shm", "-journal"))):
            with suppress(OSError):
                if (mode := stat.S_IMODE(one.stat().st_mode)) & 0o077:
                    one.chmod(mode & 0o600)
                    undo.callback(_restore_mode, one, mode)
        yield
        undo.pop_all()


def _restore_mode(path: Path, mode: int) -> None:
    with suppress(OSError):
        path.chmod(mode)


def _format_of(database: sqlite3.Connection, path: Path, thorough: bool) -> int:
    """Check a file, and return its format; 0 if it has yet to become a gallery."""
    application, version = (
        database.execute(f"PRAGMA {p}").fetchone()[0] for p in ("application_id", "user_version")
    )
    if not application and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        return 0
    if application != schema.APPLICATION_ID or version < 1:
        raise LuccError(f"{path}: an SQLite file, but not a gallery")
    if version > schema.FORMAT:
        raise LuccError(f"{path}: gallery format {version} needs a newer release")
    if thorough and database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
        raise LuccError(f"{path}: the gallery is damaged; it was left as it is")
    return version


@contextmanager
def open_for_reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a snapshot of a gallery, also while a node writes to it. It needs no right to write."""
    if not path.is_file():
        raise LuccError(f"{path}: no such gallery")
    # SQLite's readers would make the files that they lock by. Only a writer should.
    logged, shared = (companion(path, suffix).exists() for suffix in ("-wal", "-shm"))
    options = "&immutable=1" if not logged else "" if shared else "&vfs=unix-none"
    modified = path.stat().st_mtime_ns
    with ExitStack() as stack, gallery_errors(path):
        with _made_private(path):
            database = stack.enter_context(closing(_connect(path, f"mode=ro{options}")))
            database.execute("BEGIN")
            version = _format_of(database, path, thorough=False)
        if version:
            schema.stand_in_for_missing_tables(database)
        yield database if version else stack.enter_context(open_for_writing(None))
    if options and path.stat().st_mtime_ns != modified:
        raise LuccError(f"{path}: a writer started while the gallery was read; try again")


@contextmanager
def open_for_writing(path: Path | None) -> Iterator[sqlite3.Connection]:
    """Open or create a gallery that only its owner can read; with no path, one in memory."""
    with ExitStack() as stack, gallery_errors(path):
        version = 0
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            stack.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise LuccError(f"{path}: another process is writing to this gallery") from error
        database = stack.enter_context(closing(_connect(path, "mode=rw")))
        if path:
            with _made_private(path):
                version = _format_of(database, path, path.stat().st_size <= _CHECKED_BYTES)
            os.fchmod(lock, 0o600)  # fails for another's file, which could not be kept private
        # What is committed survives a power cut, and what is forgotten is overwritten.
        for pragma in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "secure_delete = ON",
            "foreign_keys = ON",
        ):
            database.execute(f"PRAGMA {pragma}")
        try:
            schema.migrate(database, version)
            yield database
        finally:
            # Closing does this only if nobody else has the file open.
            with suppress(sqlite3.Error):
                database.rollback()
                empty_log(database, wait_s=1)


def empty_log(database: sqlite3.Connection, wait_s: float) -> bool:
    """Move the `-wal` file's pages into the gallery; False if a reader holds that up."""
    database.execute(f"PRAGMA busy_timeout = {round(1000 * wait_s)}")
    try:
        return not database.execute("PRAGMA main.wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        database.execute(f"PRAGMA busy_timeout = {1000 * BUSY_SECONDS}")


def back_up(path: Path, target: Path) -> None:
    """Copy a gallery as it was at one moment into a single new file, also while a node writes."""
    if any(one.exists() for one in (target, companion(target, "-wal"))):
        raise LuccError(f"{target}: exists already, or its -wal file does; back up to a new name")
    with atomic_path(target) as scratch, open_for_reading(path) as source:
        scratch.touch(0o600)
        with gallery_errors(target), closing(_connect(scratch, "mode=rw")) as copy:
            source.backup(copy)
