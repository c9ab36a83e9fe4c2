"""What one scorer thought of some cases. Every statistic starts from this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

COPY_GROUP = "copy_group"
ROW_FIELDS = (
    "case",
    "patient",
    "label",
    "score",
    "threshold",
    "fold",
    "repeat",
    "reader",
    COPY_GROUP,
)


def texts(values: Iterable[object]) -> np.ndarray:
    return np.array([str(value) for value in values], dtype=object)


def numbered(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the distinct values in order, and each row's place among them."""
    names = sorted(set(values))
    places = {name: place for place, name in enumerate(names)}
    return names, np.fromiter(map(places.__getitem__, values), int, len(values))


def groups(keys: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each distinct key, with its rows."""
    names, places = numbered(keys)
    order = np.argsort(places, kind="stable")
    return zip(names, np.split(order, np.bincount(places).cumsum()[:-1]), strict=False)


def linked_patients(patient: np.ndarray, copy_group: np.ndarray) -> np.ndarray:
    """Give every row its patient's copy group, joining groups that have a patient in common.

    A group is named after its first patient. The rows of patients in no group are empty.
    """
    grouped = copy_group != ""
    if not grouped.any():
        return copy_group
    from scipy.cluster.hierarchy import DisjointSet

    linked, first_of_group = DisjointSet(patient[grouped]), dict[str, str]()
    for name, group in set(zip(patient[grouped], copy_group[grouped], strict=True)):
        linked.merge(name, first_of_group.setdefault(group, name))
    group_of: dict[str, str] = {}
    for members in linked.subsets():
        group_of |= dict.fromkeys(members, min(members))
    return texts(group_of.get(name, "") for name in patient)


@dataclass(frozen=True)
class Predictions:
    """One row for each time that a case was scored. Text that does not apply is empty."""

    name: str
    case: np.ndarray
    patient: np.ndarray
    label: np.ndarray
    score: np.ndarray
    threshold: np.ndarray
    """NaN where there is none."""
    fold: np.ndarray
    repeat: np.ndarray
    reader: np.ndarray
    copy_group: np.ndarray
    """The same for patients who share an image, as `linked_patients` gives it."""
    probabilities: bool = True
    """False for grades and other scores that only rank."""
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    borrowed_folds: bool = False
    """Whether the folds are those of a model, and this scorer learned nothing from them."""
    pooled: bool = False
    """Whether the scores of all the folds are ranked together."""

    @classmethod
    def plain(cls, label: np.ndarray, score: np.ndarray, threshold: float = np.nan) -> Predictions:
        """Make a table of independent cases, each scored once."""
        names, blank = texts(range(len(label))), texts([""] * len(label))
        thresholds = np.full(len(label), threshold)
        return cls("", names, names, label, score, thresholds, blank, blank, blank, blank)

    def where(self, rows: np.ndarray, name: str | None = None) -> Predictions:
        return replace(
            self,
            name=self.name if name is None else name,
            columns={column: values[rows] for column, values in self.columns.items()},
            **{column: getattr(self, column)[rows] for column in ROW_FIELDS},
        )

    def on_cases_of(self, other: Predictions) -> Predictions:
        cases = set(other.case)
        shared = np.array([case in cases for case in self.case], bool)
        return self if shared.all() else self.where(shared)

    @cached_property
    def patients(self) -> np.ndarray:
        """Each row's patient as a number: the same in any table of the same patients."""
        return numbered(self.patient)[1]

    @cached_property
    def cluster(self) -> np.ndarray:
        """Each row's independent unit: its patient, with any patients who share their images."""
        return np.where(self.copy_group == "", self.patient, self.copy_group)

    @cached_property
    def clusters(self) -> np.ndarray:
        """Each row's cluster as a number. Every interval and test counts these."""
        return numbered(self.cluster)[1]

    @cached_property
    def cases(self) -> np.ndarray:
        """Each row's case as a number: the same in any table of the same cases."""
        return numbered(self.case)[1]

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The first row of each case."""
        return np.unique(self.cases, return_index=True)[1]

    @cached_property
    def cells(self) -> np.ndarray:
        """Each row's cell: the one model or reading within which its score can be ranked."""
        return self.reader + "/" + self.repeat + "/" + ("" if self.pooled else self.fold)

    @cached_property
    def folds_share_cases(self) -> bool:
        """Whether each fold's model scored one fixed test set, rather than a fold of its own."""
        return len(set(zip(self.reader, self.repeat, self.case, strict=True))) < len(self.case)

    @cached_property
    def has_folds(self) -> bool:
        """Whether the cases were divided among several models."""
        return len(set(self.fold)) > 1 and not self.folds_share_cases

    @property
    def cross_validated(self) -> bool:
        """Whether each fold's scores came from a model that learned from the other folds."""
        return self.has_folds and not self.borrowed_folds

    @property
    def has_several_cases_a_patient(self) -> bool:
        return self.count(self.cases) > self.count(self.patients)

    @cached_property
    def passes(self) -> np.ndarray:
        """Each row's pass, which scores every case once: all the folds of a repeat."""
        return self.cells if self.folds_share_cases else self.reader + "/" + self.repeat

    @property
    def called(self) -> np.ndarray:
        return self.score >= self.threshold

    @property
    def has_threshold(self) -> bool:
        return not np.isnan(self.threshold).any()

    @cached_property
    def weights(self) -> np.ndarray:
        """Each row's weight. A case's weights sum to 1, however often it was scored."""
        return 1 / np.bincount(self.cases)[self.cases]

    def by_cluster(self, values: np.ndarray) -> np.ndarray:
        """Sum the rows' values within each cluster."""
        return np.bincount(self.clusters, values)

    def count(self, of: np.ndarray, rows: np.ndarray | slice = slice(None)) -> int:
        """Count the distinct `cases`, `patients` or `clusters` in some rows."""
        return int(np.count_nonzero(np.bincount(of[rows])))
