"""The base of every paper's LightningModule, whether it classifies or segments."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor, nn

from thoraxnet.common.formats.config import ModelSettings, RunConfig
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.formats.roles import Role
from thoraxnet.common.formats.run_folder import Metrics, RunInfo
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.loading.measures import fit_shape_model, summarise_training
from thoraxnet.common.loading.seen import USED, record_seen
from thoraxnet.common.loading.truth import Truth
from thoraxnet.common.networks.backbone import Backbone
from thoraxnet.common.networks.random_weights import WithoutRandomWeights
from thoraxnet.common.tasks import Task
from thoraxnet.common.training.callbacks.training_curves import TrainingCurves
from thoraxnet.common.training.checkpoints import (
    construct,
    load_checkpoint,
    read_info,
    write_info,
)
from thoraxnet.common.training.fast.fast_path import FastPath
from thoraxnet.common.training.frozen_weights import restore_frozen
from thoraxnet.data.errors import InputError, counted, require


class Model(LightningModule, ABC):
    """Builds its network in `setup`, when the cohort has said which modes there are."""

    task: ClassVar[Task]
    in_epochs: ClassVar[bool] = True
    """False for a model that is fitted in one step."""
    takes_soft_labels = False
    """Whether its loss reads `Batch.soft_target`."""
    pretrained = False
    weights_file: str | None = None
    training_cases: int | None = None
    """How many cases a command trains it on, for `default_epochs`."""

    info: ModelInfo
    """It is there once the network is."""
    network: nn.Module
    merit: tuple[float, ...]
    """How well it did in the last validation. The highest is the best."""

    def __init__(self) -> None:
        super().__init__()
        self.save_hyperparameters()
        # Lightning also collects what a subclass passes to its parent, and does not take itself.
        takes = inspect.signature(type(self)).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values())
        self._given = {k: v for k, v in self.hparams.items() if takes_any or k in takes}
        roles = ModelSettings.of(type(self), self._given).roles
        unstored = [name for name in self.hparams if Role.STORED not in roles.get(name, Role.NONE)]
        self.save_hyperparameters(ignore=unstored)

    @abstractmethod
    def build_network(self, channels: dict[str, int]) -> nn.Module:
        """Make a network for these modes. `self.info.inputs` says more of them."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """Compute the training loss. It must not read a tensor's value, which waits for a GPU."""

    def default_epochs(self) -> int:
        """Say how long a command trains when `--trainer.max_epochs` is not set."""
        return 100

    def tracked(self) -> dict[str, Tensor]:
        """Give learned numbers to log after each epoch. The report draws each `group/name`."""
        return {}

    def importances(self) -> list[dict[str, str | float]]:
        """Give rows for `importances.csv`: a `feature`, and each measure of it."""
        return []

    def parts(self) -> dict[str, str]:
        """Name the parts of the model whose scores are kept too: a column and a title for each."""
        return {}

    def describe(self) -> str:
        """Describe the network, its loss and its optimizer, for the report's methods."""
        return f"The model was {type(self).__name__}."

    def describe_start(self) -> str:
        """Say which weights the training began with, for `describe`."""
        if self.info.origin:
            return "from an earlier model's weights"
        return "pretrained" if self.pretrained else "from random weights"

    def describe_rate(self, highest: float, schedule: str) -> str:
        """Describe the learning rate, for `describe`. A shared schedule replaces the paper's."""
        cycles, warms_up = self.info.config.snapshots, self.info.config.cosine
        if cycles > 1 or warms_up:
            start = "warmed up to" if warms_up else "began at"
            each = f", in each of {cycles} cycles" if cycles > 1 else ""
            schedule = f"{start} {highest:g} and fell by a cosine{each}"
        return f"a learning rate that {schedule}"

    def start_from(self, backbone: str | None, pretrained: bool, weights_file: str | None) -> None:
        """Say, in `__init__`, what the network's `Backbone` starts from, if it has one."""
        suits = bool(backbone) or not weights_file
        require(suits, "model.weights_file", weights_file, "left out with no backbone or encoder")
        self.pretrained = bool(backbone and (pretrained or weights_file))
        self.weights_file = weights_file

    def load_pretrained(self) -> None:
        """Set the starting weights of a new training. A checkpoint has no need of them."""
        for part in self.network.modules() if self.pretrained else ():
            if isinstance(part, Backbone):
                part.load_pretrained(self.weights_file)

    def planned_epochs(self) -> int:
        """Give the number of epochs that a schedule should span."""
        limit = self.trainer.max_epochs or -1
        return limit if limit > 0 else self.default_epochs()

    @property
    def truth(self) -> Truth:
        return self.task.truth

    @property
    def settings(self) -> ModelSettings:
        """Its class and arguments, with any that Lightning's Tuner has changed."""
        return ModelSettings.of(type(self), self._given | dict(self.hparams))

    @property
    def views(self) -> str:
        """The views that it scores now. One is enough to compare the epochs."""
        state = self._trainer and self.trainer.state
        return "one" if state and state.fn == "fit" and state.stage else self.info.config.views

    def setup(self, stage: str) -> None:
        if stage != "fit":
            return
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, CaseData):
            raise InputError("give the trainer `datamodule=CohortData(...)`, or a `FeatureData`")
        trained = self if hasattr(self, "info") else None
        if trained and self.info.seen.signature == data.signature:
            return
        config = RunConfig(model=self.settings, data=data.settings, seed_everything=data.seed)
        if trained:  # it meets other cases, and is fine-tuned on them
            self.require_tunable()
            was = self.info.config
            config = replace(
                config, views=was.views, threshold=was.threshold, calibrate=was.calibrate
            )
            self.info = info_for(data, config, self.info)
        else:
            self.build(info_for(data, config, None))
            self.load_pretrained()

    def on_test_start(self) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        store = getattr(self.trainer.test_dataloaders, "dataset", None)
        if not isinstance(data, CaseData) or getattr(store, "inputs", None) is not data.inputs:
            raise InputError(
                "give `trainer.test` a `datamodule=`, and no `dataloaders=`: only the data module "
                "can leave out the patients that the model was trained on"
            )

    def require_tunable(self) -> None:
        """Refuse to go on from a trained model, unless this one learns in epochs."""
        if not self.in_epochs:
            raise InputError("an estimator is fitted whole, so it cannot start from a trained one")

    def load_weights_of(self, earlier: Model) -> None:
        """Start from the network of a trained model."""
        self.require_tunable()
        try:
            self.network.load_state_dict(earlier.network.state_dict())
        except RuntimeError as error:
            raise InputError(
                "the network differs from that of the model to start from; leave out the "
                f"--model.* options and configs that change it ({error!s:.200})"
            ) from error

    def build(self, info: ModelInfo) -> None:
        """Make the network that `info` describes, with random weights."""
        self.info = info
        self.require_suitable(info.config)
        self.network = self.build_network(info.inputs.channels)
        self.network._apply(_channels_last)

    def require_suitable(self, config: RunConfig) -> None:
        """Refuse the settings that this model cannot train with."""
        soft = config.data.soft_labels
        require(
            not soft or self.takes_soft_labels, "data.soft_labels", soft, "false for this model"
        )
        for name in ("ema", "snapshots", "cosine", "views", "compile"):
            value = getattr(config, name)
            suits = self.in_epochs or value == getattr(RunConfig, name)
            require(suits, name, value, "left out: it is for a network")

    def callbacks(self) -> list[Callback]:
        """Make the callbacks that any training of this model needs, its metrics among them."""
        return [FastPath(), TrainingCurves()]

    def quick_layers(self) -> list[ModuleType]:
        """Name further kinds of layer for the CPU's fast path, as `quicken` takes them."""
        return []

    def configure_callbacks(self) -> list[Callback]:
        present = {type(callback) for callback in self.trainer.callbacks}  # type: ignore[attr-defined]
        return [callback for callback in self.callbacks() if type(callback) not in present]

    def training_step(self, batch: Batch) -> Any:
        return self.loss(batch)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        write_info(checkpoint, self.stored_info())

    def stored_info(self) -> ModelInfo:
        """Give `info` with the arguments that the module has now."""
        config = replace(self.info.config, model=self.settings)
        return replace(self.info, config=config, withheld=config.model.withheld)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        info, trainer = read_info(checkpoint), self._trainer
        if trainer and trainer.ckpt_path:  # a plain Trainer has read only the file itself
            restore_frozen(checkpoint, Path(trainer.ckpt_path))
        if hasattr(self, "info") and self.info.seen.signature == info.seen.signature:
            self.info = replace(info, config=self.info.config)
        elif trainer and trainer.state.fn == "fit":
            raise another_cohort("the checkpoint")
        else:
            self.build(info)
            if trainer and isinstance(data := trainer.datamodule, CaseData):  # type: ignore[attr-defined]
                data.setup(trainer.state.fn or "test")

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | PathLike[str],
        map_location: torch.device | str | None = None,
        *,
        weights_only: bool | None = True,
        **arguments: object,
    ) -> Self:
        """Load a checkpoint of any release of thoraxnet. It never runs code from the file."""
        checkpoint = load_checkpoint(Path(checkpoint_path))
        module = cls.from_checkpoint(
            checkpoint, {**read_info(checkpoint).config.model.arguments, **arguments}
        )
        return module.to(map_location or "cpu")

    @classmethod
    def from_checkpoint(cls, checkpoint: dict[str, Any], arguments: Mapping[str, object]) -> Self:
        """Make the module that a loaded checkpoint holds. `arguments` are those of its class."""
        info = read_info(checkpoint)
        if lacking := [name for name in info.withheld if name not in arguments]:
            raise InputError(
                f"the model was trained with --model.{lacking[0]}, which a checkpoint does not "
                "hold, since it could be a path; give it again"
            )
        module = construct(cls, arguments)
        with WithoutRandomWeights():
            module.on_load_checkpoint(checkpoint)
        try:
            module.load_state_dict(checkpoint["state_dict"])
        except RuntimeError as error:
            raise InputError(f"the weights do not fit {cls.__name__}: {error!s:.300}") from error
        return module

    def run_info(self, kind: str, metrics: Metrics, models: int = 1) -> RunInfo:
        """Sum the model up for the report of a run of this kind."""
        info = self.info
        start = (
            f" Training started from an earlier {info.origin}. None of those patients was scored."
        )
        return RunInfo(
            paper=info.config.model.paper,
            kind=kind,
            classes=info.classes,
            modes=list(info.inputs.channels),
            model=self.describe() + (start if info.origin else ""),
            models=models,
            figures=metrics,
            parts=self.parts(),
            inputs=info.inputs.kind,
            roi=info.inputs.roi,
            task=self.task.name,
            in_epochs=self.in_epochs,
            feature_count=len(info.inputs.names),
            extractor=info.inputs.extractor,
            icc_masks=info.inputs.icc_masks,
        )


def info_for(data: CaseData, config: RunConfig, start: ModelInfo | None) -> ModelInfo:
    """Describe a training on a data module's split, which may `start` from a trained model."""
    cohort, seen = data.inputs.cohort, record_seen(data.inputs, data.splits, data.signature)
    info = ModelInfo(data.inputs.spec, config, cohort.classes, cohort.synthetic, seen)
    info = replace(
        info,
        familiar=summarise_training(data.inputs, data.parts["train"]),
        shape_model=fit_shape_model(data.inputs, data.parts["train"]),
    )
    if start is None:
        return info
    fitted_on = sum(split in USED for split in start.seen.patients.values())
    patients = counted(fitted_on, "synthetic patient" if start.synthetic else "patient")
    origin = f"{start.config.model.paper} model, fitted on {patients}"
    return replace(info, seen=seen.after(start.seen), origin=origin)


def mines_hard_examples(config: RunConfig) -> bool:
    return isinstance(config.data, ImageSettings) and config.data.balance.hard > 0


def another_cohort(checkpoint: object) -> InputError:
    return InputError(
        f"the cohort's cases, labels or images differ from those that {checkpoint} was trained "
        "on, so resuming could test on training patients; start a new run"
    )


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
