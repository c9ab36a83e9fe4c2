"""Weights & Biases. It is imported only on request, and is sent no identifier and no path."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch.loggers import Logger, WandbLogger

from thoraxnet.common.report.record import PREDICTIONS
from thoraxnet.common.report.wording import TITLES
from thoraxnet.common.runs.console import is_first_process, say
from thoraxnet.common.runs.stored import portable
from thoraxnet.common.stats.curves import mean_roc
from thoraxnet.common.stats.overlap import MEASURES
from thoraxnet.common.stats.reading import read_predictions
from thoraxnet.data.errors import InputError
from thoraxnet.data.labels import Classes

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
        self.loggers: list[Logger] = [WandbLogger(experiment=run)] if run else []

    def show(self, part: str, folder: Path, figures: Mapping[str, Any], classes: Classes) -> None:
        """The figures, the ROC curve and the confusion matrix of a folder's predictions."""
        if not self.run:
            return
        if "dice" in figures:
            self.run.log({f"{part}/{name}": figures[name]["value"] for name in MEASURES})
            return
        import wandb

        table, _ = read_predictions(folder / PREDICTIONS, part)
        logged = {f"{part}/{name}": figures[name]["value"] for name in TITLES}
        logged[f"{part}/confusion"] = wandb.plot.confusion_matrix(
            y_true=table.label.tolist(),
            preds=table.called.astype(int).tolist(),
            class_names=classes,
            title="Confusion matrix",
        )
        if curve := mean_roc(table):
            axes = ["1 - specificity", "sensitivity"]
            points = wandb.Table(columns=list(axes), data=np.column_stack(curve).tolist())
            logged[f"{part}/roc"] = wandb.plot.line(points, axes[0], axes[1], title="ROC curve")
        self.run.log({name: value for name, value in logged.items() if value is not None})

    def log_files(self, files: Sequence[Path]) -> None:
        """As one artifact, under names that tell nothing of this machine."""
        if not self.run:
            return
        import wandb

        artifact = wandb.Artifact("model", "model")
        for file in files:
            artifact.add_file(str(file), f"model{file.suffix}")
        self.run.log_artifact(artifact)

    def show_study(self, scorers: Mapping[str, Mapping[str, Any]]) -> None:
        if not self.run:
            return
        import wandb

        names = [*(MEASURES if "dice" in next(iter(scorers.values())) else TITLES)]
        rows = [
            [
                variant,
                *(own[name]["value"] for name in names),
                own[names[0]]["low"],
                own[names[0]]["high"],
            ]
            for variant, own in scorers.items()
        ]
        columns = ["variant", *names, f"{names[0]}_low", f"{names[0]}_high"]
        self.run.log({"study": wandb.Table(columns=list(columns), data=rows)})


def group_of(folder: Path) -> str:
    """The same for every job in this folder, and for no other folder of that name."""
    return f"{folder.resolve().name}-{hashlib.sha256(bytes(folder.resolve())).hexdigest()[:6]}"


@contextmanager
def dashboard(
    settings: dict[str, Any], folder: Path, synthetic: bool, **names: Any
) -> Iterator[Dashboard]:
    project = settings["wandb"]
    if not project or not is_first_process():
        yield Dashboard()
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    numbers = {k: v for k, v in settings["trainer"].items() if isinstance(v, int | float)}
    trainer = {**numbers, "precision": settings["trainer"]["precision"]}
    try:
        offline = wandb.setup().settings.mode != "online"
        no_key = not offline and not wandb.login(prompt=False, verify=False)
        if no_key:
            say("W&B has no key, so it logs offline. `wandb login` and `wandb sync` upload it.")
        run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "thoraxnet") if project is True else project,
            dir=folder,
            mode="offline" if no_key else None,
            config={**portable(settings), "trainer": trainer, "synthetic": synthetic},
            tags=["synthetic"] if synthetic else None,
            settings=wandb.Settings(**PRIVATE),
            **names,
        )
    except wandb.Error as error:
        raise InputError(f"W&B did not start: {error}; WANDB_MODE=offline logs locally") from error
    with run:
        run.define_metric("*", step_metric="epoch")
        yield Dashboard(run)
