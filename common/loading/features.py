"""The LightningDataModule that serves radiomic features."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.loading.feature_rows import FeatureSource
from thoraxnet.data.errors import require
from thoraxnet.data.radiomics.extraction import Engine


class FeatureData(CaseData):
    """Each case as a row of features.

    Args:
        features: A ready table, with a `case` column. With no cohort it is the cohort too, and
            then also has `patient` and `label`.
        params: A PyRadiomics parameter file. By default, that of the paper's 1,051 features.
        engine: `pyradiomics` takes any parameter file, and has to be installed.
    """

    phantoms = "ct"

    def __init__(
        self,
        features: str | None = None,
        params: str | None = None,
        engine: Engine = "builtin",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(features != "", "data.features", features, "the path of a table")
        task = self.cohorts.task
        others = ((self.fold_column or "").lower(), task.column if task else "")
        table, file = (Path(path) if path else None for path in (features, params))
        self.source = FeatureSource(
            table, file, engine, (*others, *self.cohorts.layout.columns.values())
        )
        if features:
            self.table = self.table or features
            self.cohorts = replace(self.cohorts, required=("patient", "case"))
