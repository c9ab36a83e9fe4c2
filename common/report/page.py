"""A report as data, and as one HTML file that needs nothing else."""

import base64
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from thoraxnet import __version__
from thoraxnet.common.formats.run_folder import PAGE
from thoraxnet.common.report.references import Bibliography
from thoraxnet.data.storage.atomic import replacing, write_text
from thoraxnet.data.tables.table import write_table

if TYPE_CHECKING:
    import jinja2

    from thoraxnet.common.report.plots import Drawing

LINKED_FILE = re.compile(r'data-file="((?:figures|tables)/[a-z0-9_]+\.(?:svg|csv))"')
PRINT_FORMATS: tuple[str, ...] = ("pdf", "png")
"""Each figure is also saved in these, for a journal."""
INDENT = "\u2003"
"""It begins the first cell of a row that belongs to the heading above it."""


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    """Its first sentence is the title, and the others are the note below the table."""
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """How many of the first columns hold words, not numbers."""


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    """Its first sentence is the title."""
    drawing: Drawing
    wide: bool = False
    """Whether it takes a row of its own."""


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    """Paragraphs, which may cite the works of `references.py`."""
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    pictures: Sequence[Picture] = ()
    folded: bool = False
    """Whether it goes into the supplement, where it stays closed until the reader opens it."""


@dataclass(frozen=True)
class Page:
    title: str
    result: str
    findings: Sequence[str]
    warnings: Sequence[str]
    sections: Sequence[Section | None]


def write_page(folder: Path, page: Page) -> None:
    """Write `report.html`, with each figure in `figures/` and each table in `tables/` too."""
    if (folder / PAGE).is_file():  # a run reports again, and must keep no figure of before
        for name in LINKED_FILE.findall((folder / PAGE).read_text("utf-8", "replace")):
            for file in (name, *print_versions(name)):
                (folder / file).unlink(missing_ok=True)
    for name in ("figures", "tables"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    cited = Bibliography()
    in_order = sorted(filter(None, page.sections), key=lambda section: section.folded)
    figure_files, table_files = set[str](), set[str]()
    sections = [
        replace(
            section,
            text=cited.numbered(section.text),
            plots=[_with_file_name(plot, figure_files) for plot in section.plots],
            tables=[_with_file_name(table, table_files) for table in section.tables],
        )
        for section in in_order
    ]
    addresses = {}
    for section in sections:
        for plot in section.plots:
            files = plot.drawing.files(["svg", *PRINT_FORMATS])
            for suffix, content in files.items():
                with replacing(folder / "figures" / f"{plot.name}.{suffix}") as partial:
                    partial.write_bytes(content)
            encoded = base64.b64encode(files["svg"]).decode()
            addresses[plot.name] = f"data:image/svg+xml;base64,{encoded}"
        for table in section.tables:
            rows = (dict(zip(table.header, row, strict=True)) for row in table.rows)
            write_table(folder / "tables" / f"{table.name}.csv", table.header, rows)
    shown = {"sections": sections, "addresses": addresses, "references": cited.works}
    write_html(folder / PAGE, "page.html", page=page, **shown)


def _with_file_name[Item: (Plot, Table)](item: Item, taken: set[str]) -> Item:
    """Make a name fit for a file, and add it to `taken`. One that is there gets a number."""
    stem = re.sub("[^a-z0-9]", "_", item.name.lower())
    name, numbers = stem, itertools.count(2)
    while name in taken:
        name = f"{stem}_{next(numbers)}"
    taken.add(name)
    return replace(item, name=name)


def print_versions(linked: str) -> list[str]:
    """Name the other files of a figure that a page links to. A table has none."""
    stem, _, suffix = linked.rpartition(".")
    return [f"{stem}.{other}" for other in PRINT_FORMATS if suffix == "svg"]


def write_html(path: Path, template: str, **values: object) -> None:
    """Fill one of this package's templates, with all text escaped."""
    write_text(path, _templates().get_template(template).render(version=__version__, **values))


@cache
def _templates() -> jinja2.Environment:
    import jinja2  # `predict` imports this module, and writes no page

    loader = jinja2.PackageLoader("thoraxnet.common.report", "")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
