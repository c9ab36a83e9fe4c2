"""Decide whether `1,250` in a table is 1250 or 1.25, from the other numbers in its column."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

from thoraxnet.data.errors import Problem

Rows = Mapping[int, dict[str, str]]

OTHER = {",": ".", ".": ","}
SPACES = " \u00a0\u202f\u2009'\u2019"
"""They separate thousands in France, Sweden or Switzerland, and never mark decimals."""
LEADING = r"[1-9]\d{0,2}"
"""The digits before the first thousands separator."""


def _cell(pattern: str) -> re.Pattern[str]:
    """Compile a search for a whole cell, with any sign, among cells joined by `_joined`."""
    return re.compile(rf"\n([-+\u2212]?(?:{pattern}))(?=\n)")


EITHER = {mark: _cell(rf"{LEADING}[{mark}]\d{{3}}") for mark in OTHER}
DECIMAL = {
    mark: _cell(rf"(?!{LEADING}[{mark}]\d{{3}}\n)\d*[{mark}]\d+(?:[eE][-+]?\d+)?") for mark in OTHER
}
GROUPED = {
    mark: _cell(rf"{LEADING}(?:[{mark}]\d{{3}})+(?:[{mark}]\d{{3}}|[{other}]\d+)")
    for mark, other in OTHER.items()
}
SPACED = _cell(rf"{LEADING}(?:[{SPACES}]\d{{3}})+(?:[.,]\d+)?")
HUNDREDS = {mark: _cell(rf"\d{{3}}(?:[{other}]\d+)?") for mark, other in OTHER.items()}
UNGROUPED = _cell(r"\d{4,}(?:[.,]\d+)?")
NUMERAL = re.compile(
    rf"[-+\u2212]?(?:{LEADING}(?:[.,{SPACES}]\d{{3}})+|\d*)(?:[.,]\d+)?(?<=\d)(?:[eE][-+]?\d+)?"
)


def settle_decimal_marks(rows: Rows, columns: Collection[str], separator: str) -> list[Problem]:
    """Rewrite as plain numbers each column that has, or may have, thousands separators.

    Afterwards a comma in a number is a decimal mark. Columns that are mostly text stay as they
    are. The `separator` of a workbook is empty. Returns a problem for each ambiguous column.
    """

    @cache
    def table_marks() -> set[str]:
        """Find the decimal marks that any column shows beyond doubt."""
        texts = (_joined([row[column] for row in rows.values()]) for column in columns)
        return {
            mark
            for text in texts
            for mark, other in OTHER.items()
            if DECIMAL[mark].search(text) or GROUPED[other].search(text)
        }

    problems, rewrites = [], []
    for column in columns:
        cells = [row[column] for row in rows.values()]
        text = _joined(cells)
        if not any(sign in text for sign in f",{SPACES}") and DECIMAL["."].search(text):
            continue
        marks = [mark for mark in OTHER if EITHER[mark].search(text) or GROUPED[mark].search(text)]
        if not (marks or SPACED.search(text)):
            continue
        distinct = set(cells) - {""}
        numerals = {cell for cell in distinct if NUMERAL.fullmatch(cell)}
        if len(numerals) < len(distinct - numerals) and not _few_words(distinct - numerals):
            continue
        verdicts = {mark: _groups_thousands(mark, text, separator, table_marks) for mark in marks}
        if undecided := [mark for mark in marks if verdicts[mark] is None]:
            problems.append(_ambiguity(rows, column, undecided[0], text))
            continue
        dropped = SPACES + "".join(mark for mark in marks if verdicts[mark])
        rewrites.append((column, numerals, str.maketrans({",": "."} | dict.fromkeys(dropped))))
    for column, numerals, plain in rewrites:  # only now, so that each verdict saw the file as it is
        for row in rows.values():
            if row[column] in numerals:
                row[column] = row[column].translate(plain)
    return problems


def _joined(cells: Sequence[str]) -> str:
    """Join a column into one text, which a pattern searches far faster than cell by cell."""
    return "\n".join(["", *cells, ""])


def _few_words(cells: Collection[str]) -> bool:
    """Tell whether these are only a few ways to write a gap, such as `NA` and `unknown`."""
    return len(cells) <= 3 and not any(" " in cell for cell in cells)


def _groups_thousands(
    mark: str, column: str, separator: str, table_marks: Callable[[], set[str]]
) -> bool | None:
    """Tell whether `mark` separates thousands in a column. None means that nothing shows it."""
    is_decimal = DECIMAL[mark].search(column)
    if GROUPED[mark].search(column):
        return None if is_decimal else True
    other_is_decimal = DECIMAL[OTHER[mark]].search(column)
    if is_decimal:
        return None if other_is_decimal and mark == "," else False
    if GROUPED[OTHER[mark]].search(column) or SPACED.search(column):
        return False
    # 950 beside 1,250 speaks for thousands, unless 1300 shows that they are not separated here.
    near_thousand = HUNDREDS[mark].search(column) and not UNGROUPED.search(column)
    if mark == ",":
        if other_is_decimal:
            return True
        if near_thousand:
            return None if "," in table_marks() or separator == ";" else True
        return False if table_marks() == {","} else None
    # A point marks decimals unless something speaks against it. It does in a workbook's numbers.
    if other_is_decimal and separator:
        return True if near_thousand or separator == ";" else None
    if separator == ";" and table_marks() == {","}:
        return True if near_thousand else None
    if near_thousand and (table_marks() == {","} or (separator == ";" and not table_marks())):
        return None
    return False


def _ambiguity(rows: Rows, column: str, mark: str, text: str) -> Problem:
    found = EITHER[mark].search(text) or GROUPED[mark].search(text)
    assert found
    cell = found[1]
    number = next((number for number, row in rows.items() if row[column] == cell), 0)
    return Problem(
        number,
        f"{column} {cell!r} is ambiguous: its column does not show whether {mark!r} marks decimals "
        "or separates thousands. Save the column without thousands separators and with one "
        "decimal mark, as 1250 or 1.2500, or as number cells in an xlsx workbook",
    )
