"""What differs between classifying and segmenting: the demands on a cohort, and the outputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.report.options import Options
from thoraxnet.common.stats.operating_point import Policy
from thoraxnet.common.tasks.tables import Results
from thoraxnet.data.cohort import Case
from thoraxnet.data.errors import Problem

Figures = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """A cohort that is loaded and split, and what the user asks of its results."""

    data: CaseData
    results: Results
    options: Options
    explain: bool
    """Whether to explain the scores, and to put patients' pictures into the report."""


class Task(ABC):
    """Every process takes part in scoring, and only the first writes."""

    @abstractmethod
    def lacking(self, cases: Iterable[Case]) -> list[Problem]:
        """The cases that have no truth to train or to measure on."""

    @abstractmethod
    def require_trainable(self, inputs: Inputs, splits: Mapping[str, str], fold: str) -> None: ...

    @abstractmethod
    def watcher(self, policy: Policy) -> Any:
        """A callback that has a `merit` after each validation. The highest one's epoch is kept."""

    @abstractmethod
    def finish(
        self,
        job: Job,
        trainer: Trainer,
        model: Any,
        watcher: Any,
        folder: Path,
        fold: Mapping[str, object],
    ) -> Figures:
        """Settle the best epoch's card on validation, and score the test cases."""

    @abstractmethod
    def score(
        self,
        job: Job,
        command: str,
        trainer: Trainer,
        watcher: Any,
        models: Iterable[Any],
        folder: Path,
    ) -> Figures:
        """Score with the mean of trained models. The result is what no table can give."""
