"""The folder that `report`, `compare` and `froc` write. Each may replace a report of the others."""

import base64
import csv
import html
import json
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from thoraxnet.common.formats.run_folder import (
    ABOUT,
    COMPARISON,
    METRICS,
    PAGE,
    SPLITS_TABLE,
    STUDY,
)
from thoraxnet.common.report.page import LINKED_FILE, print_versions
from thoraxnet.data.errors import InputError
from thoraxnet.data.storage.outputs import staged

FOOTER = re.compile(r"<footer>thoraxnet \S+ For research only")
RESULT_KEYS = {
    METRICS: ({"auc", "synthetic"}, {"dice", "synthetic"}, {"cpm", "froc_counts"}),
    COMPARISON: ({"pairs", "scorers", "synthetic"},),
}
"""Each file of results has all the keys of one of its sets."""
WRITTEN_WITHIN = 60
"""The seconds that may lie between a page and its results. A later change is somebody's edit."""


def staged_report(out: Path, inputs: Iterable[Path]) -> AbstractContextManager[Path]:
    """Give an empty folder for a report, whose files then replace an earlier report's in `out`."""
    if any((out / name).exists() for name in (ABOUT, SPLITS_TABLE, STUDY)):
        raise InputError(
            f"{out} is a run folder, which is never written over; choose another --out"
        )
    return staged(out, "report", [PAGE], inputs=inputs, recognise=_files_of_report)


def _files_of_report(folder: Path) -> list[str]:
    """Name the unedited files of a report that has no manifest, as version 0.2.0 wrote them.

    The page holds a copy of each figure and table. Results are known by their keys and layout.
    """
    if not (folder / PAGE).is_file():
        return []
    page = (folder / PAGE).read_text("utf-8", "replace")
    page_time = (folder / PAGE).stat().st_mtime
    delays = {
        name: (folder / name).stat().st_mtime - page_time
        for name in RESULT_KEYS
        if _holds_results(folder / name)
    }
    if not FOOTER.search(page) or all(delay < -WRITTEN_WITHIN for delay in delays.values()):
        return []
    results = [name for name, delay in delays.items() if delay <= WRITTEN_WITHIN]
    linked = [name for name in LINKED_FILE.findall(page) if _is_shown(folder, name, page)]
    printed = [
        name
        for figure in linked
        for name in print_versions(figure)
        if (folder / name).is_file()
        and abs((folder / name).stat().st_mtime - page_time) <= WRITTEN_WITHIN
    ]
    return [PAGE, *results, *linked, *printed]


def _holds_results(path: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        text = path.read_text("utf-8")
        content = json.loads(text)
        has_keys = any(keys <= set(content) for keys in RESULT_KEYS[path.name])
        return has_keys and text == json.dumps(content, indent=2) + "\n"
    return False


def _is_shown(folder: Path, name: str, page: str) -> bool:
    """Tell whether a figure's or a table's file holds just what the page shows."""
    with suppress(OSError, ValueError, csv.Error):
        if name.endswith(".svg"):
            svg = (folder / name).read_text("utf-8").encode()
            return f'base64,{base64.b64encode(svg).decode()}"' in page
        shown = page.partition(f'data-file="{name}"')[2].partition("</table>")[0]
        cells = re.findall(r"<t[hd](?: [^>]*)?>(.*?)</t[hd]>", shown, re.DOTALL)
        with (folder / name).open(encoding="utf-8", newline="") as file:
            # An apostrophe keeps a spreadsheet from running a cell as a formula.
            saved = [cell.lstrip("'") for row in csv.reader(file) for cell in row]
        return saved == [html.unescape(cell).lstrip("'") for cell in cells]
    return False
