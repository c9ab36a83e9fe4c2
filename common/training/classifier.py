"""The base of a LightningModule that gives each case a score."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.networks.frozen import frozen_backbones
from thoraxnet.common.tasks import CLASSIFICATION
from thoraxnet.common.training.callbacks.frozen_lookup import FrozenLookup
from thoraxnet.common.training.callbacks.hard_examples import HardExampleMining
from thoraxnet.common.training.callbacks.metrics import ClassificationMetrics
from thoraxnet.common.training.frozen_outputs import FrozenPass, compute_passes
from thoraxnet.common.training.model import Model, mines_hard_examples
from thoraxnet.common.training.test_time_augmentation import VIEWS, in_views, mean_score
from thoraxnet.data.errors import InputError, require


class Classifier(Model):
    """Scores each case.

    A paper supplies `build_network`, `loss`, `logit` and `configure_optimizers`.
    """

    task = CLASSIFICATION
    reads_masks = False
    """Whether each mode's mask follows the images, when `--data.masks` is true."""
    training_logits: Tensor | None = None
    """`loss` may leave its batch's detached log-odds here, for the curve of training accuracy."""
    taken: Tensor

    @abstractmethod
    def logit(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        """Give each case's log-odds of being positive, then a column for each of the `parts`."""

    def frozen_passes(self) -> list[FrozenPass]:
        """Name each frozen backbone with each input that it reads, to have it run only once.

        Their outputs then come as further arguments of `logit`, and as `Batch.frozen`, in this
        order. Where they do not come, the model runs its backbones itself.
        """
        return []

    def head(self) -> nn.Module | None:
        """Name the layer whose input is the learned features, for the report on their AUCs."""
        return None

    def map_layers(self, mode: int) -> list[nn.Module]:
        """Name the layers whose output the class activation map of a mode is drawn from.

        By default, the last convolution that gives more than one pixel. A model that `reads_masks`
        has no need of them, since its maps are made by hiding parts of the image.
        """
        return []

    def outline_heads(self) -> list[nn.Module]:
        """Name the layers that read standardised features: the image's, then as many of the mask's.

        `--explain` then says how much of each score comes from either.
        """
        return []

    def part_weights(self) -> dict[str, float]:
        """Give the weight of each of a mixture's `parts`."""
        return {}

    def validated(self, part_losses: np.ndarray) -> None:
        """Learn from each part's cross-entropy on the validation cases, after each epoch."""

    def build(self, info: ModelInfo) -> None:
        self.snapshots: Any = nn.ModuleList()  # loaded first, so `network` sets what they share
        super().build(info)
        suits = not mines_hard_examples(info.config) or self.head() is not None
        require(suits, "data.balance.hard", "above 0", "0 for this model")
        self.extra: nn.Linear | None = None
        if names := info.config.data.extra_target_names:
            head = self.head()
            if not isinstance(head, nn.Linear):
                raise InputError(
                    "this model has no linear head, so it takes no --data.extra_targets"
                )
            self.extra = nn.Linear(head.in_features, len(names))
        if earlier := info.config.snapshots - 1:
            shared = {id(backbone): backbone for backbone in frozen_backbones(self).values()}
            self.snapshots.extend(
                [copy.deepcopy(self, {**shared}).requires_grad_(False) for _ in range(earlier)]
            )
            self.register_buffer("taken", torch.zeros(earlier))

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and self.snapshots and self.info.config.snapshots == 1:
            self.snapshots = nn.ModuleList()  # fine-tuning would leave them behind
            del self.taken

    def callbacks(self) -> list[Callback]:
        return [*super().callbacks(), FrozenLookup(), HardExampleMining(), ClassificationMetrics()]

    def take_snapshot(self, place: int) -> None:
        self.snapshots[place].network.load_state_dict(self.network.state_dict())
        self.taken[place] = 1

    def frozen_outputs(self, images: Sequence[Tensor]) -> list[Tensor]:
        """Run the frozen passes on these images, in every view that `forward` scores."""
        if not (passes := self.frozen_passes()):
            return []
        with torch.autocast(self.device.type, enabled=False):
            return compute_passes(passes, [in_views(image, self.views) for image in images])

    def forward(self, images: Sequence[Tensor], present: Tensor, *frozen: Tensor) -> Tensor:
        """Give the logits, as the mean over the views. `frozen` saves running `frozen_outputs`."""
        views, frozen = self.views, frozen or tuple(self.frozen_outputs(images))
        images = [in_views(image, views) for image in images]
        present = present.repeat(len(VIEWS[views]), 1)
        # Always float32: half precision ties scores, and differs from one device to the next.
        with torch.autocast(self.device.type, enabled=False):
            models = (self, *self.snapshots)
            each = [mean_score(model.logit(images, present, *frozen), views) for model in models]
            if not self.snapshots:
                return each[0]
            return mixed(torch.stack(each, dim=-1), F.pad(self.taken, (1, 0), value=1))

    def images_of(self, batch: Batch) -> list[Tensor]:
        return [*batch.images.values(), *(batch.masks.values() if self.reads_masks else ())]

    def training_step(self, batch: Batch) -> Any:
        """Add to the loss the squared error of any extra targets, read off the head's input."""
        if self.extra is None or batch.extra is None or (head := self.head()) is None:
            return self.loss(batch)
        read: list[Tensor] = []
        with head.register_forward_pre_hook(lambda _, given: read.append(given[0])):
            loss = self.loss(batch)
        errors = (self.extra(read[0]).float() - batch.extra.nan_to_num()) * batch.extra.isfinite()
        return loss + errors.square().mean()

    def predict_step(self, batch: Batch) -> Tensor:
        """Give the logits of a batch, before calibration."""
        return self(self.images_of(batch), batch.present, *batch.frozen)

    def validation_step(self, batch: Batch) -> Tensor:
        return self.predict_step(batch)

    def test_step(self, batch: Batch) -> Tensor:
        return self.predict_step(batch)


def mixed(logits: Tensor, weights: Tensor) -> Tensor:
    """Give the logit of the weighted mean of the probabilities along the last axis."""
    positive, negative = (
        (weights.log() - F.softplus(-sign * logits)).logsumexp(dim=-1) for sign in (1, -1)
    )
    return positive - negative
