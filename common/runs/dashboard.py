"""Weights & Biases. It is imported only on request, and is sent no identifier and no path."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.run_folder import PREDICTIONS, RunFolder
from thoraxnet.common.stats.curves import mean_roc
from thoraxnet.common.tasks import Task
from thoraxnet.data.console import is_first_process, say
from thoraxnet.data.errors import InputError

# By default W&B also takes the command line, the console, the host, the code and git's state.
PRIVATE: dict[str, Any] = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "save_code": False,
    "host": "thoraxnet",
    "program": "thoraxnet",
    "quiet": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


class Dashboard:
    """Does nothing unless it has a run."""

    def __init__(self, run: Any = None) -> None:
        self.run = run

    def loggers(self) -> list[Any]:
        from lightning.pytorch.loggers import WandbLogger

        return [WandbLogger(experiment=self.run)] if self.run else []

    def show(self, part: str, task: Task, folder: RunFolder) -> None:
        """Log a run's metrics and, where it makes calls, its ROC curve and confusion matrix."""
        if not self.run:
            return
        import wandb

        table, metrics = task.read(folder / PREDICTIONS, part), folder.metrics
        logged = {f"{part}/{name}": metrics[name]["value"] for name in task.logged}
        if table.has_threshold:
            logged[f"{part}/confusion"] = wandb.plot.confusion_matrix(
                y_true=table.label.tolist(),
                preds=table.called.astype(int).tolist(),
                class_names=folder.about.classes,
                title="Confusion matrix",
            )
        if curve := mean_roc(table):
            axes = ["1 - specificity", "sensitivity"]
            points = wandb.Table(columns=list(axes), data=np.column_stack(curve).tolist())
            logged[f"{part}/roc"] = wandb.plot.line(points, axes[0], axes[1], title="ROC curve")
        self.run.log({name: value for name, value in logged.items() if value is not None})

    def log_files(self, files: Sequence[Path]) -> None:
        """Log files as one artifact, under names that tell nothing of this machine."""
        if not self.run:
            return
        import wandb

        artifact = wandb.Artifact("model", "model")
        for file in files:
            artifact.add_file(str(file), f"model{file.suffix}")
        self.run.log_artifact(artifact)

    def show_study(self, task: Task, scorers: Mapping[str, Mapping[str, Any]]) -> None:
        if not self.run:
            return
        import wandb

        main, rows = task.logged[0], []
        for variant, metrics in scorers.items():
            values = (metrics[name]["value"] for name in task.logged)
            rows.append([public(variant), *values, metrics[main]["low"], metrics[main]["high"]])
        columns = ["variant", *task.logged, f"{main}_low", f"{main}_high"]
        self.run.log({"study": wandb.Table(columns=list(columns), data=rows)})


def group_of(folder: RunFolder) -> str:
    """Name the jobs that share a folder, without telling the folder's own name."""
    return _disguised(str(folder.path.resolve()))


def public(variant: str) -> str:
    """Disguise a variant's name if a study's grid has put a path or a file's name into it."""
    return _disguised(variant) if re.search(r"[/\\]|=.*\.[a-z]+\b", variant) else variant


def _disguised(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:8]


@contextmanager
def dashboard(
    config: RunConfig, folder: RunFolder, *, synthetic: bool, **names: Any
) -> Iterator[Dashboard]:
    """Open a W&B run if `--wandb` asks for one. It gets only the settings that are stored."""
    project = config.wandb
    if not project or not is_first_process():
        yield Dashboard()
        return
    if not isinstance(project, str):
        project = os.environ.get("WANDB_PROJECT", "thoraxnet")
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    trainer = {
        k: v for k, v in config.trainer.items() if isinstance(v, int | float) or k == "precision"
    }
    try:
        offline = wandb.setup().settings.mode != "online"
        no_key = not offline and not wandb.login(prompt=False, verify=False)
        if no_key:
            say("W&B has no key, so it logs offline. `wandb login` and `wandb sync` upload it.")
        run = wandb.init(
            project=project,
            dir=folder.path,
            mode="offline" if no_key else None,
            config={**config.stored(), "trainer": trainer, "synthetic": synthetic},
            tags=["synthetic"] if synthetic else None,
            settings=wandb.Settings(**PRIVATE),
            **names,
        )
    except wandb.Error as error:
        raise InputError(f"W&B did not start: {error}; WANDB_MODE=offline logs locally") from error
    with run:
        run.define_metric("*", step_metric="epoch")
        yield Dashboard(run)
