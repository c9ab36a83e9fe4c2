"""The base of every paper's LightningModule."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.card import Card
from thoraxnet.common.training.checkpoints import write_card


class Classifier(LightningModule, ABC):
    """A paper supplies `build_network`, `loss`, `logit` and `configure_optimizers`."""

    card: Card
    network: nn.Module

    @abstractmethod
    def build_network(self, channels: dict[str, int]) -> nn.Module:
        """A network for these modes, called with their images and `Batch.present`."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The training loss. It must not read a tensor's value, which would wait for a GPU."""

    @abstractmethod
    def logit(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        """Each case's log-odds of being positive. With `parts`, theirs follow in more columns."""

    def parts(self) -> dict[str, str]:
        """Parts of the model whose scores are kept too: a column's name, and a title, for each."""
        return {}

    def importances(self) -> list[dict[str, str | float]]:
        """Rows for `importances.csv`: a `feature`, and each measure of it."""
        return []

    def default_epochs(self) -> int:
        """How long to train when `--trainer.max_epochs` is not set."""
        return 100

    def tracked(self) -> dict[str, Tensor]:
        """Learned numbers to log after each epoch."""
        return {}

    def describe(self) -> str:
        """The network, its loss and its optimizer, in sentences for the report's methods."""
        return f"The model was {type(self).__name__}."

    def head(self) -> nn.Module | None:
        """The layer whose input is the learned features, for the report on their AUCs."""
        return None

    def load_pretrained(self) -> None:
        """Set the starting weights of a new training. A checkpoint has no need of them."""

    def build(self, card: Card) -> None:
        """The modes come from the cohort, so the network is made after it has been read."""
        self.card = card
        self.network = self.build_network(card.channels)

    def forward(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        # Always float32: half precision ties scores, and differs from one device to the next.
        with torch.autocast(self.device.type, enabled=False):
            return self.logit(images, present)

    def training_step(self, batch: Batch) -> Tensor:
        return self.loss(batch)

    def predict_step(self, batch: Batch) -> Tensor:
        return self(list(batch.images.values()), batch.present)

    def validation_step(self, batch: Batch) -> Tensor:
        return self.predict_step(batch)

    def test_step(self, batch: Batch) -> Tensor:
        return self.predict_step(batch)

    def on_save_checkpoint(self, checkpoint: dict[str, object]) -> None:
        write_card(checkpoint, self.card)
