"""Score with checkpoints: one, or those of a cross-validation's folds."""

import pkgutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.formats.roles import Role, Settings, argument_roles
from thoraxnet.common.formats.run_folder import Metrics, RunInfo
from thoraxnet.common.formats.trust import require_trusted
from thoraxnet.common.inference import attribution
from thoraxnet.common.inference.occlusion import GRID
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.loading.batch import Batch, FrameStore
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.sampling import BatchIndices, evaluation_batches
from thoraxnet.common.networks.frozen import share_frozen
from thoraxnet.common.tasks import CaseTables
from thoraxnet.common.training.checkpoints import load_checkpoint, read_info
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.common.training.devices import accelerator_for
from thoraxnet.common.training.frozen_outputs import FrozenOutputs
from thoraxnet.common.training.model import Model
from thoraxnet.common.training.test_time_augmentation import VIEWS, mean_score
from thoraxnet.data.errors import InputError, require
from thoraxnet.data.parallel import with_progress

CPU = torch.device("cpu")


class CheckpointPredictor(Predictor):
    """It calls each module's own `predict_step`.

    Modules with the same frozen backbones form a group, which holds them once and runs them once.
    One group at a time is on the device.
    """

    def __init__(
        self, modules: Iterable[Model], device: torch.device = CPU, cache: Path | None = None
    ) -> None:
        """With a `cache`, frozen outputs are kept there, for a cohort that is scored again."""
        self.groups: list[list[Model]] = []
        self._latest: tuple[Model, Inputs, FrozenOutputs | None] | None = None
        for module in modules:
            if not (self.groups and share_frozen(module, self.groups[-1][0])):
                self.groups.append([])
            self.groups[-1].append(module.eval())
        self.modules = [module for group in self.groups for module in group]
        self.task, self.cache = self.modules[0].task, cache
        self.device = device if self.modules[0].in_epochs else CPU  # estimators need float64

    @classmethod
    def load(
        cls, files: Sequence[Path], arguments: Settings, named: Collection[str], trainer: Settings
    ) -> Self:
        """Load checkpoints, with the model's `arguments` and the classes that the user `named`."""
        modules = (load_module(path, arguments, named) for path in files)
        predictor = cls(modules, _device_for(trainer))
        predictor.files = files
        return predictor

    @property
    def infos(self) -> list[ModelInfo]:
        return [module.info for module in self.modules]

    def parts(self) -> Mapping[str, str]:
        return self.modules[0].parts()

    def run_info(self, kind: str, metrics: Metrics) -> RunInfo:
        return self.modules[0].run_info(kind, metrics, len(self.modules))

    def outputs(
        self, inputs: Inputs, batches: Sequence[BatchIndices], *, features: bool
    ) -> Iterator[np.ndarray]:
        return self._each_module(partial(_rows_of, features=features), inputs, batches)

    def _each_module(
        self, measure: attribution.Measure, inputs: Inputs, batches: Sequence[BatchIndices]
    ) -> Iterator[np.ndarray]:
        """Give the rows that `measure` finds for these batches, for one module after the other."""
        store = FrameStore(inputs, CPU)
        for group in self.groups:
            rows: list[list[Tensor]] = [[] for _ in group]
            first, *_ = (module.to(self.device) for module in group)
            assert isinstance(first, Classifier)
            known = self._known(first, inputs)
            for indices in with_progress(batches, "Scoring", len(batches)):
                batch = move_data_to_device(store[indices], self.device)
                with torch.no_grad():
                    if known:
                        batch.frozen = known.in_views(batch, first.views)
                    else:
                        batch.frozen = first.frozen_outputs(first.images_of(batch))
                    for module, scored in zip(group, rows, strict=True):
                        assert isinstance(module, Classifier)
                        scored.append(measure(module, batch))
            for module in group if len(self.groups) > 1 else ():
                module.to(CPU)
            yield from (torch.cat(scored).cpu().numpy() for scored in rows)

    def _known(self, module: Classifier, inputs: Inputs) -> FrozenOutputs | None:
        """Take what the frozen backbones give for a cohort from the cache, if one was named."""
        if self.cache is None or not all(
            isinstance(f.stored, Path) for f in inputs.frames.values()
        ):
            return None  # frames in memory are made for the moment, as an explanation's are
        if self._latest is None or self._latest[0] is not module or self._latest[1] is not inputs:
            passes, views = module.frozen_passes(), VIEWS[module.views]
            self._latest = module, inputs, FrozenOutputs.of(passes, inputs, views, self.cache)
        return self._latest[2]

    def outline(self, squares: np.ndarray) -> np.ndarray:
        pixels = torch.from_numpy(squares).to(self.device).permute(0, 3, 1, 2)
        with torch.no_grad():
            maps = [module.to(self.device)(pixels) for module in self.modules]
        return torch.stack(maps).mean(dim=0).cpu().numpy()

    def shares(self, tables: CaseTables, places: np.ndarray) -> dict[str, np.ndarray]:
        inputs, size, first = tables.inputs, tables.config.data.batch_size, self.modules[0]
        assert isinstance(first, Classifier)
        if not first.in_epochs or not (measures := attribution.measures_of(first)):
            return {}

        def contributions(module: Classifier, batch: Batch) -> Tensor:
            return torch.column_stack([measure(module, batch) for measure in measures])

        batches = evaluation_batches(inputs.index, places, 1, size)
        mean = np.mean([*self._each_module(contributions, inputs, batches)], axis=0, dtype=float)
        shares: dict[str, np.ndarray] = {}
        for names in measures.values():
            parts, mean = np.hsplit(mean, [len(names)])
            total = np.abs(parts).sum(axis=1).clip(1e-12)
            shares |= zip(names, (parts.T / total).round(4), strict=True)
        return shares

    def maps(self, inputs: Inputs, case: BatchIndices) -> np.ndarray:
        if not self._has_activation_maps:
            return super().maps(inputs, case)

        def calibrated(module: Classifier, batch: Batch) -> Tensor:
            """Give the evidence of a place as large as those that other maps hide."""
            return module.info.point.slope * attribution.activation_maps(module, batch) / GRID**2

        return np.mean([*self._each_module(calibrated, inputs, [case])], axis=0)[0]

    @property
    def map_method(self) -> str:
        return attribution.METHOD if self._has_activation_maps else super().map_method

    @property
    def _has_activation_maps(self) -> bool:
        """They take one pass, but those of a network that is given the mask show the mask."""
        first = self.modules[0]
        return isinstance(first, Classifier) and first.in_epochs and not first.reads_masks


