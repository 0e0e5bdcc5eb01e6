"""What the identity service promises across restarts, and over time."""

import sqlite3
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from lucc_perception.reid.gallery.store import open_gallery, read_gallery
from lucc_perception.reid.identity.service import IdentityService
from lucc_perception.reid.observation import Assignment, Batch, Observation, Seen
from lucc_perception.reid.views import Similarity, View

RED, BLUE, GREEN = np.eye(3, 256, dtype=np.float32)
DAY = 86400


@contextmanager
def running(path, retention_days=0):
    with open_gallery(path) as gallery:
        gallery.load_index(Similarity(np.zeros((2, 256), np.float32)), 100)
        yield IdentityService(gallery, 0.9, retention_days=retention_days), gallery


def crop(seed):
    return np.random.default_rng(seed).integers(0, 255, (24, 24, 3), np.uint8)


def passing(camera, track, look, start=0, quality=1.0, ends=True):
    seen = Seen(track, View(look, 0, quality), crop(track))
    frames = [Observation(camera, (start + step) * 10**8, (seen,)) for step in range(3)]
    return frames + [Observation(camera, 0)] * ends


@pytest.fixture
def path(tmp_path):
    return tmp_path / "site.db"


@pytest.fixture
def wait(monkeypatch):
    """Moves the computer's clocks on."""

    def wait(seconds):
        for name in ("time", "monotonic"):
            clock = getattr(time, name)
            monkeypatch.setattr(time, name, lambda clock=clock: clock() + seconds)

    return wait


def test_a_batch_is_applied_once_and_answered_again_after_a_restart(path):
    backlog = passing("a", 1, RED) + passing("a", 2, BLUE, start=9)
    with running(path) as (service, _):
        answers = service.observe(backlog, Batch("north", 7))
    assert answers == [Assignment("a", 1, 1), Assignment("a", 2, 2)]
    with running(path) as (service, gallery):
        assert service.observe(backlog, Batch("north", 7)) == answers
        assert service.observe(backlog, Batch("north", 3)) == []
        assert len(gallery.sightings()) == 2
        batches = (Batch("north", 7), Batch("north", 8), Batch("south", 1))
        assert list(map(service.answers_to, batches)) == [answers, None, None]


def test_batches_that_share_a_commit_fail_together(path):
    with running(path) as (service, gallery):
        with pytest.raises(ZeroDivisionError), service.transaction():
            len(service.observe(passing("a", 1, RED), Batch("north", 1))) / 0
        assert service.answers_to(Batch("north", 1)) is None
        assert service.observe(passing("a", 1, BLUE), Batch("north", 1)) == [Assignment("a", 1, 1)]
        assert len(gallery) == len(gallery.sightings()) == 1


def test_a_resumed_track_stays_one_sighting(path):
    with running(path) as (service, _):
        service.observe(passing("a", 1, RED, ends=False))
    with running(path) as (service, gallery):
        assert service.resume("a", 1, 0, 2 * 10**8, 1) == [Assignment("a", 1, 1)]
        assert service.observe(passing("a", 1, RED, start=50)) == []
        assert [(x.first_ns, x.last_ns) for x in gallery.sightings()] == [(0, 52 * 10**8)]
        service.resume("b", 4, 0, 0, 99, [(View(BLUE, 0, 1.0), crop(4))] * 2)
        assert service.observe([Observation("b", 0)]) == [Assignment("b", 4, 2)]


def on_disk(path, jpeg):
    return any(jpeg[-200:-160] in file.read_bytes() for file in path.parent.iterdir())


def test_retention_erases_old_sightings_while_nothing_is_observed(path, wait):
    with running(path, retention_days=2) as (service, gallery):
        service.observe(passing("a", 1, RED) + passing("b", 2, BLUE))
        (jpeg,) = gallery.crops(2)
        wait(DAY)
        service.observe(passing("c", 3, RED))
        assert on_disk(path, jpeg)
        wait(1.5 * DAY)
        service.maintain()
        assert [(x.identity, x.camera) for x in gallery.sightings()] == [(1, "c")]
        assert not on_disk(path, jpeg)
        assert gallery.standing_for(2) is None
        assert service.observe(passing("b", 4, BLUE)) == [Assignment("b", 4, 3)]


def test_a_regular_is_still_known_once_its_best_crops_have_expired(path, wait):
    with running(path, retention_days=2) as (service, gallery):
        for track in (1, 2, 3):
            service.observe(passing(f"c{track}", track, RED))
        wait(DAY)
        service.observe(passing("d", 4, RED, quality=0.9))
        wait(1.5 * DAY)
        service.maintain()
        assert len(gallery) == 1
        assert service.observe(passing("e", 5, RED)) == [Assignment("e", 5, 1)]


def test_retention_spares_a_vehicle_in_view_but_not_that_of_a_silent_camera(path, wait):
    with running(path, retention_days=1) as (service, gallery):
        service.observe(passing("a", 1, RED, ends=False) + passing("b", 2, BLUE, ends=False))
        wait(2 * DAY)
        service.observe([Observation("a", 3 * 10**8, (Seen(1),))])
        assert [x.identity for x in gallery.sightings()] == [1]
        assert service.observe(passing("b", 2, BLUE, start=9)) == [Assignment("b", 2, 3)]


def test_what_ran_out_between_runs_is_gone_at_the_start(path, wait):
    with running(path) as (_, gallery), gallery.transaction():
        for _ in range(450):
            gallery.add_sighting(None, "a", 0)
    wait(2 * DAY)
    with running(path, retention_days=1) as (service, gallery):
        service.maintain()
        assert not gallery.sightings()


def test_a_reader_delays_the_overwriting_and_that_is_reported(path, wait):
    with running(path, retention_days=1) as (service, gallery):
        service.observe(passing("a", 1, RED))
        (jpeg,) = gallery.crops(1)
        with read_gallery(path):
            wait(2 * DAY)
            service.maintain()
            assert not gallery.sightings()
            assert "stay on the disk" in gallery.warnings()[0]
        wait(2)
        service.maintain()
        assert (gallery.warnings(), on_disk(path, jpeg)) == ([], False)


def test_a_backup_under_a_writer_is_one_private_file_of_what_was_committed(path, lucc):
    copy = path.parent / "backups/monday.db"
    with running(path) as (service, _):
        service.observe(passing("a", 1, RED))
        with service.transaction():
            service.observe(passing("b", 2, BLUE))
            assert lucc("gallery", "backup", path, "--out", copy)[0] == 0
    assert [(x.name, x.stat().st_mode & 0o777) for x in copy.parent.iterdir()] == [
        ("monday.db", 0o600)
    ]
    with running(copy) as (service, gallery):
        assert [len(gallery.crops(x.number)) for x in gallery.sightings()] == [1]
        assert service.observe(passing("c", 1, RED)) == [Assignment("c", 1, 1)]
    status, _, messages = lucc("gallery", "backup", copy, "--out", path)
    assert (status, "exists already" in messages) == (1, True)


def test_a_closed_gallery_is_one_file_and_whole_even_if_another_program_has_it_open(path):
    with running(path) as (service, _):
        service.observe(passing("a", 1, RED))
    assert list(path.parent.iterdir()) == [path]
    with closing(sqlite3.connect(path)) as other:
        with running(path) as (service, _):
            other.execute("SELECT * FROM sightings").fetchall()
            service.observe(passing("b", 1, GREEN))
        assert path.with_name("site.db-wal").stat().st_size == 0
