from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from thoraxnet.common.loading.folds import Design, plan_folds
from thoraxnet.common.loading.splits import require_both_classes, split_cohort
from thoraxnet.data.cohort.cases import Case, Cohort, Row
from thoraxnet.data.errors import InputError


def cohort_of(patients, split=lambda number: ""):
    """`patients` holds the labels of each patient's cases."""
    cases = [
        Case(f"{number}-{place}", f"p{number}", label, split(number), ())
        for number, labels in enumerate(patients)
        for place, label in enumerate(labels)
    ]
    return Cohort(Path("c.csv"), cases, ("benign", "malignant"), [])


def counts(cohort, splits):
    return Counter((splits[case.patient], case.label) for case in cohort.cases)


def test_the_papers_six_parts():
    cohort = cohort_of([[0]] * 125 + [[1]] * 169)
    found = counts(cohort, split_cohort(cohort, seed=0))
    assert [found[part, label] for part in ("val", "test") for label in (0, 1)] == [21, 28, 21, 28]


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=3), max_size=80), st.randoms())
def test_any_cohort_is_stratified_whatever_its_order(patients, random):
    cohort = cohort_of([*patients, *[[0], [1]] * 3])
    splits = split_cohort(cohort, seed=1)
    require_both_classes(cohort, cohort.cases, splits)
    found = counts(cohort, splits)
    for label in (0, 1):
        total = sum(case.label == label for case in cohort.cases)
        assert abs(found["test", label] - total / 6) <= 4
    random.shuffle(cohort.cases)
    assert split_cohort(cohort, seed=1) == splits


def test_the_seed_changes_the_split():
    cohort = cohort_of([[0], [1]] * 30)
    assert split_cohort(cohort, seed=0) != split_cohort(cohort, seed=1)


def test_validation_is_cut_from_a_given_training_split():
    cohort = cohort_of([[0], [1]] * 30, lambda number: "test" if number < 10 else "train")
    splits = split_cohort(cohort, seed=0)
    assert {p for p, split in splits.items() if split == "test"} == {f"p{n}" for n in range(10)}
    assert Counter(splits.values()) == {"train": 40, "val": 10, "test": 10}


def test_too_few_patients():
    cohort = cohort_of([[0]] * 9 + [[1, 1, 1]] * 2)
    with pytest.raises(InputError, match=r"no malignant case.*2 patients"):
        require_both_classes(cohort, cohort.cases, split_cohort(cohort, seed=0))


def with_copies(cohort, column=lambda number: ""):
    """Patients 0, 1 and 2 share an image, as do 3, 4 and 5, and so on."""
    cases = [
        replace(
            case, rows=(Row(n + 2, case.patient, "", "", Path(), None, 0, "", {"f": column(n)}),)
        )
        for n, case in enumerate(cohort.cases)
    ]
    groups = {f"p{number}": f"p{number // 3 * 3}" for number in range(30)}
    return replace(cohort, cases=cases, copy_groups=groups, other_columns=["f"])


@pytest.mark.parametrize("fixed_test", [False, True])
def test_patients_who_share_an_image_stay_together(fixed_test):
    cohort = with_copies(cohort_of([[0], [1]] * 30))
    folds = plan_folds(cohort, Design(5, 2, fixed_test, None, 0.2, 0.2, 0))
    for splits in (split_cohort(cohort, seed=0), *(fold.splits for fold in folds)):
        assert all(split == splits[cohort.group_of(name)] for name, split in splits.items())
        assert set(splits.values()) == {"train", "val", "test"}


def test_a_given_fold_may_not_part_copies():
    design, cohort = Design(5, 1, False, "f", 0.2, 0.2, 0), cohort_of([[0], [1]] * 30)
    assert len(plan_folds(with_copies(cohort, lambda number: str(number // 30)), design)) == 2
    with pytest.raises(InputError, match=r"row 31: patient 'p29' shares an image with .*'p27'"):
        plan_folds(with_copies(cohort, lambda number: str(number // 29)), design)
