"""The gallery: identities, their sightings and views, and the search among them."""

import json
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.errors import FrameError, LuccError
from lucc_perception.frames.images import decode_image
from lucc_perception.frames.timebase import Timebase
from lucc_perception.reid.embedder import MAX_BATCH, Embedder
from lucc_perception.reid.gallery import file, schema
from lucc_perception.reid.gallery.clock import GalleryClock
from lucc_perception.reid.gallery.records import Records
from lucc_perception.reid.gallery.searched import Candidate, SearchedViews, Shortlist
from lucc_perception.reid.observation import Answer, Batch
from lucc_perception.reid.views import VIEWS_PER_ORIENTATION, Crop, Similarity, View

logger = logging.getLogger(__name__)

_CHUNK = 8192
_WORSE = f"""row_number() OVER (PARTITION BY identity, orientation
    ORDER BY quality DESC, views.id DESC) > {VIEWS_PER_ORIENTATION} AS worse"""
_STORED_VIEWS = """SELECT views.id, identity, seen_after, orientation, quality, camera, embedding
    FROM identities CROSS JOIN sightings ON identity = identities.id
    CROSS JOIN views ON sighting = sightings.id WHERE best"""


class Gallery(Records):
    """Get one from `open_gallery` or `read_gallery`, and call `load_index` to search or add.

    Unless `keep_all`, only what is searched is kept, and no crop.

    Attributes:
        on_erasure: Hears the numbers, aliases too, of the vehicles that are losing sightings.

    """

    def __init__(self, database: sqlite3.Connection, path: Path | None, keep_all: bool) -> None:
        super().__init__(database)
        self._path, self._keep_all, self._execute = path, keep_all, database.execute
        self._paths = (path, file.companion(path, "-wal")) if path else ()
        self._files: dict[Path, int] = {}  # by inode, to notice one that is deleted or replaced
        self._index_is_stale, self._capacity = False, 0
        self._in_transaction = self._is_full = False
        self._log_holds_erased = self._reader_holds_log = False
        self._clock, self._interrupted = GalleryClock(database), threading.Event()
        self.on_erasure: Callable[[Set[int]], None] = lambda _: None

    def __len__(self) -> int:
        """Return the number of embeddings that are searched."""
        return len(self.searched)

    def warnings(self) -> list[str]:
        """Return what its operator should know."""
        fate = "no longer recognised, though the file keeps them" if self._keep_all else "forgotten"
        texts = {
            f"capacity ({self._capacity:,} embeddings) is reached: "
            f"the vehicles not seen for longest are {fate}": self._is_full,
            "another program is reading the gallery, "
            "so expired crops stay on the disk until it ends": self._reader_holds_log,
        }
        return [text for text, applies in texts.items() if applies]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Store all that the block does or none of it, in the file and in the index alike.

        One inside another is part of it.
        """
        if self._in_transaction:
            yield
            return
        self._in_transaction = True
        try:
            with file.gallery_errors(self._path), self._database:
                if self._index_is_stale and self._capacity:
                    self._fill_index()
                yield
                self._clock.keep()
                self._check_files()
        except BaseException:
            self._clock.reload()
            self._index_is_stale = True  # FAISS cannot roll back
            raise
        finally:
            self._in_transaction = False

    def _check_files(self) -> None:
        for path in self._paths:
            inode = path.stat().st_ino if path.exists() else None
            if inode is None or self._files.setdefault(path, inode) != inode:
                raise LuccError(f"{path}: was deleted, moved or replaced while it was in use")

    def interrupt(self) -> None:
        """Have `adopt_weights` and `load_index` fail soon, so that it can close. Any thread may."""
        self._interrupted.set()

    @contextmanager
    def _chunks(self, size: int, query: str, *values: object) -> Iterator[Iterator[list[Any]]]:
        """Go through a long query. A cursor that outlived an error would keep the file open."""

        def fetch() -> list[Any]:
            if self._interrupted.is_set():
                raise LuccError("the gallery is being closed")
            return cursor.fetchmany(size)

        with closing(self._execute(query, values)) as cursor:
            yield iter(fetch, [])

    def adopt_weights(self, embedder: Embedder, in_memory: bool = False) -> None:
        """Embed every crop again if other weights made the gallery: all of them or none.

        `in_memory` does so for this reader alone, and only for the views that are searched.
        """
        query = "SELECT 1 FROM facts WHERE name = 'weights' AND value = ?"
        if self._execute(query, (embedder.weights_id,)).fetchone():
            return
        if in_memory:  # a temporary table hides the file's
            self._execute("CREATE TEMP TABLE views AS SELECT * FROM main.views WHERE best")
            self._execute("CREATE INDEX temp.views_by_id ON views (id)")
            self._execute("CREATE INDEX temp.views_by_sighting ON views (sighting)")
        if count := self._execute("SELECT count(*) FROM views").fetchone()[0]:
            logger.info("the gallery was made with other weights; embedding %d crops again", count)
        query = "SELECT view, jpeg FROM crops WHERE view IN (SELECT id FROM views)"
        with (
            nullcontext() if in_memory else self.transaction(),
            self._chunks(MAX_BATCH, query) as chunks,
        ):
            for rows in chunks:
                try:
                    found = embedder.embed(decode_image(jpeg) for _, jpeg in rows)
                except FrameError as error:
                    raise LuccError("a crop in the gallery is damaged; none was changed") from error
                for one, (key, _) in zip(found, rows, strict=True):
                    update = "UPDATE views SET embedding = ?, orientation = ? WHERE id = ?"
                    self._execute(update, (_pack(one.embedding), one.orientation, key))
            if not in_memory:
                self._rank_views()
                self._execute("REPLACE INTO facts VALUES ('weights', ?)", (embedder.weights_id,))

    def _rank_views(self, where: str = "", *values: int) -> None:
        """Mark the best views anew: all of them, or those of some sightings."""
        self._execute(
            f"""UPDATE views SET best = NOT worse FROM (SELECT views.id AS v, {_WORSE}
            FROM sightings JOIN views ON sighting = sightings.id {where})
            WHERE id = v AND best = worse""",
            values,
        )

    def load_index(self, similarity: Similarity, capacity: int, exact: bool = False) -> None:
        """Search the latest `capacity` embeddings. `exact` builds no index, for a few searches."""
        self._similarity, self._capacity, self._exact = similarity, capacity, exact
        with file.gallery_errors(self._path):
            self._fill_index()

    def _last_number(self, table: str) -> int:
        query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?"
        return self._execute(query, (table,)).fetchone()[0]

    def _fill_index(self) -> None:
        query = f"{_STORED_VIEWS} ORDER BY seen_after DESC, identities.id DESC LIMIT ?"
        room = min(2 * self._last_number("views"), round(1.1 * self._capacity)) + _CHUNK
        with self._chunks(_CHUNK, query, self._capacity) as chunks:
            self.searched = SearchedViews(self._similarity, chunks, room)
        if not self._exact:
            self.searched.build_index()
        self._newest, self._index_is_stale = self._last_number("identities"), False
        if len(self) == self._capacity:
            query = "SELECT 1 FROM views WHERE best LIMIT 1 OFFSET ?"
            if self._execute(query, (self._capacity,)).fetchone():
                self._note_full()

    def _note_full(self) -> None:
        if not self._is_full:
            self._is_full = True
            logger.warning("%s", self.warnings()[0])

    def _search_again(self, identity: int) -> None:
        """Take an identity's views from the file."""
        rows = self._execute(f"{_STORED_VIEWS} AND identities.id = ?", (identity,)).fetchall()
        for key, _, _, orientation, quality, camera, packed in rows:
            view = View(np.frombuffer(packed, "<f4"), orientation, quality)
            self.searched.add(key, identity, view, camera)
        if rows:
            self.searched.touch(identity, rows[0][2])

    def candidates(
        self, views: Sequence[View], exact: bool = False, last: Shortlist | None = None
    ) -> list[Candidate]:
        """Return the shortlist for one vehicle's views, the most alike first."""
        if self._index_is_stale:
            self._fill_index()
        return self.searched.candidates(views, self._newest, exact, last or Shortlist())

    def add_sighting(self, identity: int | None, camera: str, first_ns: int) -> tuple[int, int]:
        """Begin a sighting of an identity, or of a new one, and return both their numbers."""
        if identity is None:
            identity = self._newest = self._insert("identities DEFAULT VALUES")
        values = (identity, camera, first_ns, first_ns, *self._clock.stamp())
        return identity, self._insert("sightings VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)

    @property
    def highest_number(self) -> int:
        """Return the number above which new identities begin."""
        return self._last_number("identities")

    def skip_numbers(self, highest: int) -> None:
        """Give out only numbers above this one from now on."""
        if highest > self.highest_number:
            self._newest = self._insert("identities (id) VALUES (?)", highest)
            self._execute("DELETE FROM identities WHERE id = ?", (highest,))

    def adopt_number(self, identity: int) -> None:
        """Make an identity of a number that was skipped, unless it is one already."""
        self._execute("INSERT OR IGNORE INTO identities (id) VALUES (?)", (identity,))

    def _insert(self, into: str, *values: object) -> int:
        return self._execute(f"INSERT INTO {into}", values).lastrowid or 0

    def describe_sighting(
        self, sighting: int, kind: str | None, motion: str | None, timebase: Timebase
    ) -> None:
        """Note a sighting's type of vehicle, whether it was parked, and how it tells the time."""
        self._execute(
            "REPLACE INTO details SELECT id, ?, ?, ?, ? FROM sightings WHERE id = ?",
            (kind, motion, timebase.source, timebase.offset_ns, sighting),
        )

    def extend_sighting(
        self, sighting: int, last_ns: int, views: Sequence[tuple[View, Crop]] = ()
    ) -> None:
        """Note that a vehicle is still there, with any new views and their crops."""
        query = "SELECT identity, camera FROM sightings WHERE id = ?"
        if not (row := self._execute(query, (sighting,)).fetchone()):
            return  # parked for so long that it fell out of a gallery in memory
        identity, camera = row
        self._execute(
            "UPDATE sightings SET last_ns = ?1, recorded = ?2 - (?1 - first_ns) / 1e9, "
            "clock_lead = ?3 WHERE id = ?4",
            (last_ns, *self._clock.stamp(), sighting),
        )
        self._execute("UPDATE identities SET seen_after = ? WHERE id = ?", (self._newest, identity))
        for view, crop in views:
            values = (sighting, view.orientation, view.quality, _pack(view.embedding))
            key = self._insert("views VALUES (NULL, ?, ?, ?, 1, ?)", *values)
            self.searched.add(key, identity, view, camera)
            if self._keep_all:
                self._insert("crops VALUES (?, ?)", key, jpeg_of(crop))
        if views:
            self._keep_best_views(identity)
        self.searched.touch(identity, self._newest)
        while len(self) > self._capacity:
            self.searched.remove(oldest := self.searched.oldest())
            if not self._keep_all:
                self._execute("DELETE FROM identities WHERE id = ?", (oldest,))
            self._note_full()

    def add_bare_identities(self, camera: str, embeddings: Sequence[Array]) -> None:
        """Store an identity for each N x width array, without crops: a benchmark's filling."""
        with self.transaction():
            for theirs in embeddings:
                identity, sighting = self.add_sighting(None, camera, 0)
                self._execute("UPDATE identities SET seen_after = id WHERE id = ?", (identity,))
                self._database.executemany(
                    "INSERT INTO views VALUES (NULL, ?, 0, 1, 1, ?)",
                    ((sighting, _pack(one)) for one in theirs),
                )
        self._index_is_stale = True

    def note_batch(self, batch: Batch, answers: Sequence[Answer]) -> None:
        """Note that a batch has been applied, in the transaction that applied it."""
        values = (batch.sender, batch.sequence, json.dumps(list(map(asdict, answers))))
        self._execute("REPLACE INTO senders VALUES (?, ?, ?)", values)

    def add_strip(self, sighting: int, crops: Sequence[tuple[Crop, bool]]) -> None:
        """Store crops from all along a sighting that has ended, each with whether it is trusted."""
        if self._keep_all:
            self._database.executemany(
                "INSERT INTO strips SELECT NULL, id, ?, ? FROM sightings WHERE id = ?",
                ((trusted, jpeg_of(crop), sighting) for crop, trusted in crops),
            )

    def _keep_best_views(self, identity: int) -> None:
        """Match against an identity's best few views of each orientation."""
        retire = "UPDATE views SET best = 0" if self._keep_all else "DELETE FROM views"
        for key in self.searched.keep_best(identity):
            self._execute(f"{retire} WHERE id = ?", (key,))

    def views_of(self, identity: int) -> list[View]:
        """Return the views by which an identity is matched."""
        return self.searched.views_of(identity)

    def keep_apart(self, identity: int, others: Iterable[int]) -> None:
        """Note that an identity has shared a frame with others."""
        self._database.executemany(
            "INSERT OR IGNORE INTO apart SELECT a.id, b.id FROM identities a, identities b "
            "WHERE a.id = ? AND b.id = ?",
            (pair for other in others for pair in ((identity, other), (other, identity))),
        )

    def kept_apart(self, identity: int) -> set[int]:
        """Return the identities that have shared a frame with one."""
        rows = self._execute("SELECT other FROM apart WHERE identity = ?", (identity,))
        return {other for (other,) in rows}

    def merge(self, identity: int, into: int) -> None:
        """Hand an identity's sightings to another. Its number stays, as an alias."""
        self._execute("UPDATE sightings SET identity = ? WHERE identity = ?", (into, identity))
        self.searched.merge(identity, into)
        query = "UPDATE identities SET merged_into = ?1 WHERE id = ?2 OR merged_into = ?2"
        self._execute(query, (into, identity))
        self.keep_apart(into, self.kept_apart(identity))
        self._execute("DELETE FROM apart WHERE identity = ?1 OR other = ?1", (identity,))
        self._keep_best_views(into)

    def await_clock(self, age: float) -> None:
        """Wait while it is in doubt which sightings are `age` seconds old, as after a boot."""
        if self._clock.doubts(age):
            logger.info("waiting until the computer's clock can be believed, before erasing by it")
        while self._clock.doubts(age):
            time.sleep(1)
            with self.transaction():  # reads the clock
                pass

    def not_seen_for(self, seconds: float) -> list[int]:
        """Return the identities whose every sighting is known to have ended that long ago."""
        query = f"""SELECT identity FROM sightings GROUP BY identity
            HAVING min(max({schema.LAST_STORED}), ?1) <= ?1 - ?2"""
        return [identity for (identity,) in self._execute(query, (self._clock.now(), seconds))]

    @contextmanager
    def _erasing(self, identities: Set[int]) -> Iterator[None]:
        """Leave no trace elsewhere of the sightings that the block deletes."""
        query = "SELECT id FROM identities WHERE merged_into IN (SELECT value FROM json_each(?))"
        aliases = {alias for (alias,) in self._execute(query, (json.dumps(list(identities)),))}
        self.on_erasure(identities | aliases)
        yield
        self._execute(schema.DROP_ERASED_ANSWERS)
        self._log_holds_erased = True

    def forget(self, identities: Sequence[int]) -> int:
        """Erase identities with their sightings and crops from the disk, and return how many."""
        self._execute(f"PRAGMA user_version = {schema.FORMAT}")  # a write, which a reader holds up
        self._empty_log("nothing was forgotten")
        resolved = set(map(self.resolve, identities))
        with self.transaction(), self._erasing(resolved):
            self._database.executemany("DELETE FROM identities WHERE id = ?", zip(resolved))
        self._index_is_stale = True
        self._empty_log("the forgotten crops are still on the disk")
        return len(resolved)

    def expire(self, age: float, spared: Collection[int], most: int) -> dict[int, int]:
        """Erase up to `most` sightings of `age` seconds, and identities that have no other.

        Returns those sightings with their identities. Follow the commit with `scrub`.
        """
        query = f"""SELECT id, identity FROM sightings WHERE {schema.LAST_STORED} <= ?
            AND id NOT IN (SELECT value FROM json_each(?)) LIMIT ?"""
        before = self._clock.now() - age
        expired = dict(self._execute(query, (before, json.dumps(list(spared)), most)))
        if expired:
            with self._erasing(set(expired.values())):
                self._delete_sightings(expired)
        return expired

    def _delete_sightings(self, expired: dict[int, int]) -> None:
        changed = set()
        for sighting, identity in expired.items():
            query = "SELECT 1 FROM views WHERE sighting = ? AND best"
            changed |= {identity for _ in self._execute(query, (sighting,))}
            self._execute("DELETE FROM sightings WHERE id = ?", (sighting,))
            self._execute(
                "DELETE FROM identities WHERE id = ?1 "
                "AND NOT EXISTS (SELECT 1 FROM sightings WHERE identity = ?1)",
                (identity,),
            )
        for identity in changed:  # a regular is now known by its later visits
            self._rank_views("WHERE identity = ?", identity)
            if self.searched.remove(identity):
                self._search_again(identity)

    def scrub(self) -> None:
        """Overwrite what has expired on the disk, unless a reader holds that up for now."""
        if self._log_holds_erased and not self._database.in_transaction:
            with file.gallery_errors(self._path):
                held = not file.empty_log(self._database, wait_s=0)
            was_held, self._reader_holds_log = self._reader_holds_log, held
            self._log_holds_erased = held
            if held and not was_held:
                logger.warning("%s", self.warnings()[-1])

    def _empty_log(self, otherwise: str) -> None:
        if not file.empty_log(self._database, file.BUSY_SECONDS):
            raise LuccError(
                f"{self._path}: another program is reading it, so {otherwise}; "
                "close that program and run this again"
            )


@contextmanager
def open_gallery(path: Path | None, keep_crops: bool = False) -> Iterator[Gallery]:
    """Open or create a gallery as its one writer; with no path, one in memory."""
    with file.open_for_writing(path) as database:
        gallery = Gallery(database, path, keep_crops or path is not None)
        with gallery.transaction():  # notes which files are its own
            pass
        yield gallery


@contextmanager
def read_gallery(path: Path) -> Iterator[Gallery]:
    """Open a snapshot that cannot be written to."""
    with file.open_for_reading(path) as database:
        yield Gallery(database, path, keep_all=True)


def _pack(embedding: Array) -> bytes:
    return embedding.astype("<f4").tobytes()


def jpeg_of(crop: Crop) -> bytes:
    """Return a crop as it is stored."""
    if isinstance(crop, bytes):
        return crop
    return cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
