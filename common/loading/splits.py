"""Split cases by patient, stratified by label. No torch."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from thoraxnet.data.cohort import SPLITS, Case, Cohort
from thoraxnet.data.errors import InputError, require

PART = 1 / 6
"""The paper of EBUSNet deals six parts: one to test, one to validate and four to train."""


def deal(cases: Sequence[Case], shares: Sequence[float], seed: int | str) -> dict[str, int]:
    """Give each patient to one part, so that each part gets its share of each class's cases.

    The patients' order comes from their names and the seed, never from their place in a table.
    """
    holdings: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for case in cases:
        holdings[case.patient][case.label or 0] += 1
    totals = [max(1, sum(counts[label] for counts in holdings.values())) for label in (0, 1)]
    dealt = [[0, 0] for _ in shares]

    def need(part: int, counts: list[int]) -> tuple[float, float]:
        """Least for a part that lacks the patient's class, then for the one most behind."""
        held = [label for label in (0, 1) if counts[label]]
        lacking = sum(1 / totals[label] for label in held if not dealt[part][label])
        filled = sum(
            counts[label] * (dealt[part][label] + counts[label] / 2) / totals[label] ** 2
            for label in held
        )
        return -lacking, filled / shares[part]

    parts = {}
    for patient in sorted(holdings, key=lambda p: hashlib.sha256(f"{seed}/{p}".encode()).digest()):
        counts = holdings[patient]
        part = parts[patient] = min(range(len(shares)), key=lambda part: need(part, counts))
        dealt[part] = [had + more for had, more in zip(dealt[part], counts, strict=True)]
    return parts


def split_cohort(
    cohort: Cohort, seed: int, val_fraction: float = PART, test_fraction: float = PART
) -> dict[str, str]:
    """Each patient's split. A part that a `split` column does not name is cut from its `train`."""
    require(0 < val_fraction < 1, "data.val_fraction", val_fraction, "between 0 and 1")
    fits = 0 < test_fraction < 1 - val_fraction
    require(fits, "data.test_fraction", test_fraction, f"between 0 and {1 - val_fraction:.3g}")
    splits = {case.patient: case.split or "train" for case in cohort.cases}
    shares = {"train": 1 - val_fraction - test_fraction, "val": val_fraction, "test": test_fraction}
    named = set(splits.values())
    open_parts = [name for name in SPLITS if name == "train" or name not in named]
    pool = [case for case in cohort.cases if splits[case.patient] == "train"]
    dealt = deal(pool, [shares[name] for name in open_parts], seed)
    return splits | {patient: open_parts[part] for patient, part in dealt.items()}


def require_both_classes(cohort: Cohort, cases: Sequence[Case], splits: dict[str, str]) -> None:
    """Training and the choice of a checkpoint need both classes. So does a drawn test split."""
    fixed = {case.split for case in cohort.cases}
    for split in [name for name in SPLITS if name != "test" or name not in fixed]:
        labels = {case.label for case in cases if splits[case.patient] == split}
        for label in {0, 1} - labels:
            patients = len({case.patient for case in cases if case.label == label})
            advice = (
                "mend the `split` column"
                if split in fixed
                else f"that class has {patients} patients, and each of three splits needs one"
            )
            name = cohort.classes[label] or "negative"
            raise InputError(f"{cohort.path}: the {split} split has no {name} case; {advice}")
