"""The settings that any paper's network can train with, checked and made into callbacks."""

from typing import Any

from lightning.pytorch import Callback

from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.training.callbacks.cosine_schedule import CosineCycles
from thoraxnet.common.training.callbacks.hard_examples import HardExampleMining
from thoraxnet.common.training.callbacks.moving_average import MovingAverage
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.common.training.fast.compiling import Compiling
from thoraxnet.common.training.model import Model
from thoraxnet.data.errors import require

FOR_NETWORKS = {"ema": 0, "snapshots": 1, "cosine": False, "views": "one", "compile": False}


def epochs_of(model: Model, settings: dict[str, Any]) -> int:
    asked = settings["trainer"]["max_epochs"]
    epochs = model.default_epochs() if asked is None else asked
    require(epochs > 0 or epochs == -1, "trainer.max_epochs", epochs, "1 or more, or -1")
    return epochs


def techniques(model: Model, data: CaseData, settings: dict[str, Any]) -> list[Callback]:
    epochs = epochs_of(model, settings)
    for name, off in FOR_NETWORKS.items():
        suits = model.in_epochs or settings[name] == off
        require(suits, name, settings[name], "left out: it is for a network")
    decay, cycles, cosine = settings["ema"], settings["snapshots"], settings["cosine"]
    require(0 <= decay < 1, "ema", decay, "at least 0 and below 1")
    suits = model.task == "classify" and not decay and 1 < cycles <= epochs
    allowed = "1, or for a classifying network without --ema up to its epochs"
    require(cycles == 1 or suits, "snapshots", cycles, allowed)
    require(not cosine or epochs > 0, "trainer.max_epochs", epochs, "1 or more, with --cosine")
    soft, hard = data.soft_labels, data.balance.hard
    extra = data.extra_targets
    require(not extra or model.task == "classify", "data.extra_targets", extra, "for a classifier")
    head = model.head() if isinstance(model, Classifier) else None
    require(not hard or head is not None, "data.balance.hard", hard, "0 for this model")
    require(not soft or model.takes_soft_labels, "data.soft_labels", soft, "false for this model")

    callbacks: list[Callback] = [MovingAverage(decay)] if decay else []
    if cosine or cycles > 1:
        every = settings["trainer"]["check_val_every_n_epoch"] or 1
        allowed = "a multiple of check_val_every_n_epoch, so that the last epoch is kept"
        require(epochs % every == 0, "trainer.max_epochs", epochs, allowed)
        callbacks.append(CosineCycles(cycles, epochs, warms_up=cosine))
    if hard and head is not None:
        callbacks.append(HardExampleMining(head, data.hardness))
    if settings["compile"]:
        callbacks.append(Compiling(data.cache / "compiled"))
    return callbacks
