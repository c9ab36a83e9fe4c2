"""Tables of text: read as spreadsheets save them, written so that spreadsheets run nothing."""

import csv
import filecmp
import gzip
import io
import math
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import charset_normalizer

from thoraxnet.data.errors import InputError, listing, stop_on
from thoraxnet.data.storage.atomic import replacing
from thoraxnet.data.tables.decimal_marks import settle_decimal_marks
from thoraxnet.data.tables.workbooks import WORKBOOK_SUFFIXES, Lines, read_sheets

MAX_ROWS = 2_000_000
MAX_BYTES = 1 << 30
HEADER_WITHIN = 100
SEPARATORS = ",;\t|"
ENCODINGS = ("utf_8", "utf_16", "cp1252")
GAPS = ("", "na", "n/a", "nan", "#n/a", "-")
"""The ways in which R, pandas, Excel and people write that a cell has no number."""
TEXT_COLUMN = re.compile(
    r"patient|case|image|mask|mask_segment|label|mode|split|reader|group|fold|repeat|frames_used"
    r"|pid|mrn|accession.*|notes?|comments?|remarks?|(patient|subject|case|study|series|lesion)u?id"
    r"|(.*[-_. ])?(u?id|name|code)"
)
"""The names of columns that hold identifiers or free text, even where those look like numbers."""

# Text that a spreadsheet would run as a formula, after any apostrophes that guard it.
FORMULA = re.compile(r"'*(?![-+]?[\d.]+(?:[eE][-+]?\d+)?$)[=+\-@\t\r]")


class MissingColumns(InputError):
    """No row of a table has all the required column names."""


@dataclass(frozen=True)
class Table:
    """Lower-case column names, and each row's cells under its number in a spreadsheet."""

    columns: list[str]
    rows: dict[int, dict[str, str]]
    spellings: dict[str, str]
    """Each column's name as it was written."""


def read_table(
    path: Path, required: Sequence[str], may_be_empty: bool = False, text: Collection[str] = ()
) -> Table:
    """Read a CSV, TSV or Excel file. The header is the first row with the required columns.

    Numbers lose their thousands separators, except in the `text` columns and the like.
    """
    if not path.is_file():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {found}; give a CSV, TSV or xlsx table")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB for a table")
    if path.suffix.lower() in (".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path} is a {path.suffix} file; save it as CSV, TSV or xlsx")

    tables = []
    nearest: list[str] = []
    for separator, lines in _readings(path):
        for number, cells in enumerate(_top(lines), start=1):
            names = [_clean(cell).lower() for cell in cells]
            if set(required) <= set(names):
                tables.append((separator, _body(path, [*map(_clean, cells)], lines, number + 1)))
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
        raise MissingColumns(f"{path} lacks the column {listing(missing)}; {found}")
    separator, table = tables[0]
    if not (table.rows or may_be_empty):
        raise InputError(f"{path} has a header and no rows")
    others = [name for name in table.columns if not (name in text or TEXT_COLUMN.fullmatch(name))]
    stop_on(settle_decimal_marks(table.rows, others, separator), path)
    return table


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a CSV file. A formula gets a leading apostrophe, which `read_table` removes."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(guarded(name) for name in columns)
        writer.writerows([guarded(row.get(name)) for name in columns] for row in rows)


def rewrite_table(path: Path, rows: Sequence[Mapping[str, object]]) -> Path | None:
    """Write a table, and return the new name of a different one that was in its place.

    The earlier table is kept because the user may have edited it.
    """
    with replacing(path) as partial:
        write_table(partial, list(rows[0]), rows)
        if not path.exists() or filecmp.cmp(path, partial, shallow=False):
            return None
        names = (path.with_stem(f"{path.stem}-earlier-{number}") for number in count(1))
        return path.rename(next(name for name in names if not name.exists()))


def guarded(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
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
    """Read a text file in an encoding that Excel saves. A name that ends in .gz is unpacked."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be unpacked: {error}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB")
    if not (texts := decodings(content, ENCODINGS)):
        raise InputError(
            f"{path} is not UTF-8, UTF-16 or Windows-1252 text; save it as 'CSV UTF-8' or xlsx"
        )
    return texts[0]


def decodings(content: bytes, encodings: Sequence[str]) -> list[str]:
    """Decode bytes with each of the encodings in which they are valid, in the order given."""
    # Its own ranking goes by how much a text looks like prose, which a table does not.
    found = charset_normalizer.from_bytes(
        content, cp_isolation=[*encodings], threshold=math.inf, preemptive_behaviour=False
    )
    return [
        str(match) for name in encodings for match in found if name in match.could_be_from_charset
    ]


def as_number(cell: str) -> float:
    """Read a cell from `read_table`, with a decimal point or comma. Anything else gives NaN."""
    try:
        return float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return math.nan


def _readings(path: Path) -> Iterator[tuple[str, Lines]]:
    """Give each way to read a file, with its separator. A workbook's sheets have none."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        yield from (("", sheet) for sheet in read_sheets(path))
        return
    lines = io.StringIO(read_text(path), newline=None)
    for separator in SEPARATORS:
        # Strict, or a quote that is never closed would swallow the rows below it in silence.
        lines.seek(0)
        yield separator, csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
