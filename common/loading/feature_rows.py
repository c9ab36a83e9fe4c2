"""How a cohort's cases become rows of features: extracted here, or from a ready table. No torch."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from thoraxnet.common.formats.model_info import Card
from thoraxnet.common.loading.inputs import Inputs, gather_inputs
from thoraxnet.data.cohort import Cohort, Row
from thoraxnet.data.errors import InputError, listing, require, stop_on
from thoraxnet.data.fingerprints import FINGERPRINT, exact_print
from thoraxnet.data.frames import Frames
from thoraxnet.data.radiomics.extraction import Engine, Extractor, extract, read_extractor
from thoraxnet.data.radiomics.names import DIAGNOSTICS
from thoraxnet.data.radiomics.table import read_features
from thoraxnet.data.sizes import SIZE

MODE = "features"
FEWEST_FRACTIONS = 8
"""Two patients may well share a few grades and counts. Only more measurements tell a copy."""


@dataclass(frozen=True)
class FeatureSource:
    features: Path | None = None
    params: Path | None = None
    engine: Engine = "builtin"
    not_features: tuple[str, ...] = ()

    def read(self, cohort: Cohort, trained: Card | None, cache: Path) -> Inputs:
        extractor = self._extractor(trained)
        if self.features:
            cohort, names, rows, values = self._ready(cohort, self.features)
        elif extractor:
            found = extract(cohort.rows, extractor, cache)
            stop_on(found.problems, cohort.path)
            names, rows, values = found.names, found.rows, found.values
        else:
            raise InputError(
                "the model was trained on a ready feature table, whose settings it does not know; "
                "give --data.features, or --data.params with the file that made that table"
            )
        columns = {name.lower(): place for place, name in enumerate(names)}
        names = trained.inputs["names"] if trained else names
        names = [name for name in names if not name.startswith(DIAGNOSTICS)]
        if absent := [name for name in names if name.lower() not in columns]:
            source = self.features or self.params
            raise InputError(f"{source} lacks the model's features {listing(absent)}")
        values = values[:, [columns[name.lower()] for name in names]]
        about = {"kind": MODE, "names": names, "extractor": extractor and asdict(extractor)}
        return gather_inputs(cohort, {MODE: _frames(rows, values)}, about)

    def _extractor(self, trained: Card | None) -> Extractor | None:
        stored = trained and trained.inputs["extractor"]
        if not self.params and (trained or self.features):
            return Extractor(**stored) if stored else None
        extractor = read_extractor(self.params, self.engine)
        same = not stored or extractor == Extractor(**stored)
        require(same, "data.params", str(self.params), "left out: the checkpoint holds its own")
        return extractor

    def _ready(self, cohort: Cohort, path: Path) -> tuple[Cohort, list[str], list[Row], np.ndarray]:
        others = [*self.not_features, SIZE, *(cohort.other_columns if cohort.path != path else ())]
        names, by_case = read_features(path, others)
        lacking = [case for case in cohort.cases if np.isnan(by_case.get(case.name, np.nan)).all()]
        cohort = cohort.without(lacking, "the feature table has no values for them")
        taken = {name.lower() for name in names}
        kept = [c for c in cohort.other_columns if c not in taken and not c.startswith(DIAGNOSTICS)]
        rows = [case.rows[0] for case in cohort.cases]
        values = np.array([by_case[row.case] for row in rows])
        return replace(cohort, other_columns=kept), names, rows, values


def _frames(rows: list[Row], values: np.ndarray) -> Frames:
    """A fingerprint takes the values as a table rounds them, and in no order of its columns."""
    prints = np.zeros(len(rows), FINGERPRINT)
    for place, (row, own) in enumerate(zip(rows, np.sort(values).astype(np.float32), strict=True)):
        telling = np.count_nonzero(own % 1 > 0) >= FEWEST_FRACTIONS
        prints[place] = exact_print(own.tobytes() + (b"" if telling else row.case.encode()))
    stored = np.vstack([np.zeros(values.shape[1]), values])
    return Frames(stored, 1, values.shape[1], False, rows, prints["digest"], rows, prints)
