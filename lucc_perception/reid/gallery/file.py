"""Opening a gallery's SQLite file safely: one writer, a known format, and no harm done."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from lucc_perception.errors import LuccError
from lucc_perception.files import atomic_path

FORMAT = 1
BUSY_SECONDS = 5
_APPLICATION_ID = int.from_bytes(b"LUCC", "big")
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
-- AUTOINCREMENT never gives a number out twice. `seen_after` is the highest number that had been
-- given out when this identity was last seen.
CREATE TABLE identities (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    merged_into INTEGER REFERENCES identities ON DELETE CASCADE,
    seen_after INTEGER NOT NULL DEFAULT 0
);
-- `recorded` plus the sighting's length is when it was last stored, in seconds since 1970.
CREATE TABLE sightings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    identity INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
    camera TEXT NOT NULL,
    first_ns INTEGER NOT NULL,
    last_ns INTEGER NOT NULL,
    recorded REAL NOT NULL
);
-- `best` marks the few views of each identity and orientation that are matched against.
CREATE TABLE views (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sighting INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
    orientation INTEGER NOT NULL,
    quality REAL NOT NULL,
    best INTEGER NOT NULL DEFAULT 1,
    embedding BLOB NOT NULL
);
CREATE TABLE crops (
    view INTEGER PRIMARY KEY REFERENCES views ON DELETE CASCADE,
    jpeg BLOB NOT NULL
);
-- Identities that have shared a frame, and so are never merged. Each pair is there both ways round.
CREATE TABLE apart (
    identity INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
    other INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
    PRIMARY KEY (identity, other)
) WITHOUT ROWID;
CREATE INDEX apart_by_other ON apart (other);
CREATE INDEX identities_by_recency ON identities (seen_after);
CREATE INDEX identities_by_merge ON identities (merged_into);
CREATE INDEX sightings_by_identity ON sightings (identity);
CREATE INDEX views_by_sighting ON views (sighting);
COMMIT;
"""
LAST_STORED = "recorded + (last_ns - first_ns) / 1e9"  # of a sighting, in seconds since 1970
# A gallery of 0.2.0 gains these tables, and 0.2.0 still opens it.
_SIGHTING = "REFERENCES sightings ON DELETE CASCADE"
_LATER_TABLES = {
    # Crops from all along a sighting.
    "strips": f"""(id INTEGER PRIMARY KEY, sighting INTEGER NOT NULL {_SIGHTING},
        trusted INTEGER NOT NULL, jpeg BLOB NOT NULL)""",
    # A sighting without a row has no type or motion, and only its stamps to tell the time.
    "details": f"""(sighting INTEGER PRIMARY KEY {_SIGHTING}, kind TEXT, motion TEXT,
        clock TEXT NOT NULL, clock_offset_ns INTEGER NOT NULL)""",
    # The last batch of each sender, and its answers as JSON.
    "senders": "(name TEXT PRIMARY KEY, sequence INTEGER NOT NULL, answers TEXT NOT NULL)",
}
_MIGRATION = f"""
BEGIN;
{"".join(f"CREATE TABLE IF NOT EXISTS {name} {fields};" for name, fields in _LATER_TABLES.items())}
CREATE INDEX IF NOT EXISTS strips_by_sighting ON strips (sighting);
CREATE INDEX IF NOT EXISTS sightings_by_age ON sightings ({LAST_STORED});
COMMIT;
"""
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


def _is_blank(database: sqlite3.Connection, path: Path, thorough: bool) -> bool:
    """Check a file, and tell whether it has yet to become a gallery."""
    application, version = (
        database.execute(f"PRAGMA {p}").fetchone()[0] for p in ("application_id", "user_version")
    )
    if not application and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        return True
    if application != _APPLICATION_ID:
        raise LuccError(f"{path}: an SQLite file, but not a gallery")
    if version > FORMAT:
        raise LuccError(f"{path}: gallery format {version} needs a newer release")
    if thorough and database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
        raise LuccError(f"{path}: the gallery is damaged; it was left as it is")
    return False


@contextmanager
def open_for_reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a snapshot of a gallery, also while a node writes to it. No file is made or changed."""
    if not path.is_file():
        raise LuccError(f"{path}: no such gallery")
    # SQLite's readers would make the files that they lock by. Only a writer should.
    logged, shared = (companion(path, suffix).exists() for suffix in ("-wal", "-shm"))
    options = "&immutable=1" if not logged else "" if shared else "&vfs=unix-none"
    modified = path.stat().st_mtime_ns
    with gallery_errors(path), closing(_connect(path, f"mode=ro{options}")) as database:
        database.execute("BEGIN")
        if _is_blank(database, path, thorough=False):
            with open_for_writing(None) as empty:
                yield empty
        else:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            for name in _LATER_TABLES.keys() - tables:
                database.execute(f"CREATE TEMP TABLE {name} {_LATER_TABLES[name]}")
            yield database
    if options and path.stat().st_mtime_ns != modified:
        raise LuccError(f"{path}: a writer started while the gallery was read; try again")


@contextmanager
def open_for_writing(path: Path | None) -> Iterator[sqlite3.Connection]:
    """Open or create a gallery that only its owner can read; with no path, one in memory."""
    with ExitStack() as stack, gallery_errors(path):
        blank = True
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
            blank = _is_blank(database, path, thorough=path.stat().st_size <= _CHECKED_BYTES)
            os.fchmod(lock, 0o600)
        # What is committed survives a power cut, and what is forgotten is overwritten.
        for pragma in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "secure_delete = ON",
            "foreign_keys = ON",
        ):
            database.execute(f"PRAGMA {pragma}")
        if blank:
            database.executescript(_SCHEMA)
        database.executescript(_MIGRATION)
        try:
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
