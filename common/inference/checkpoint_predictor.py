"""Score with checkpoints: one, or those of a cross-validation's folds."""

import pkgutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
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
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.loading.batch import FrameStore
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.sampling import BatchIndices
from thoraxnet.common.tasks import CaseTables
from thoraxnet.common.training.checkpoints import load_checkpoint, read_info
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.common.training.devices import accelerator_for
from thoraxnet.common.training.model import Model
from thoraxnet.common.training.test_time_augmentation import mean_score
from thoraxnet.data.errors import InputError, require
from thoraxnet.data.parallel import with_progress

CPU = torch.device("cpu")


class CheckpointPredictor(Predictor):
    """It calls each module's own `predict_step`. One module at a time is on the device."""

    def __init__(self, modules: Sequence[Model], device: torch.device = CPU) -> None:
        self.modules, self.task = [module.eval() for module in modules], modules[0].task
        self.device = device if modules[0].in_epochs else CPU  # estimators compute in float64

    @classmethod
    def load(
        cls, files: Sequence[Path], arguments: Settings, named: Collection[str], trainer: Settings
    ) -> Self:
        """Load checkpoints, with the model's `arguments` and the classes that the user `named`."""
        modules = [load_module(path, arguments, named) for path in files]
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
        store = FrameStore(inputs, CPU)
        for module in self.modules:
            assert isinstance(module, Classifier)
            with torch.no_grad(), _reading_head(module, wanted=features) as read:
                module.to(self.device)
                rows = []
                for indices in with_progress(batches, "Scoring", len(batches)):
                    logits = module.predict_step(move_data_to_device(store[indices], self.device))
                    learned = (mean_score(found, module.views) for found in read)
                    rows.append(torch.column_stack([part.float() for part in (logits, *learned)]))
                    read.clear()
            module.to(self.device if len(self.modules) == 1 else CPU)
            yield torch.cat(rows).cpu().numpy()

    def outline(self, squares: np.ndarray) -> np.ndarray:
        pixels = torch.from_numpy(squares).to(self.device).permute(0, 3, 1, 2)
        with torch.no_grad():
            maps = [module.to(self.device)(pixels) for module in self.modules]
        return torch.stack(maps).mean(dim=0).cpu().numpy()

    def explain(
        self, tables: CaseTables, places: np.ndarray, scores: np.ndarray, threshold: float
    ) -> dict[str, np.ndarray]:
        from thoraxnet.common.inference.explanations import explain

        models = [
            m.to(self.device) for m in self.modules if isinstance(m, Classifier) and m.in_epochs
        ]
        return explain(models, tables, places, scores, threshold) if models else {}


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


@contextmanager
def _reading_head(module: Classifier, *, wanted: bool) -> Iterator[list[Tensor]]:
    """Yield a list that receives what the module's head reads: its learned features."""
    read: list[Tensor] = []
    with ExitStack() as hooks:
        if wanted and (head := module.head()) is not None:
            hooks.enter_context(head.register_forward_pre_hook(lambda _, x: read.append(x[0])))
        yield read


def _device_for(trainer: Settings) -> torch.device:
    """Choose the device that `--trainer.accelerator` and `--trainer.devices` ask for."""
    kind, devices = accelerator_for(str(trainer.get("accelerator", "auto"))), trainer.get("devices")
    require(kind in ("cpu", "cuda", "mps"), "trainer.accelerator", kind, "cpu, cuda or mps")
    if kind == "cuda":
        return torch.device(f"cuda:{devices[0] if isinstance(devices, list) else 0}")
    return torch.device(kind)
