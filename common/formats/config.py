"""A run's settings: parsed once, frozen, and sent to its folds as they are."""

import inspect
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal, Self, cast

import numpy as np

from thoraxnet.common.formats.data_settings import DataSettings, ImageSettings
from thoraxnet.common.formats.feature_settings import FeatureSettings
from thoraxnet.common.formats.roles import (
    Local,
    PerCommand,
    Role,
    Setting,
    Settings,
    Stored,
    argument_roles,
    dotted,
    field_roles,
)
from thoraxnet.common.stats.operating_point import Policy
from thoraxnet.data.errors import InputError, require

Views = Literal["one", "mirror", "turns"]
Names = list[str | int | float] | str | int | float | None
"""A list, or its items joined by commas."""
SECTIONS = ("model", "data", "trainer", "crossval")
TRAINER_ROLES = dict.fromkeys(("accelerator", "devices", "enable_progress_bar"), Role.LOCAL)
TRAINER_ROLES["precision"] = Role.REMEDY


@dataclass(frozen=True)
class ModelSettings:
    """A LightningModule's class, and its arguments."""

    class_path: str
    arguments: Settings = field(default_factory=dict)
    roles: Mapping[str, Role] = field(default_factory=dict, compare=False)
    """Known once the class has been imported. Until then, no argument counts as stored."""

    @classmethod
    def of(cls, module: type, arguments: Mapping[str, object]) -> Self:
        """Describe a class with these arguments, and the defaults of its others."""
        parameters = inspect.signature(module).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        values = {name: plain(value) for name, value in (defaults | dict(arguments)).items()}
        roles = {name: argument_roles(module).get(name, Role.NONE) for name in values}
        for name, default in defaults.items():
            if not roles[name] and values[name] == plain(default):
                roles[name] = Role.REMEDY  # the class gives it again, so nothing is withheld
        return cls(f"{module.__module__}.{module.__qualname__}", values, roles)

    @property
    def paper(self) -> str:
        """The name of the folder that the class's module lies in."""
        return self.class_path.split(".")[:-1][-2:][0]

    @property
    def withheld(self) -> list[str]:
        """The arguments that may define the model, but that the paper has not marked as stored."""
        return [name for name, role in self.roles.items() if not role]


@dataclass(frozen=True, kw_only=True)
class FoldSettings:
    """The design of a cross-validation, and where its folds train.

    Args:
        folds: How many folds.
        repeats: How often to split the patients into folds anew.
        fold: Run only this one, from 0 to folds × repeats − 1.
        fixed_test: Score one held-out test set with each fold's model. It is the default if the
            cohort's `split` column names a test set.
        holdout: Instead of folds, train `repeats` times on the single split that `fit` uses.
        jobs: How many folds train at a time. By default, what the cores, GPUs and memory allow.
        scheduler: A Dask scheduler's address, such as tcp://host:8786. Its workers do the work.
    """

    folds: int = 5
    repeats: int = 1
    fold: PerCommand[int | None] = None
    fixed_test: bool | None = None
    holdout: bool = False
    jobs: PerCommand[int | None] = None
    scheduler: PerCommand[str | None] = None

    def __post_init__(self) -> None:
        require(self.jobs is None or self.jobs >= 1, "jobs", self.jobs, "1 or more")
        require(not (self.jobs and self.scheduler), "jobs", self.jobs, "left out with --scheduler")


@dataclass(frozen=True, kw_only=True)
class ReportSettings:
    """What a user may ask of a report, from any command that writes one.

    Args:
        explain: Explain the scores in the report. This puts patients' images into it.
        subgroups: Columns to break the results down by, such as sex,age:50:70.
        covariates: Columns for a clinical and a clinical-plus-image model, such as age,sex.
        readers: Columns that hold readers' scores, to test the model against.
        grades: The order of grades, least suspicious first, such as 2,3,4a,4b,4c,5.
        reader_threshold: The least grade or score that counts as a positive call.
        at_specificity: Also give the sensitivity at this specificity, such as 0.984.
    """

    explain: bool = False
    subgroups: Names = None
    covariates: Names = None
    readers: Names = None
    grades: Names = None
    reader_threshold: Names = None
    at_specificity: Names = None


