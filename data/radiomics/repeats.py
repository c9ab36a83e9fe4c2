"""Each case's features under several masks, from which their ICCs are computed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from thoraxnet.data.storage.atomic import replacing
from thoraxnet.data.storage.files import reading


@dataclass(frozen=True)
class Repeats:
    cases: list[str]
    masks: list[str]
    """The cohort's columns of readers' masks, or else `mask` and the changes made to it."""
    names: list[str]
    values: np.ndarray
    """(cases, masks, names). NaN where a case lacks a mask, or the mask is too small."""

    def of_cases(self, cases: Collection[str]) -> np.ndarray:
        wanted = set(cases)
        return self.values[np.array([case in wanted for case in self.cases], bool)]

    def of_features(self, names: Sequence[str]) -> Self:
        """Keep these features, in this order. One that was not measured here is NaN."""
        places = {name.lower(): place for place, name in enumerate(self.names)}
        padded = np.pad(self.values, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)
        values = padded[..., [places.get(name.lower(), -1) for name in names]]
        return replace(self, names=[*names], values=values)

    def write(self, path: Path) -> None:
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, **vars(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        with reading(path, "file of features by mask"), np.load(path) as stored:
            cases, masks, names = (stored[key].tolist() for key in ("cases", "masks", "names"))
            return cls(cases, masks, names, stored["values"])
