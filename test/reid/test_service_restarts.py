"""What the identity service promises across restarts, and over time."""

import shutil
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from lucc_perception.reid.gallery.store import open_gallery, read_gallery
from lucc_perception.reid.identity.service import IdentityService
from lucc_perception.reid.observation import Assignment, Batch, Observation, Seen
from lucc_perception.reid.site import Site
from lucc_perception.reid.views import Similarity, View

RED, BLUE, GREEN = np.eye(3, 256, dtype=np.float32)
DAY, YEAR = 86400, 365 * 86400


@contextmanager
def running(path, retention_days=0, site=None):
    with open_gallery(path) as gallery:
        gallery.load_index(Similarity(np.zeros((2, 256), np.float32)), 100)
        yield IdentityService(gallery, 0.9, site, retention_days), gallery


def crop(seed):
    return np.random.default_rng(seed).integers(0, 255, (24, 24, 3), np.uint8)


def passing(camera, track, look, start=0, quality=1.0, ends=True):
    seen = Seen(track, View(look, 0, quality), crop(track))
    frames = [Observation(camera, (start + step) * 10**8, (seen,)) for step in range(3)]
    return frames + [Observation(camera, 0)] * ends


@pytest.fixture
def path(tmp_path):
    return tmp_path / "site.db"