@dataclass(frozen=True, kw_only=True)
class RunConfig(ReportSettings):
    """Every setting of a run, under the name of its option.

    Args:
        seed_everything: Fixes the split, the weights and the batches.
        out: The folder to write. By default, a new one in runs/.
        ckpt_path: The checkpoint to score with, or to resume.
        init_from: A run or a checkpoint of thoraxnet, whose weights the training starts from.
        same_patients: Whether a patient whose name was in that model's cohort is the same person.
        allow_synthetic: Use a model that was trained on phantoms for real images.
        wandb: Log to W&B: true, or a project.
        threshold: Chosen on validation: youden, sensitivity=0.9, specificity=0.9, or a probability.
        calibrate: Calibrate probabilities on validation.
        steadied: Keep the calibration and the threshold steady when validation cases are few.
        ema: The decay of a moving average of the weights.
        snapshots: Train in this many learning-rate cycles, and average the models at their ends.
        cosine: Warm the learning rate up, let it fall by a cosine, and keep the last epoch.
        views: Also score each image mirrored (`mirror`), or in eight flips and rotations (`turns`).
        compile: Compile the network, for a long run.
        training_roc: Also score the training cases, and draw their ROC curve in the report.
    """

    model: ModelSettings
    data: DataSettings
    trainer: Settings = field(default_factory=dict)
    """The arguments of Lightning's Trainer."""
    crossval: FoldSettings | None = None
    seed_everything: Stored[int] = 0
    out: PerCommand[str | None] = None
    ckpt_path: PerCommand[str | None] = None
    init_from: Annotated[str | None, Role.PATH] = None
    same_patients: bool | None = None
    allow_synthetic: bool = False
    wandb: Local[bool | str] = False
    threshold: Stored[float | str] = "youden"
    calibrate: Stored[bool] = True
    steadied: Stored[bool] = True
    ema: Stored[float] = 0.0
    snapshots: Stored[int] = 1
    cosine: Stored[bool] = False
    views: Stored[Views] = "one"
    compile: Local[bool] = False
    training_roc: Local[bool] = False

    def __post_init__(self) -> None:
        seed = self.seed_everything
        require(0 <= seed < 2**32, "seed_everything", seed, f"0 to {2**32 - 1}, or true")
        require(0 <= self.ema < 1, "ema", self.ema, "at least 0 and below 1")
        Policy(self.threshold)

    @property
    def policy(self) -> Policy:
        return Policy(self.threshold, self.calibrate, self.steadied)

    @property
    def split_seed(self) -> int:
        return self.seed_everything if self.data.split_seed is None else self.data.split_seed

    @classmethod
    def from_dict(cls, settings: Settings) -> Self:
        """Read what `repeatable` gave. It imports nothing that the settings name."""
        try:
            model, data = (cast(Mapping[str, Settings], settings[name]) for name in SECTIONS[:2])
            kind = {kind.class_path: kind for kind in (ImageSettings, FeatureSettings)}
            sections = {
                "model": ModelSettings(str(model["class_path"]), model.get("init_args") or {}),
                "data": _known(kind[str(data["class_path"])], data.get("init_args") or {}),
                "crossval": _known(FoldSettings, settings) if "folds" in settings else None,
            }
            return _known(cls, {**settings, **sections})
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"the settings are damaged, or not thoraxnet's: {error!r}") from error

    @classmethod
    def from_stored(cls, settings: Settings) -> Self:
        """Read what `stored` gave, all of which may be stored again."""
        config = cls.from_dict({**settings, "trainer": {}})
        roles = dict.fromkeys(config.model.arguments, Role.STORED)
        return replace(config, model=replace(config.model, roles=roles))

    def settings(self) -> Iterator[tuple[str, Setting, Role]]:
        """Yield each setting's option name, its value and its role."""
        for prefix, section in (("", self), ("", self.crossval), ("data.", self.data)):
            for name in [] if section is None else [f.name for f in fields(section)]:
                if name not in SECTIONS:
                    role = field_roles(section)[name]
                    yield prefix + name, plain(getattr(section, name)), role
        yield "data.class_path", self.data.class_path, Role.STORED
        yield "model.class_path", self.model.class_path, Role.STORED
        for name, value in self.model.arguments.items():
            yield f"model.{name}", value, self.model.roles.get(name, Role.NONE)
        for name, value in self.trainer.items():
            yield f"trainer.{name}", value, TRAINER_ROLES.get(name, Role.NONE)

    def stored(self) -> dict[str, Setting]:
        """Give the allow list: all that a checkpoint, an export or W&B may hold."""
        return _nested(
            {name: value for name, value, role in self.settings() if Role.STORED in role}
        )

    def repeatable(self) -> dict[str, Setting]:
        """Give the settings for a run's `config.yaml`, which repeats the run from any folder."""
        kept = {}
        for name, value, role in self.settings():
            if Role.PATH in role and value:
                path = Path(str(value)).expanduser()
                is_import = name == "data.albumentations" and not path.is_file()
                value = value if is_import else str(path.absolute())
            if Role.PER_COMMAND not in role:
                kept[name] = value
        return _nested(kept)

    def differences(self, earlier: RunConfig) -> Iterator[tuple[str, Setting, Setting, Role]]:
        """Give each setting that differs from an earlier run's: its name, both values, its role."""
        was, roles = dotted(earlier.repeatable()), {name: role for name, _, role in self.settings()}
        for name, now in dotted(self.repeatable()).items():
            setting = ".".join(name.split(".")[:2])  # data.augment.zoom has data.augment's role
            if (before := was.get(name, was.get(setting, now))) != now:
                yield name, before, now, roles.get(setting, Role.NONE)

    def with_data(self, **changes: object) -> Self:
        return replace(self, data=replace(self.data, **changes))  # type: ignore[arg-type]


def plain(value: object) -> Setting:
    """Turn a value into one that YAML and a checkpoint without pickle can hold."""
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.generic | os.PathLike | Enum):
        return value.item() if isinstance(value, np.generic) else _text(value)
    return cast(Setting, value)


def _text(value: os.PathLike[str] | Enum) -> str:
    return value.name if isinstance(value, Enum) else os.fspath(value)


def _known[Section](section: type[Section], settings: Mapping[str, object]) -> Section:
    names = {f.name for f in fields(section)}  # type: ignore[arg-type]
    return section(**{name: value for name, value in settings.items() if name in names})


def _nested(settings: Settings) -> dict[str, Setting]:
    """Lay options out as LightningCLI's config files do."""
    nested: dict[str, Setting] = {}
    for name, value in settings.items():
        *path, key = name.split(".", 1)
        if path and path != ["trainer"] and key != "class_path":
            path.append("init_args")
        section = nested
        for step in path:
            section = cast(dict[str, Setting], section.setdefault(step, {}))
        section[key] = value
    return nested
