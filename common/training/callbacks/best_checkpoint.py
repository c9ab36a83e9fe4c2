"""Keep `last.ckpt`, to resume from, and `best.ckpt`, the epoch that did best on validation."""

from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from thoraxnet.common.formats.run_folder import BEST, LAST


class BestCheckpoint(Checkpoint):
    """Saves the epoch with the module's highest `merit`, or with `keeps_last` the latest.

    Lightning's ModelCheckpoint breaks no ties, and stores the run's paths in each checkpoint.
    """

    def __init__(self, folder: Path, *, keeps_last: bool = False) -> None:
        self.folder, self.keeps_last = folder, keeps_last
        self.merit: tuple[float, ...] | None = None
        self.epoch = 0

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        merit = module.merit
        if self.merit is None or merit > self.merit or self.keeps_last:
            self.merit, self.epoch = merit, trainer.current_epoch
            trainer.save_checkpoint(self.folder / BEST, weights_only=True)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.merit is None:  # no validation yet
            self.epoch = trainer.current_epoch
            trainer.save_checkpoint(self.folder / BEST, weights_only=True)
        trainer.save_checkpoint(self.folder / LAST, weights_only=False)

    def state_dict(self) -> dict[str, Any]:
        return {"merit": self.merit, "epoch": self.epoch}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.merit, self.epoch = state["merit"], state["epoch"]
