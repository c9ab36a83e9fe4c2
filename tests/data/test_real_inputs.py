"""Files as hospitals and their tools save them, each against the value of the clean file."""

from dataclasses import replace

import pytest

from tests.support import rows_of
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.masks.image_masks import read_mask
from thoraxnet.data.radiomics.extraction import extract
from thoraxnet.data.radiomics.extractor import read_extractor


def measured(row, measure, cache):
    """A number, or the message that refuses the row."""
    if measure == "pixels":
        return read_mask(row.mask, None, row.image, row.segment).sum()
    found = extract([row], read_extractor(None, "builtin"), cache)
    return found.values[0, found.names.index(measure)] if found.rows else found.problems[0].message


def test_every_kind_of_input_gives_its_value(real_data, tmp_path):
    inputs = real_data.parent / "inputs"
    if not (inputs / "expected.csv").is_file():
        pytest.skip(f"{inputs} has no expected.csv")
    wrong = {}
    for kind in rows_of(inputs / "expected.csv"):
        (row,) = read_cohort(inputs / kind["kind"] / "cohort.csv").rows
        found = measured(row, kind["measure"], tmp_path)
        if isinstance(found, str) and "`mask_segment`" in found:
            first = replace(row, cells=row.cells | {"mask_segment": "1"})
            found = measured(first, kind["measure"], tmp_path)
        if isinstance(found, str):
            is_right = kind["may_refuse"] == "True"
        else:
            expected = float(kind["value"] or "nan")
            is_right = found == pytest.approx(expected, rel=float(kind["tolerance"]))
        if not is_right:
            wrong[kind["kind"]] = found
    assert not wrong
