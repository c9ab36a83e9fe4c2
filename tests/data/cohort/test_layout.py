import pytest

from tests.support import SMALL, refusal, rows_of, scores_of, thoraxnet
from thoraxnet.data.cohort.columns import layout_of
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError

NAMES = "patient=Study ID,image=File,label=Result"


@pytest.fixture
def table(tmp_path):
    text = "Our cases\n\nStudy ID;File;Result;Label;Site\n"
    text += "1;a.png;Malignant ;x;A\n2;b.png;benign;y;B\n3;;normal;z;A\n"
    (tmp_path / "t.csv").write_text(text)
    return tmp_path / "t.csv"


def test_own_names_a_folder_and_a_filter(table, tmp_path):
    (tmp_path / "pictures").mkdir()
    cohort = read_cohort(table, layout=layout_of(NAMES, tmp_path / "pictures", "label!=Normal"))
    assert [(row.patient, row.image.parent.name, row.label) for row in cohort.rows] == [
        ("1", "pictures", 1),
        ("2", "pictures", 0),
    ]
    assert cohort.other_columns == ["site"]
    assert [(case.patient, why) for case, why in cohort.left_out] == [
        ("3", "--data.filter keeps only label!=Normal")
    ]
    assert (
        len(read_cohort(table, layout=layout_of(NAMES, None, "result!=normal; site=a")).rows) == 1
    )


@pytest.mark.parametrize(
    ("columns", "rule", "message"),
    [
        (None, None, "--data.columns"),
        ("person=Study ID", None, "pairs such as"),
        (NAMES, None, "row 6: label 'normal' is not known.*--data.filter 'label!=normal'"),
        (NAMES, "label!=nromal", "holds only 'malignant', 'benign', 'normal'"),
        (NAMES, "age=3", "names 'age'"),
        (NAMES, "site", "must be such as"),
    ],
)
def test_a_slip_is_named(table, columns, rule, message):
    with pytest.raises(InputError, match=message):
        read_cohort(table, layout=layout_of(columns, None, rule))


def test_the_published_workbook_trains(real_data, tmp_path, capsys):
    folder = real_data / "breast_usg"
    names = "patient=CaseID,image=Image_filename,mask=Mask_tumor_filename,label=Classification"
    fit = ("fit", "--config", "ebusnet", *SMALL, "--data.cohort", folder / "clinical-data.xlsx")
    fit += (
        "--data.columns",
        names,
        "--data.image_dir",
        folder / "images",
        "--out",
        tmp_path / "run",
    )
    assert "4 rows have this fault" in refusal(capsys, *fit)
    thoraxnet(*fit, "--data.filter", "label!=normal")
    assert [len(rows_of(tmp_path / "run" / name)) for name in ("splits.csv", "excluded.csv")] == [
        252,
        4,
    ]
    thoraxnet("test", "--ckpt_path", tmp_path / "run", "--out", tmp_path / "again")
    assert scores_of(tmp_path / "again") == scores_of(tmp_path / "run")
