"""What one scorer thought of some cases. Every statistic starts from this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

ROW_FIELDS = ("case", "patient", "label", "score", "threshold", "fold", "repeat", "reader")


def texts(values: Iterable[object]) -> np.ndarray:
    return np.array([str(value) for value in values], dtype=object)


def numbered(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct values in order, and each row's place among them."""
    names = sorted(set(values))
    places = {name: place for place, name in enumerate(names)}
    return names, np.fromiter(map(places.__getitem__, values), int, len(values))


def groups(keys: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each distinct key, with its rows."""
    names, places = numbered(keys)
    order = np.argsort(places, kind="stable")
    return zip(names, np.split(order, np.bincount(places).cumsum()[:-1]), strict=False)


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
    probabilities: bool = True
    """False for grades and other scores that only rank."""
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def plain(
        cls, label: np.ndarray, score: np.ndarray, threshold: float = np.nan
    ) -> "Predictions":
        """Independent cases, each scored once."""
        names, blank = texts(range(len(label))), texts([""] * len(label))
        return cls(
            "", names, names, label, score, np.full(len(label), threshold), blank, blank, blank
        )

    def where(self, rows: np.ndarray, name: str | None = None) -> "Predictions":
        return replace(
            self,
            name=self.name if name is None else name,
            columns={column: values[rows] for column, values in self.columns.items()},
            **{column: getattr(self, column)[rows] for column in ROW_FIELDS},
        )

    def on_cases_of(self, other: "Predictions") -> "Predictions":
        cases = set(other.case)
        shared = np.array([case in cases for case in self.case], bool)
        return self if shared.all() else self.where(shared)

    @cached_property
    def patients(self) -> np.ndarray:
        """Each row's patient as a number: the same in any table of the same patients."""
        return numbered(self.patient)[1]

    @cached_property
    def cases(self) -> np.ndarray:
        """Each row's case as a number, likewise."""
        return numbered(self.case)[1]

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The first row of each case."""
        return np.unique(self.cases, return_index=True)[1]

    @cached_property
    def cells(self) -> np.ndarray:
        """Rows in one cell came from one model or reading, so their scores can be ranked."""
        return self.reader + "/" + self.repeat + "/" + self.fold

    @cached_property
    def folds_share_cases(self) -> bool:
        """Whether each fold's model scored one fixed test set, rather than a fold of its own."""
        return len(set(zip(self.reader, self.repeat, self.case, strict=True))) < len(self.case)

    @cached_property
    def has_folds(self) -> bool:
        """Whether the cases were divided among several models."""
        return len(set(self.fold)) > 1 and not self.folds_share_cases

    @cached_property
    def passes(self) -> np.ndarray:
        """A pass scores every case once: all the folds of a repeat."""
        return self.cells if self.folds_share_cases else self.reader + "/" + self.repeat

    @property
    def called(self) -> np.ndarray:
        return self.score >= self.threshold

    @property
    def has_threshold(self) -> bool:
        return not np.isnan(self.threshold).any()

    @cached_property
    def weights(self) -> np.ndarray:
        """They sum to 1 for each case, however often it was scored."""
        return 1 / np.bincount(self.cases)[self.cases]

    def by_patient(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.patients, values)

    def count(self, of: np.ndarray, rows: np.ndarray | slice = slice(None)) -> int:
        """How many distinct `cases` or `patients` some rows hold."""
        return int(np.count_nonzero(np.bincount(of[rows])))
