import numpy as np
import pytest

from benchmarks.coverage import fixed_model
from tests.support import predictions
from thoraxnet.common.stats.delong import auc


def test_the_variance_is_delongs():
    """Against the definition, with its full table of pairs."""
    rng = np.random.default_rng(0)
    positives, negatives = rng.integers(2, 9, 13), rng.integers(0, 7, 21)
    wins = (positives[:, None] > negatives) + (positives[:, None] == negatives) / 2
    area = auc(predictions([1] * 13 + [0] * 21, [*positives, *negatives]))
    assert area.value == pytest.approx(wins.mean())
    variance = wins.mean(1).var(ddof=1) / 13 + wins.mean(0).var(ddof=1) / 21
    assert area.influence @ area.influence == pytest.approx(variance)


@pytest.mark.parametrize(("area", "cases_each"), [(0.7, 1), (0.9, 1), (0.9, 3)])
def test_intervals_cover_the_truth(area, cases_each):
    for name, share in fixed_model(area, 40, cases_each, trials=3000).items():
        assert 0.93 <= share <= 0.97, name
