import pytest

from lucc_perception.errors import LuccError
from lucc_perception.evaluation.tracks import score_tracks

CLEAN = "1,1,10,10,50,40,1,1,1\n2,1,10,10,50,40,1,1,1\n"


def score(folder, found):
    for name, text in (("truth", CLEAN), ("found", found)):
        (folder / name).mkdir()
        (folder / name / "a.txt").write_bytes(text.encode())
    return score_tracks(folder / "truth", folder / "found")["idf1"]


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", "  "])
def test_a_file_as_a_spreadsheet_saves_it(tmp_path, separator):
    assert score(tmp_path, "\ufeff\n" + CLEAN.replace(",", separator).replace("\n", "\r\n")) == 100


@pytest.mark.parametrize(
    ("found", "named"),
    [(CLEAN + "\n3,1,NaN,1,1,1,1,1,1", "a.txt, line 4"), ("1,2,3", "not a MOT file")],
)
def test_a_bad_line_is_named(tmp_path, found, named):
    with pytest.raises(LuccError, match=named):
        score(tmp_path, found)


def test_empty_truth_is_refused(tmp_path):
    (tmp_path / "a.txt").touch()
    with pytest.raises(LuccError, match="no box"):
        score_tracks(tmp_path, tmp_path)
