import pytest

from tests.support import ROOT, predictions
from thoraxnet.common.formats.config import ModelSettings, RunConfig
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.common.report.analysis import COPIES, SHARED_TRAINING, operating_point, statistics
from thoraxnet.common.stats.delong import EXCESS_BY_AUC


@pytest.mark.parametrize("steadied", [True, False])
def test_the_operating_point_is_described_as_it_was_chosen(steadied):
    config = RunConfig(model=ModelSettings("a.B"), data=ImageSettings(), steadied=steadied)
    text = operating_point(config)
    assert ("prior" in text, "logistic fit" in text) == (steadied, steadied)


def test_a_run_of_an_earlier_release_was_not_steadied():
    assert not RunFolder(ROOT / "tests/stored/format2/run").config.steadied


def test_the_statistics_name_what_the_table_needed():
    plain = statistics([predictions([0, 1], [0, 1])])
    both = statistics([predictions([0, 1], [0, 1], fold="ab", copy_group="00")])
    assert f"{SHARED_TRAINING} {COPIES}" in both
    assert not any(word in plain for word in ("fold", "copy", "Holm", "paired", "clustering"))
    for area, excess in EXCESS_BY_AUC.items():
        assert f" {area}" in SHARED_TRAINING
        assert f" {1 + excess:g} at" in SHARED_TRAINING
