"""The folds of a cross-validation, by patient and stratified. No torch."""

from collections import defaultdict
from dataclasses import dataclass

from thoraxnet.common.loading.splits import deal_cases, require_copies_together, split_cohort
from thoraxnet.data.cohort.cases import Case, Cohort, Row
from thoraxnet.data.errors import InputError, Problem, listing, require, stop_on

MOST_FOLDS = 100


@dataclass(frozen=True)
class Design:
    folds: int
    repeats: int
    fixed_test: bool
    fold_column: str | None
    val_fraction: float
    test_fraction: float
    seed: int


@dataclass(frozen=True)
class Fold:
    number: int
    """Counted from 0, through all the repeats."""
    repeat: int
    name: str
    splits: dict[str, str]
    """`train`, `val` or `test` for each patient."""


def plan_folds(cohort: Cohort, design: Design) -> list[Fold]:
    """Plan the folds, so that each is scored once by a model trained and chosen on the others.

    Beside a fixed test set, each fold validates once instead, and every model scores that set.
    """
    require(2 <= design.folds <= MOST_FOLDS, "folds", design.folds, f"2 to {MOST_FOLDS}")
    require(1 <= design.repeats <= MOST_FOLDS, "repeats", design.repeats, f"1 to {MOST_FOLDS}")
    held_out = {}
    if design.fixed_test:
        drawn = split_cohort(cohort, design.seed, design.val_fraction, design.test_fraction)
        held_out = {patient: split for patient, split in drawn.items() if split == "test"}
    pool = [case for case in cohort.cases if case.patient not in held_out]

    folds: list[Fold] = []
    for repeat in range(design.repeats):
        if design.fold_column:
            fold_of = _given_folds(cohort, pool, design.fold_column.lower())
        else:
            shares = {str(number): 1.0 for number in range(design.folds)}
            fold_of = deal_cases(pool, shares, f"{design.seed}/{repeat}", cohort.copy_groups)
        names = sorted(set(fold_of.values()), key=lambda name: (len(name), name))
        if not design.fold_column and len(names) < design.folds:
            raise InputError(f"{cohort.path} has too few patients for {design.folds} folds")
        for name in names:
            if held_out:
                splits = {p: "val" if fold == name else "train" for p, fold in fold_of.items()}
            else:
                rest = [case for case in pool if fold_of[case.patient] != name]
                shares = {"train": 1 - design.val_fraction, "val": design.val_fraction}
                inner = deal_cases(
                    rest, shares, f"{design.seed}/{repeat}/{name}", cohort.copy_groups
                )
                splits = dict.fromkeys(fold_of, "test") | inner
            folds.append(Fold(len(folds), repeat, name, splits | held_out))
    return folds


def repeated_holdout(splits: dict[str, str], repeats: int) -> list[Fold]:
    """Plan several trainings on one split. They differ in their seeds alone."""
    require(1 <= repeats <= MOST_FOLDS, "repeats", repeats, f"1 to {MOST_FOLDS}")
    return [Fold(repeat, repeat, "0", splits) for repeat in range(repeats)]


def _given_folds(cohort: Cohort, cases: list[Case], column: str) -> dict[str, str]:
    if column not in cohort.other_columns:
        raise InputError(
            f"--data.fold_column is {column!r}, but the other columns of {cohort.path} are "
            f"{listing(cohort.other_columns) or 'none'}"
        )
    rows: dict[str, list[Row]] = defaultdict(list)
    for case in cases:
        rows[case.patient] += case.rows
    problems = []
    for patient, patient_rows in rows.items():
        first = patient_rows[0].cells[column]
        for row in patient_rows:
            if not row.cells[column]:
                problems.append(Problem(row.number, f"{column!r} is empty"))
            elif first and row.cells[column] != first:
                message = (
                    f"patient {patient!r} is in fold {row.cells[column]!r} here and {first!r} in "
                    f"row {patient_rows[0].number}; a patient stays in one fold"
                )
                problems.append(Problem(row.number, message))
    stop_on(problems, cohort.path)
    fold_of = {patient: patient_rows[0].cells[column] for patient, patient_rows in rows.items()}
    require_copies_together(cohort, cases, fold_of, column)
    count = len(set(fold_of.values()))
    require(
        2 <= count <= MOST_FOLDS, f"the number of folds in {column!r}", count, f"2 to {MOST_FOLDS}"
    )
    return fold_of
