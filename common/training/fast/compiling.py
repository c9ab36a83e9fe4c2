"""Compile the training loss, and keep the compiled code for the other folds and later runs."""

import os
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from thoraxnet.common.loading.batch import Batch


class Compiling(Callback):
    """Compiles the loss for full batches, which all folds share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # By default it lies among the temporary files, which a restart or a new node lacks.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self.folder)
        plain, full = module.loss, trainer.datamodule.batch_size  # type: ignore[attr-defined]
        compiled = torch.compile(plain, dynamic=False)
        even = trainer.datamodule.settings.even_batches  # type: ignore[attr-defined]

        def loss(batch: Batch) -> Tensor:
            return (compiled if even or len(batch.target) == full else plain)(batch)

        module.loss = loss

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        del module.loss
        torch.compiler.reset()
