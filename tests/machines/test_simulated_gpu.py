"""Every shipped config trains and scores by a GPU's rules. A new paper needs no edit here."""

import numpy as np
import pytest
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities import move_data_to_device
from torch import nn
from torch.nn import functional as F

from tests.simulated_gpu import GPU, DeviceFault, device_rules, take_a_step
from thoraxnet.common.formats.config_files import dotted_settings, shipped_configs
from thoraxnet.common.inference.checkpoint_predictor import CPU, CheckpointPredictor, model_class
from thoraxnet.common.loading.batch import FrameStore
from thoraxnet.common.loading.sampling import evaluation_batches
from thoraxnet.common.networks.backbone import Backbone, MapBackbone
from thoraxnet.common.runs.isolation import isolated
from thoraxnet.common.runs.trainer import techniques
from thoraxnet.common.runs.training import Experiment
from thoraxnet.common.runs.training_settings import training_config
from thoraxnet.common.training import frozen_outputs
from thoraxnet.common.training.model import info_for


def every_config():
    """Find each paper's whole configs, and its partial ones on top of the config they change."""
    for config in shipped_configs().values():
        files = sorted(config.parent.glob("*.yaml"))
        whole = [file for file in files if "model.class_path" in dotted_settings([file])]
        for file in files:
            base = next((other for other in whole if file.stem.endswith(other.stem)), config)
            stack = [file] if file in whole else [base, file]
            yield pytest.param(stack, id=f"{file.parent.name}/{file.name}")


@pytest.fixture(autouse=True)
def _backbones_without_weights(monkeypatch):
    """Drawing the random weights of large networks would take most of the time."""
    create = Backbone._create

    def empty(self, **options):
        with GPU:
            network = create(self, **options)
        return network.to_empty(device=CPU)

    monkeypatch.setattr(Backbone, "_create", empty)


@pytest.fixture(autouse=True)
def _frozen_outputs_without_values(monkeypatch):
    """They are read back into the cache before the first step, which this device cannot do."""

    def blank(passes, inputs, views, root):
        shapes = [
            frozen_outputs._run(one, inputs, ((), False), slice(None)).shape for one in passes
        ]
        return [{view: np.empty(shape, np.float32) for view in views} for shape in shapes]

    monkeypatch.setattr(frozen_outputs, "_run", device_rules()(frozen_outputs._run))
    monkeypatch.setattr(frozen_outputs, "_through_the_cache", blank)


@pytest.mark.parametrize("configs", [*every_config()])
def test_a_paper_trains_and_scores(configs, phantoms, ct_phantoms):
    asked = dotted_settings(configs)
    paper = model_class(asked["model.class_path"])
    if not paper.in_epochs:  # an estimator needs float64, and stays on the CPU
        assert CheckpointPredictor([paper()], GPU).device == CPU
        return
    cohort = ct_phantoms if asked.get("data.phantoms") else phantoms
    options = {"cohort": str(cohort), "batch_size": 4, "image_size": 112}
    if asked.get("data.masks") and not asked.get("data.phantoms"):
        options["modes"] = "gray"
    with isolated():
        experiment = Experiment.prepare(
            training_config(configs, [{"data": options}], crossval=False)
        )
        config, data = experiment.config, experiment.data
        data.assign(data.checked.split(0), 0)
        module = experiment.untrained(info_for(data, config, None))
        take_a_step(module, techniques(module, config, 0), datamodule=data)

    module.trainer = None
    (indices,) = evaluation_batches(data.inputs.index, np.arange(2), 1, 2)
    with torch.no_grad(), device_rules():
        batch = move_data_to_device(FrameStore(data.inputs, CPU)[indices], GPU)
        scores = module.eval().validation_step(batch)
    assert (len(scores), scores.device, scores.dtype) == (2, GPU, torch.float32)


class Small(LightningModule):
    def __init__(self, network, loss=torch.mean):
        super().__init__()
        self.network, self.loss = network, loss

    def training_step(self, pixels):
        return self.loss(self.network(pixels))

    def train_dataloader(self):
        return iter(torch.zeros(2, 2, 3, 35, 35))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


@pytest.mark.parametrize(
    ("fault", "loss"),
    [
        ("mixes devices", lambda maps: (maps * torch.ones(35)).mean()),
        ("makes float64", lambda maps: maps.double().mean()),
        ("reads a value", lambda maps: maps.mean() / maps.max().item()),
        ("reads a value", lambda maps: maps.mean() if maps.sum() > 0 else maps.sum()),
        ("reads a value", lambda maps: maps[maps > 0].mean()),
        ("reads a value", lambda maps: maps.cpu().mean()),
        ("do not divide", lambda maps: F.adaptive_avg_pool2d(maps, 3).mean()),
    ],
)
def test_a_faulty_loss_is_found(fault, loss):
    with isolated(), pytest.raises(DeviceFault, match=fault):
        take_a_step(Small(nn.Conv2d(3, 1, 1), loss))


def test_a_parameter_with_no_gradient_is_found():
    module = Small(nn.Conv2d(3, 1, 1))
    with isolated():
        take_a_step(module)
        module.spare = nn.Linear(1, 1, bias=False)
        with pytest.raises(DeviceFault, match=r"no gradient reaches \['spare.weight'\]"):
            take_a_step(module)


def test_mobilenet_v3_trains_all_but_the_head_after_its_map():
    backbone = MapBackbone("mobilenetv3_small_050", 35)
    with isolated():
        take_a_step(Small(backbone))
    fixed = {name for name, weights in backbone.named_parameters() if not weights.requires_grad}
    assert fixed == {"network.conv_head.weight", "network.conv_head.bias"}
    assert all(
        weights.requires_grad for weights in MapBackbone("test_efficientnet", 35).parameters()
    )


def test_torchvision_alexnet_pools_a_map_of_any_size():
    with device_rules():
        logits = Backbone("torchvision/alexnet", 2).to(GPU)(torch.zeros(1, 3, 160, 160, device=GPU))
    assert logits.shape == (1, 2)
