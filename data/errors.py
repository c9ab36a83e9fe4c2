"""What is wrong with a user's input, in words that the user can act on."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

MAX_LISTED = 10
FEW_ROWS = 3
"""A fault in no more rows than this is spelled out for each of them."""
QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""
ABSOLUTE_PATH = r"(?<!\S)(?:[A-Za-z]:)?[/\\](?:[^:;]*[/\\])?(?:[^:;]*?\.\w+(?=[\s:,;]|$)|\S*)"
PARTICULARS = re.compile(rf"{QUOTED}|{ABSOLUTE_PATH}|(?<!\S)\S*[\d/\\]\S*")
"""The parts of a message that change from row to row."""
RESUME = "what was finished is kept, and the same command goes on from there"


class InputError(ValueError):
    """Bad input. The command line prints the message and no traceback."""


OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|ALLOC_FAILED")
"""Matches the messages with which torch and CUDA run out of memory."""


class OutOfMemory(InputError):
    """A job ran out of memory, which may pass if fewer jobs run at a time."""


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


def summarised(problems: Iterable[Problem], table: Path) -> list[str]:
    """Describe the problems in row order, with one line for a fault that many rows share.

    Messages that differ only in a file's name, a quoted value or a number are one fault.
    """
    faults: dict[object, list[Problem]] = defaultdict(list)
    for problem in in_row_order(problems):
        wording = PARTICULARS.sub("_", problem.message) if problem.row else problem.message
        faults[wording, problem.stops_run, problem.row > 0].append(problem)
    lines = []
    for shared in faults.values():
        if len({problem.row for problem in shared}) > FEW_ROWS:
            lines.append((shared[0].row, f"{shared[0].describe(table)} ({_extent(shared)})"))
        else:
            lines += [(problem.row, problem.describe(table)) for problem in shared]
    return [line for _, line in sorted(lines)]


def _extent(shared: Sequence[Problem]) -> str:
    """Say how many rows have a fault, which are the first, and which values they name."""
    rows = [*dict.fromkeys(problem.row for problem in shared)]
    extent = f"{counted(len(rows), 'row')} have this fault: {listing(rows)}"
    quoted = (re.search(QUOTED, problem.message) for problem in shared)
    values = [*dict.fromkeys(found[0][1:-1] for found in quoted if found)]
    if 1 < len(values) <= MAX_LISTED:
        return f"{extent}; the values are {listing(values)}"
    return extent


def stop_on(problems: Iterable[Problem], table: Path) -> None:
    """Raise one error for all the problems that would stop a run."""
    lines = summarised((problem for problem in problems if problem.stops_run), table)
    if len(lines) > MAX_LISTED:
        more = f"and {len(lines) - MAX_LISTED} more (`thoraxnet check` lists a cohort's)"
        lines = [*lines[:MAX_LISTED], more]
    if lines:
        raise InputError("\n".join(lines))


def listing(values: Sequence[object]) -> str:
    """Quote the first few values, for a message."""
    shown = ", ".join(repr(value) for value in values[:MAX_LISTED])
    return shown + (f" and {len(values) - MAX_LISTED} more" if len(values) > MAX_LISTED else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require(holds: bool, setting: str, value: object, allowed: str) -> None:
    """Refuse a setting, naming its value and the allowed ones."""
    if not holds:
        raise InputError(f"{setting} is {value!r}, but must be {allowed}")
