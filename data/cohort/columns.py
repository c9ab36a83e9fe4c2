"""A user's own table as a cohort: their names for its columns, and the rows to leave out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from thoraxnet.data.cohort.cases import OWN_COLUMNS, POSITION
from thoraxnet.data.cohort.labels import label_word
from thoraxnet.data.errors import InputError, listing, require
from thoraxnet.data.images.boxes import BOX
from thoraxnet.data.tables.table import TEXT_COLUMN, MissingColumns, Table, read_table

NAMEABLE = (*OWN_COLUMNS, *POSITION, *BOX, "pixel_mm", "lesion_size", "short_axis")
RULE = re.compile(r"([^=!]+)(!?)==?(.*)")


@dataclass(frozen=True)
class Rule:
    """One condition of `--data.filter`, such as `site=A|B` or `label!=normal`."""

    text: str
    column: str
    values: frozenset[str]
    keeps: bool
    """Whether the rows with these values are the ones to keep."""

    def passes(self, cells: Mapping[str, str]) -> bool:
        return (label_word(cells[self.column]) in self.values) == self.keeps


@dataclass(frozen=True)
class Layout:
    """How to read a user's table, or images without one, as a cohort."""

    columns: dict[str, str] = field(default_factory=dict)
    """For a cohort's column, the table's, in lower case."""
    image_dir: Path | None = None
    rules: tuple[Rule, ...] = ()
    mask: Path | None = None
    """The mask of a single image that stands in a table's place."""
    mode: str = ""
    """The mode of images without a table, where their names do not tell."""
    box: tuple[str, ...] = ()
    """The left, top, right and bottom of the lesion in a single image."""

    def read(self, path: Path, required: Sequence[str]) -> tuple[Table, dict[int, str]]:
        """Read the table under a cohort's names, and say why each filtered row is left out."""
        found = not self.image_dir or self.image_dir.is_dir()
        require(found, "data.image_dir", str(self.image_dir), "a folder")
        wanted = {name: name for name in required} | self.columns
        text = [theirs for ours, theirs in self.columns.items() if TEXT_COLUMN.fullmatch(ours)]
        try:
            table = read_table(path, [*dict.fromkeys(wanted.values())], text=text)
        except MissingColumns as error:
            advice = "To name your own, give --data.columns patient=ID,image=File"
            raise InputError(f"{error}. {advice}") from error
        rules = [self._resolved(rule, table, path) for rule in self.rules]
        failed = {
            number: f"--data.filter keeps only {rule.text}"
            for rule in reversed(rules)
            for number, cells in table.rows.items()
            if not rule.passes(cells)
        }
        if not self.columns:
            return table, failed
        taken = {*self.columns, *self.columns.values()}
        sources = {name: name for name in table.columns if name not in taken} | self.columns
        rows = {n: {a: cells[b] for a, b in sources.items()} for n, cells in table.rows.items()}
        return Table([*sources], rows, {a: table.spellings[b] for a, b in sources.items()}), failed

    def _resolved(self, rule: Rule, table: Table, path: Path) -> Rule:
        """Tie a rule to the table's column, and refuse a value that no row has as misspelt."""
        column = self.columns.get(rule.column, rule.column)
        if column not in table.columns:
            raise InputError(
                f"--data.filter names {column!r}, but {path} has {listing(table.columns)}"
            )
        found = dict.fromkeys(label_word(cells[column]) for cells in table.rows.values())
        if absent := sorted(rule.values - found.keys()):
            raise InputError(
                f"--data.filter names {listing(absent)}, but {column!r} in {path} holds only "
                f"{listing([*found])}"
            )
        return replace(rule, column=column)


def layout_of(
    columns: Mapping[str, str] | str | None = None,
    image_dir: str | Path | None = None,
    filters: Sequence[str] | str | None = None,
    mask: str | Path | None = None,
    mode: str = "",
) -> Layout:
    """Parse settings such as `patient=ID,image=File` and `label!=normal;site=A|B`."""
    pairs = (
        [part.partition("=")[::2] for part in columns.split(",")]
        if isinstance(columns, str)
        else (columns or {}).items()
    )
    names = {ours.strip().lower(): theirs.strip().lower() for ours, theirs in pairs}
    known = set(names) <= set(NAMEABLE) and all(names.values())
    require(known, "data.columns", columns, f"pairs such as patient=ID, for {', '.join(NAMEABLE)}")
    rules = []
    for text in filters.split(";") if isinstance(filters, str) else filters or ():
        if not (rule := RULE.fullmatch(text.strip())):
            raise InputError(
                f"--data.filter is {text!r}, but must be such as label!=normal or site=A|B"
            )
        values = frozenset(map(label_word, rule[3].split("|")))
        rules.append(Rule(text.strip(), rule[1].strip().lower(), values, not rule[2]))
    folder, file = (
        Path(path).expanduser().absolute() if path else None for path in (image_dir, mask)
    )
    return Layout(names, folder, tuple(rules), file, mode)
