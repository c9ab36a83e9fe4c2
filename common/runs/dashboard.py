"""Weights & Biases. It is imported only on request, and is sent no identifier and no path."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, WandbLogger

from thoraxnet.common.runs.console import is_first_process, say
from thoraxnet.common.runs.stored import portable
from thoraxnet.common.stats.figures import Figure
from thoraxnet.common.stats.roc import roc
from thoraxnet.common.training.card import Card
from thoraxnet.common.training.scoring import Scores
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
        self.loggers: list[Logger] = [WandbLogger(experiment=run)] if run else []

    def show(self, part: str, scores: Scores, card: Card, figures: Mapping[str, Figure]) -> None:
        """The figures, the ROC curve and the confusion matrix of the validation or test cases."""
        if not self.run:
            return
        import wandb

        logged: dict[str, Any] = {f"{part}/{name}": f["value"] for name, f in figures.items()}
        logged[f"{part}/confusion"] = wandb.plot.confusion_matrix(
            y_true=scores.labels.tolist(),
            preds=(scores.probabilities >= card.threshold).astype(int).tolist(),
            class_names=card.classes,
            title="Confusion matrix",
        )
        if curve := roc(scores.labels, scores.probabilities):
            axes = ["1 - specificity", "sensitivity"]
            points = zip(curve.false_positive_rate, curve.sensitivity, strict=True)
            table = wandb.Table(columns=list(axes), data=[list(point) for point in points])
            logged[f"{part}/roc"] = wandb.plot.line(table, axes[0], axes[1], title="ROC curve")
        self.run.log({name: value for name, value in logged.items() if value is not None})


@contextmanager
def dashboard(settings: dict[str, Any], folder: Path, synthetic: bool) -> Iterator[Dashboard]:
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
        )
    except wandb.Error as error:
        raise InputError(f"W&B did not start: {error}; WANDB_MODE=offline logs locally") from error
    with run:
        run.define_metric("*", step_metric="epoch")
        yield Dashboard(run)
