import numpy as np
import pytest

import thoraxnet
from tests.chest import RIGHT_LUNG, chest
from thoraxnet.common.inference.positions import score_positions
from thoraxnet.common.inference.ranking import SHAPE_WEIGHT, TYPICAL_SHAPE, rank_candidates
from thoraxnet.common.inference.starters import starter_path
from thoraxnet.data.volumes.candidates import Candidates, find_candidates
from thoraxnet.data.volumes.volume import read_volume


@pytest.fixture(scope="module")
def ranker():
    return thoraxnet.load_model(starter_path("ranker")).predictor


@pytest.fixture(scope="module")
def scan():
    return chest([(*RIGHT_LUNG, 10, 30)])


def test_the_starter_finds_a_nodule_before_any_vessel(ranker, scan):
    found = find_candidates(scan)
    ranking = rank_candidates(ranker, scan, found)
    assert found.positions[ranking.scores.argmax()] == pytest.approx(RIGHT_LUNG, abs=1.5)
    assert ranking.scores.max() > ranking.threshold > np.median(ranking.scores)
    assert starter_path("ranker").stat().st_size < 2_000_000


def test_the_shape_multiplies_the_odds_and_a_table_has_none(ranker, scan):
    places = np.array([(45.0, -25, 0)] * 2)
    plain = rank_candidates(ranker, scan, Candidates(places)).scores
    assert plain == pytest.approx(score_positions(ranker, scan, places))
    shaped = Candidates(places, shape_scores=TYPICAL_SHAPE * np.array([1, 2]))
    typical, round_one = rank_candidates(ranker, scan, shaped).scores
    assert typical == pytest.approx(plain[0])
    assert round_one / (1 - round_one) == pytest.approx(2**SHAPE_WEIGHT * typical / (1 - typical))


def test_lungs_with_no_candidate(ranker, scan):
    assert rank_candidates(ranker, scan, Candidates(np.zeros((0, 3)))).scores.shape == (0,)


def test_the_starter_finds_a_real_mass_that_it_never_saw(ranker, real_data):
    scan = read_volume(real_data / "radiomics/lung2_image.nrrd")
    mask = read_volume(real_data / "radiomics/lung2_label.nrrd")
    found = find_candidates(scan)
    ranking = rank_candidates(ranker, scan, found)
    findings = found.positions[ranking.scores >= ranking.threshold]
    assert any(mask[mask.TransformPhysicalPointToIndex(place)] for place in findings.tolist())
