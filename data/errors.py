"""What is wrong with a user's input, in words that the user can act on."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

MAX_LISTED = 10
RESUME = "what was finished is kept, and the same command goes on from there"


class InputError(ValueError):
    """Bad input. The command line prints the message and no traceback."""


OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|ALLOC_FAILED")
"""As torch and CUDA word it."""


class OutOfMemory(InputError):
    """It may pass if fewer jobs run at a time."""


@dataclass(frozen=True)
class Problem:
    """A fault in a table. `row` counts as a spreadsheet does; 0 means the whole table."""

    row: int
    message: str
    stops_run: bool = True

    def describe(self, table: Path) -> str:
        return (
            f"{table}, row {self.row}: {self.message}" if self.row else f"{table}: {self.message}"
        )


def in_row_order(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(set(problems), key=lambda problem: (problem.row, problem.message))


def stop_on(problems: Iterable[Problem], table: Path) -> None:
    """Raise one error for all the problems that would stop a run."""
    fatal = [problem for problem in in_row_order(problems) if problem.stops_run]
    if fatal:
        lines = [problem.describe(table) for problem in fatal[:MAX_LISTED]]
        if len(fatal) > MAX_LISTED:
            lines.append(f"and {len(fatal) - MAX_LISTED} more (`thoraxnet check` lists a cohort's)")
        raise InputError("\n".join(lines))


def listing(values: Sequence[object]) -> str:
    """The first few values, quoted, for a message."""
    shown = ", ".join(repr(value) for value in values[:MAX_LISTED])
    return shown + (f" and {len(values) - MAX_LISTED} more" if len(values) > MAX_LISTED else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require(holds: bool, setting: str, value: object, allowed: str) -> None:
    """Refuse a setting, naming its value and the allowed ones."""
    if not holds:
        raise InputError(f"{setting} is {value!r}, but must be {allowed}")
