import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thoraxnet.data import table
from thoraxnet.data.errors import InputError
from thoraxnet.data.table import read_table, write_table

REQUIRED = ("patient", "image")
EXPECTED = [{"patient": "007", "image": "a b.png"}, {"patient": "NA", "image": "é.png"}]


@pytest.mark.parametrize(
    "text",
    [
        "patient,image\n007,a b.png\nNA,é.png\n",
        "\ufeffPatient;IMAGE\r\n007;a b.png\r\nNA;é.png",
        "image\tpatient\na b.png\t007\né.png\tNA\n",
        'My cohort, 2024\n\n patient , image ,\n"007", "a b.png",\n,,\n\nNA ,é.png\n',
        "sep=;\npatient;image\n007;a b.png\npatient;image\nNA;é.png\n",
    ],
)
def test_saved_forms_read_alike(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert list(read_table(tmp_path / "t.csv", REQUIRED).rows.values()) == EXPECTED


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet()
    for row in (["Title"], [], ["Patient", "Image"], [7, "a b.png"], [], ["NA", "é.png"]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", REQUIRED).rows == dict(
        zip((4, 6), EXPECTED, strict=True)
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"patient,image\n", "no rows"),
        (b"patient;file\n1;a\n", "lacks the column 'image'; its columns are 'patient', 'file'"),
        (b"patient,image,Image\n1,a,b\n", "'image' appears twice"),
        (b"patient,image\n1,a,b\n", "row 2: 3 cells under 2"),
        (b'patient,image\n1,"a\n2,b\n', "row 2.*quotes"),
        (b"patient,image\n\xe9,a\n", "not UTF-8"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv", REQUIRED)


def test_too_many_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 2)
    (tmp_path / "t.csv").write_text("patient,image\n" + "1,a\n" * 3)
    with pytest.raises(InputError, match="limit of 2"):
        read_table(tmp_path / "t.csv", REQUIRED)


def test_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    write_table(tmp_path / "t.csv", "abcd", [{"a": "=1+1", "b": "@x", "c": "-1.5", "d": -2.0}])
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=1+1,'@x,-1.5,-2.0"


@given(st.text("'=+-@\",;a1 é\n", min_size=1).filter(lambda text: text == text.strip()))
def test_text_survives_writing_and_reading(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(path, REQUIRED, [{"patient": text, "image": "a"}])
    assert read_table(path, REQUIRED).rows[2]["patient"] == text
