"""The part of the fast path that touches the model. A paper's module does not know of it."""

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from thoraxnet.common.training import fast as on_cpu
from thoraxnet.data.allocation import keep_freed_memory


def best_precision(accelerator: object) -> str:
    """bf16 where the hardware computes in it. Emulated, it is slower than float32."""
    if accelerator != "cpu" and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif accelerator != "cpu" and torch.backends.mps.is_available():
        native = False
    else:
        features = torch.cpu.get_capabilities()
        native = features.get("avx512_bf16", False) or features.get("amx_bf16", False)
    return "bf16-mixed" if native else "32-true"


class FastPath(Callback):
    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        module.to(memory_format=torch.channels_last)
        if trainer.strategy.root_device.type == "cpu":
            keep_freed_memory()

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.strategy.root_device.type == "cpu":
            on_cpu.quicken(module)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        """A new optimizer has no state yet, so it can still be switched to fused kernels."""
        for optimizer in trainer.optimizers:
            for group in optimizer.param_groups:
                if group.get("fused", False) is None and not (
                    group.get("foreach") or optimizer.state
                ):
                    group["fused"] = True
