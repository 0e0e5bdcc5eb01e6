"""Who came when: clock times, `visits.csv` and the report."""

import csv
import json
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from footage import dated_video

from lucc_perception.drawing import report
from lucc_perception.frames.sources import open_sources
from lucc_perception.frames.timebase import CREATION_TIME, UNKNOWN, Timebase
from lucc_perception.reid.gallery.records import Sighting
from lucc_perception.reid.gallery.store import open_gallery
from lucc_perception.reid.identity.motion import Motion
from lucc_perception.reid.identity.service import IdentityService
from lucc_perception.reid.observation import Observation, Seen
from lucc_perception.reid.recording import in_site_time
from lucc_perception.reid.site import Site, SiteCamera
from lucc_perception.reid.views import Similarity, View
from lucc_perception.reid.visits import write_visits

EIGHT = 1_772_352_000  # 2026-03-01 08:00 UTC
SIMILARITY = Similarity(np.zeros((2, 256), np.float32))
CROP, BOX = np.full((8, 8, 3), 99, np.uint8), np.array([100.0, 100, 200, 180])


@pytest.fixture(autouse=True)
def _an_hour_east(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        yield
    time.tzset()


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def starting(**seconds):
    return Site({name: SiteCamera(start * 10**9) for name, start in seconds.items()})


@pytest.mark.parametrize(
    ("created", "site", "stamps", "clocks"),
    [
        (("08:00:00", "09:30:00"), None, (0, 0), (0, 5400)),
        (("08:00:00", "09:30:00"), Site(), (EIGHT, EIGHT + 5400), (0, 5400)),
        (("08:00:00", "08:00:02"), Site(), (EIGHT, EIGHT), (0, 2)),
        (("08:00:00", None), Site(), (0, 0), (0, None)),
        (("08:00:00", "09:30:00"), starting(a=0, b=7), (0, 7), (0, 5400)),
        (("08:00:00", "09:30:00"), starting(a=EIGHT + 60), (EIGHT + 60, EIGHT + 5400), (60, 5400)),
        ((None, None), starting(a=EIGHT), (EIGHT, EIGHT), (0, None)),
    ],
)
def test_what_times_a_video_for_matching_and_on_the_clock(tmp_path, created, site, stamps, clocks):
    videos = [
        dated_video(tmp_path / f"{name}.mp4", at and f"2026-03-01T{at}Z")
        for name, at in zip("ab", created, strict=True)
    ]
    frames = [next(iter(source)) for source in in_site_time(open_sources(videos), site)]
    assert tuple(one.stamp_ns // 10**9 for one in frames) == stamps
    assert tuple(one.clock_ns and one.clock_ns // 10**9 - EIGHT for one in frames) == clocks
    by_site = site is not None and site.start_ns("a") >= EIGHT
    assert frames[0].clock_source == ("site" if by_site else "creation time")


@pytest.mark.parametrize(
    ("seconds", "offset", "expected"),
    [
        (1, lambda _: 0, None),
        (1, lambda t: 40 * t, "moving"),
        (9, lambda t: 4 * np.sin(9 * t), "parked"),
        (9, lambda t: np.array([0, 0, -60 * (3 < t < 5), 0]), "parked"),  # another passes in front
        (9, lambda t: 3 * t * np.array([-1, -1, 1, 1]), "moving"),  # head-on
        (40, lambda t: 40 * max(t - 30, 0), "moving"),  # waits at a barrier
        (90, lambda t: 40 * (min(t, 5) + max(t - 80, 0)), "parked"),
    ],
)
def test_moving_or_parked(seconds, offset, expected):
    motion = Motion()
    for t in np.arange(0, seconds, 0.1):
        motion.add(round(t * 1e9), (BOX + offset(t)).tolist())
    assert motion.state == expected


def test_an_export_tells_who_came_when(tmp_path, lucc):
    visits = {
        "silent": (Timebase(UNKNOWN), 0, None, 0),
        "live": (Timebase(), EIGHT + 5400, "car", 0),
        "video": (Timebase(CREATION_TIME, EIGHT * 10**9), 10, "truck", 30),
    }
    with open_gallery(tmp_path / "g.db") as gallery:
        gallery.load_index(SIMILARITY, 100)
        service = IdentityService(gallery, 0.9)
        for look, (camera, (timebase, start, kind, speed)) in zip(
            np.eye(3, 256), visits.items(), strict=True
        ):
            for t in range(4):
                seen = Seen(1, View(look, 0, 1), CROP, kind=kind, box=BOX + speed * t)
                service.observe(
                    [Observation(camera, (start + t) * 10**9, (seen,), timebase=timebase)]
                )
    assert lucc("gallery", "export", tmp_path / "g.db", "--out", tmp_path / "out")[0] == 0
    assert (tmp_path / "out/visits.csv").read_text().splitlines() == [
        "identity,type,camera,in,out,motion,clock,in_s,out_s",
        "3,truck,video,2026-03-01T09:00:10.000+01:00,2026-03-01T09:00:13.000+01:00,"
        "moving,creation time,10.000,13.000",
        "2,car,live,2026-03-01T10:30:00.000+01:00,2026-03-01T10:30:03.000+01:00,"
        "parked,stamps,1772357400.000,1772357403.000",
        "1,unknown,silent,,,parked,unknown,0.000,3.000",
    ]
    page = (tmp_path / "out/report.html").read_text()
    assert "2026-03-01 09:00:10 to 09:00:13" in page
    assert "0.0 to 3.0 s" in page


@pytest.mark.parametrize(
    "name", ["=1+1", "+1", "-1", "@A1", " =1", "\t=1", "a;=1", "a\n=1", 'a;"=1']
)
def test_no_name_becomes_a_formula(tmp_path, name):
    write_visits(tmp_path / "visits.csv", [Sighting(1, 1, name, 0, 0, 0, kind=name)])
    (row,) = rows_of(tmp_path / "visits.csv")
    assert row["camera"].replace("'", "") == name
    cells = re.split(r"[,;\t\n]", (tmp_path / "visits.csv").read_text())
    assert not any(cell.strip('" ').startswith(tuple("=+-@")) for cell in cells)


def test_a_large_report_shows_one_page_and_holds_a_picture_of_every_vehicle(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_THUMBNAILS", 130)
    with open_gallery(None, keep_crops=True) as gallery:
        gallery.load_index(SIMILARITY, 1000)
        for identity in [None] * 120 + [1] * 40:
            _, sighting = gallery.add_sighting(identity, "gate", 0)
            gallery.extend_sighting(sighting, 1, [(View(np.eye(256)[0], 0, 1), CROP)])
        report.write_report(tmp_path / "report.html", gallery, gallery.sightings(), earlier=7)
    page = (tmp_path / "report.html").read_text()
    assert page.partition("<template>")[0].count("<section") == 50
    assert (page.count("<figure"), page.count("<img"), page.count("earlier run<")) == (160, 130, 7)
    assert len(set(re.findall(r'alt="Vehicle (\d+)', page))) == 120


def test_a_gallery_of_release_0_2_0_is_read_as_it_is_and_migrated_whole(tmp_path, lucc):
    data = Path(__file__).with_name("data")
    path = Path(shutil.copy(data / "gallery-0.2.0.db", tmp_path))
    expected = json.loads((data / "gallery-0.2.0.json").read_text())
    listed = lucc("gallery", "list", path)[1]
    assert lucc("gallery", "export", path, "--out", tmp_path / "out")[0] == 0
    assert lucc("gallery", "backup", path, "--out", tmp_path / "copy.db")[0] == 0
    assert path.read_bytes() == (data / path.name).read_bytes()
    rows = rows_of(tmp_path / "out/visits.csv")
    assert sorted((int(x["identity"]), x["camera"]) for x in rows) == sorted(
        tuple(x[:2]) for x in expected
    )
    assert {(x["type"], x["motion"], x["clock"], x["in"]) for x in rows} == {(*[UNKNOWN] * 3, "")}
    with open_gallery(tmp_path / "copy.db") as gallery:
        crops = [len(gallery.crops(one.number)) for one in gallery.sightings()]
    assert crops == [x[-1] for x in expected]
    assert lucc("gallery", "list", tmp_path / "copy.db")[1] == listed