def load_module(path: Path, arguments: Settings, named: Collection[str]) -> Model:
    """Load a checkpoint as the class that wrote it, with the `arguments` that it does not store."""
    checkpoint = load_checkpoint(path)
    info = read_info(checkpoint)
    require_trusted(info.config.stored(), path, named)
    module, stored = model_class(info.config.model.class_path), info.config.model.arguments
    roles = argument_roles(module)
    unstored = {n: v for n, v in arguments.items() if Role.STORED not in roles.get(n, Role.STORED)}
    with torch.random.fork_rng(devices=[]):
        return module.from_checkpoint(checkpoint, {**unstored, **stored})


def model_class(class_path: str) -> type[Model]:
    try:
        found = pkgutil.resolve_name(class_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"the model's class {class_path!r} cannot be imported: {error}") from error
    is_model = isinstance(found, type) and issubclass(found, Model)
    require(is_model, "the model's class", class_path, "built on one of thoraxnet's base modules")
    return found


def _rows_of(module: Classifier, batch: Batch, *, features: bool) -> Tensor:
    """Score a batch. With `features`, add what the module's head reads: its learned features."""
    read: list[Tensor] = []
    with ExitStack() as hooks:
        if features and (head := module.head()) is not None:
            hooks.enter_context(head.register_forward_pre_hook(lambda _, x: read.append(x[0])))
        logits = module.predict_step(batch)
    learned = (mean_score(found, module.views) for found in read)
    return torch.column_stack([part.float() for part in (logits, *learned)])


def _device_for(trainer: Settings) -> torch.device:
    """Choose the device that `--trainer.accelerator` and `--trainer.devices` ask for."""
    kind, devices = accelerator_for(str(trainer.get("accelerator", "auto"))), trainer.get("devices")
    require(kind in ("cpu", "cuda", "mps"), "trainer.accelerator", kind, "cpu, cuda or mps")
    if kind == "cuda":
        return torch.device(f"cuda:{devices[0] if isinstance(devices, list) else 0}")
    return torch.device(kind)
