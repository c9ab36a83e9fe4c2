"""What differs between classifying and segmenting. No other code asks which of them is running."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.formats.run_folder import METRICS, PREDICTIONS, Metrics, RunFolder, write_json
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.sampling import BatchIndices
from thoraxnet.common.loading.truth import Truth
from thoraxnet.common.report.cautions import is_synthetic
from thoraxnet.common.report.options import Options
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.tasks.scores import Scores
from thoraxnet.common.tasks.tables import CaseTables

Tested = Callable[[str, str], bool]
"""Whether two scorers, by their names, are to be tested against each other."""


class TrainedModels(Protocol):
    """What a task asks of a `Predictor`."""

    @property
    def infos(self) -> Sequence[ModelInfo]: ...

    def parts(self) -> Mapping[str, str]: ...

    def scores(self, tables: CaseTables, places: np.ndarray, *, features: bool) -> list[Scores]: ...

    def outline(self, squares: np.ndarray) -> np.ndarray: ...

    def shares(self, tables: CaseTables, places: np.ndarray) -> dict[str, np.ndarray]: ...

    def maps(self, inputs: Inputs, case: BatchIndices) -> np.ndarray: ...

    @property
    def map_method(self) -> str: ...


class Task(ABC):
    name: str
    """As `run.json` and an export store it."""
    truth: Truth
    headline: Mapping[str, str]
    """The names and titles of a run's main metrics. The first ranks it."""
    logged: Sequence[str]
    """The metrics that W&B gets."""
    outputs: Sequence[str]
    """The outputs of an exported file."""

    def calibrated(
        self, model: TrainedModels, tables: CaseTables, train: np.ndarray, val: np.ndarray
    ) -> ModelInfo:
        """Fit on the validation cases whatever a single model needs beside its weights."""
        return model.infos[0]

    @abstractmethod
    def write_predictions(
        self, model: TrainedModels, tables: CaseTables, places: np.ndarray, *, measured: bool
    ) -> Metrics:
        """Score these cases into the run's folder. Return the metrics that no table can give."""

    def gather(self, folder: RunFolder) -> None:  # noqa: B027
        """Join what a cross-validation's folds wrote beside their prediction tables."""

    @abstractmethod
    def output(self, infos: Sequence[ModelInfo]) -> tuple[str, dict[str, object]]:
        """Describe an exported file's output: in words, and as entries of its metadata."""

    @abstractmethod
    def summary(self, folder: RunFolder) -> list[str]:
        """Tell the user what `predict` found, and where it is."""

    @abstractmethod
    def read(self, path: Path, name: str) -> Predictions:
        """Read a run's prediction table."""

    @abstractmethod
    def measure(self, table: Predictions) -> Metrics:
        """Compute the main metrics of a prediction table."""

    def write_metrics(self, run: RunFolder) -> Metrics:
        """Finish a run with its `metrics.json` alone, and no report."""
        table = self.read(run / PREDICTIONS, "Model")
        metrics = self.measure(table) | run.about.figures | {"synthetic": is_synthetic(table)}
        write_json(run / METRICS, metrics)
        return metrics

    @abstractmethod
    def report(self, run: RunFolder, options: Options, out: Path) -> Metrics:
        """Write a run's report from its files. `metrics.json` comes last."""

    @abstractmethod
    def compare(
        self,
        tables: Sequence[Predictions],
        run: RunFolder,
        out: Path,
        title: str,
        tested: Tested,
        notes: Sequence[str],
    ) -> Metrics:
        """Write the report on a study's variants. `run` describes the cohort and the methods."""
