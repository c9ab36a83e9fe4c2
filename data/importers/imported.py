"""What the importers share: the cohort table that they write, and the paths in it."""

import os
from dataclasses import dataclass
from pathlib import Path

TABLE = "cohort.csv"


@dataclass(frozen=True)
class Imported:
    """The table that was written, and what to tell the user about it."""

    table: Path
    notes: list[str]


def relative_path(path: Path, out: Path) -> str:
    """Give a file's path from the folder `out`. On Windows, that to another drive is absolute."""
    path, out = path.resolve(), out.resolve()
    return Path(os.path.relpath(path, out) if path.drive == out.drive else path).as_posix()
