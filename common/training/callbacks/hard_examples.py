"""Tell the sampler which training cases the network gets wrong."""

from functools import partial
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.loading.batch import Batch


class HardExampleMining(Callback):
    """Moves a case's hardness halfway to its loss in each epoch, if the data module draws by it.

    The losses come from the training steps, as the head gives its logits, so they cost nothing.
    """

    hardness: Tensor | None = None
    """The sampler reads the same memory."""

    def setup(self, trainer: Trainer, module: Any, stage: str) -> None:
        data = trainer.datamodule  # type: ignore[attr-defined]
        balance = getattr(getattr(data, "settings", None), "balance", None)
        self.hardness = data.hardness if stage == "fit" and balance and balance.hard else None

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if self.hardness is not None:
            self.sums = torch.zeros(2, len(self.hardness), device=module.device)
            self.hook = module.head().register_forward_hook(partial(_note_output, module))

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Batch, index: int
    ) -> None:
        if self.hardness is None:
            return
        output = module.head_output.float()
        logits = F.pad(output, (1, 0))[:, -2:].diff()[:, 0]  # from one column or two
        losses = F.binary_cross_entropy_with_logits(logits, batch.target.float(), reduction="none")
        self.sums.index_add_(1, batch.index, torch.stack([losses, torch.ones_like(losses)]))

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if self.hardness is None:
            return
        total, count = trainer.strategy.reduce(self.sums, reduce_op="sum").cpu()
        mean = total / count  # not finite where a case did not come, or fp16 overflowed
        self.hardness.copy_(torch.where(mean.isfinite(), (self.hardness + mean) / 2, self.hardness))
        self.sums.zero_()

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if self.hardness is not None:
            self.hook.remove()

    def state_dict(self) -> dict[str, Any]:
        return {} if self.hardness is None else {"hardness": self.hardness}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.hardness is not None:
            self.hardness.copy_(state["hardness"])


def _note_output(module: Any, head: nn.Module, inputs: object, output: Tensor) -> None:
    """Leave the head's output on the module, where a CUDA graph's replay also leaves it."""
    module.head_output = output.detach()
