"""Tables of text: read as spreadsheets save them, written so that spreadsheets run nothing."""

import csv
import datetime
import filecmp
import gzip
import io
import math
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from thoraxnet.data.atomic import replacing
from thoraxnet.data.errors import InputError, listing

MAX_ROWS = 2_000_000
MAX_BYTES = 1 << 30
HEADER_WITHIN = 100
SEPARATORS = ",;\t|"

# Text that a spreadsheet would run as a formula, after any apostrophes that guard it.
FORMULA = re.compile(r"'*(?![-+]?[\d.]+(?:[eE][-+]?\d+)?$)[=+\-@\t\r]")

Lines = Iterator[Sequence[str]]


@dataclass(frozen=True)
class Table:
    """Lower-case column names, and each row's cells under its number in a spreadsheet."""

    columns: list[str]
    rows: dict[int, dict[str, str]]
    spellings: dict[str, str]
    """Each column's name as it was written."""


def read_table(path: Path, required: Sequence[str], may_be_empty: bool = False) -> Table:
    """Read a CSV, TSV or xlsx file. The header is the first row with the required columns."""
    if not path.is_file():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {found}; give a CSV, TSV or xlsx table")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB for a table")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a {path.suffix} file; save it as CSV, TSV or xlsx")

    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    tables = []
    nearest: list[str] = []
    for lines in _sheets(path) if is_workbook else _by_each_separator(path):
        for number, cells in enumerate(_top(lines), start=1):
            names = [_clean(cell).lower() for cell in cells]
            if set(required) <= set(names):
                tables.append(_body(path, [*map(_clean, cells)], lines, number + 1))
                break
            nearest = max(nearest, names, key=lambda n: (len({*required} & {*n}), len(n)))
    if len(tables) > 1:
        raise InputError(
            f"{path} has {len(tables)} sheets with the columns {listing(required)}; "
            "save the one to use as a file of its own"
        )
    if not tables:
        missing = [name for name in required if name not in nearest]
        found = f"its columns are {listing(nearest)}" if any(nearest) else "it is empty"
        raise InputError(f"{path} lacks the column {listing(missing)}; {found}")
    if not (tables[0].rows or may_be_empty):
        raise InputError(f"{path} has a header and no rows")
    return tables[0]


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a CSV file. A formula gets a leading apostrophe, which `read_table` removes."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_guard(name) for name in columns)
        writer.writerows([_guard(row.get(name)) for name in columns] for row in rows)


def rewrite_table(path: Path, rows: Sequence[Mapping[str, object]]) -> Path | None:
    """A table that is there and differs may have been edited, so it gets another name."""
    with replacing(path) as partial:
        write_table(partial, list(rows[0]), rows)
        if not path.exists() or filecmp.cmp(path, partial, shallow=False):
            return None
        names = (path.with_stem(f"{path.stem}-earlier-{number}") for number in count(1))
        return path.rename(next(name for name in names if not name.exists()))


def _guard(value: object) -> object:
    suspect = isinstance(value, str) and value[:1] in "'=+-@\t\r"
    return f"'{value}" if suspect and FORMULA.match(str(value)) else value


def _clean(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _top(lines: Lines) -> Lines:
    with suppress(csv.Error):  # under the wrong separator, a quote can swallow the whole file
        yield from islice(lines, HEADER_WITHIN)


def _body(path: Path, header: list[str], lines: Lines, first: int) -> Table:
    names = [cell.lower() for cell in header]
    columns = [name for name in names if name]
    if twice := [name for name, times in Counter(columns).items() if times > 1]:
        raise InputError(f"{path}, row {first - 1}: the column {listing(twice)} appears twice")
    rows: dict[int, dict[str, str]] = {}
    number = first - 1
    try:
        for number, line in enumerate(lines, start=first):
            cells = [_clean(cell) for cell in line]
            if any(cells[len(names) :]):
                raise InputError(
                    f"{path}, row {number}: {len(cells)} cells under {len(names)} column names; "
                    "put quotes around a cell that holds the separator"
                )
            if not any(cells) or [cell.lower() for cell in cells] == names:
                continue
            cells += [""] * (len(names) - len(cells))
            rows[number] = {name: cell for name, cell in zip(names, cells, strict=False) if name}
            if len(rows) > MAX_ROWS:
                raise InputError(f"{path} has more rows than the limit of {MAX_ROWS:,}")
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1}: {error}; check its quotes") from error
    return Table(columns, rows, dict(zip(names, header, strict=True)))


def read_text(path: Path) -> str:
    """UTF-8, and gzipped if its name says so."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB")
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or xlsx") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be unpacked: {error}") from error


def as_number(cell: str) -> float:
    """With a decimal point or a decimal comma. NaN for all else."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _by_each_separator(path: Path) -> Iterator[Lines]:
    lines = io.StringIO(read_text(path), newline=None)
    for separator in SEPARATORS:
        # Strict, or a quote that is never closed would swallow the rows below it in silence.
        lines.seek(0)
        yield csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _sheets(path: Path) -> Iterator[Lines]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            book = openpyxl.load_workbook(
                io.BytesIO(path.read_bytes()), read_only=True, data_only=True
            )
    except Exception as error:  # zip, XML and schema errors share no base class
        raise InputError(f"{path} cannot be read as an xlsx workbook: {error}") from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some writers record a wrong size, which would cut rows off
        yield ([_shown(cell.value, cell.number_format) for cell in row] for row in sheet.rows)


def _shown(value: object, number_format: str | None) -> str:
    """A workbook's cell as its user sees it."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        padded = number_format is not None and set(number_format) == {"0"}
        return str(int(value)).zfill(len(number_format or "") if padded else 0)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)
