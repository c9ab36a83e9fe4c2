"""Finished runs, and their tables as Python values."""

import json
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from thoraxnet.common.api.arguments import PathName
from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.config_files import read_config
from thoraxnet.common.formats.run_folder import (
    COHORT,
    COMPARISON,
    CONFIG,
    METRICS,
    PART,
    PREDICTIONS,
    SCORE_RANGE,
    SHAPE_SCORE,
    SHARE,
    STUDY,
    UNFAMILIAR,
    Metrics,
    RunFolder,
)
from thoraxnet.data.cohort.sizes import SHORT_AXIS, SIZE
from thoraxnet.data.errors import InputError
from thoraxnet.data.tables.table import as_number, read_table

Rows = list[dict[str, Any]]
"""A table, which `pandas.DataFrame` takes as it is."""
NUMBERS: tuple[str, ...] = ("score", "threshold", "dice", "pixel_accuracy", "pixel_auc")
NUMBERS += (*SCORE_RANGE, SHAPE_SCORE, SIZE, SHORT_AXIS)
NUMBERS += ("diameter_mm", "volume_mm3", "long_axis_mm", "short_axis_mm", "mean_hu")


@dataclass(frozen=True)
class Run:
    """A run's folder. It is read when asked, and serves wherever a path does."""

    folder: Path

    @cached_property
    def settings(self) -> RunConfig:
        return RunFolder(self.folder).config

    @cached_property
    def config(self) -> dict[str, Any]:
        """The content of `config.yaml`."""
        return read_config(self.folder / CONFIG)

    @cached_property
    def metrics(self) -> Metrics:
        """The content of `metrics.json`, or of a study's `comparison.json`."""
        path = self.folder / (COMPARISON if (self.folder / STUDY).is_file() else METRICS)
        if not path.is_file():
            raise InputError(f"{self.folder} is not a finished run: it lacks {path.name}")
        return json.loads(path.read_bytes())

    @cached_property
    def predictions(self) -> Rows:
        return read_rows(self.folder / PREDICTIONS)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"


def load_run(folder: PathName) -> Run:
    """Open a finished run of `fit`, `crossval`, `study` or `test`."""
    run = Run(Path(folder))
    _ = run.metrics
    return run


def compare(*runs: PathName, out: PathName | None = None, **options: Any) -> Metrics:
    """Test runs or prediction tables against each other. `out` keeps the report."""
    from thoraxnet.common.tasks.reporting import compare

    with tempfile.TemporaryDirectory() as temporary:
        return compare(runs, out or temporary, **options)


def masked_rows(folder: Path) -> Rows:
    rows = read_rows(folder / COHORT)
    return [row | {"mask": row["mask"] and str(folder / row["mask"])} for row in rows]


def read_rows(path: Path) -> Rows:
    def typed(name: str, cell: str) -> object:
        if name == "label" and path.name == PREDICTIONS:
            return int(cell) if cell else None
        if name == UNFAMILIAR and path.name == PREDICTIONS:
            return cell == "true" if cell else None
        return as_number(cell) if name in NUMBERS or name.startswith((PART, SHARE)) else cell

    rows = read_table(path, ["case"]).rows.values()
    return [{name: typed(name, cell) for name, cell in row.items()} for row in rows]
