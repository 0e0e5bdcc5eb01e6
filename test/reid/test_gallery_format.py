"""The format's number, and galleries of earlier releases."""

import hashlib
import json
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from lucc_perception.reid.gallery.store import open_gallery, read_gallery
from lucc_perception.reid.observation import Assignment, Batch

DATA = Path(__file__).with_name("data")  # each gallery was written by the release in its name
RELEASES = ["0.2.0", "0.3.0"]
# Never change a line. A new schema is a new step in schema.py, and a new line here.
SCHEMAS = {2: "4c6235543416b11d"}


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def version(path):
    return query(path, "PRAGMA user_version")[0][0]


def schema(path):
    statements = query(path, "SELECT sql FROM sqlite_master WHERE sql NOT NULL ORDER BY name")
    text = re.sub(r"\s", "", "".join(sql for (sql,) in statements))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def contents(path, like):
    """Return every row, in the tables and columns of another gallery."""
    found = {}
    for (table,) in query(like, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        columns = ", ".join(row[1] for row in query(like, f"PRAGMA table_info({table})"))
        found[table] = query(path, f"SELECT {columns} FROM {table}")
    found.pop("senders", None)  # these lose what they said of forgotten vehicles
    return found


def copy_of(release, path):
    return Path(shutil.copy(DATA / f"gallery-{release}.db", path))


def test_the_schema_does_not_change_without_its_number(tmp_path):
    with open_gallery(path := tmp_path / "g.db"):
        pass
    assert (version(path), schema(path)) == max(SCHEMAS.items())


@pytest.mark.parametrize("release", RELEASES)
def test_an_earlier_gallery_is_read_as_it_is_and_migrated_whole(release, tmp_path, lucc):
    path, original = (copy_of(release, tmp_path / name) for name in ("g.db", "original.db"))
    status, listed, _ = lucc("gallery", "list", path)
    assert (status, path.read_bytes()) == (0, original.read_bytes())
    assert json.loads(listed.splitlines()[0])["sightings"]
    with open_gallery(path):
        pass
    assert (version(original), (version(path), schema(path))) == (1, max(SCHEMAS.items()))
    assert contents(path, original) == contents(original, original)
    assert lucc("gallery", "list", path)[1] == listed


def test_migration_drops_what_senders_said_of_a_forgotten_vehicle(tmp_path):
    with open_gallery(copy_of("0.3.0", tmp_path / "g.db")) as gallery:
        assert gallery.answers_to(Batch("north", 7)) == [Assignment("gate", n, n) for n in (1, 2)]
        assert [x.identity for x in gallery.answers_to(Batch("south", 2))] == [1, 4]  # an alias


KILLED = """
import os, signal, sqlite3, sys
from pathlib import Path
from lucc_perception.reid.gallery import file

def connect(*arguments, connect=sqlite3.connect, **options):
    database = connect(*arguments, **options)
    database.execute("PRAGMA cache_size = 1")  # so that unfinished work reaches the disk
    database.set_trace_callback(lambda sql: sys.argv[2] in sql and os.kill(os.getpid(), 9))
    return database

sqlite3.connect = connect
with file.open_for_writing(Path(sys.argv[1])):
    pass
"""


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("moment", ["ALTER TABLE", "CREATE TABLE clock", "COMMIT"])
def test_a_kill_in_mid_migration_loses_nothing(release, moment, tmp_path):
    path, original = (copy_of(release, tmp_path / name) for name in ("g.db", "original.db"))
    killed = subprocess.run([sys.executable, "-c", KILLED, path, moment], check=False)
    assert killed.returncode == -signal.SIGKILL
    with read_gallery(path) as gallery, read_gallery(original) as expected:
        assert gallery.histories() == expected.histories()
    assert (version(path), schema(path)) == (1, schema(original))
    with open_gallery(path):
        pass
    assert (version(path), contents(path, original)) == (max(SCHEMAS), contents(original, original))


@pytest.mark.parametrize("release", RELEASES)
def test_an_earlier_gallery_is_read_on_a_read_only_mount(release, tmp_path, lucc):
    path = copy_of(release, tmp_path / "g.db")
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    prepare = f"mount --bind -o ro {tmp_path} {tmp_path}; test ! -w {path}"
    if subprocess.run([*mount, prepare], capture_output=True, check=False).returncode:
        pytest.skip("needs user and mount namespaces")
    listing = f"{prepare}; {sys.executable} -m lucc_perception.cli gallery list {path}"
    assert subprocess.check_output([*mount, listing], text=True) == lucc("gallery", "list", path)[1]
