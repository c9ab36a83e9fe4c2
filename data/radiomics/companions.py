"""The files beside a feature table, which hold what is known of its cases but is no feature."""

import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from thoraxnet.data.cohort.cases import ACQUISITION
from thoraxnet.data.radiomics.repeats import Repeats
from thoraxnet.data.tables.table import read_table, write_table

ACQUISITION_FILE, ICC_FILE, REPEATS_FILE = COMPANIONS = (
    ".acquisition.csv",
    ".icc.csv",
    ".masks.npz",
)
"""Each takes the place of the table's suffix."""


def write_acquisition(table: Path, cells: Mapping[str, Sequence[str]]) -> None:
    columns = ["case", *ACQUISITION]
    rows = (dict(zip(columns, [case, *row], strict=True)) for case, row in cells.items())
    write_table(table.with_suffix(ACQUISITION_FILE), columns, rows)


def read_table_acquisition(table: Path) -> dict[str, list[str]]:
    """Give each case's cells of `ACQUISITION`, if the table has the file."""
    if not (file := table.with_suffix(ACQUISITION_FILE)).is_file():
        return {}
    return {
        unicodedata.normalize("NFC", row["case"]): [row.get(name, "") for name in ACQUISITION]
        for row in read_table(file, ["case"]).rows.values()
    }


def read_table_repeats(table: Path) -> Repeats | None:
    file = table.with_suffix(REPEATS_FILE)
    return Repeats.read(file) if file.is_file() else None
