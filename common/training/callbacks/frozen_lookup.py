"""Give each batch of a training what the frozen backbones make of it, without running them."""

from dataclasses import replace
from typing import Any

from lightning.pytorch import Callback, Trainer

from thoraxnet.common.formats.augmentation import Augment
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.loading.datamodule import CohortData
from thoraxnet.common.training.frozen_outputs import FrozenOutputs
from thoraxnet.common.training.test_time_augmentation import FLIPS, VIEWS, View


class FrozenLookup(Callback):
    """Fills `Batch.frozen` for validation, and for training if that only flips its frames."""

    def __init__(self) -> None:
        self.outputs: FrozenOutputs | None = None
        self.views: list[View] = []

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]
        # A subclass with a hook of its own may change the frames in any way.
        if type(data).on_after_batch_transfer is CohortData.on_after_batch_transfer:
            self.views = training_views(data)
            self.outputs = FrozenOutputs.of(
                module.frozen_passes(), data.inputs, self.views or VIEWS["one"], data.settings.cache
            )

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Batch, *_: Any) -> None:  # type: ignore[override]
        if self.outputs and self.views:
            batch.frozen = self.outputs.as_flipped(batch, self.views)

    def on_validation_batch_start(  # type: ignore[override]
        self, trainer: Trainer, module: Any, batch: Batch, *_: Any
    ) -> None:
        if self.outputs:
            batch.frozen = self.outputs.in_views(batch, "one")

    def on_fit_end(self, *_: Any) -> None:  # type: ignore[override]
        self.outputs = None

    on_exception = on_fit_end  # type: ignore[assignment]


def training_views(data: CohortData) -> list[View]:
    """List the views that training shows a frame in, or none if it changes frames in other ways."""
    augment = data.settings.augment
    others = replace(augment, horizontal_flip=False, vertical_flip=False, mirror_edges=False)
    if others != Augment() or data.pipeline or data.settings.balance.smote:
        return []
    flipped = {-1: augment.horizontal_flip, -2: augment.vertical_flip}
    return [(axes, False) for axes in FLIPS if all(flipped[axis] for axis in axes)]
