"""How a cohort's cases become rows of features: extracted here, or from a ready table."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from thoraxnet.common.formats.feature_settings import FeatureSettings
from thoraxnet.common.formats.model_info import InputSpec
from thoraxnet.common.loading.inputs import Inputs, gather_inputs
from thoraxnet.data.cohort.cases import ACQUISITION, Cohort, Row
from thoraxnet.data.cohort.columns import layout_of
from thoraxnet.data.cohort.ratings import find_task
from thoraxnet.data.cohort.sizes import SIZE
from thoraxnet.data.errors import InputError, listing, stop_on
from thoraxnet.data.images.fingerprints import FINGERPRINT, exact_print
from thoraxnet.data.images.frames import Frames
from thoraxnet.data.radiomics.companions import read_table_acquisition, read_table_repeats
from thoraxnet.data.radiomics.comparison import bin_width_difference, settings_difference
from thoraxnet.data.radiomics.extraction import extract
from thoraxnet.data.radiomics.extractor import Extractor, default_params, read_extractor
from thoraxnet.data.radiomics.names import DIAGNOSTICS
from thoraxnet.data.radiomics.provenance import read_table_settings
from thoraxnet.data.radiomics.stability import extract_with_repeats
from thoraxnet.data.radiomics.table import read_features

MODE = "features"
FEWEST_FRACTIONS = 8
"""Two patients may well share a few grades and counts. Only more measurements tell a copy."""


def read_feature_rows(
    cohort: Cohort, settings: FeatureSettings, trained: InputSpec | None
) -> Inputs:
    """Get each case's features, from the ready table or else from its scan and mask."""
    extractor = _extractor(cohort, settings, trained)
    with_icc, repeats, acquisition = settings.icc and not trained, None, {}
    scans: list[tuple[Row, str]] = []
    if settings.features:
        table = Path(settings.features)
        cohort, names, rows, values = _ready(cohort, table, settings, trained)
        recorded = read_table_settings(table)
        if recorded:  # or else the files beside it may be those of an earlier table
            acquisition = read_table_acquisition(table)
            repeats = read_table_repeats(table) if with_icc else None
        if extractor and recorded and not (trained and trained.extractor):
            extractor = replace(extractor, invariant=recorded.invariant)
        if extractor:
            _require_same_settings(table, names, values, recorded, extractor)
        extractor = extractor or recorded
    elif extractor:
        if with_icc:
            found, repeats = extract_with_repeats(cohort.rows, extractor, settings.cache)
        else:
            found = extract(cohort.rows, extractor, settings.cache)
        stop_on(found.problems, cohort.path)
        names, rows, values = found.names, found.rows, found.values
        acquisition = dict(zip((row.case for row in rows), found.acquisition, strict=True))
        scans = [pair for pair in zip(rows, found.scan_digests, strict=True) if pair[1]]
    else:
        raise InputError(
            "the model was trained on a ready feature table, whose settings it does not know; "
            "give --data.features, or --data.params with the file that made that table"
        )
    columns = {name.lower(): place for place, name in enumerate(names)}
    names = trained.names if trained else [n for n in names if not n.startswith(DIAGNOSTICS)]
    if absent := [name for name in names if name.lower() not in columns]:
        source = settings.features or settings.params
        raise InputError(f"{source} lacks the model's features {listing(absent)}")
    values = values[:, [columns[name.lower()] for name in names]]
    spec = trained or InputSpec(
        {MODE: len(names)},
        "features",
        names=names,
        extractor=asdict(extractor) if extractor else None,
        icc_masks=repeats.masks if repeats else [],
    )
    inputs = gather_inputs(cohort, {MODE: _frames(rows, values, scans)}, spec)
    return replace(inputs, acquisition=acquisition, repeats=repeats and repeats.of_features(names))


def _extractor(
    cohort: Cohort, settings: FeatureSettings, trained: InputSpec | None
) -> Extractor | None:
    stored = Extractor(**trained.extractor) if trained and trained.extractor else None
    if not settings.params and (trained or settings.features):
        return stored
    # A ready table was made as it was, and so was that of a model which has no settings.
    invariant = (
        stored.invariant if stored else settings.invariant and not (settings.features or trained)
    )
    params = Path(settings.params or default_params(cohort.rows))
    extractor = read_extractor(params, settings.engine, invariant=invariant)
    if stored and (difference := settings_difference(extractor, stored)):
        raise InputError(
            f"{settings.params} has {difference} as the model was trained with; leave out "
            "--data.params, since the checkpoint holds its own settings"
        )
    return stored or extractor


def _ready(
    cohort: Cohort, path: Path, settings: FeatureSettings, trained: InputSpec | None
) -> tuple[Cohort, list[str], list[Row], np.ndarray]:
    others = [
        SIZE,
        (settings.fold_column or "").lower(),
        *layout_of(settings.columns).columns.values(),
    ]
    learned = {name.lower() for name in trained.names} if trained else set()
    others += [name for name in ACQUISITION if name not in learned]
    others += cohort.other_columns if cohort.path != path else []
    if settings.rating_task:
        others.append(find_task(settings.rating_task).column)
    names, by_case = read_features(path, others)
    lacking = [case for case in cohort.cases if np.isnan(by_case.get(case.name, np.nan)).all()]
    cohort = cohort.without(lacking, "the feature table has no values for them")
    taken = {name.lower() for name in names}
    kept = [c for c in cohort.other_columns if c not in taken and not c.startswith(DIAGNOSTICS)]
    rows = [case.rows[0] for case in cohort.cases]
    values = np.array([by_case[row.case] for row in rows])
    return replace(cohort, other_columns=kept), names, rows, values


def _require_same_settings(
    table: Path,
    names: list[str],
    values: np.ndarray,
    recorded: Extractor | None,
    expected: Extractor,
) -> None:
    """Refuse a ready table whose recorded settings, or whose values, are not the expected ones."""
    difference = settings_difference(recorded, expected) if recorded else None
    if difference := difference or bin_width_difference(names, values, expected):
        option = " and `features --invariant`" if expected.invariant else ""
        raise InputError(
            f"{table} was made with {difference} as the model's settings say, so its features "
            f"mean something else; extract them again with the model's settings{option}"
        )


def _frames(rows: list[Row], values: np.ndarray, scans: list[tuple[Row, str]]) -> Frames:
    """Stack the rows. A fingerprint takes the values as a table rounds them, in any order.

    The digests of their `scans` are fingerprints too, since a copy with another mask has other
    features.
    """
    prints = np.zeros(len(rows), FINGERPRINT)
    for place, (row, ordered) in enumerate(
        zip(rows, np.sort(values).astype(np.float32), strict=True)
    ):
        telling = np.count_nonzero(ordered % 1 > 0) >= FEWEST_FRACTIONS
        prints[place] = exact_print(ordered.tobytes() + (b"" if telling else row.case.encode()))
    of_scans = np.array([(digest, 0) for _, digest in scans], FINGERPRINT)
    print_rows = [*rows, *(row for row, _ in scans)]
    stored = np.vstack([np.zeros(values.shape[1]), values])
    return Frames(
        stored,
        1,
        values.shape[1],
        False,
        rows,
        prints["digest"],
        print_rows,
        np.append(prints, of_scans),
    )
