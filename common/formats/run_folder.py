"""A run's folder: the names of its files, its lock, its state, and resuming it."""

import itertools
import json
import os
import platform
import re
import shutil
import time
from dataclasses import asdict, dataclass, field
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import yaml
from filelock import BaseFileLock, FileLock, Timeout

from thoraxnet import __version__
from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.config_files import read_config
from thoraxnet.common.formats.migrations import RUN_FORMAT, migrate_run_info, migrate_settings
from thoraxnet.common.stats.clinical import CLINICAL, COMBINED
from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.errors import InputError
from thoraxnet.data.phantoms.lesions import SYNTHETIC
from thoraxnet.data.storage.atomic import PARTIAL, write_text
from thoraxnet.data.tables.table import read_table

CONFIG, METRICS, PREDICTIONS = "config.yaml", "metrics.json", "predictions.csv"
ABOUT, CASES, EXCLUDED, FEATURES = "run.json", "cases.csv", "excluded.csv", "feature_aucs.csv"
SPLITS_TABLE, STUDY, VALIDATION = "splits.csv", "study.yaml", "validation.csv"
IMPORTANCES, MARKS, COMPARISON = "importances.csv", "marks.csv", "comparison.json"
TRAINING, ICC = "training.csv", "icc.csv"
BEST, LAST = "best.ckpt", "last.ckpt"
EXPLANATIONS = "explanations.html"
PAGE, COHORT, GALLERY = "report.html", "cohort.csv", "gallery"
FRAMES_USED, MISSING_MODES, SHORTCUT = "frames_used", "missing_modes", "shortcut_score"
UNFAMILIAR, CALL, SHAPE_SCORE = "unfamiliar", "call", "shape_score"
SCORE_RANGE = ("score_min", "score_max")
"""The columns of the lowest and the highest score among an ensemble's models."""
RESULT_COLUMNS = {CLINICAL, COMBINED, SHORTCUT, SHAPE_SCORE, UNFAMILIAR, CALL, *SCORE_RANGE}
"""The columns of a prediction table, beside `score`, that hold what a model said of a case."""
PART, SHARE = "part_", "share_"
"""How the columns of the scores and the shares of a model's parts begin, in a prediction table."""
IMAGE_AND_OUTLINE = ("image", "outline")
"""The names of the two shares of a model that sees both."""
LOCK, STARTED = ".lock", ".started"
LIBRARIES = (
    *("torch", "lightning", "numpy", "pillow", "pydicom", "timm", "albumentations"),
    *("SimpleITK", "PyWavelets", "numba", "scikit-learn"),
)
Metrics = dict[str, Any]
"""The content of `metrics.json`, or a part of it."""


@dataclass(frozen=True)
class RunInfo:
    """`run.json`: what the report needs to know, and the config does not say."""

    paper: str
    kind: str
    """The command, or `external` for a test on another cohort."""
    classes: Classes
    modes: list[str]
    model: str
    """The network, loss and optimizer, in sentences for a methods paragraph."""
    models: int = 1
    """How many were averaged."""
    figures: Metrics = field(default_factory=dict)
    """Metrics that the prediction table cannot give."""
    parts: dict[str, str] = field(default_factory=dict)
    """The title of each part of the model that has scores of its own."""
    inputs: str = "pictures"
    roi: bool = False
    task: str = "classify"
    in_epochs: bool = True
    soft_labels: bool = False
    extra_targets: list[str] = field(default_factory=list)
    cohort: dict[str, Any] = field(default_factory=dict)
    """What the cohort had, so that the methods describe nothing else: `CaseTables.facts`."""
    feature_count: int = 0
    extractor: dict[str, Any] | None = None
    icc_masks: list[str] = field(default_factory=list)
    """For radiomics. The last two are as in `InputSpec`."""


