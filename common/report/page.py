"""A report as data, and as one HTML file that needs nothing else."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from thoraxnet import __version__
from thoraxnet.common.formats.run_folder import PAGE
from thoraxnet.data.storage.atomic import write_text
from thoraxnet.data.tables.table import write_table

LINKED_FILE = re.compile(r'data-file="((?:figures|tables)/[a-z0-9_]+\.(?:svg|csv))"')


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """How many of the first columns hold words, not numbers."""


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    svg: str

    @property
    def address(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()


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
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    pictures: Sequence[Picture] = ()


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
            (folder / name).unlink(missing_ok=True)
    for name in ("figures", "tables"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    sections = [section for section in page.sections if section]
    for section in sections:
        for plot in section.plots:
            write_text(folder / "figures" / f"{plot.name}.svg", plot.svg)
        for table in section.tables:
            rows = (dict(zip(table.header, row, strict=True)) for row in table.rows)
            write_table(folder / "tables" / f"{table.name}.csv", table.header, rows)
    write_html(folder / PAGE, "page.html", page=page, sections=sections)


def write_html(path: Path, template: str, **values: object) -> None:
    """Fill one of this package's templates, with all text escaped."""
    loader = jinja2.PackageLoader("thoraxnet.common.report", "")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    write_text(path, pages.get_template(template).render(version=__version__, **values))
