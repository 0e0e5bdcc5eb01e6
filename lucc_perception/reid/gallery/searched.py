"""The views that are matched against, in memory, so that a search asks nothing of SQLite."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.reid.gallery.search_index import ApproximateIndex, SearchIndex
from lucc_perception.reid.views import VIEWS_PER_ORIENTATION, Similarity, View, ViewTable

SHORTLIST = 50  # the nearest embeddings, whose identities are compared
RECENT = 30  # identities that are always compared, however many older ones look closer
EXACT = 2048  # the latest embeddings are searched exactly, and apart from the crowd of older ones
_LATEST_SHORTLIST = 20
_RERANKED = 150
_SAME_LOOK = 0.95  # the cosine from which a shortlist serves again
_QUERIES_AT_ONCE = 25
_SLACK = 0.25  # how far the exact index outgrows `EXACT` before its oldest move on
_WASTE = 0.05  # the share of retired rows at which they are taken out of the indexes
_REFIT = 4  # the growth at which the approximate index is fitted anew
_COLUMNS = np.dtype(
    [
        ("key", "i8"),  # the view's number in the file; 0 once it is retired
        ("identity", "i8"),
        ("seen_after", "i8"),
        ("orientation", "i4"),
        ("quality", "f4"),
        ("camera", "i4"),
        ("commonness", "f4"),  # NaN until it is first needed
    ]
)
# The first six columns, and the embedding.
StoredView = tuple[int, int, int, int, float, str, bytes]


class Candidate(NamedTuple):
    """An identity that resembles a query."""

    identity: int
    similarity: float
    age: int  # identities that have been made since this one was last seen
    quality: float = 1.0  # of the best view on either side
    in_one_camera: float = np.inf  # see `Similarity.compare`


@dataclass
class Shortlist:
    """One track's last search, which serves again while its look stays much the same."""

    look: Array | None = None
    identities: Sequence[int] = ()


