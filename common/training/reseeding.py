"""Make each epoch's randomness depend on its number, so that resuming changes nothing."""

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer


class Reseeding(Callback):
    """It also gives each process its own augmentation and dropout."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        key = [self.seed, trainer.current_epoch, trainer.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
