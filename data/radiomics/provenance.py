"""Record the settings that made a feature table, and find them again.

They go into a file beside the table, so that every column after `case` stays a feature.
PyRadiomics puts its own into two of the table's columns.
"""

import ast
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.data.errors import InputError
from thoraxnet.data.radiomics.comparison import settings_difference
from thoraxnet.data.radiomics.extractor import Engine, Extractor
from thoraxnet.data.radiomics.names import DIAGNOSTICS, FEATURE
from thoraxnet.data.radiomics.settings import interpolator_name, parse_settings
from thoraxnet.data.storage.atomic import write_text
from thoraxnet.data.tables.table import Table, as_number, read_table

CONFIGURATION = tuple(
    f"{DIAGNOSTICS}configuration_{name}" for name in ("settings", "enabledimagetypes")
)
SAMPLED_FEATURES = 16


def settings_file(table: Path) -> Path:
    """Return the path of a table's settings, which is the same once it is saved as xlsx."""
    return table.with_suffix(".settings.json")


def write_table_settings(
    table: Path, extractor: Extractor, case: str, names: Sequence[str], values: np.ndarray
) -> None:
    """Write the settings beside a table, with a few of one case's values to recognise it by."""
    known = [(name, float(v)) for name, v in zip(names, values, strict=True) if np.isfinite(v)]
    sample = dict(known[:: len(known) // SAMPLED_FEATURES + 1])
    record = {
        "engine": extractor.engine,
        "invariant": extractor.invariant,
        "params": json.loads(extractor.params),
        "sample": {"case": case, "values": sample},
    }
    write_text(settings_file(table), json.dumps(record, indent=2) + "\n")


def read_table_settings(path: Path) -> Extractor | None:
    """Return the settings that made a feature table, or None if nothing records them."""
    table = read_table(path, ["case"])
    if {*CONFIGURATION} <= {*table.columns}:
        return _from_columns(table, path)
    return _from_file(table, settings_file(path)) if settings_file(path).is_file() else None


def _from_file(table: Table, file: Path) -> Extractor | None:
    """Read the settings, unless the table's values have been replaced since they were written."""
    try:
        record = json.loads(file.read_bytes())
        params = json.dumps(dict(record["params"]))
        extractor = Extractor(params, record["engine"], record.get("invariant", False))
        case, sample = record["sample"]["case"], record["sample"]["values"].items()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is damaged ({error!r}); run `features` again") from error
    row = next((row for row in table.rows.values() if row["case"] == case), {})
    for name, value in sample:
        cell = row.get(name.lower())
        # A spreadsheet saves the digits that it shows.
        if cell and not math.isclose(as_number(cell), value, rel_tol=0.01, abs_tol=0.01):
            return None
    return extractor


def _from_columns(table: Table, path: Path) -> Extractor | None:
    """Read PyRadiomics' record, which must mean the same in every row that has one."""
    first_rows: dict[tuple[str, ...], int] = {}
    for number, row in table.rows.items():
        if all(cells := tuple(row[name] for name in CONFIGURATION)):
            first_rows.setdefault(cells, number)
    features = _feature_classes(table)
    try:
        found = [(number, _extractor(cells, features)) for cells, number in first_rows.items()]
    except ValueError, SyntaxError, TypeError:  # another program has rewritten the cells
        return None
    for number, extractor in found[1:]:
        if difference := settings_difference(extractor, found[0][1]):
            raise InputError(
                f"{path}, row {number}: it was made with {difference} as row {found[0][0]} was; "
                "extract every case with the same settings"
            )
    return found[0][1] if found else None


def _feature_classes(table: Table) -> dict[str, list[str]]:
    """List the features of each class. PyRadiomics records them only as the columns' names."""
    classes = defaultdict(set)
    for name in table.spellings.values():
        if FEATURE.fullmatch(name) and not name.lower().startswith(DIAGNOSTICS):
            *_, feature_class, feature = name.split("_")
            classes[feature_class].add(feature)
    return {feature_class: sorted(names) for feature_class, names in classes.items()}


def _extractor(cells: tuple[str, ...], features: dict[str, list[str]]) -> Extractor:
    """Rebuild the parameter file, for the built-in engine if that implements it."""
    recorded, image_types = (dict(ast.literal_eval(cell)) for cell in cells)
    # `label` says how that cohort's masks were numbered, which the next one's need not be.
    setting: dict[str, Any] = {
        name: interpolator_name(value) if name == "interpolator" else value
        for name, value in recorded.items()
        if value is not None and name not in ("label", "additionalInfo")
    }
    params = json.dumps({"setting": setting, "imageType": image_types, "featureClass": features})
    engine: Engine = "builtin"
    try:
        parse_settings(json.loads(params))
    except InputError:
        engine = "pyradiomics"
    return Extractor(params, engine)
