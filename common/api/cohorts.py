"""Read a cohort, and compute its radiomic features."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from thoraxnet.common.api.arguments import PathName
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.loading.cohorts import open_cohort
from thoraxnet.data.cluster import connected
from thoraxnet.data.cohort.cases import Cohort
from thoraxnet.data.storage.files import cache_root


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
    given = {"cohort": path, "positive": positive, "columns": columns, "image_dir": image_dir}
    return open_cohort(ImageSettings(**given, filter=filter))  # type: ignore[arg-type]


def extract_features(
    cohort: Cohort | PathName,
    *,
    params: PathName | None = None,
    engine: Literal["builtin", "pyradiomics"] = "builtin",
    cache_dir: PathName | None = None,
    scheduler: str | None = None,
) -> FeatureTable:
    """Compute the radiomic features of each row. By default they are the paper's 1,051."""
    from thoraxnet.data.radiomics.extraction import extract, read_extractor

    if not isinstance(cohort, Cohort):
        cohort = open_cohort(ImageSettings(cohort=os.fspath(cohort)), labelled=False)
    extractor = read_extractor(Path(params) if params else None, engine)
    rows = sorted(cohort.rows, key=lambda row: row.number)
    with connected(scheduler):
        found = extract(rows, extractor, cache_root(str(cache_dir or "")))
    problems = [problem.describe(cohort.path) for problem in found.problems]
    return FeatureTable([row.case for row in found.rows], found.names, found.values, problems)
