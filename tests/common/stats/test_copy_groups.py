"""Patients of one copy group must give the intervals that one patient with their cases gives."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support import predictions, table_file
from thoraxnet.common.stats.clinical import cross_fitted
from thoraxnet.common.stats.froc import Froc, sensitivities
from thoraxnet.common.stats.overlap import compare_dice, mean_metrics, read_overlaps
from thoraxnet.common.stats.pairs import aligned, compare_pairs
from thoraxnet.common.stats.predictions import linked_patients, texts
from thoraxnet.common.stats.reading import read_predictions
from thoraxnet.common.stats.resampling import sensitivity_at
from thoraxnet.common.stats.summary import summarise

CASES = [f"p{number:02}" for number in range(60)]
ORIGINAL = np.array([number // 3 * 3 if number < 30 else number for number in range(60)])
MERGED = [CASES[number] for number in ORIGINAL]
GROUPS = [*MERGED[:30], *["", "NA"] * 15]
LABELS = ORIGINAL % 2
SCORES, RIVAL = np.random.default_rng(0).beta(2 + LABELS, 3, (2, 60))[:, ORIGINAL]


def test_classification(tmp_path):
    def read(name, **columns):
        path = table_file(tmp_path / name, case=CASES, label=LABELS, score=SCORES, **columns)
        return read_predictions(path, name)[0]

    grouped = read("a.csv", patient=CASES, copy_group=GROUPS, age=ORIGINAL)
    merged = read("b.csv", patient=MERGED, age=ORIGINAL)
    assert summarise(grouped) == summarise(merged) | {"patients": {"value": 60}}
    assert sensitivity_at(grouped, 0.8) == sensitivity_at(merged, 0.8)
    assert [*grouped.columns] == ["age"]
    assert (cross_fitted(grouped, ["age"])[0].fold == cross_fitted(merged, ["age"])[0].fold).all()
    rival = predictions(LABELS, RIVAL, case=CASES)  # it knows of no group
    found, expected = (compare_pairs([aligned([rival, table])])[0] for table in (grouped, merged))
    assert found["p"] == expected["p"]


def test_segmentation(tmp_path):
    def read(name, **columns):
        table = read_overlaps(table_file(tmp_path / name, case=CASES, dice=SCORES, **columns), "")
        return table, replace(table, score=RIVAL)

    grouped, merged = (
        read("a.csv", patient=CASES, **{"Copy Group": GROUPS}),
        read("b.csv", patient=MERGED),
    )
    assert mean_metrics(grouped[0]) == mean_metrics(merged[0]) | {"patients": {"value": 60}}
    assert compare_dice([grouped]) == compare_dice([merged])


def test_detection():
    def cpm(copies, clusters):
        scans = np.arange(10 * copies)
        froc = Froc(scans, scans // copies < 6, scans[copies - 1 :: copies], scans * 0 + 1, {})
        return sensitivities(froc, np.ones(1), clusters)[1]

    assert cpm(3, np.arange(30) // 3) == pytest.approx(cpm(1, None))


def test_groups_join_through_a_patient_and_not_through_a_name():
    patients, named = texts("aabbcde"), texts(["e", "", "e", "x", "x", "", ""])
    assert [*linked_patients(patients, named)] == ["a"] * 5 + ["", ""]
