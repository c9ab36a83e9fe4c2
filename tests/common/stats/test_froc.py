import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from tests.support import metrics_of, predictions, refusal, thoraxnet
from thoraxnet.common.stats.froc import match
from thoraxnet.common.stats.resampling import sensitivity_at
from thoraxnet.data.importers.luna16.tables import points_of


def along_x(*rows):
    """Each row is a scan, an x and a value."""
    return points_of([row[0] for row in rows], [(x, 0, 0, value) for _, x, value in rows])


def test_the_rules_by_hand():
    nodules = along_x(("a", 0, 10), ("a", 50, 4), ("b", 0, 6), ("unlisted", 0, 9))
    excluded = along_x(("a", 100, -1), ("a", 1, 10))
    hits = [("a", 1, 0.6), ("a", 4.9, 0.9), ("b", 0, 0.3)]
    false = [("a", 52, 0.8), ("a", 105, 0.3), ("b", 100, 0.1)]
    froc = match(along_x(*hits, *false, ("a", 104.9, 1)), nodules, excluded, ["a", "b"])
    counts = [froc.counts[n] for n in ("nodules", "true_positives", "false_positives", "ignored")]
    assert counts == [3, 2, 3, 1]
    # The second hit ties with a false positive, so the curve runs straight between them.
    found = froc.sensitivity([0.25, 0.5, 0.75, 1, 8], np.ones(2))
    assert found * 3 == pytest.approx([1, 1, 1.5, 2, 2])


def test_a_scan_keeps_the_marks_above_its_101st():
    marks = along_x(*(("a", 20 + n, max(n, 5)) for n in range(103)), ("a", 0, 1))
    counts = match(marks, along_x(("a", 0, 10)), along_x(), ["a"]).counts
    assert (counts["marks"], counts["true_positives"]) == (97, 0)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([0.5, 0.9, 0.984, 1]))
def test_sensitivity_at_a_specificity_is_on_the_roc_curve(seed, specificity):
    rng, label = np.random.default_rng(seed), np.arange(300) % 4 == 0
    score = (rng.normal(size=300) + 2 * label).round(1)
    false, true, _ = roc_curve(label, score, drop_intermediate=False)
    found = sensitivity_at(predictions(label, score), specificity)
    assert found["value"] == pytest.approx(true[false <= 1 - specificity + 1e-12].max())
    assert found["low"] <= found["value"] <= found["high"]


def test_the_published_submission(real_data, tmp_path, capsys):
    tables = real_data / "luna16/tables"
    command = ("froc", real_data / "luna16/froc/submission.csv.gz", "--out", tmp_path)
    command += ("--annotations", tables / "annotations.csv")
    command += ("--excluded", tables / "annotations_excluded.csv.gz")
    thoraxnet(*command, "--scans", tables / "seriesuids.csv")
    figures = metrics_of(tmp_path)
    published = [0.692243, 0.768971, 0.823777, 0.865093, 0.892917, 0.917369, 0.933390]
    assert [at["value"] for at in figures["froc"].values()] == pytest.approx(published, abs=1e-6)
    assert figures["cpm"]["value"] == pytest.approx(0.841966, abs=1e-6)
    (tmp_path / "scans.txt").write_text("other\n")
    assert "none of the scans" in refusal(capsys, *command, "--scans", tmp_path / "scans.txt")
