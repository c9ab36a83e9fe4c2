"""Each paper's LightningModule."""

from typing import Any

import lightning as L
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import lr_scheduler
from torchmetrics.classification import BinaryAUROC

from benchmarks.stock.data import Case, Settings
from thoraxnet.papers.dcef.network import Fusion
from thoraxnet.papers.dcef.weights import Lagrangian, on_simplex
from thoraxnet.papers.dual_loss.network import MultiscaleNet
from thoraxnet.papers.dual_loss.pairs import contrastive_loss, draw_pairs
from thoraxnet.papers.e2e_cnn.network import EndToEndNet
from thoraxnet.papers.ebusnet.module import EBUSNET, ENET, decay_done
from thoraxnet.papers.ebusnet.network import EBUSNet, ENet

bce = F.binary_cross_entropy_with_logits


class Stock(L.LightningModule):
    """`forward` is what the tuned script compiles. `loss` and `logit` read its output."""

    def __init__(self, model: Settings, data: Settings, cases: list[Case], tuned: bool) -> None:
        super().__init__()
        self.settings, self.data, self.auc = model, data, BinaryAUROC()
        self.build(cases)
        self.layout = torch.channels_last if tuned else torch.contiguous_format
        self.to(memory_format=self.layout)
        # Validation and each epoch's last, smaller batch would cost more to compile than they gain.
        self.compiled = (
            torch.compile(self.forward, mode="reduce-overhead") if tuned else self.forward
        )

    def on_after_batch_transfer(self, batch: Any, _: int) -> Any:
        return [own.contiguous(memory_format=self.layout) for own in batch[0]], batch[1]

    def training_step(self, batch: Any) -> Tensor:
        images, labels = batch
        run = self.compiled if len(labels) == self.data["batch_size"] else self.forward
        loss = self.loss(run(images), labels)
        self.log("train/loss", loss, on_step=False, on_epoch=True, batch_size=len(labels))
        return loss

    def validation_step(self, batch: Any) -> None:
        images, labels = batch
        logits = self.logit(self(images)).float()
        self.auc.update(logits.sigmoid(), labels)
        self.log("val/auc", self.auc)
        self.log("val/loss", bce(logits, labels.float()), batch_size=len(labels))

    def test_step(self, batch: Any) -> None:
        images, labels = batch
        self.auc.update(self.logit(self(images)).float().sigmoid(), labels)
        self.log("test/auc", self.auc)


class Ebusnet(Stock):
    def build(self, cases: list[Case]) -> None:
        modes = sorted(cases[0][0])
        channels = [1 if mode == "gray" else 3 for mode in modes]
        widths = [32 if mode == "elastography" else 16 for mode in modes]
        self.network = ENet(channels[0]) if len(modes) == 1 else EBUSNet(channels, widths)
        self.scheme = ENET if len(modes) == 1 else EBUSNET
        self.register_buffer("weights", torch.tensor(self.settings["class_weights"]))

    def forward(self, images: list[Tensor]) -> Tensor:
        present = torch.ones(len(images[0]), len(images), dtype=torch.bool, device=self.device)
        return self.network(images, present)

    def loss(self, heads: Tensor, labels: Tensor) -> Tensor:
        return sum(F.cross_entropy(head, labels, self.weights) for head in heads)

    def logit(self, heads: Tensor) -> Tensor:
        return heads[-1, :, 1] - heads[-1, :, 0]

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.Adam(self.parameters(), self.scheme.lr, weight_decay=5e-4)
        fall, epochs = 4e-5 / self.scheme.lr, self.trainer.max_epochs
        return [optimizer], [
            lr_scheduler.LambdaLR(optimizer, lambda n: fall ** decay_done(n, epochs, self.scheme))
        ]


class EndToEnd(Stock):
    def build(self, cases: list[Case]) -> None:
        self.network = EndToEndNet(self.data["image_size"], self.settings["dropout"])

    def forward(self, images: list[Tensor]) -> Tensor:
        return self.network(images[0])

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return bce(logits, labels.float())

    def logit(self, logits: Tensor) -> Tensor:
        return logits

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), self.settings["lr"])


class DualLoss(Stock):
    def build(self, cases: list[Case]) -> None:
        self.network = MultiscaleNet(*(self.settings[n] for n in ("backbone", "fusion", "width")))
        if self.settings["pretrained"]:
            self.network.backbone.load_pretrained(None)

    def forward(self, images: list[Tensor]) -> Tensor:
        return self.network(images[0])

    def loss(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        cases = torch.arange(len(labels), device=self.device)
        pairs = draw_pairs(labels, cases, self.settings["pairs"])
        apart = contrastive_loss(embeddings.float(), pairs, self.settings["margin"])
        return apart + bce(self.logit(embeddings), labels.float())

    def logit(self, embeddings: Tensor) -> Tensor:
        return self.network.head(embeddings)[:, 0]

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.Adam(self.parameters(), self.settings["lr"])
        plateau = lr_scheduler.ReduceLROnPlateau(optimizer, "min", 0.5, self.settings["patience"])
        return [optimizer], [{"scheduler": plateau, "monitor": "val/loss", "strict": False}]


class Dcef(Stock):
    def build(self, cases: list[Case]) -> None:
        own = self.settings
        self.network = Fusion(own["backbones"], self.data["image_size"], own["width"])
        for member in self.network.members if own["pretrained"] else ():
            member.backbone.load_pretrained(None)
        self.register_buffer("weights", torch.ones(2))
        self.weights[int(sum(label for _, label in cases) < len(cases) / 2)] = own[
            "minority_weight"
        ]

    def forward(self, images: list[Tensor]) -> Tensor:
        return torch.stack([member(*images) for member in self.network.members])

    def loss(self, members: Tensor, labels: Tensor) -> Tensor:
        losses = torch.stack([F.cross_entropy(own, labels, self.weights) for own in members])
        self.network.pi.grad = losses.detach()
        return (on_simplex(self.network.pi) * losses).sum()

    def on_train_batch_end(self, *_: Any) -> None:
        self.lagrangian.step()

    def logit(self, members: Tensor) -> Tensor:
        each = members.float().softmax(dim=-1)[..., 1]
        return (on_simplex(self.network.pi)[:, None] * each).sum(dim=0).logit(1e-7)

    def configure_optimizers(self) -> Any:
        self.lagrangian = Lagrangian(self.network.pi)
        optimizer = torch.optim.SGD(self.parameters(), 0.01, 0.9, weight_decay=5e-4)
        return [optimizer], [lr_scheduler.CosineAnnealingLR(optimizer, self.trainer.max_epochs)]


MODULES = {"ebusnet": Ebusnet, "e2e_cnn": EndToEnd, "dual_loss": DualLoss, "dcef": Dcef}
