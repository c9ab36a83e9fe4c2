"""LightningCLI, as the parser of every job's settings and the maker of its objects."""

import copy
import logging
import re
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import yaml
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.plugins import CheckpointIO

from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.loading.datamodule import CohortData
from thoraxnet.common.report.options import HELP
from thoraxnet.common.training.callbacks.progress import ShortProgressBar
from thoraxnet.common.training.checkpoints import SafeCheckpointIO
from thoraxnet.common.training.fast.fast_path import FastPath, best_precision
from thoraxnet.common.training.model import Model
from thoraxnet.common.training.test_time_augmentation import Views
from thoraxnet.data.cluster import SCHEDULER_HELP
from thoraxnet.data.errors import InputError, require

Settings = dict[str, Any]

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
THRESHOLD_HELP = "Chosen on validation: youden, sensitivity=0.9, specificity=0.9, or a probability."
FIXED_TEST_HELP = "Score one held-out test set with every fold. By default, if `split` names one."
COSINE_HELP = "Warm the learning rate up, let it fall by a cosine, and keep the last epoch."
JOBS_HELP = "How many folds train at a time. By default, what the cores, GPUs and memory allow."
ALLOW_SYNTHETIC_HELP = "Score real images with a model that was trained on phantoms."
EXPLAIN_HELP = "Explain the scores in the report. This puts patients' pictures into it."
TRAINER_DEFAULTS = {
    "devices": 1,  # more would multiply the paper's batch size, so the user has to ask
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
    "use_distributed_sampler": False,  # the samplers share out the cases themselves
    "log_every_n_steps": 1,
}
# Lightning's advice on DataLoader workers does not apply to batches made by indexing.
NOISE = (
    "LightningCLI's args parameter",
    ".*does not have many workers",
    ".*in eval mode at the start of training",  # a frozen backbone is
    ".*It is recommended to use `self.log",  # what is logged is the same in every process
    ".*Using `DistributedSampler` with the dataloaders",
    ".*configure_optimizers` returned `None`",
    r"\s*(By default only one JsonargparseDeprecationWarning|Changing class_path)",
    r".*isinstance\(treespec, LeafSpec\)",
)
BOILERPLATE = re.compile(
    r"Does not validate against any|Subtypes:|Errors:|Given value type"
    r"|Given value: (Namespace|Nested|{)"
    r"|Expected a <class 'NoneType'>|Problem with given class_path|Parser key \"(data|model)\":$"
)


class Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        """One message, without the several pages of usage."""
        raise InputError(_gist(message)) from ex


