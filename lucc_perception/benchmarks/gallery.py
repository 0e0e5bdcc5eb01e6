"""How a gallery of some size starts, searches, and keeps up with a large site."""

import bisect
import tempfile
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.benchmarks.measures import Row, megabytes, milliseconds
from lucc_perception.benchmarks.site_traffic import WIDTH, Fleet, Traffic, drive
from lucc_perception.reid.gallery.search_index import SearchIndex
from lucc_perception.reid.gallery.searched import SHORTLIST
from lucc_perception.reid.gallery.store import Gallery, open_gallery
from lucc_perception.reid.identity.service import IdentityService
from lucc_perception.reid.observation import Answer, Assignment, Batch, Merge, Observation
from lucc_perception.reid.settings import ReidSettings
from lucc_perception.reid.similarity_scale import SimilarityScale
from lucc_perception.reid.site import Site
from lucc_perception.reid.views import VIEWS_PER_ORIENTATION, Similarity, View

_QUERIES, _EXACT_QUERIES, _CHUNK = 200, 20, 10_000
_CAMERAS_PER_SENDER = 4


def _fill(path: Path, fleet: Fleet, size: int) -> Array:
    """Store `size` embeddings without crops, and return how some of those vehicles look."""
    count, some = -(-size // VIEWS_PER_ORIENTATION), []
    with open_gallery(path) as gallery:
        for start in range(0, count, _CHUNK):
            looks = fleet.vehicles(min(_CHUNK, count - start))
            passages = list(fleet.passages(looks, VIEWS_PER_ORIENTATION))
            passages[-1] = passages[-1][: size - VIEWS_PER_ORIENTATION * (start + len(looks) - 1)]
            gallery.add_bare_identities("earlier", passages)
            some.append(looks[:_QUERIES])
    return fleet.rng.choice(np.concatenate(some), _QUERIES)


def _durations(queries: Array, search: Callable[[Array], object]) -> list[float]:
    durations = []
    for query in queries:
        started = time.perf_counter()
        search(query)
        durations.append(time.perf_counter() - started)
    return durations


def _time_searches(gallery: Gallery, queries: Array) -> Row:
    """Look for stored vehicles as another camera sees them."""
    searched = gallery.searched
    durations = _durations(queries, lambda query: gallery.candidates([View(query, 0, 1)]))
    exact = _durations(queries[:_EXACT_QUERIES], lambda x: searched.nearest(x, exact=True))
    truth = searched.nearest_exactly(queries, SHORTLIST)
    found = np.array([np.isin(x, searched.nearest(q)) for q, x in zip(queries, truth, strict=True)])
    return {
        **{f"search_p{p}_ms": milliseconds(durations, p) for p in (50, 99)},
        "top_50_p50_ms": milliseconds(_durations(queries, searched.nearest)),
        "exact_top_50_p50_ms": milliseconds(exact),
        **{f"recall_at_{k}": round(float(found[:, :k].mean()), 3) for k in (1, 10, SHORTLIST)},
    }


def _accuracy(traffic: Traffic, answers: list[Answer]) -> Row:
    """Count the hand-overs that kept an identity, and the tracks under another vehicle's."""
    assigned = (x for x in answers if isinstance(x, Assignment))
    final = {(x.camera, x.track): x.identity for x in assigned if x.identity}
    merged = {x.identity: x.into for x in answers if isinstance(x, Merge)}
    passed: dict[int, list[int]] = defaultdict(list)
    holders: dict[int, Counter[int]] = defaultdict(Counter)
    for track, number in final.items():
        identity, vehicle = number, traffic.vehicles[track]
        while identity in merged:
            identity = merged[identity]
        passed[vehicle].append(identity)
        holders[identity][vehicle] += 1
    return {
        "hand_overs": sum(len(x) - 1 for x in passed.values()),
        "recognised": sum(len(x) - len(set(x)) for x in passed.values()),
        "wrong_merges": sum(x.total() - max(x.values()) for x in holders.values()),
    }


def _replay(gallery: Gallery, traffic: Traffic, site: Site | None) -> Row:
    """Hand over whatever is due, as senders' batches in one commit, however late the service is."""
    service, run = IdentityService(gallery, ReidSettings.match_threshold, site), uuid.uuid4()
    due = [one.stamp_ns / 1e9 for one in traffic.observations]
    cameras = sorted({one.camera for one in traffic.observations})
    senders = {name: f"{run} {place // _CAMERAS_PER_SENDER}" for place, name in enumerate(cameras)}
    done, answers, delays, lag = 0, list[Answer](), list[float](), 0.0
    started, cpu = time.perf_counter(), time.process_time()
    while done < len(due):
        time.sleep(max(started + due[done] - time.perf_counter(), 0))
        end = max(bisect.bisect(due, time.perf_counter() - started), done + 1)
        batches: dict[str, list[Observation]] = defaultdict(list)
        waiting_since: dict[str, float] = {}
        for one in traffic.observations[done:end]:
            batches[senders[one.camera]].append(one)
            waiting_since.setdefault(one.camera, one.stamp_ns / 1e9)
        with service.transaction():
            new = [
                x for name, sent in batches.items() for x in service.observe(sent, Batch(name, end))
            ]
        now = time.perf_counter() - started
        assigned = (x.camera for x in new if isinstance(x, Assignment))
        delays += [now - waiting_since.get(camera, due[done]) for camera in assigned]
        answers += new
        lag, done = now - due[done], end
    return {
        "observations": len(due),
        "assignments": len(delays),
        **{f"assignment_p{p}_ms": milliseconds(delays, p) for p in (50, 99, 100)},
        "final_lag_ms": milliseconds([lag]),
        "cores_used": round((time.process_time() - cpu) / (time.perf_counter() - started), 2),
    } | _accuracy(traffic, answers)


def time_gallery(size: int, cameras: int, seconds: int) -> Row:
    """Measure a gallery file of `size` embeddings, then with `cameras` replayed in real time."""
    fleet, on_gpu = Fleet(), SearchIndex(WIDTH).on_gpu  # so that loading FAISS is not counted
    cohort = fleet.passages(fleet.vehicles(64), 1)[:, 0]
    similarity = Similarity(cohort, SimilarityScale.load(ReidSettings().store))
    posed, plain = (drive(fleet, cameras, seconds, posed) for posed in (True, False))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gallery.db")
        queries = fleet.passages(_fill(path, fleet, size), 1)[:, 0]
        before, started = megabytes(), time.perf_counter()
        with open_gallery(path) as gallery:
            gallery.load_index(similarity, size + 2 * len(plain.observations))
            result: Row = {
                "embeddings": len(gallery),
                "on_gpu": on_gpu,
                "open_s": round(time.perf_counter() - started, 2),
                "memory_mb": round(megabytes() - before),
            }
            result |= _time_searches(gallery, queries)
            return result | {
                "cameras": cameras,
                "with_poses": _replay(gallery, posed, Site()),
                "by_appearance": _replay(gallery, plain, None),
            }
