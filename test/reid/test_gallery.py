import json
import os
import random
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from footage import street
from hypothesis import given
from hypothesis import strategies as st

from lucc_perception.errors import LuccError
from lucc_perception.frames.images import write_image
from lucc_perception.reid.embedder import Embedder
from lucc_perception.reid.gallery import search_index
from lucc_perception.reid.gallery.search_index import SearchIndex
from lucc_perception.reid.gallery.store import open_gallery, read_gallery
from lucc_perception.reid.pipeline import ReidPipeline
from lucc_perception.reid.settings import ReidSettings
from lucc_perception.reid.views import Similarity, View

# Equally unlike every embedding here, so that it shifts all similarities alike.
SIMILARITY = Similarity(np.zeros((2, 256), np.float32))
CROPS = [np.ascontiguousarray(np.roll(street((80, 60)), shift, 2)) for shift in range(3)]


def unit(rng, count=1):
    vectors = rng.normal(size=(count, 256)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@contextmanager
def writing(path, capacity=100):
    with open_gallery(path) as gallery:
        gallery.load_index(SIMILARITY, capacity)
        with gallery.transaction():
            yield gallery


def store(gallery, embedding, identity=None, camera="front", quality=1.0, crop=CROPS[0]):
    identity, sighting = gallery.add_sighting(identity, camera, 10**9)
    gallery.extend_sighting(sighting, 3 * 10**9, [(View(embedding, 0, quality), crop)])
    gallery.add_strip(sighting, [(crop, identity == 1)])
    return identity


@pytest.fixture
def path(tmp_path):
    """Three identities whose embeddings are of no real weights, and an alias of the first."""
    path = tmp_path / "fleet ?#é.db"
    with writing(path) as gallery:
        for embedding, crop in zip(
            unit(np.random.default_rng(0), 4), CROPS + CROPS[:1], strict=True
        ):
            store(gallery, embedding, camera="<b>gate</b>", crop=crop)
        gallery.merge(4, into=1)
    return path


@given(st.integers(0, 999), st.integers(1, 400))
def test_the_latest_vehicles_are_found_and_memory_is_bounded(seed, count):
    embeddings = unit(np.random.default_rng(seed), count)
    with writing(None) as gallery:
        assert [store(gallery, embedding) for embedding in embeddings] == list(range(1, count + 1))
        sought = max(count - 90, 0)
        best = gallery.candidates([View(embeddings[sought], 0, 1)])[0]
        assert (best.identity, best.age) == (sought + 1, count - sought - 1)
        assert best.similarity >= 1
        assert len(gallery.sightings()) == len(gallery) == min(count, 100)
        assert not gallery.crops(count)


def test_a_file_keeps_what_is_no_longer_searched_or_no_longer_best(tmp_path):
    embeddings = unit(np.random.default_rng(0), 200)
    with writing(tmp_path / "g.db") as gallery:
        for number, embedding in enumerate(embeddings):
            store(gallery, embedding, 194 if number >= 194 else None, quality=number / 200 + 0.001)
        assert gallery.candidates([View(embeddings[0], 0, 1)])[0].similarity < 0.8
        found = {
            one.identity: one.similarity
            for one in gallery.candidates([View(embeddings[193], 0, 1)])
        }
        assert found[194] < 0.5  # its first view has given way to three better ones
    with read_gallery(tmp_path / "g.db") as gallery:
        assert all(gallery.crops(sighting) for sighting in range(1, 201))


def test_an_empty_gallery_starts_without_faiss(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    with writing(None) as gallery:
        assert gallery.candidates([View(unit(np.random.default_rng(0))[0], 0, 1)]) == []


@pytest.mark.parametrize("capability", [(0, 0), (6, 1)])
def test_faiss_is_not_asked_about_a_gpu_on_which_it_would_abort(monkeypatch, capability):
    monkeypatch.setattr(search_index, "compute_capability", lambda: capability)
    monkeypatch.setattr("faiss.get_num_gpus", lambda: pytest.fail("this can abort"))
    index = SearchIndex(2)
    index.add(np.array([5, 6]), np.eye(2))
    assert (index.on_gpu, index.nearest(np.eye(2)[1:], 1)) == (False, [6])


@pytest.mark.gpu
def test_faiss_on_the_gpu_agrees_with_numpy():
    index, vectors = SearchIndex(256), unit(np.random.default_rng(0), 5000)
    if not index.on_gpu:
        pytest.skip("needs faiss-gpu")
    index.add(np.arange(5000) + 7, vectors)
    assert index.nearest(vectors[:1], 50) == sorted(np.argsort(-vectors @ vectors[0])[:50] + 7)


@pytest.mark.slow
def test_every_published_identity_survives_50_kills(tmp_path):
    path, published, rng = tmp_path / "g.db", [], random.Random(0)
    for _ in range(50):
        command = [sys.executable, Path(__file__).with_name("gallery_writer.py"), path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            writer.stdout.readline()
            if published or rng.random() < 0.4:  # the first kills hit the making of the file
                published.append(int(writer.stdout.readline()))
            time.sleep(rng.uniform(0, 0.03))
            writer.kill()
            published += map(int, writer.stdout.read().split())
        with open_gallery(path) as gallery:
            whole = {one.identity for one in gallery.sightings() if gallery.crops(one.number)}
        assert whole >= set(published)
    assert len(set(published)) == len(published) >= 40


def test_the_file_is_private_and_has_one_writer(path, lucc):
    with open_gallery(path) as gallery:
        gallery.load_index(SIMILARITY, 100)
        with gallery.transaction():
            store(gallery, unit(np.random.default_rng(1))[0])
        assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}
        assert len(lucc("gallery", "list", path)[1].splitlines()) == 4
        status, _, messages = lucc("gallery", "forget", path, 1)
    assert status == 1
    assert "another process is writing" in messages


@pytest.fixture
def wide_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes(folder):
    return {x.name: stat.S_IMODE(x.stat().st_mode) for x in folder.rglob("*")}


@pytest.mark.usefixtures("wide_umask")
@pytest.mark.parametrize("opened", [open_gallery, read_gallery])
@pytest.mark.parametrize("copied", [(), ("-wal",), ("-wal", "-shm")])
def test_a_gallery_that_was_copied_with_a_wide_mode_becomes_private(path, tmp_path, opened, copied):
    copy = tmp_path / "copy/fleet.db"
    copy.parent.mkdir()
    with open_gallery(path) as gallery:
        with gallery.transaction():
            gallery.add_sighting(None, "gate", 0)
        for suffix in ("", *copied):
            shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
    assert set(modes(copy.parent).values()) == {0o666}
    with opened(copy) as gallery:
        assert len(gallery.sightings()) == 4 + bool(copied)
        assert set(modes(copy.parent).values()) == {0o600}


@pytest.mark.usefixtures("wide_umask")
def test_each_file_of_an_export_is_private_and_the_users_folder_keeps_its_mode(
    path, lucc, tmp_path
):
    (out := tmp_path / "public").mkdir(0o755)
    assert lucc("gallery", "export", path, "--out", out)[0] == 0
    found = modes(out)
    assert found.keys() >= {"identities.json", "report.html", "visits.csv", "0.jpg", "1_1_0.jpg"}
    assert found == {name: 0o600 if "." in name else 0o700 for name in found}
    assert modes(tmp_path)["public"] == 0o755


def test_an_interrupted_embedding_leaves_the_one_file_as_it_was(path):
    with writing(path) as gallery:
        for embedding in unit(np.random.default_rng(1), 300):
            store(gallery, embedding)
    before = files_beside(path)

    def embed(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as held, open_gallery(path) as gallery:
        gallery.adopt_weights(SimpleNamespace(weights_id="other", embed=embed))
    assert (held.type, files_beside(path)) == (KeyboardInterrupt, before)


def files_beside(path):
    return {file.name: file.read_bytes() for file in path.parent.glob("fleet*")}


def _run_sql(path, sql):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(sql)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda p: p.write_bytes(b"holiday photos " * 400), "not a database"),
        (lambda p: p.write_bytes(p.read_bytes()[:20000]), "malformed"),
        (
            lambda p: p.write_bytes(p.read_bytes()[:16384].ljust(p.stat().st_size, b"x")),
            "damaged|malformed",
        ),
        (lambda p: _run_sql(p, "PRAGMA application_id = 0"), "not a gallery"),
        (lambda p: _run_sql(p, "PRAGMA user_version = 99"), "newer release"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_as_it_was(path, damage, named):
    damage(path)
    path.chmod(0o644)
    before = path.read_bytes()
    with pytest.raises(LuccError, match=named), open_gallery(path):
        pass
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (before, 0o644)


def test_a_full_disk_loses_nothing(path, lucc):
    before, rng = lucc("gallery", "list", path)[1], np.random.default_rng(1)

    def fill():
        with writing(path) as gallery:
            gallery._execute("PRAGMA max_page_count = 1")  # no larger than it is
            for embedding in unit(rng, 50):
                store(gallery, embedding)

    with pytest.raises(LuccError, match="disk is full"):
        fill()
    assert lucc("gallery", "list", path)[1] == before


def test_forgetting_erases_the_crops_and_frees_no_number(path, lucc):
    with read_gallery(path) as gallery:
        (jpeg,) = gallery.crops(3)
    assert jpeg[-300:-260] in path.read_bytes()
    assert lucc("gallery", "forget", path, 3, 99)[0] == 1
    assert lucc("gallery", "forget", path, "--older-than", 1)[0] == 0
    assert len(lucc("gallery", "list", path)[1].splitlines()) == 3
    assert lucc("gallery", "forget", path, 3, 4)[0] == 0
    assert [
        json.loads(line)["identity"] for line in lucc("gallery", "list", path)[1].splitlines()
    ] == [2]
    assert not any(jpeg[-300:-260] in file.read_bytes() for file in path.parent.iterdir())
    with writing(path) as gallery:
        assert store(gallery, unit(np.random.default_rng(1))[0]) == 5


@pytest.mark.slow
def test_a_gallery_of_other_weights_is_embedded_again_and_searched(path, lucc, tmp_path):
    write_image(tmp_path / "photo.png", CROPS[1])
    before = files_beside(path)
    status, output, messages = lucc("gallery", "search", path, tmp_path / "photo.png", "--crop")
    best = json.loads(output.splitlines()[0])
    assert (status, best["identity"], best["match"]) == (0, 2, True)
    assert "4 crops again" in messages
    assert files_beside(path) == before


@pytest.mark.slow
def test_a_damaged_crop_stops_the_new_embedding_as_a_whole(path):
    _run_sql(path, "UPDATE crops SET jpeg = x'00' WHERE view = 4")
    before = path.read_bytes()
    with open_gallery(path) as gallery, closing(Embedder()) as embedder:  # noqa: SIM117
        with pytest.raises(LuccError, match="crop in the gallery is damaged"):
            gallery.adopt_weights(embedder)
    assert path.read_bytes() == before


def test_export_keeps_camera_names_as_text(path, lucc, tmp_path):
    out = tmp_path / "export"
    assert lucc("gallery", "export", path, "--out", out, 4)[0] == 0
    (entry,) = json.loads((out / "identities.json").read_text())
    assert (entry["identity"], entry["aliases"], len(entry["sightings"])) == (1, [4], 2)
    assert all((out / name).is_file() for one in entry["sightings"] for name in one["crops"])
    assert [str(one.relative_to(out)) for one in out.glob("tracks/*/*")] == ["tracks/1_1/0.jpg"]
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;gate" in page
    assert "<b>" not in page
    assert stat.S_IMODE(out.stat().st_mode) == 0o700
    assert lucc("gallery", "export", path, "--out", out)[0] == 1


def test_a_rollback_takes_the_index_with_it(path):
    embeddings = unit(np.random.default_rng(5), 2)
    with open_gallery(path) as gallery:
        gallery.load_index(SIMILARITY, 100)
        with pytest.raises(ZeroDivisionError), gallery.transaction():
            store(gallery, embeddings[0]) / 0
        with gallery.transaction():
            assert len(gallery) == 4
            assert store(gallery, embeddings[1]) == 5
        assert gallery.candidates([View(embeddings[0], 0, 1)])[0].similarity < 0.8


@pytest.mark.slow
def test_forgetting_under_a_reader_is_refused_and_can_be_repeated(path, lucc):
    with closing(sqlite3.connect(path)) as reader:
        reader.execute("BEGIN")
        (jpeg,) = reader.execute("SELECT jpeg FROM crops WHERE view = 3").fetchone()
        status, _, messages = lucc("gallery", "forget", path, 3)
        assert (status, "nothing was forgotten" in messages) == (1, True)
        reader.rollback()  # still open, but it holds no snapshot
        assert lucc("gallery", "forget", path, 3)[0] == 0
        assert not any(jpeg[-300:-260] in data for data in files_beside(path).values())


def test_age_counts_from_the_end_of_a_sighting(path):
    _run_sql(path, "UPDATE sightings SET recorded = recorded - 1000")
    _run_sql(path, "UPDATE sightings SET last_ns = last_ns + 990e9 WHERE id = 2")
    with writing(path) as gallery:
        assert gallery.not_seen_for(100) == [1, 3]
        gallery.extend_sighting(3, 4 * 10**9)
        assert (gallery.not_seen_for(100), gallery.not_seen_for(0)) == ([1], [1, 2, 3])


@pytest.mark.parametrize("left_behind", [(), ("-wal",)])
def test_reading_makes_and_changes_no_file(path, lucc, tmp_path, left_behind):
    copy = tmp_path / "copy/fleet.db"
    copy.parent.mkdir()
    with open_gallery(path) as gallery:
        gallery.load_index(SIMILARITY, 100)
        with gallery.transaction():
            store(gallery, unit(np.random.default_rng(1))[0])
        for suffix in ("", *left_behind):
            shutil.copy(f"{path}{suffix}", f"{copy}{suffix}")
    before = files_beside(copy)
    assert len(lucc("gallery", "list", copy)[1].splitlines()) == 3 + len(left_behind)
    assert lucc("gallery", "export", copy, "--out", tmp_path / "export")[0] == 0
    assert files_beside(copy) == before


@pytest.mark.parametrize("suffix", ["", "-wal"])
def test_a_file_deleted_under_its_writer_is_an_error(path, suffix):
    with pytest.raises(LuccError, match="deleted, moved or replaced"), writing(path):
        Path(f"{path}{suffix}").unlink()


def test_returning_vehicles_make_a_visit_no_more_work(tmp_path):
    rng, steps, work = np.random.default_rng(0), [], []
    looks = unit(rng, 10)
    with writing(tmp_path / "g.db", capacity=10_000) as gallery:
        gallery._database.set_progress_handler(lambda: steps.append(1), 100)
        for visit in range(600):
            gallery.candidates([View(looks[visit % 10], 0, 1)])
            store(gallery, looks[visit % 10], visit % 10 + 1 if visit >= 10 else None)
            work.append(len(steps))
        assert work[599] - work[499] < 1.3 * (work[199] - work[99])
        assert len(gallery) < 120


@pytest.mark.slow
def test_a_gallery_of_release_0_2_0_opens_whole(lucc, tmp_path):
    data = Path(__file__).with_name("data")
    path = Path(shutil.copy(data / "gallery-0.2.0.db", tmp_path))
    expected = json.loads((data / "gallery-0.2.0.json").read_text())
    with closing(ReidPipeline(ReidSettings(gallery=str(path)), own_detector=False)) as pipeline:
        sightings = pipeline.records.sightings()
        crops = {one.number: pipeline.records.crops(one.number) for one in sightings}
    found = [[x.identity, x.camera, x.first_ns, x.last_ns, len(crops[x.number])] for x in sightings]
    assert found == expected
    (tmp_path / "crop.jpg").write_bytes(crops[sightings[-1].number][0])
    best = lucc("gallery", "search", path, tmp_path / "crop.jpg", "--crop")[1].splitlines()[0]
    assert json.loads(best)["identity"] == sightings[-1].identity
