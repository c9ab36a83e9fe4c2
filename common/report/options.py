"""A report's settings, parsed, and checked against the columns of a table."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from thoraxnet.common.formats.config import ReportSettings, RunConfig
from thoraxnet.common.stats.clinical import find_covariates
from thoraxnet.common.stats.scores import BadScore, Scale, read_scores
from thoraxnet.common.stats.subgroups import is_missing, levels, parse_subgroup, require_numbers
from thoraxnet.data.cohort.sizes import SIZE
from thoraxnet.data.errors import InputError, listing, require
from thoraxnet.data.tables.table import as_number


@dataclass(frozen=True)
class Options:
    subgroups: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    readers: tuple[str, ...] = ()
    scale: Scale = Scale()
    at_specificity: float | None = None
    images: bool = False
    """Whether the report may hold patients' images."""

    @classmethod
    def of(cls, settings: ReportSettings) -> Options:
        """Read the options from a config or a command line, with lists as `a,b` or `[a,b]`."""

        def listed(name: str) -> tuple[str, ...]:
            given = getattr(settings, name) or []
            parts = given if isinstance(given, list) else str(given).strip("[]").split(",")
            return tuple(str(part).strip().lower() for part in parts)

        cut = settings.reader_threshold
        scale = Scale(listed("grades"), None if cut is None else str(cut))
        aim, amount = settings.policy.goal if isinstance(settings, RunConfig) else ("", "")
        wanted = settings.at_specificity or (amount if aim == "specificity" else None)
        specificity = None if wanted is None else as_number(str(wanted))
        require(specificity is None or 0 < specificity <= 1, "at_specificity", wanted, "0 to 1")
        return cls(
            listed("subgroups"),
            listed("covariates"),
            listed("readers"),
            scale,
            specificity,
            settings.explain,
        )

    def check(self, columns: Mapping[str, np.ndarray]) -> None:
        """Refuse now what would fail in the report, which may be hours of training away."""
        subgroups = [parse_subgroup(request)[0] for request in self.subgroups]
        asked = {"subgroups": subgroups, "covariates": self.covariates, "readers": self.readers}
        for option, names in asked.items():
            if absent := [name for name in names if name not in columns]:
                raise InputError(
                    f"--{option} names {listing(absent)}, but the columns to choose from are "
                    f"{listing([*columns]) or 'none'}"
                )
        for name, request in zip(subgroups, self.subgroups, strict=True):
            list(levels(columns[name], request))
        if SIZE in columns:
            require_numbers(SIZE, columns[SIZE])
        find_covariates(columns, self.covariates)
        for name in self.readers:
            if is_missing(columns[name]).all():
                raise InputError(f"--readers names {name!r}, which is empty")
            try:
                read_scores(columns[name][~is_missing(columns[name])], self.scale)
            except BadScore as error:
                raise InputError(f"--readers: {name} {error}") from error