class Computer:
    """Has been up for an hour. Its time passes only when it is told to, or somebody sleeps."""

    def __init__(self, monkeypatch):
        self.true, self.error, self.uptime, self._patch = 1.8e9, 0, 3600.0, monkeypatch.setattr
        self._patch(time, "time", lambda: self.true + self.error)
        self._patch(time, "monotonic", lambda: self.uptime)
        self._patch(time, "clock_gettime", lambda _: self.uptime)
        self._patch(time, "sleep", self.wait)

    def wait(self, seconds):
        self.true += seconds
        self.uptime += seconds

    def reboot(self, off=60, error=0):
        self.true, self.error, self.uptime = self.true + off, error, 20.0
        self._patch("lucc_perception.reid.gallery.clock.boot_id", lambda x=str(self.true): x)

    def idle(self, service, seconds, step=10):
        for _ in range(seconds // step):
            service.maintain()
            self.wait(step)
        service.maintain()


@pytest.fixture
def computer(monkeypatch):
    return Computer(monkeypatch)


@pytest.fixture
def wait(computer):
    return computer.wait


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


def cameras(gallery):
    return [one.camera for one in gallery.sightings()]


@pytest.fixture
def stored(path, computer):
    """One sighting is 20 days old, and one is new."""
    with running(path) as (service, _):
        service.observe(passing("old", 1, RED))
        computer.wait(20 * DAY)
        service.observe(passing("new", 1, BLUE))


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("error", [YEAR, -YEAR, -1.8e9])
@pytest.mark.parametrize("seconds", [3, 3000])
@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_jump_of_the_clock_neither_erases_nor_preserves(
    path, computer, error, seconds, from_the_start
):
    computer.error = error * from_the_start
    with running(path, retention_days=30) as (service, gallery):
        computer.idle(service, 2, step=1)
        computer.error = error
        service.observe(passing("meanwhile", 1, GREEN))
        computer.idle(service, seconds, step=seconds // 3)
        computer.error = 0
        computer.idle(service, 600, step=100)
        assert cameras(gallery) == ["old", "new", "meanwhile"]
        computer.idle(service, 11 * DAY, step=DAY)
        assert cameras(gallery) == ["new", "meanwhile"]
        computer.idle(service, 20 * DAY, step=DAY)
        assert cameras(gallery) == []


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("step", [YEAR, -YEAR])
def test_a_jump_of_a_cameras_stamps_does_not_change_an_age(path, computer, step):
    with running(path, retention_days=30) as (service, gallery):
        service.observe(passing("jumps", 1, GREEN, start=20 * YEAR, ends=False))
        service.observe(passing("jumps", 1, GREEN, start=20 * YEAR + 10 * step))
        computer.idle(service, 29 * DAY, step=DAY)
        assert cameras(gallery) == ["new", "jumps"]
        computer.idle(service, 2 * DAY, step=DAY)
        assert cameras(gallery) == []


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize(
    ("error", "seconds"), [(0, 10), (YEAR, 10), (YEAR, 200), (-YEAR, 3000), (-1.8e9, 3000)]
)
def test_weeks_without_power_count_once_the_clock_is_right(path, computer, error, seconds):
    computer.reboot(off=14 * DAY, error=error)
    with running(path, retention_days=30) as (service, gallery):
        service.observe(passing("after", 1, GREEN))
        computer.idle(service, seconds)
        assert cameras(gallery) == ["old", "new", "after"]
        computer.error = 0
        computer.idle(service, 300)
        assert cameras(gallery) == ["new", "after"]
        computer.idle(service, 29 * DAY, step=DAY)
        assert cameras(gallery) == ["after"]
        computer.idle(service, 2 * DAY, step=DAY)
        assert cameras(gallery) == []


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("error", [YEAR, -YEAR])
def test_a_clock_that_is_wrong_as_the_power_goes_does_not_change_the_gap(path, computer, error):
    computer.error = error
    with running(path) as (service, _):
        computer.idle(service, 600)
    computer.reboot(off=14 * DAY)
    with running(path, retention_days=30) as (service, gallery):
        computer.idle(service, 300)
        assert cameras(gallery) == ["new"]


def test_a_gallery_that_was_made_before_the_clock_was_set_outlasts_a_boot(path, computer):
    computer.error = -YEAR
    with running(path) as (service, _):
        service.observe(passing("a", 1, RED))
        computer.error = 0
        computer.idle(service, 10)
    for off, expected in ((60, ["a"]), (31 * DAY, [])):
        computer.reboot(off)
        with running(path, retention_days=30) as (service, gallery):
            computer.idle(service, 300)
            assert cameras(gallery) == expected


@pytest.mark.usefixtures("stored")
def test_a_computer_that_is_never_on_for_long_still_erases(path, computer):
    for off in (14 * DAY, 60, 60):
        computer.reboot(off)
        with running(path, retention_days=30) as (service, gallery):
            computer.idle(service, 120)
            left = cameras(gallery)
    assert left == ["new"]


@pytest.mark.usefixtures("stored")
def test_a_short_run_after_a_boot_waits_only_if_something_may_be_due(path, computer):
    for off, expected, waits in ((DAY, ["old", "new"], False), (14 * DAY, ["new"], True)):
        computer.reboot(off)
        with running(path, retention_days=30) as (service, gallery):
            service.finish_retention()
            assert (cameras(gallery), computer.uptime > 20) == (expected, waits)


@pytest.mark.usefixtures("stored")
def test_forgetting_by_age_takes_no_jump_for_time(path, computer, lucc):
    computer.error = YEAR
    assert "forgot 0 " in lucc("gallery", "forget", path, "--older-than", 30)[2]
    computer.reboot(off=14 * DAY)
    assert "forgot 1 " in lucc("gallery", "forget", path, "--older-than", 30)[2]


@pytest.mark.parametrize(("days", "expected"), [(29, 4), (31, 0)])
def test_a_gallery_of_release_0_3_0_ages_by_its_dates(path, computer, days, expected):
    shutil.copy(Path(__file__).with_name("data") / "gallery-0.3.0.db", path)
    with read_gallery(path) as gallery:
        computer.true = gallery.sightings()[0].recorded + days * DAY
    computer.error = YEAR
    with running(path, retention_days=30) as (service, gallery):
        computer.idle(service, 3, step=1)
        assert len(cameras(gallery)) == 4
        computer.error = 0
        computer.idle(service, 40)
        assert len(cameras(gallery)) == expected


def test_a_date_that_release_0_3_0_took_from_a_clock_far_ahead_runs_out(path, computer):
    shutil.copy(Path(__file__).with_name("data") / "gallery-0.3.0.db", path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE sightings SET recorded = ? + (id = 5) * 9e7", (time.time() - 9,))
    with running(path, retention_days=30) as (service, gallery):
        computer.idle(service, 29 * DAY, step=DAY)
        assert len(cameras(gallery)) == 4
        computer.idle(service, 3 * DAY, step=DAY)
        assert cameras(gallery) == []


@pytest.mark.parametrize("forgotten", [True, False])
def test_nothing_of_an_erased_vehicle_stays_in_a_senders_answers(path, wait, forgotten):
    with running(path, retention_days=2) as (service, gallery):
        service.observe(passing("back door", 1, RED), Batch("north", 1))
        wait(DAY)
        service.observe(passing("b", 2, BLUE), Batch("south", 1))
        if forgotten:
            gallery.forget([1])
        else:  # it is a regular, of which only that sighting ends
            service.observe(passing("c", 3, RED))
            wait(1.5 * DAY)
            service.maintain()
        assert service.observe(passing("back door", 1, RED), Batch("north", 1)) == []
        assert service.answers_to(Batch("south", 1)) == [Assignment("b", 2, 2)]
        assert not any(b"back door" in file.read_bytes() for file in path.parent.iterdir())


@pytest.mark.parametrize(("start", "expected"), [(18 * 10**9, 2), (0, 1)])
def test_a_travel_time_holds_across_a_restart_if_stamps_are_dates(path, start, expected):
    site = Site(travel_times={("a", "b"): (60, 600)})
    with running(path, site=site) as (service, _):
        service.observe(passing("a", 1, RED, start))
    with running(path, site=site) as (service, _):
        assert service.observe(passing("b", 1, RED, start + 200)) == [Assignment("b", 1, expected)]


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
