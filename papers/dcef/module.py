"""The fused loss of equation 2, its two optimizers, and prediction by the π-weighted mixture."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.formats.roles import Local, StartingWeights, Stored
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.networks.backbone import Backbone
from thoraxnet.common.training.classifier import Classifier, mixed
from thoraxnet.common.training.frozen_outputs import FrozenPass
from thoraxnet.common.training.losses import complement_cross_entropy
from thoraxnet.common.training.piecewise import sum_in_pieces
from thoraxnet.data.errors import require
from thoraxnet.papers.dcef.network import Fusion
from thoraxnet.papers.dcef.weights import Lagrangian, on_simplex

PAPERS_FIVE = (
    "resnet50.a1_in1k",
    "densenet121.ra_in1k",
    "vgg16.tv_in1k",
    "inception_v3.tv_in1k",
    "vit_base_patch16_224.augreg2_in21k_ft_in1k",
)
PIXELS_AT_ONCE = 32 * 224**2
STEPS_TO_SETTLE = 300


def load_from_folder(backbone: Backbone, folder: str | None) -> None:
    """Load a backbone's `NAME.safetensors` from a folder, or with no folder download it."""
    file = folder and str(Path(folder, f"{backbone.name}.safetensors"))
    backbone.load_pretrained(file, "--model.weights_dir, as NAME.safetensors")