class SearchedViews:
    """Each identity's best views: a row each in one matrix, which the FAISS indexes point into.

    Args:
        similarity: What scores the shortlist.
        stored: Chunks of views, with each identity's together and the latest identity first.
        room: How many rows to reserve. Those that are not used take no memory.

    """

    def __init__(
        self, similarity: Similarity, stored: Iterable[Sequence[StoredView]], room: int
    ) -> None:
        self._similarity, width = similarity, similarity.cohort.shape[1]
        self._vectors = np.empty((room, width), np.float32)
        self._columns = np.empty(room, _COLUMNS)
        # The latest identity is last. Lists in place of tuples would slow Python's collector.
        self._rows: OrderedDict[int, tuple[int, ...]] = OrderedDict()
        self._cameras: dict[str | None, int] = {None: -1}
        self._used = 0
        self._retired: list[int] = []  # still in an index
        self._free: list[int] = []
        self._latest = SearchIndex(width)
        self._older: ApproximateIndex | None = None
        self._is_indexed = False
        for chunk in stored:
            self._load(chunk)

    def __len__(self) -> int:
        return self._used - len(self._retired) - len(self._free)

    def _camera(self, name: str | None) -> int:
        return self._cameras.setdefault(name, len(self._cameras))

    def _append(self, identity: int, *rows: int) -> None:
        self._rows[identity] = self._rows.get(identity, ()) + rows

    def _rows_of(self, identity: int) -> list[int]:
        return list(self._rows.get(identity, ()))

    def _load(self, chunk: Sequence[StoredView]) -> None:
        *numbers, cameras, packed = zip(*chunk, strict=True)
        start, self._used = self._used, self._used + len(chunk)
        values = (*numbers, list(map(self._camera, cameras)), np.nan)
        for name, column in zip(_COLUMNS.names or (), values, strict=True):
            self._columns[name][start : self._used] = column
        vectors = np.frombuffer(b"".join(packed), "<f4")
        self._vectors[start : self._used] = vectors.reshape(len(chunk), -1)
        for row, identity in enumerate(numbers[1], start):
            self._append(identity, row)
            self._rows.move_to_end(identity, last=False)

    def build_index(self) -> None:
        """Index what was loaded. Until then every search goes through all rows."""
        self._is_indexed = True
        self._arrange(np.arange(self._used)[::-1].copy())

    def _is_too_many(self, exact: int) -> bool:
        return exact > (1 + _SLACK) * EXACT and not self._latest.on_gpu

    def _arrange(self, rows: Array) -> None:
        """Keep the last of `rows` in the exact index, and move the others to the approximate."""
        if self._is_too_many(len(rows)):
            moving, rows = rows[:-EXACT], rows[-EXACT:]
            if self._older is not None and len(self) - EXACT < _REFIT * self._older.fitted_to:
                self._older.add(self._vectors, moving)
            else:
                live = np.flatnonzero(self._columns["key"][: self._used])
                self._older = ApproximateIndex(self._vectors, live[~np.isin(live, rows)])
        self._latest.clear()
        for start in range(0, len(rows), EXACT):
            self._latest.add(chunk := rows[start : start + EXACT], self._vectors[chunk])

    def _tidy(self) -> None:
        wasteful = len(self._retired) > SHORTLIST + _WASTE * len(self)
        if self._is_indexed and (wasteful or self._is_too_many(len(self._latest))):
            if wasteful:
                if self._older is not None:
                    self._older.remove(np.array(self._retired))
                self._free += self._retired
                self._retired = []
            rows = self._latest.keys
            self._arrange(rows[self._columns["key"][rows] > 0])

    def add(self, key: int, identity: int, view: View, camera: str) -> None:
        """Add a view. Follow with `keep_best` and `touch`."""
        self._tidy()
        if not self._free:
            if self._used == len(self._columns):
                self._vectors, self._columns = _doubled(self._vectors), _doubled(self._columns)
            self._free.append(self._used)
            self._used += 1
        row, number = self._free.pop(), self._camera(camera)
        self._vectors[row] = view.embedding
        self._columns[row] = (key, identity, 0, view.orientation, view.quality, number, np.nan)
        self._append(identity, row)
        self._latest.add(np.array([row]), self._vectors[row : row + 1])

    def touch(self, identity: int, seen_after: int) -> None:
        """Note that an identity has just been seen."""
        if rows := self._rows_of(identity):
            self._columns["seen_after"][rows] = seen_after
            self._rows.move_to_end(identity)

    def keep_best(self, identity: int) -> list[int]:
        """Retire all but an identity's best few views of each orientation; return their keys."""
        rows = self._rows_of(identity)
        ranked = zip(
            self._columns[["quality", "key", "orientation"]][rows].tolist(), rows, strict=True
        )
        sides, worse = [], []
        for (_, key, side), row in sorted(ranked, reverse=True):
            sides.append(side)
            if sides.count(side) > VIEWS_PER_ORIENTATION:
                worse.append(key)
                self._rows[identity] = tuple(x for x in self._rows[identity] if x != row)
                self._retire([row])
        return worse

    def _retire(self, rows: list[int]) -> None:
        self._columns["key"][rows] = 0
        self._retired += rows

    def merge(self, identity: int, into: int) -> None:
        """Hand an identity's views to another."""
        if rows := list(self._rows.pop(identity, ())):
            self._columns["identity"][rows] = into
            self._append(into, *rows)

    def remove(self, identity: int) -> bool:
        """Stop searching an identity, and tell whether it was searched."""
        self._retire(rows := list(self._rows.pop(identity, ())))
        return bool(rows)

    def oldest(self) -> int:
        """Return the identity that has not been seen for longest."""
        return next(iter(self._rows))

    def views_of(self, identity: int) -> list[View]:
        """Return the views by which an identity is matched."""
        rows, names = self._rows_of(identity), list(self._cameras)
        facts = self._columns[["orientation", "quality", "camera"]][rows].tolist()
        return [
            View(vector, side, quality, names[camera])
            for vector, (side, quality, camera) in zip(self._vectors[rows], facts, strict=True)
        ]

    def nearest_exactly(self, queries: Array, count: int) -> Array:
        """Return each query's nearest rows in order, going through all of them."""
        live = self._columns["key"][: self._used] > 0
        nearest = []
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            for cosines in queries[start : start + _QUERIES_AT_ONCE] @ self._vectors[: len(live)].T:
                rows = _top(np.flatnonzero(live), cosines[live], count)
                nearest.append(rows[np.argsort(-cosines[rows])])
        return np.array(nearest, int)

    def nearest(self, query: Array, exact: bool = False) -> Array:
        """Return the shortlist's rows. A retired row still points to its identity."""
        if exact or not self._is_indexed:
            return self.nearest_exactly(query[None], SHORTLIST)[0]
        latest = np.array(self._latest.nearest(query[None], SHORTLIST), int)
        if self._older is None:
            return latest
        rows = np.concatenate([latest, self._older.nearest(query, _RERANKED)])
        cosines = self._vectors[rows] @ query
        return np.union1d(
            _top(rows, cosines, SHORTLIST), _top(latest, cosines[: len(latest)], _LATEST_SHORTLIST)
        )

    def candidates(
        self, views: Sequence[View], newest: int, exact: bool, shortlist: Shortlist
    ) -> list[Candidate]:
        """Score the shortlist for one vehicle's views, the most alike first."""
        ours = self._similarity.table(views, [self._camera(view.camera) for view in views])
        look = ours.qualities @ ours.embeddings
        look /= np.linalg.norm(look)
        if shortlist.look is None or look @ shortlist.look < _SAME_LOOK:
            shortlist.look = look
            shortlist.identities = self._columns["identity"][self.nearest(look, exact)].tolist()
        near = shortlist.identities
        chosen = sorted(
            x for x in {*near, *islice(reversed(self._rows), RECENT)} if x in self._rows
        )
        if not chosen:
            return []
        groups = [self._rows[identity] for identity in chosen]
        rows = np.fromiter(chain.from_iterable(groups), int)
        starts = np.cumsum([0, *map(len, groups[:-1])])
        theirs = self._table(rows)
        similarities, in_one_camera = self._similarity.compare(ours, theirs, starts)
        ages = newest - np.maximum.reduceat(self._columns["seen_after"][rows], starts)
        qualities = np.maximum(np.maximum.reduceat(theirs.qualities, starts), ours.qualities.max())
        order = np.argsort(-similarities, kind="stable")
        fields = (np.array(chosen), similarities, ages, qualities, in_one_camera)
        return list(map(Candidate, *(field[order].tolist() for field in fields)))

    def _table(self, rows: Array) -> ViewTable:
        vectors, columns = self._vectors.take(rows, 0), self._columns.take(rows)
        if (new := np.isnan(columns["commonness"])).any():
            columns["commonness"][new] = self._similarity.commonness(vectors[new])
            self._columns["commonness"][rows] = columns["commonness"]
        names = ("orientation", "quality", "camera", "commonness")
        return ViewTable(vectors, *(columns[name] for name in names))


def _top(rows: Array, cosines: Array, count: int) -> Array:
    return rows if len(rows) <= count else rows[np.argpartition(cosines, -count)[-count:]]


def _doubled(array: Array) -> Array:
    larger = np.empty((2 * len(array) + 1, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
