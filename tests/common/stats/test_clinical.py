import json
from dataclasses import replace

import numpy as np
import pytest

from tests.support import predictions
from thoraxnet.common.stats.clinical import CLINICAL, COMBINED, ClinicalModel, cross_fitted
from thoraxnet.common.stats.predictions import texts
from thoraxnet.data.errors import InputError

RNG = np.random.default_rng(0)
LABELS = np.arange(90) % 2
AGE = RNG.normal(60 + 8 * LABELS, 9).round()
COLUMNS = {
    "age": texts(AGE),
    "sex": texts(RNG.choice(["F", "M"], 90)),
    "stage": texts(RNG.integers(1, 3, 90) + LABELS),
}
IMAGE = RNG.beta(2 + 2 * LABELS, 3)
TRAIN, VAL = np.arange(50), np.arange(50, 70)
MODEL = ClinicalModel.fit(COLUMNS, [*COLUMNS], LABELS, IMAGE, TRAIN, VAL)


def cohort(**columns):
    return {name: texts(cells) for name, cells in columns.items()}


def test_the_test_cases_do_not_touch_the_fit():
    changed = {name: np.append(cells[:70], texts([77] * 20)) for name, cells in COLUMNS.items()}
    labels, image = (np.append(values[:70], 1 - values[70:]) for values in (LABELS, IMAGE))
    assert ClinicalModel.fit(changed, [*COLUMNS], labels, image, TRAIN, VAL) == MODEL


def test_a_stored_model_scores_one_case_as_it_did_among_all():
    stored = ClinicalModel.from_dict(json.loads(json.dumps(MODEL.to_dict())))
    assert stored == MODEL
    alone = stored.apply({name: cells[80:81] for name, cells in COLUMNS.items()}, IMAGE[80:81])
    for name in (CLINICAL, COMBINED):
        assert alone[name] == pytest.approx(MODEL.apply(COLUMNS, IMAGE)[name][80])


def test_another_cohort_may_spell_values_in_its_own_way():
    other = cohort(age=["61.5", "61,5"], sex=["F", "f"], stage=["2", "2.0"])
    first, second = MODEL.apply(other, np.full(2, 0.5))[CLINICAL]
    assert first == second
    assert MODEL.check(other) == []


def test_gaps_and_new_categories_stand_at_the_training_mean():
    other = cohort(age=["", AGE[:50].mean(), 50], sex=["X", "NA", "M"], stage=["", "9", "1"])
    scores = MODEL.apply(other, np.full(3, 0.5))[CLINICAL]
    assert np.log(scores / (1 - scores))[:2] == pytest.approx([MODEL.clinical.intercept] * 2)
    assert "'sex' at its training mean for 2 cases" in MODEL.check(other)[1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (cohort(age=[60], sex=["F"]), "needs 'stage'"),
        (cohort(age=[">89"], sex=["F"], stage=[1]), "'>89'"),
        (cohort(age=[60], sex=["female"], stage=[1]), "'female', but .* fitted on 'f'"),
    ],
)
def test_columns_that_do_not_fit_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        MODEL.check(columns)


def test_a_cross_validations_table_is_refused():
    table = replace(predictions(LABELS, IMAGE, fold=np.arange(90) % 5), columns=COLUMNS)
    with pytest.raises(InputError, match="crossval` with --covariates age,sex"):
        cross_fitted(table, ["age", "sex"])
