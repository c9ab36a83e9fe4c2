from itertools import combinations

import pytest

from tests.support import SMALL, refusal
from thoraxnet.common.runs.study_file import read_study

MODES = ["doppler", "elastography", "gray"]


@pytest.mark.parametrize(
    ("name", "variants", "pairs"),
    [
        ("ebusnet/modes", 7, 21),
        ("ebusnet/roi", 6, 3),
        ("ebusnet/fusion", 2, 1),
        ("papers/ebusnet/studies/backbones.yaml", 9, 8),
    ],
)
def test_the_shipped_studies(name, variants, pairs):
    study = read_study(name)
    found = study.variants(MODES)
    assert len(found) == variants
    assert sum(study.tests(*pair) for pair in combinations(found, 2)) == pairs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("varients: {}", "'varients' is not one of"),
        ("variants: {a: {}}", "must give 2 to 64 variants"),
        ("variants: {a: {}, b: {model.rate: 1}}", "variant 'b'"),
        ("grid: {folds: [2, 3]}", "other folds"),
        ("grid: {data.roi: true}", "must be a list"),
        ("variants: {a: {}, b: {}}\nreference: c", "reference 'c'"),
    ],
)
def test_a_bad_study_stops_before_it_trains(phantoms, tmp_path, capsys, text, message):
    (tmp_path / "s.yaml").write_text(f"config: ebusnet\n{text}")
    options = (*SMALL, "--data.cohort", phantoms, "--out", tmp_path / "out")
    assert message in refusal(capsys, "study", tmp_path / "s.yaml", *options)
    assert not (tmp_path / "out").exists()
