"""The LightningDataModule that serves radiomic features."""

from os import PathLike
from typing import Any

from thoraxnet.common.formats.feature_settings import FeatureSettings
from thoraxnet.common.loading.cases import CaseData


class FeatureData(CaseData):
    """Each case as a row of features, extracted from its scan or read from a ready table.

    It takes every `--data.*` option as a keyword. `FeatureSettings` lists them.

    Args:
        cohort: The cohort table. Without one or `features`, synthetic phantoms are used.
        same_patients: Whether a patient with a name from a trained model's cohort is that person.
    """

    def __init__(
        self,
        cohort: str | PathLike[str] | None = None,
        *,
        same_patients: bool | None = None,
        **options: Any,
    ) -> None:
        settings = FeatureSettings(cohort=cohort, **options)  # type: ignore[arg-type]
        super().__init__(settings, ["cohort", *options], same_patients)