class DCEFModule(Classifier):
    """Several networks under one cross-entropy, whose weights π are learned with them.

    Args:
        backbones: timm's names. By default, the paper's five.
        pretrained: Start from ImageNet weights, which are downloaded.
        weights_dir: Start from the files `NAME.safetensors` in this folder instead.
        pi_from: The losses that set π. With `equal` it is not learned.
        tau: The higher, the nearer to equal the weights stay.
        minority_weight: The weight in the loss of the class with fewer training cases.
        criterion: `complement` is the complement cross-entropy.
        lr: SGD's first learning rate, which falls by a cosine. By default the paper's 0.1
            from random weights, and 0.01 from pretrained ones.
        momentum: SGD's momentum.
        weight_decay: SGD's weight decay.
        width: The channels that the pyramid pooling adds.
        at_once: How many images pass through a network together. It sets the memory that is
            needed, and not the batch. By default 32 at 224 pixels.
        frozen: Keep the backbones as they are, and train only what follows them.
        outline: If every image has a mask, each network also sees that as an image.
        pooling: The paper's `pyramid` on a backbone's last layer, or the means of four `zones` of
            the image in three of its layers.
    """

    network: Fusion
    reads_masks = True

    def __init__(
        self,
        backbones: Stored[list[str] | str] = list(PAPERS_FIVE),  # noqa: B006
        pretrained: bool = True,
        weights_dir: StartingWeights[str | None] = None,
        pi_from: Literal["training", "validation", "equal"] = "training",
        tau: float = 1.0,
        minority_weight: float = 2.0,
        criterion: Literal["cross_entropy", "complement"] = "cross_entropy",
        lr: float | None = None,
        momentum: float = 0.9,
        weight_decay: float = 5e-4,
        width: int = 256,
        at_once: Local[int | None] = None,
        frozen: bool = False,
        outline: bool = False,
        pooling: Literal["pyramid", "zones"] = "pyramid",
    ) -> None:
        super().__init__()
        self.names = backbones.split(",") if isinstance(backbones, str) else backbones
        require(bool(self.names), "model.backbones", backbones, "one of timm's names or more")
        self.pretrained, self.weights_dir = pretrained or bool(weights_dir), weights_dir
        lr = (0.01 if self.pretrained else 0.1) if lr is None else lr
        for name, value in {"tau": tau, "minority_weight": minority_weight, "lr": lr}.items():
            require(value > 0, f"model.{name}", value, "above 0")
        require(0 <= momentum < 1, "model.momentum", momentum, "at least 0 and below 1")
        require(weight_decay >= 0, "model.weight_decay", weight_decay, "0 or more")
        require(width >= 4, "model.width", width, "4 or more")
        require(at_once is None or at_once >= 4, "model.at_once", at_once, "4 or more")
        self.pi_from, self.tau, self.criterion = pi_from, tau, criterion
        self.minority_weight, self.width, self.at_once = minority_weight, width, at_once
        self.frozen, self.outline, self.pooling = frozen, outline, pooling
        self.lr, self.momentum, self.weight_decay = lr, momentum, weight_decay
        self.class_weights = torch.ones(2)
        self._resumed: dict[str, Any] | None = None

    def build_network(self, channels: dict[str, int]) -> nn.Module:
        size = self.info.inputs.size
        self.at_once = self.at_once or max(4, PIXELS_AT_ONCE // size**2 // len(channels))
        self.outline &= self.info.inputs.masked == "all"
        self.outline &= self.info.inputs.annotation == "outlines"  # a box has no shape to show
        options = {"frozen": self.frozen, "outline": self.outline}
        return Fusion(self.names, size, self.width, zones=self.pooling == "zones", **options)

    def load_pretrained(self) -> None:
        members: Any = self.network.members
        for member in members if self.pretrained else ():
            load_from_folder(member.backbone, self.weights_dir)

    def frozen_passes(self) -> list[FrozenPass]:
        members: Any = self.network.members if self.frozen else ()
        inputs = range(len(self.info.inputs.channels) * (2 if self.outline else 1))
        backbones = [member.backbone for member in members]
        return [FrozenPass(backbone, place) for backbone in backbones for place in inputs]

    def _logits(
        self, k: int, images: Sequence[Tensor], present: Tensor, frozen: Sequence[Tensor]
    ) -> Tensor:
        """Give network k's logits, (cases, 2), as the mean over the modes that a case has."""
        member, modes = self.network.members[k], present.shape[1]
        passes = len(frozen) // len(self.names)
        maps = frozen[k * passes : (k + 1) * passes]
        masks = [*images[modes:], *[None] * modes][:modes]
        each = torch.stack(
            [member(images[m], masks[m], *maps[m::modes]) for m in range(modes)], dim=2
        )
        return (each.float() * present[:, None]).sum(dim=2) / present.sum(dim=1, keepdim=True)

    def logit(self, images: Sequence[Tensor], present: Tensor, *frozen: Tensor) -> Tensor:
        both = torch.stack(
            [self._logits(k, images, present, frozen) for k in range(len(self.names))], dim=2
        )
        each, pi = both[:, 1] - both[:, 0], on_simplex(self.network.pi)
        if len(self.names) == 1:
            return each[:, 0]
        return torch.column_stack([mixed(each, pi), each, mixed(each, torch.ones_like(pi))])

    def loss(self, batch: Batch) -> Tensor:
        """Compute equation 2. It leaves each network's own loss as the gradient of π."""
        images, pi = self.images_of(batch), on_simplex(self.network.pi)
        weights = self.class_weights[batch.target]
        weights, losses = weights / weights.sum(), torch.zeros_like(pi)
        fused = torch.zeros_like(weights)
        count = math.ceil(len(weights) / (self.at_once or 1))
        ends = [len(weights) * part // count for part in range(count + 1)]

        def pieces() -> Iterator[Tensor]:
            for k in range(len(self.names)):
                for some in map(slice, ends, ends[1:]):
                    seen, frozen = ([x[some] for x in whole] for whole in (images, batch.frozen))
                    logits = self._logits(k, seen, batch.present[some], frozen)
                    loss = (weights[some] * self._criterion(logits, batch.target[some])).sum()
                    losses[k] += loss.detach()
                    fused[some] += pi[k] * logits.detach().softmax(dim=1)[:, 1]
                    yield pi[k] * loss

        scaler = self._trainer and getattr(self.trainer.precision_plugin, "scaler", None)
        total = sum_in_pieces(pieces(), self.network.parameters(), scaler)
        self.losses, self.training_logits = losses, fused.logit(eps=1e-6)
        return total

    def _criterion(self, logits: Tensor, target: Tensor) -> Tensor:
        if self.criterion == "complement":
            return complement_cross_entropy(logits, target)
        return F.cross_entropy(logits, target, reduction="none")

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """Lightning steps SGD. The hooks below step π, which must see no loss scale or clipping."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        minority = int(data.inputs.targets[data.parts["train"]].mean() < 0.5)
        self.class_weights = torch.ones(2, device=self.device)
        self.class_weights[minority] = self.minority_weight
        self.lagrangian = Lagrangian(self.network.pi, self.tau)
        if self._resumed and self.trainer.ckpt_path:
            self.lagrangian.load_state_dict(self._resumed)
        optimizer = torch.optim.SGD(
            self.network.parameters(), self.lr, self.momentum, weight_decay=self.weight_decay
        )
        epochs = self.planned_epochs()
        cosine = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda epoch: (1 + math.cos(math.pi * min(1, epoch / epochs))) / 2
        )
        return [optimizer], [cosine]

    def on_train_batch_end(self, *_: Any) -> None:  # type: ignore[override]
        if self.pi_from == "training":
            self._step_pi(self.trainer.strategy.reduce(self.losses, reduce_op="mean"), 1)

    def validated(self, part_losses: np.ndarray) -> None:
        if self.pi_from == "validation" and len(self.names) > 1:
            self._step_pi(torch.tensor(part_losses[: len(self.names)]), STEPS_TO_SETTLE)

    def _step_pi(self, losses: Tensor, steps: int) -> None:
        self.network.pi.grad = losses.to(self.network.pi)
        for _ in range(steps):
            self.lagrangian.step()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if hasattr(self, "lagrangian"):
            checkpoint["pi_optimizer"] = self.lagrangian.state_dict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._resumed = checkpoint.get("pi_optimizer")

    def _titles(self) -> list[str]:
        short = [name.partition(".")[0] for name in self.names]
        return [
            f"{name} {k + 1}" if short.count(name) > 1 else name for k, name in enumerate(short)
        ]

    def parts(self) -> dict[str, str]:
        alone = {re.sub(r"\W", "_", title.lower()): title for title in self._titles()}
        return alone | {"equal": "The same networks, weighted equally"} if len(alone) > 1 else {}

    def outline_heads(self) -> list[nn.Module]:
        members = self.network.members if self.outline else ()
        return [member.get_submodule("head") for member in members]

    def part_weights(self) -> dict[str, float]:
        return dict(zip(self.parts(), on_simplex(self.network.pi).tolist(), strict=False))

    def tracked(self) -> dict[str, Tensor]:
        shares = zip(self._titles(), on_simplex(self.network.pi), strict=True)
        return {f"pi/{title}": share for title, share in shares}

    def describe(self) -> str:
        start = self.describe_start()
        if self.frozen:
            start += " and frozen"
        if self.outline:
            start += ", which saw each image and its mask"
        pooling = "pyramid pooling and softmax weighting within any mask"
        if self.pooling == "zones":
            pooling = (
                "the mean features of the image's centre, top, bottom and sides, at a half, three "
                "quarters and all of its depth"
            )
        rate = self.describe_rate(self.lr, f"fell by a cosine from {self.lr:g}")
        pi = f"learned from their {self.pi_from} losses, with τ = {self.tau:g}"
        return (
            f"The networks were {', '.join(self.names)}, {start}, each with {pooling}. "
            "Their cross-entropies, in which the smaller class "
            f"weighed {self.minority_weight:g}, were summed, and their probabilities averaged, "
            f"with weights that were {'equal' if self.pi_from == 'equal' else pi}. SGD had a "
            f"momentum of {self.momentum:g}, a weight decay of "
            f"{self.weight_decay:g}, and {rate}."
        )
