"""The base of a LightningModule that gives each case a score."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.formats.model_info import Card
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.model import Model
from thoraxnet.common.training.test_time_augmentation import VIEWS, in_views, mean_score
from thoraxnet.data.errors import InputError


class Classifier(Model):
    """A paper supplies `build_network`, `loss`, `logit` and `configure_optimizers`."""

    task = "classify"
    reads_masks = False
    """Whether each mode's mask follows the images, when `--data.masks` is true."""
    taken: Tensor

    @abstractmethod
    def logit(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        """Each case's log-odds of being positive. With `parts`, theirs follow in more columns."""

    def importances(self) -> list[dict[str, str | float]]:
        """Rows for `importances.csv`: a `feature`, and each measure of it."""
        return []

    def head(self) -> nn.Module | None:
        """The layer whose input is the learned features, for the report on their AUCs."""
        return None

    def map_layers(self, mode: int) -> list[nn.Module]:
        """The layers whose output the class activation map of a mode is drawn from.

        By default, the last convolution that gives more than one pixel.
        """
        return []

    def part_weights(self) -> dict[str, float]:
        """For a mixture: the weight of each of its `parts` that is mixed."""
        return {}

    def validated(self, part_losses: np.ndarray) -> None:
        """Called in training with each part's cross-entropy on the validation cases."""

    def build(self, card: Card) -> None:
        self.snapshots: Any = nn.ModuleList()
        super().build(card)
        self.extra: nn.Linear | None = None
        if names := card.extra_targets:
            head = self.head()
            if not isinstance(head, nn.Linear):
                raise InputError(
                    "this model has no linear head, so it takes no --data.extra_targets"
                )
            self.extra = nn.Linear(head.in_features, len(names))
        if earlier := card.settings.get("snapshots", 1) - 1:
            self.snapshots.extend(
                [copy.deepcopy(self).requires_grad_(False) for _ in range(earlier)]
            )
            self.register_buffer("taken", torch.zeros(earlier))

    def take_snapshot(self, place: int) -> None:
        self.snapshots[place].network.load_state_dict(self.network.state_dict())
        self.taken[place] = 1

    def forward(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        views = self.views
        images = [in_views(own, views) for own in images]
        present = present.repeat(len(VIEWS[views]), 1)
        # Always float32: half precision ties scores, and differs from one device to the next.
        with torch.autocast(self.device.type, enabled=False):
            models = (self, *self.snapshots)
            each = [mean_score(model.logit(images, present), views) for model in models]
            if not self.snapshots:
                return each[0]
            return mixed(torch.stack(each, dim=-1), F.pad(self.taken, (1, 0), value=1))

    def images_of(self, batch: Batch) -> list[Tensor]:
        return [*batch.images.values(), *(batch.masks.values() if self.reads_masks else ())]

    def training_step(self, batch: Batch) -> Any:
        """Extra targets are read off what the head reads, and add their mean squared error."""
        if self.extra is None or batch.extra is None or (head := self.head()) is None:
            return self.loss(batch)
        read: list[Tensor] = []
        with head.register_forward_pre_hook(lambda _, given: read.append(given[0])):
            loss = self.loss(batch)
        errors = (self.extra(read[0]).float() - batch.extra.nan_to_num()) * batch.extra.isfinite()
        return loss + errors.square().mean()

    def predict_step(self, batch: Batch) -> Tensor:
        return self(self.images_of(batch), batch.present)

    def validation_step(self, batch: Batch) -> Tensor:
        return self.predict_step(batch)

    def test_step(self, batch: Batch) -> Tensor:
        return self.predict_step(batch)


def mixed(logits: Tensor, weights: Tensor) -> Tensor:
    """The logit of the weighted mean of the probabilities along the last axis."""
    positive, negative = (
        (weights.log() - F.softplus(-sign * logits)).logsumexp(dim=-1) for sign in (1, -1)
    )
    return positive - negative
