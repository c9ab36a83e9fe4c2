"""A trained model that is loaded once and then scores any cohort."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.formats.run_folder import CONFIG, Metrics, RunFolder, RunInfo
from thoraxnet.common.inference import occlusion
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.sampling import BatchIndices, evaluation_batches
from thoraxnet.common.tasks import CaseTables, Scores, Task
from thoraxnet.data.errors import InputError


class Predictor(ABC):
    """A checkpoint, an exported file, or an ensemble of either, whose results are averaged."""

    task: Task
    files: Sequence[Path] = ()
    """The checkpoints that it was loaded from. An export has none, and knows no patients."""
    segmenter: Predictor | None = None
    """For a classifier that reads masks or boxes: the model that finds them."""
    segmenter_path: Path | None = None
    """Where that lies, unless it is a part of the classifier's export."""

    @property
    @abstractmethod
    def infos(self) -> Sequence[ModelInfo]:
        """One for each model. All of them read the same inputs."""

    @abstractmethod
    def outputs(
        self, inputs: Inputs, batches: Sequence[BatchIndices], *, features: bool
    ) -> Iterable[np.ndarray]:
        """Give each model's rows for these batches: the logit, its parts', and any features."""

    @abstractmethod
    def outline(self, squares: np.ndarray) -> np.ndarray:
        """Map squares (frames, size, size, 3) to each pixel's probability of being inside."""

    def parts(self) -> Mapping[str, str]:
        """Name the parts of the model that have scores of their own."""
        return {}

    def shares(self, tables: CaseTables, places: np.ndarray) -> dict[str, np.ndarray]:
        """Divide each case's score among its causes, by their names. An export cannot."""
        return {}

    def maps(self, inputs: Inputs, case: BatchIndices) -> np.ndarray:
        """Map where one case's images speak for the positive class, as (modes, size, size)."""

        def log_odds(changed: Inputs, batches: list[BatchIndices]) -> np.ndarray:
            each = zip(self.infos, self.outputs(changed, batches, features=False), strict=True)
            return np.mean([i.point.slope * x.reshape(len(x), -1)[:, 0] for i, x in each], axis=0)

        return occlusion.occlusion_maps(log_odds, inputs, case)

    @property
    def map_method(self) -> str:
        """A sentence on how `maps` are made."""
        return occlusion.METHOD

    def run_info(self, kind: str, metrics: Metrics) -> RunInfo:
        raise InputError("a report needs a checkpoint: an export has no record of its patients")

    @property
    def run(self) -> RunFolder | None:
        """The folder that its first checkpoint was trained in, if it still lies there."""
        beside = self.files and self.files[0].with_name(CONFIG).is_file()
        return RunFolder(self.files[0].parent) if beside else None

    def scores(self, tables: CaseTables, places: np.ndarray, *, features: bool) -> list[Scores]:
        """Score these cases with each model. A case's draws of frames are averaged as logits."""
        inputs, settings = tables.inputs, tables.config.data
        batches = evaluation_batches(inputs.index, places, settings.test_draws, settings.batch_size)
        cases = np.concatenate([batch.cases for batch in batches])
        keys = (cases, np.concatenate([batch.draws for batch in batches]), inputs.targets[cases])
        return [
            Scores.gather(np.column_stack([*keys, outputs]), len(self.parts()))
            for outputs in self.outputs(inputs, batches, features=features)
        ]
