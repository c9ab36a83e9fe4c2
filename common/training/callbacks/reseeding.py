"""Make each epoch's randomness depend on its number, so that resuming changes nothing."""

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer


def derived_seed(*key: int) -> int:
    return int(np.random.SeedSequence(key).generate_state(1)[0])


class Reseeding(Callback):
    """Seeds torch for each epoch and process, which so gets its own augmentation and dropout."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        torch.manual_seed(derived_seed(self.seed, trainer.current_epoch, trainer.global_rank))
