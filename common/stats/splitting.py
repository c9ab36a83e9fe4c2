"""Split patients into stratified parts."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence


def stratified_group_split(
    patients: Iterable[str], labels: Iterable[int], shares: Sequence[float], seed: int | str
) -> dict[str, int]:
    """Give each patient to one part, so that each part gets its share of each class's cases.

    There is a patient and a label for each case. The patients' order comes from their names
    and the seed, never from their place in a table.
    """
    holdings: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for patient, label in zip(patients, labels, strict=True):
        holdings[patient][label] += 1
    totals = [max(1, sum(counts[label] for counts in holdings.values())) for label in (0, 1)]
    assigned = [[0, 0] for _ in shares]

    def need(part: int, counts: list[int]) -> tuple[float, float]:
        """Rank first a part that lacks the patient's class, then the one most behind."""
        held = [label for label in (0, 1) if counts[label]]
        lacking = sum(1 / totals[label] for label in held if not assigned[part][label])
        filled = sum(
            counts[label] * (assigned[part][label] + counts[label] / 2) / totals[label] ** 2
            for label in held
        )
        return -lacking, filled / shares[part]

    parts = {}
    for patient in sorted(holdings, key=lambda p: hashlib.sha256(f"{seed}/{p}".encode()).digest()):
        counts = holdings[patient]
        part = parts[patient] = min(range(len(shares)), key=lambda part: need(part, counts))
        assigned[part] = [had + more for had, more in zip(assigned[part], counts, strict=True)]
    return parts
