import numpy as np
import pytest

from tests.chest import LEFT_LUNG, RIGHT_LUNG, chest
from tests.ct import saved
from tests.support import refusal, rows_of, thoraxnet
from thoraxnet import read_cohort

HEADER = "seriesuid,coordX,coordY,coordZ,diameter_mm\n"


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    saved(folder / "ann.mha", scan := chest([(*RIGHT_LUNG, 9, 30), (*LEFT_LUNG, 9, 30)], 5))
    saved(folder / "bob.mha", chest([(45, 20, 10, 9, 30)], 5))
    saved(folder / "belly.mha", scan[:, :, :8])
    return folder


def written(path, text):
    path.write_text(text)
    return path


def position(row):
    return np.array([float(row[axis]) for axis in "xyz"])


def test_candidates_are_labelled_by_the_rule_of_luna16(scans, tmp_path, capsys):
    nodules = written(tmp_path / "n.csv", f"{HEADER}ann,-45,0,0,9\nann,0,0,0,5\neve,0,0,0,5\n")
    excluded = written(tmp_path / "e.csv", f"{HEADER}ann,45,0,0,-1\nann,-45,0,0,-1\n")
    out = tmp_path / "out"
    tables = ("--annotations", nodules, "--excluded", excluded)
    thoraxnet("prepare", "candidates", scans, *tables, "--out", out)

    rows = rows_of(out / "cohort.csv")
    (hit,) = (row for row in rows if row["label"] == "1")
    assert hit["patient"] == "ann"
    assert position(hit) == pytest.approx(RIGHT_LUNG, abs=1.5)
    assert all(np.linalg.norm(position(r) - LEFT_LUNG) > 5 for r in rows if r["patient"] == "ann")
    assert {row.image.resolve() for row in read_cohort(out / "cohort.csv").rows} == {
        scans / "ann.mha",
        scans / "bob.mha",
    }
    assert (out / "froc/seriesuids.csv").read_text().split() == ["ann", "bob"]
    assert len(rows_of(out / "froc/annotations.csv")) == 2  # the one that was missed counts too
    said = capsys.readouterr().out
    assert all(words in said for words in ("Left out belly", "no lungs", "'eve'", "1 of 2 nodules"))


def test_a_table_of_scans_passes_its_columns_on(scans, tmp_path):
    table = written(tmp_path / "s.csv", f"patient,image,split,site\n7,{scans}/bob.mha,test,A\n")
    nodules = written(tmp_path / "n.csv", f"{HEADER}7,45,20,10,9\n")
    thoraxnet("prepare", "candidates", table, "--annotations", nodules, "--out", tmp_path / "out")
    rows = rows_of(tmp_path / "out/cohort.csv")
    assert {(row["patient"], row["split"], row["site"]) for row in rows} == {("7", "test", "A")}


@pytest.mark.parametrize(
    ("other", "nodule", "message"),
    [
        ("", "eve,45,20,10,9", "names none of the scans"),
        ("", "bob,-45,-20,10,9", "negate x and y"),
        ("", "bob,45,20,10,0", "must be above 0"),
        ("bob,ann.mha", "bob,45,20,10,9", "several scans of patient"),
    ],
)
def test_annotations_that_cannot_label_the_scans(scans, tmp_path, capsys, other, nodule, message):
    table = written(tmp_path / "s.csv", f"patient,image\nbob,{scans}/bob.mha\n{other}")
    nodules = written(tmp_path / "n.csv", HEADER + nodule)
    command = ("prepare", "candidates", table, "--annotations", nodules, "--out", tmp_path / "out")
    assert message in refusal(capsys, *command)
    assert not (tmp_path / "out").exists()