class Experiment(LightningCLI):
    """Parses on creation. `build` then makes the model and the data, and `new_trainer` a trainer.

    They come apart because the trainer depends on the cohort: its modes decide the epochs.
    """

    def __init__(self, command: str, args: list[str]) -> None:
        logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
        logging.getLogger("lightning.fabric").setLevel(logging.WARNING)
        for message in NOISE:
            warnings.filterwarnings("ignore", message)
        self.command = command
        self._dumped: object = None
        super().__init__(
            Model,
            CaseData,
            subclass_mode_model=True,
            subclass_mode_data=True,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_kwargs={"prog": f"thoraxnet {command}", "dump_header": None},
            parser_class=Parser,
            args=args,
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.set_defaults({"data": {"class_path": f"{CohortData.__module__}.CohortData"}})
        add = parser.add_argument
        add("--out", type=str | None, help="The folder to write. By default, a new one in runs/.")
        add("--ckpt_path", type=str | None, help="The checkpoint to score with, or to resume.")
        add("--wandb", type=bool | str, default=False, help="Log to W&B: true, or a project.")
        add("--phantom", type=Settings | None, help="Settings for a run that has no cohort.")
        add("--versions", type=dict[str, str] | None, help="A record in a run's config.yaml.")
        add("--threshold", type=float | str, default="youden", help=THRESHOLD_HELP)
        add("--calibrate", type=bool, default=True, help="Calibrate probabilities on validation.")
        add("--ema", type=float, default=0.0, help="The decay of a moving average of the weights.")
        add("--snapshots", type=int, default=1, help="Average the ends of this many cycles.")
        add("--cosine", type=bool, default=False, help=COSINE_HELP)
        add("--views", type=Views, default="one", help="Also score pictures mirrored, or turned.")
        add("--compile", type=bool, default=False, help="Compile the network, for a long run.")
        add("--explain", type=bool, default=False, help=EXPLAIN_HELP)
        for name, text in HELP.items():
            add(f"--{name}", type=list[str | int | float] | str | int | float | None, help=text)
        if self.command == "crossval":
            add("--folds", type=int, default=5, help="How many folds.")
            add("--repeats", type=int, default=1, help="How often to deal them anew.")
            add("--fold", type=int | None, help="Run only this one, from 0 to folds × repeats − 1.")
            add("--fixed_test", type=bool | None, help=FIXED_TEST_HELP)
            add("--jobs", type=int | None, help=JOBS_HELP)
            add("--scheduler", type=str | None, help=SCHEDULER_HELP)
        if self.command in ("validate", "test", "predict"):
            add("--allow_synthetic", type=bool, default=False, help=ALLOW_SYNTHETIC_HELP)
        if self.command in ("validate", "test"):
            add(
                "--same_patients",
                type=bool | None,
                help="Whether a patient with a name from the model's cohort is that person.",
            )

    def _set_seed(self) -> None:
        seed = self.config.seed_everything
        require(0 <= seed < 2**32, "seed_everything", seed, f"0 to {2**32 - 1}, or true")
        super()._set_seed()

    def instantiate_classes(self) -> None:
        """Left to `build`."""

    @property
    def settings(self) -> Settings:
        """Every setting, as plain values."""
        if self._dumped != self.config:  # it takes longer than a small run's epoch
            text = self.parser.dump(self.config, skip_unset=False, skip_validation=True)
            self._dumped, self._settings = self.config.clone(), yaml.safe_load(text)
        return copy.deepcopy(self._settings)

    @property
    def seed(self) -> int:
        return int(self.config.seed_everything)

    def build(self) -> tuple[Model, CaseData]:
        try:
            self.config_init = self.parser.instantiate(self.config)
        except (TypeError, ValueError) as error:
            raise InputError(_gist(str(error))) from error
        return self.config_init.pop("model"), self.config_init.pop("data")

    def new_trainer(self, callbacks: Sequence[Callback], **options: Any) -> Trainer:
        """A trainer with the user's options, loggers and callbacks, and these callbacks too."""
        given = self.config_init.trainer
        users = _listed(given.callbacks)
        if _has(callbacks, ProgressBar):  # the terminal is shared, and Lightning takes only one
            users = [own for own in users if not isinstance(own, ProgressBar)]
        callbacks = [FastPath(), *callbacks, *users]
        if given.enable_progress_bar is not False and not _has(callbacks, ProgressBar):
            callbacks = [*callbacks, ShortProgressBar()]
        plugins = _listed(given.plugins)
        if not _has(plugins, CheckpointIO):
            plugins.append(SafeCheckpointIO())
        if given.precision is None and not given.plugins:
            options["precision"] = best_precision(given.accelerator)
        try:
            trainer = self.instantiate_trainer(
                callbacks=callbacks,
                logger=_listed(given.logger) or False,
                plugins=plugins,
                use_distributed_sampler=False,
                **options,
            )
        except ValueError as error:
            raise InputError(f"trainer: {error}") from error
        precision = trainer.precision
        require(precision in PRECISIONS, "trainer.precision", precision, " or ".join(PRECISIONS))
        spawns = getattr(trainer.strategy, "_start_method", "popen") != "popen"
        require(not spawns, "trainer.strategy", given.strategy, "auto or ddp")
        return trainer


def _gist(message: str) -> str:
    """jsonargparse says why each type in a union failed. Keep the lines that say something."""
    if f"{Model.__module__}.Model is abstract" in message:
        return "no paper is named; its --config comes first: --config dcef --config dcef/best.yaml"
    lines = dict.fromkeys(line.strip(" -") for line in message.splitlines())
    return "\n".join(line for line in lines if line and not BOILERPLATE.match(line)) or message


def _listed(value: Any) -> list[Any]:
    if value is None or isinstance(value, bool):
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _has(items: Sequence[object], kind: type) -> bool:
    return any(isinstance(item, kind) for item in items)
