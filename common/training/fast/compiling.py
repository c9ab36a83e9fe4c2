"""Compile the training loss, and keep the compiled code for the other folds and later runs."""

import os
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import GradientAccumulationScheduler
from torch import Tensor

from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.fast.cuda_graphs import CudaGraphs


class Compiling(Callback):
    """Compiles the loss for full batches, which all folds share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # By default it lies among the temporary files, which a restart or a new node lacks.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self.folder)
        plain, full = module.loss, trainer.datamodule.batch_size  # type: ignore[attr-defined]
        compiled = torch.compile(plain, dynamic=False, mode=compile_mode(trainer, module.device))
        even = trainer.datamodule.settings.even_batches  # type: ignore[attr-defined]

        def loss(batch: Batch) -> Tensor:
            return (compiled if even or len(batch.target) == full else plain)(batch)

        module.loss = loss

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        del module.loss
        torch.compiler.reset()


def compile_mode(trainer: Trainer, device: torch.device) -> str:
    """Choose CUDA graphs on an NVIDIA GPU, unless gradients are summed over several batches.

    A graph writes each batch's gradients into the same memory, over those of the batch before.
    Nor can it lie inside the graph that the `CudaGraphs` callback records.
    """
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    scheduled = any(isinstance(callback, GradientAccumulationScheduler) for callback in callbacks)
    accumulates = scheduled or trainer.accumulate_grad_batches > 1
    recorded = any(isinstance(callback, CudaGraphs) for callback in callbacks)
    suits = device.type == "cuda" and not (accumulates or recorded)
    return "reduce-overhead" if suits else "default"
