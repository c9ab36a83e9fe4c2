"""Split cases by patient, stratified by label. Patients who share an image stay together."""

from collections.abc import Mapping, Sequence

from thoraxnet.common.formats.data_settings import DataSettings
from thoraxnet.common.stats.splitting import stratified_group_split
from thoraxnet.data.cohort.cases import SPLITS, Case, Cohort
from thoraxnet.data.errors import InputError, Problem, counted, stop_on


def deal_cases(
    cases: Sequence[Case],
    shares: Mapping[str, float],
    seed: int | str,
    copy_groups: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Split cases into parts, and return the name of each patient's part."""
    groups = [(copy_groups or {}).get(case.patient, case.patient) for case in cases]
    assigned = stratified_group_split(
        groups, (case.label or 0 for case in cases), list(shares.values()), seed
    )
    names = list(shares)
    return {case.patient: names[assigned[group]] for case, group in zip(cases, groups, strict=True)}


def require_copies_together(
    cohort: Cohort, cases: Sequence[Case], part_of: Mapping[str, str], column: str
) -> None:
    """Stop if the user's own column separates patients who share an image."""
    firsts: dict[str, Case] = {}
    problems = []
    for case in {c.patient: c for c in cases if c.patient in cohort.copy_groups}.values():
        first = firsts.setdefault(cohort.group_of(case.patient), case)
        if part_of[case.patient] != part_of[first.patient]:
            message = (
                f"patient {case.patient!r} shares an image with patient {first.patient!r}, but "
                f"`{column}` is {part_of[case.patient]!r} here and {part_of[first.patient]!r} in "
                f"row {first.rows[0].number}; give both the same, or remove the copy (`thoraxnet "
                "check` names the files; if they are not copies: --data.allow_similar true)"
            )
            problems.append(Problem(case.rows[0].number, message))
    stop_on(problems, cohort.path)


def split_cohort(
    cohort: Cohort,
    seed: int,
    val_fraction: float = DataSettings.val_fraction,
    test_fraction: float = DataSettings.test_fraction,
) -> dict[str, str]:
    """Assign each patient to `train`, `val` or `test`, following any `split` column.

    If that column names no validation or no test patients, they are drawn from its `train` ones.
    """
    splits = {case.patient: case.split or "train" for case in cohort.cases}
    require_copies_together(cohort, cohort.cases, splits, "split")
    shares = {"train": 1 - val_fraction - test_fraction, "val": val_fraction, "test": test_fraction}
    named = set(splits.values())
    open_parts = {name: shares[name] for name in SPLITS if name == "train" or name not in named}
    pool = [case for case in cohort.cases if splits[case.patient] == "train"]
    return splits | deal_cases(pool, open_parts, seed, cohort.copy_groups)


def require_both_classes(
    cohort: Cohort, cases: Sequence[Case], splits: Mapping[str, str], fold: str = ""
) -> None:
    """Stop if the training split, the validation split or a drawn test split lacks a class."""
    fixed = set() if fold else {case.split for case in cohort.cases}
    for split in [name for name in SPLITS if name != "test" or not (fold or name in fixed)]:
        labels = {case.label for case in cases if splits[case.patient] == split}
        for label in {0, 1} - labels:
            patients = len({cohort.group_of(case.patient) for case in cases if case.label == label})
            advice = (
                f"{counted(patients, 'patient')} in that class cannot be shared among the splits"
            )
            if split in fixed:
                advice = "mend the `split` column"
            name = cohort.classes[label] or "negative"
            where = f"the {split} split{fold and ' of '}{fold}"
            raise InputError(f"{cohort.path}: {where} has no {name} case; {advice}")