@dataclass(frozen=True)
class RunFolder:
    """The folder of one training, one scoring, a cross-validation or a study."""

    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def __str__(self) -> str:
        return str(self.path)

    @classmethod
    def create(cls, out: str | Path | None, name: str, *, shared: bool = False) -> Self:
        """Make `out`, or a new folder in `runs/`. Only a `shared` one may be in use already."""
        if not out:
            return cls(_numbered(Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")))
        if not shared:
            require_unused(out)
        Path(out).mkdir(parents=True, exist_ok=True)
        return cls(Path(out))

    @classmethod
    def of_table(cls, table: Path) -> Self | None:
        """Find the run that wrote a prediction table, if one did."""
        run = cls(table.parent)
        return run if table.name == PREDICTIONS and run.has_results else None

    @property
    def is_finished(self) -> bool:
        return (self / METRICS).is_file()

    @property
    def has_results(self) -> bool:
        return (self / ABOUT).is_file() and (self / CONFIG).is_file()

    @property
    def never_saved(self) -> bool:
        """Whether `fit` began here, and was stopped before it had anything to resume from."""
        return (self / STARTED).is_file() and not ((self / LAST).exists() or self.is_finished)

    def fold(self, number: int) -> RunFolder:
        return RunFolder(self / f"fold-{number}")

    def variant(self, name: str) -> RunFolder:
        """Name the folder of one of a study's variants."""
        return RunFolder(self / (re.sub(r"[^\w+=.-]+", "_", name).strip("._")[:100] or "variant"))

    @property
    def folds(self) -> list[RunFolder]:
        paths = sorted(self.path.glob("fold-*/"), key=lambda path: (len(path.name), path.name))
        return [*map(RunFolder, paths)]

    @property
    def trainings(self) -> list[RunFolder]:
        """The run itself, or each of its folds."""
        return [fold for fold in self.folds if fold.has_results] or [self]

    @property
    def config(self) -> RunConfig:
        return _read_run_config(self / CONFIG, (self / CONFIG).read_bytes())

    @property
    def versions(self) -> dict[str, str]:
        """The libraries' versions, and under `folds` a cross-validation's signature."""
        return read_config(self / CONFIG).get("versions") or {}

    @property
    def about(self) -> RunInfo:
        return RunInfo(**migrate_run_info(json.loads((self / ABOUT).read_bytes())))

    @property
    def metrics(self) -> Metrics:
        return json.loads((self / METRICS).read_bytes())

    def rows(self, name: str, *required: str) -> list[dict[str, str]]:
        """Read one of the run's tables. One that is not there has no rows."""
        path = self / name
        return list(read_table(path, required).rows.values()) if path.is_file() else []

    def write_config(
        self, config: RunConfig, *, synthetic: bool, signature: str = "", **models: Path | None
    ) -> None:
        """Write the settings, with a cross-validation's `signature` or the `models` that scored."""
        versions = {"thoraxnet": __version__, "python": platform.python_version()}
        versions |= _library_versions()
        versions |= {"folds": signature} if signature else {}
        paths = {option: os.path.abspath(path) for option, path in models.items() if path}
        settings = config.repeatable() | paths
        write_text(
            self / CONFIG, yaml.safe_dump(settings | {"versions": versions}, sort_keys=False)
        )
        if synthetic:
            write_text(self / "SYNTHETIC.txt", SYNTHETIC + "\n")

    def write_about(self, about: RunInfo) -> None:
        write_json(self / ABOUT, {"format_version": RUN_FORMAT, **asdict(about)})

    def lock(self) -> BaseFileLock:
        """Make the lock that jobs take in turn to write a folder that they share."""
        return FileLock(self / LOCK)

    def hold(self, seconds: float = 0) -> BaseFileLock:
        """Take the folder for one training, and clear away the unfinished files of a killed one."""
        lock = self.lock()
        try:
            lock.acquire(timeout=seconds)
        except Timeout as error:
            raise InputError(f"{self} is in use by a job that is running") from error
        # Under SLURM, Lightning would resume from a stray hpc_ckpt without being asked.
        for stray in (*self.path.rglob(f".*{PARTIAL}"), *self.path.glob("hpc_ckpt_*")):
            stray.unlink()
        return lock

    def copy_to(self, target: Path) -> None:
        """Copy the run, without its lock, W&B's logs, or the folder that `target` lies in."""
        for item in self.path.iterdir():
            holds_target = target.resolve().is_relative_to(item.resolve())
            if item.name not in ("wandb", LOCK) and not holds_target:
                (shutil.copytree if item.is_dir() else shutil.copy2)(item, target / item.name)

    def reopen(self) -> None:
        """Prepare to train on. Any results move to `earlier/`."""
        if self.is_finished:
            self.copy_to(_numbered(self / "earlier" / "run"))
            for name in (METRICS, PREDICTIONS, PAGE):
                (self / name).unlink(missing_ok=True)
        shutil.rmtree(self / GALLERY, ignore_errors=True)  # it shows the earlier model


def checkpoints_in(path: Path) -> list[Path]:
    """Find a checkpoint itself, a run's best one, or those of a cross-validation's folds."""
    if not path.is_dir():
        return [path]
    run = RunFolder(path)
    folds = [fold / BEST for fold in run.folds if (fold / BEST).is_file()]
    if folds and not run.is_finished:
        raise InputError(f"{path} is a cross-validation; `crossval` with --out {path} finishes it")
    return folds or [run / BEST]


def require_unused(out: str | Path | None, advice: str = "choose another --out") -> None:
    """Refuse a folder that holds anything but a lock, or the part of a file that a job left."""
    if not out or not Path(out).exists():
        return
    if Path(out).is_file() or any(not name.endswith((LOCK, PARTIAL)) for name in os.listdir(out)):
        raise InputError(f"{out} is in use, and is never overwritten; {advice}")


def write_json(path: Path, content: Metrics) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


@lru_cache(64)
def _read_run_config(path: Path, content: bytes) -> RunConfig:
    """Parse a run's settings once for each `content` that the file has."""
    stored = read_config(path)
    try:
        return RunConfig.from_dict(migrate_settings(stored))
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} was not written by thoraxnet") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _numbered(stem: Path) -> Path:
    """Make a new folder of this name, with a number if the name is taken."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = stem if number == 1 else stem.with_name(f"{stem.name}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


@cache
def _library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}
