"""Reading the review that the report saves."""

import json
import shutil

import pytest
from footage import make_video
from paint import BLUE, GREEN, RED, road

from lucc_perception.errors import LuccError
from lucc_perception.frames.images import write_image
from lucc_perception.mining.review import read_review


@pytest.fixture
def events(mine, tmp_path):
    """Three groups: red, green, and three of blue."""
    folder = tmp_path / "in"
    make_video(folder / "red.mp4", [road(n, (RED, 230, 170, 50)) for n in range(15)])
    write_image(folder / "green.png", road(0, (GREEN, 230, 170, 40)))
    for n in range(3):
        write_image(folder / f"blue{n}.png", road(n, (BLUE, 230, 170, 30)))
    return mine(folder)[1]


def review_file(path, folder, *marks):
    marks = [{"event": event, "verdict": verdict} for event, verdict in marks]
    content = {"format": "lucc review 1", "folder": str(folder), "marks": marks}
    path.write_text(json.dumps(content), "utf-8-sig")  # as Notepad saves it
    return path


def test_results_that_have_moved_are_found_by_option_or_beside_the_review(events, tmp_path):
    review = review_file(tmp_path / "r.json", tmp_path / "out", (events[0]["id"], "false"))
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    with pytest.raises(LuccError, match="--mined"):
        read_review(review)
    assert read_review(review, moved).marks[0].image == moved / events[0]["image"]
    assert read_review(review.rename(moved / "r.json")).marks[0].image.is_file()


@pytest.mark.parametrize("kind", ["image", "mask"])
def test_nothing_is_learned_from_a_picture_that_is_not_the_one_shown(events, tmp_path, kind):
    review = review_file(tmp_path / "r.json", tmp_path / "out", (events[0]["id"], "false"))
    shutil.copy(tmp_path / "out" / events[1][kind], tmp_path / "out" / events[0][kind])
    with pytest.raises(LuccError, match="damaged; mine again"):
        read_review(review)


@pytest.mark.parametrize(("places", "warned"), [([2], True), ([2, 3], False)])
def test_learning_says_when_no_recording_can_be_held_out(events, lucc, tmp_path, places, warned):
    marks = [(events[0]["id"], "real"), *((events[place]["id"], "false") for place in places)]
    review = review_file(tmp_path / "r.json", tmp_path / "out", *marks)
    stop_early = ("--weights", tmp_path / "absent")
    messages = lucc("learn", "anomalies", review, "--out", tmp_path / "weights", *stop_early)[2]
    assert "absent" in messages
    assert ("from one recording" in messages) == warned


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ([], "nothing is marked false"),
        ([("a", "real")], "nothing is marked false"),
        ([("a", "maybe")], "use real or false"),
        ([("a", "real"), ("a", "false")], "both real and false"),
        ([("../a-1", "false")], "not the id of an event"),
        ([(n, "false") for n in range(2001)], "over the limit"),
        (b"<!DOCTYPE html>", "not a review"),
        (b'{"rank": 1}', "it has no 'format'"),
        (b"[]", "not a review"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_review_is_refused_and_nothing_is_written(lucc, tmp_path, marks, cause):
    review = tmp_path / "review.json"
    review.write_bytes(marks) if isinstance(marks, bytes) else review_file(review, tmp_path, *marks)
    status, _, messages = lucc("learn", "anomalies", review, "--out", tmp_path / "weights")
    assert status == 1
    assert cause in messages
    assert not (tmp_path / "weights").exists()
