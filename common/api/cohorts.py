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
from thoraxnet.common.stats.icc import icc as icc_of
from thoraxnet.data.cluster import connected
from thoraxnet.data.cohort.cases import ACQUISITION, Cohort
from thoraxnet.data.storage.files import cache_root


@dataclass(frozen=True)
class FeatureTable:
    cases: list[str]
    names: list[str]
    values: np.ndarray
    """(cases, names)."""
    problems: list[str]
    """One for each row that has no features."""
    acquisition: dict[str, list[str]]
    """How each case was scanned, by column. A cell is empty where its file does not say."""
    icc: dict[str, float]
    """Each feature's ICC, if that was asked for."""


def read_cohort(
    path: PathName,
    *,
    positive: str | None = None,
    columns: Mapping[str, str] | None = None,
    image_dir: PathName | None = None,
    filter: Sequence[str] | str | None = None,
) -> Cohort:
    """Read and check a cohort's table. The options are those of `--data.*`."""
    given = {"cohort": path, "positive": positive, "columns": columns, "image_dir": image_dir}
    return open_cohort(ImageSettings(**given, filter=filter))  # type: ignore[arg-type]


def extract_features(
    cohort: Cohort | PathName,
    *,
    params: PathName | None = None,
    engine: Literal["builtin", "pyradiomics"] = "builtin",
    invariant: bool = False,
    icc: bool = False,
    cache_dir: PathName | None = None,
    scheduler: str | None = None,
) -> FeatureTable:
    """Compute the radiomic features of each row. By default they are the paper's 1,051.

    Args:
        cohort: A cohort, or the path of its table.
        params: A PyRadiomics parameter file.
        engine: `pyradiomics` takes any parameter file, and has to be installed.
        invariant: Measure as new models do, so that it does not matter how a scan was saved.
        icc: Also compute each feature's ICC, between readers' masks or else changed masks.
        cache_dir: Where results are kept. By default, the user's cache folder.
        scheduler: The address of a Dask cluster to extract on.
    """
    from thoraxnet.data.radiomics.extraction import extract
    from thoraxnet.data.radiomics.extractor import default_params, read_extractor
    from thoraxnet.data.radiomics.stability import extract_with_repeats

    if not isinstance(cohort, Cohort):
        cohort = open_cohort(ImageSettings(cohort=os.fspath(cohort)), labelled=False)
    extractor = read_extractor(
        Path(params or default_params(cohort.rows)), engine, invariant=invariant
    )
    rows = sorted(cohort.rows, key=lambda row: row.number)
    root, iccs = cache_root(str(cache_dir or "")), {}
    with connected(scheduler):
        if icc:
            found, repeats = extract_with_repeats(rows, extractor, root)
            iccs = dict(zip(repeats.names, icc_of(repeats.values).tolist(), strict=True))
        else:
            found = extract(rows, extractor, root)
    problems = [problem.describe(cohort.path) for problem in found.problems]
    acquisition = {
        name: [row[n] for row in found.acquisition] for n, name in enumerate(ACQUISITION)
    }
    cases = [row.case for row in found.rows]
    return FeatureTable(cases, found.names, found.values, problems, acquisition, iccs)
