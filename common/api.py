"""The functions for notebooks, which `import thoraxnet` offers. Bad input raises `InputError`."""

import contextlib
import io
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from thoraxnet.common.commands.main import dispatch
from thoraxnet.common.loading.cohorts import CohortSource
from thoraxnet.common.report.record import COHORT, METRICS, PREDICTIONS, read_record
from thoraxnet.data.cluster import connected
from thoraxnet.data.cohort import Cohort
from thoraxnet.data.errors import InputError
from thoraxnet.data.files import cache_root
from thoraxnet.data.layout import layout_of
from thoraxnet.data.table import as_number, read_table, write_table

PathName = str | PathLike[str]
Rows = list[dict[str, Any]]
"""A table, which `pandas.DataFrame` takes as it is."""

NUMBERS = ("score", "threshold", "dice", "pixel_accuracy", "pixel_auc")


@dataclass(frozen=True)
class Run:
    folder: Path
    config: dict[str, Any]
    metrics: dict[str, Any]
    predictions: Rows

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"


@dataclass(frozen=True)
class FeatureTable:
    cases: list[str]
    names: list[str]
    values: np.ndarray
    """(cases, names)."""
    problems: list[str]
    """One for each row that has no features."""


def read_cohort(
    path: PathName,
    *,
    positive: str | None = None,
    columns: Mapping[str, str] | None = None,
    image_dir: PathName | None = None,
    filter: Sequence[str] | str | None = None,
) -> Cohort:
    """Read and check a cohort's table. The options are those of `--data.*`. It opens no image."""
    layout = layout_of(columns, Path(image_dir) if image_dir else None, filter)
    return CohortSource(layout, positive).read(Path(path), None, False, True)


def load_run(folder: PathName) -> Run:
    """A finished run of `fit`, `crossval` or `test`."""
    path = Path(folder)
    if not (record := read_record(path)) or not (path / METRICS).is_file():
        raise InputError(f"{path} is no finished run: it lacks run.json or {METRICS}")
    metrics = json.loads((path / METRICS).read_bytes())
    return Run(path, record.config, metrics, _rows(path / PREDICTIONS))


def predict(
    model: PathName,
    source: Cohort | PathName,
    *,
    out: PathName | None = None,
    allow_synthetic: bool = False,
    **data: Any,
) -> Rows:
    """Score an image, a folder or a cohort with a run, a checkpoint or an exported file.

    `data` holds any `--data.*` options, such as `mask` or `columns`. Files are kept only in `out`,
    which a segmenter needs for its masks.
    """
    options = [
        f"--data.{name}={_option(name, value)}" for name, value in data.items() if value is not None
    ]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(out or Path(temporary, "out"))
        if isinstance(source, Cohort):
            source = _as_table(source, Path(temporary, COHORT))
        options += [f"--out={folder}", f"--allow_synthetic={str(allow_synthetic).lower()}"]
        _quietly("predict", f"--ckpt_path={Path(model)}", f"--data.cohort={Path(source)}", *options)
        if (folder / PREDICTIONS).is_file():
            return _rows(folder / PREDICTIONS)
        if out is None:
            raise InputError("a segmenter writes masks; give `out`, the folder for them")
        return [row | {"mask": str(folder / row["mask"])} for row in _rows(folder / COHORT)]


def compare(*runs: PathName, out: PathName | None = None) -> dict[str, Any]:
    """The content of `comparison.json`, for runs or prediction tables. `out` keeps the report."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(out or temporary)
        _quietly("compare", f"--out={folder}", "--", *(str(Path(run)) for run in runs))
        return json.loads((folder / "comparison.json").read_bytes())


def extract_features(
    cohort: Cohort | PathName,
    *,
    params: PathName | None = None,
    engine: Literal["builtin", "pyradiomics"] = "builtin",
    cache_dir: PathName | None = None,
    scheduler: str | None = None,
) -> FeatureTable:
    """The radiomic features of each row. By default they are the paper's 1,051."""
    from thoraxnet.data.radiomics.extraction import extract, read_extractor

    if not isinstance(cohort, Cohort):
        cohort = CohortSource().read(Path(cohort), None, False, labelled=False)
    extractor = read_extractor(Path(params) if params else None, engine)
    rows = sorted(cohort.rows, key=lambda row: row.number)
    with connected(scheduler):
        found = extract(rows, extractor, cache_root(str(cache_dir or "")))
    problems = [problem.describe(cohort.path) for problem in found.problems]
    return FeatureTable([row.case for row in found.rows], found.names, found.values, problems)


def _as_table(cohort: Cohort, path: Path) -> Path:
    """With what its own names, folder and filter made of it."""
    rows: Rows = [
        row.cells | {"case": row.case, "image": row.image, "mask": row.mask, "label": row.label}
        for row in cohort.rows
    ]
    write_table(path, list(rows[0]), rows)
    return path


def _option(name: str, value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{ours}={theirs}" for ours, theirs in value.items())
    if isinstance(value, list | tuple):
        return str([*value]) if name == "crop" else (";" if name == "filter" else ",").join(value)
    return str(value)


def _quietly(command: str, *arguments: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        dispatch(command, [*arguments])


def _rows(path: Path) -> Rows:
    def typed(name: str, cell: str) -> object:
        if name == "label" and path.name == PREDICTIONS:
            return int(cell) if cell else None
        return as_number(cell) if name in NUMBERS or name.startswith(("part_", "share_")) else cell

    rows = read_table(path, ["case"]).rows.values()
    return [{name: typed(name, cell) for name, cell in row.items()} for row in rows]
