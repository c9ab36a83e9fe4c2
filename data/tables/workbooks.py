"""Read the sheets of an Excel workbook as the text that its user sees."""

import datetime
import io
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from thoraxnet.data.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")

Lines = Iterator[Sequence[str]]


def read_sheets(path: Path) -> list[Lines]:
    """Open a workbook, and give each sheet's rows of cells."""
    try:
        return (_xls_sheets if path.suffix.lower() == ".xls" else _xlsx_sheets)(path.read_bytes())
    except Exception as error:  # zip, XML and schema errors share no base class
        raise InputError(
            f"{path} cannot be read as an {path.suffix[1:].lower()} workbook ({error}); "
            "open it in a spreadsheet, and save it as xlsx or CSV"
        ) from error


def _xlsx_sheets(content: bytes) -> list[Lines]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some writers record a wrong size, which would cut rows off
    return [
        ([_shown(cell.value, cell.number_format) for cell in row] for row in sheet.rows)
        for sheet in book.worksheets
    ]


def _xls_sheets(content: bytes) -> list[Lines]:
    import xlrd

    book = xlrd.open_workbook(file_contents=content, formatting_info=True, logfile=io.StringIO())

    def shown(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code[cell.value])
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return str(bool(cell.value))
        if cell.ctype == xlrd.XL_CELL_DATE:
            return _shown(xlrd.xldate_as_datetime(cell.value, book.datemode), None)
        number_format = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        return _shown(cell.value, number_format.format_str if number_format else None)

    return [iter([[*map(shown, row)] for row in sheet.get_rows()]) for sheet in book.sheets()]


def _shown(value: object, number_format: str | None) -> str:
    """Write a cell as text. An identifier that is formatted as `007` keeps its zeros."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        padded = number_format is not None and set(number_format) == {"0"}
        return str(int(value)).zfill(len(number_format or "") if padded else 0)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)
