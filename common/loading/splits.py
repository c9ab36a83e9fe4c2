"""Split cases by patient, stratified by label. No torch."""

from collections.abc import Mapping, Sequence

from thoraxnet.common.stats.dealing import deal
from thoraxnet.data.cohort import SPLITS, Case, Cohort
from thoraxnet.data.errors import InputError

PART = 1 / 6
"""The paper of EBUSNet deals six parts: one to test, one to validate and four to train."""


def deal_cases(
    cases: Sequence[Case], shares: Mapping[str, float], seed: int | str
) -> dict[str, str]:
    """The name of each patient's part."""
    labels = (case.label or 0 for case in cases)
    dealt = deal((case.patient for case in cases), labels, list(shares.values()), seed)
    names = list(shares)
    return {patient: names[part] for patient, part in dealt.items()}


def split_cohort(
    cohort: Cohort, seed: int, val_fraction: float = PART, test_fraction: float = PART
) -> dict[str, str]:
    """Each patient's split. A part that a `split` column does not name is cut from its `train`."""
    splits = {case.patient: case.split or "train" for case in cohort.cases}
    shares = {"train": 1 - val_fraction - test_fraction, "val": val_fraction, "test": test_fraction}
    named = set(splits.values())
    open_parts = {name: shares[name] for name in SPLITS if name == "train" or name not in named}
    pool = [case for case in cohort.cases if splits[case.patient] == "train"]
    return splits | deal_cases(pool, open_parts, seed)


def require_both_classes(
    cohort: Cohort, cases: Sequence[Case], splits: Mapping[str, str], fold: str = ""
) -> None:
    """Training and the choice of a checkpoint need both classes. So does a drawn test split."""
    fixed = set() if fold else {case.split for case in cohort.cases}
    for split in [name for name in SPLITS if name != "test" or not (fold or name in fixed)]:
        labels = {case.label for case in cases if splits[case.patient] == split}
        for label in {0, 1} - labels:
            patients = len({case.patient for case in cases if case.label == label})
            advice = (
                "mend the `split` column"
                if split in fixed
                else f"its {patients} patients are too few"
            )
            name = cohort.classes[label] or "negative"
            where = f"the {split} split{fold and ' of '}{fold}"
            raise InputError(f"{cohort.path}: {where} has no {name} case; {advice}")
