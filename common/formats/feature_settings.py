"""The `data` section of a config for a model that reads radiomic features."""

from dataclasses import dataclass
from typing import Annotated, Literal

from thoraxnet.common.formats.data_settings import DataSettings
from thoraxnet.common.formats.roles import Input, LocalPath, Role, Stored
from thoraxnet.data.errors import require


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(DataSettings):
    """The settings of a cohort whose cases are rows of radiomic features.

    Args:
        features: A ready table, with a `case` column. With no cohort it is the cohort too, and
            then also has `patient` and `label`.
        params: A PyRadiomics parameter file. By default, that of the paper's 1,051 features.
        engine: `pyradiomics` takes any parameter file, and has to be installed.
        invariant: Measure each lesion in a way that does not depend on its scan's file: its type
            of number, its crop or its axes. `false` gives PyRadiomics' own values.
        icc: Also measure the features under other masks, for their ICCs. Those are the readers'
            masks if the cohort has several, and otherwise small changes of each mask.
    """

    class_path = "thoraxnet.common.loading.features.FeatureData"

    features: LocalPath[str | None] = None
    params: Annotated[str | None, Role.PATH] = None
    engine: Input[Literal["builtin", "pyradiomics"]] = "builtin"
    invariant: Input[bool] = True
    icc: Stored[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.features != "", "data.features", self.features, "the path of a table")

    @property
    def table(self) -> str | None:
        return self.cohort or self.features
