import openpyxl
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from thoraxnet.data.errors import InputError
from thoraxnet.data.tables import table
from thoraxnet.data.tables.table import as_number, read_table, read_text, write_table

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
        (b"patient,image\n\x81,a\n", "not UTF-8, UTF-16 or Windows-1252"),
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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("name", ["España", "Müller-Weiß", "Søren", "µ±°²", "O\u2019Neil €", "ÉÀ"])
def test_the_encodings_of_excel(tmp_path, encoding, name):
    (tmp_path / "t.csv").write_bytes(f"patient\timage\r\n{name}\ta\r\n".encode(encoding))
    assert read_table(tmp_path / "t.csv", REQUIRED).rows[2]["patient"] == name


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")))
def test_utf8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    path.write_bytes(f"patient\n{text}".encode())
    assert read_text(path) == f"patient\n{text}"


def test_an_old_workbook_reads_as_it_is_shown(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("cases")
    for row, cells in enumerate([("Patient", "Image"), (7, "a b.png"), ("NA", "é.png")]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell, xlwt.easyxf(num_format_str="000"))
    book.save(tmp_path / "t.xls")
    assert list(read_table(tmp_path / "t.xls", REQUIRED).rows.values()) == EXPECTED


def sizes(folder, cells, separator="\t", beside="1"):
    lines = [("size", "age"), *((f'"{cell}"', f'"{beside}"') for cell in cells)]
    (folder / "t.csv").write_text("\n".join(map(separator.join, lines)), encoding="utf-8")
    return [as_number(row["size"]) for row in read_table(folder / "t.csv", ["size"]).rows.values()]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,250", "950"], [1250, 950]),
        (["1,250", "12.5"], [1250, 12.5]),
        (["1,250", "0,950"], [1.25, 0.95]),
        (["1,250", "9,5", "950"], [1.25, 9.5, 950]),
        (["-1,250", "1,250,000"], [-1250, 1250000]),
        (["1.250", "2.000,5"], [1250, 2000.5]),
        (["1.250", "950,5"], [1250, 950.5]),
        (["1.250", "950"], [1.25, 950]),
        (["1\u00a0250,5", "2,125", "1'000"], [1250.5, 2.125, 1000]),
        (["0.5", "0,7", "\u22121"], [0.5, 0.7, -1]),
    ],
)
def test_a_column_decides_its_decimal_mark(tmp_path, cells, values):
    assert sizes(tmp_path, cells) == values


def test_other_columns_show_a_decimal_comma(tmp_path):
    assert sizes(tmp_path, ["1,250", "2,375"], ";", beside="61,5") == [1.25, 2.375]
    (tmp_path / "t.csv").write_text("x;size\n100,125;1.250\n-1.040,5;950\n")
    rows = read_table(tmp_path / "t.csv", ["size"]).rows.values()
    assert [[*map(as_number, row.values())] for row in rows] == [[100.125, 1250], [-1040.5, 950]]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["1,250", "2,375"], ","),
        (["1,250", "3"], ";"),
        (["1,250", "950", "1300"], ","),
        (["1,250", "2,5", "2.5"], ","),
        (["1,250.5", "2,5"], ","),
        (["1.250", "950"], ";"),
    ],
)
def test_an_ambiguous_column_is_refused(tmp_path, cells, separator):
    with pytest.raises(InputError, match=f"row 2: size '{cells[0]}' is ambiguous"):
        sizes(tmp_path, cells, separator)


def test_identifiers_and_free_text_stay_as_they_are(tmp_path):
    rows = [
        {"patient": "1,250", "nr": "1,250", "finding": "1,250", "stations": "4,7"},
        {"patient": "950", "nr": "2,250", "finding": "two nodes", "stations": "4,7,10"},
        {"patient": "1.250", "nr": "3,250", "finding": "one node", "stations": "7"},
    ]
    write_table(tmp_path / "t.csv", [*rows[0]], rows)
    assert [*read_table(tmp_path / "t.csv", ["patient"], text=["nr"]).rows.values()] == rows
