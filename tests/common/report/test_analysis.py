from pathlib import Path

import pytest

from tests.support import predictions
from thoraxnet.common.report.analysis import COPIES, SHARED_TRAINING, operating_point, statistics
from thoraxnet.common.report.record import About, Record
from thoraxnet.common.stats.delong import EXCESS_BY_AUC


@pytest.mark.parametrize(
    ("kind", "version", "steadied"),
    [("fit", "0.3.0", True), ("crossval", "0.2.0", False), ("external", "0.3.0", False)],
)
def test_a_run_is_described_as_its_release_made_it(kind, version, steadied):
    config = {"threshold": "youden", "calibrate": True, "versions": {"thoraxnet": version}}
    text = operating_point(Record(Path(), About("", kind, ("0", "1"), [], ""), config))
    assert ("prior" in text, "logistic fit" in text) == (steadied, steadied)


def test_the_statistics_name_what_the_table_needed():
    plain = statistics([predictions([0, 1], [0, 1])])
    both = statistics([predictions([0, 1], [0, 1], fold="ab", copy_group="00")])
    assert both == f"{plain} {SHARED_TRAINING} {COPIES}"
    for area, excess in EXCESS_BY_AUC.items():
        assert f" {area}" in SHARED_TRAINING
        assert f" {1 + excess:g} at" in SHARED_TRAINING
