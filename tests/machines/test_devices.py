"""Choosing a device, with torch's answers about the hardware replaced by those of real cards."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch.callbacks import GradientAccumulationScheduler
from torch.nn import functional as F

from tests.support import QUICK, refusal, scores_of, thoraxnet
from thoraxnet.common.formats.config_files import find_config
from thoraxnet.common.networks.adaptive_pooling import average_by_products
from thoraxnet.common.runs.isolation import isolated
from thoraxnet.common.runs.scheduling import capacity
from thoraxnet.common.runs.trainer import new_trainer
from thoraxnet.common.runs.training_settings import training_config
from thoraxnet.common.training import devices
from thoraxnet.common.training.fast.compiling import compile_mode

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12_4 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020). Please update it."


@pytest.fixture
def cards(monkeypatch):
    """Put NVIDIA cards of these compute capabilities into the machine."""

    def install(*capabilities, built_for=CUDA_13, error=None):
        def init():
            if error:
                raise RuntimeError(error)

        def count():
            return 0 if os.environ.get("CUDA_VISIBLE_DEVICES") == "" else len(found)

        found = [
            SimpleNamespace(name="card", uuid=f"ab-{n}", major=a, minor=b, total_memory=2**36)
            for n, (a, b) in enumerate(capabilities)
        ]
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "init", init)
        monkeypatch.setattr(torch.cuda, "device_count", count)
        monkeypatch.setattr(torch.cuda, "get_device_properties", found.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built_for)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        devices._say_once.cache_clear()

    return install


def test_with_an_old_driver_the_cpu_trains_and_scores(cards, run, phantoms, tmp_path, capsys):
    cards((8, 0), (8, 0), error=OLD_DRIVER)
    fit = ("fit", *QUICK, "--data.cohort", phantoms, "--trainer.devices", "[1]", "--out")
    thoraxnet(*fit, tmp_path / "fit", "--trainer.accelerator", "auto")
    thoraxnet("test", "--ckpt_path", tmp_path / "fit", "--out", tmp_path / "test")
    assert scores_of(tmp_path / "fit") == scores_of(tmp_path / "test") == scores_of(run)
    assert capsys.readouterr().out.count("too old (found version 12020). Install a build") == 1
    thoraxnet(*fit, tmp_path / "cpu", "--trainer.devices", 1, "--trainer.fast_dev_run", "true")
    assert capacity.gpus_for({"accelerator": "auto", "devices": 1}) == []
    assert "too old" in refusal(capsys, *fit, tmp_path / "gpu", "--trainer.accelerator", "gpu")


@pytest.mark.parametrize(
    ("capability", "built_for", "chosen"),
    [
        ((7, 0), CUDA_13, "cpu"),  # V100
        ((7, 0), CUDA_12_4, "cuda"),
        ((8, 9), CUDA_13, "cuda"),  # RTX 4090, which runs the code for 8.6
        ((12, 0), CUDA_12_4, "cpu"),  # RTX 5090
        ((12, 0), ["sm_90a", "compute_90"], "cuda"),
    ],
)
def test_a_card_is_used_if_torch_has_code_for_it(cards, capability, built_for, chosen, capsys):
    cards(capability, built_for=built_for)
    assert devices.accelerator_for("auto") == chosen
    assert ("has no code for the card" in capsys.readouterr().out) == (chosen == "cpu")


def test_a_card_in_exclusive_mode_takes_one_fold(cards, monkeypatch):
    cards((8, 0), (8, 0))
    listed = SimpleNamespace(stdout="GPU-ab-1, Default\nGPU-ab-0, Exclusive_Process\n")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: listed)
    monkeypatch.setattr(capacity, "threads_here", lambda: 16)
    monkeypatch.setattr(capacity, "memory_here", lambda: 2**38)
    trainer = {"accelerator": "auto", "devices": 1}
    plan = capacity.plan_workers(capacity.MemoryNeeds(0, 0, 0), 25, None, trainer)
    assert ([worker.gpu for worker in plan.workers], plan.spare) == ([0, 1, 1, 1, 1, 1], 0)


def test_cuda_graphs_are_left_out_when_gradients_accumulate():
    def mode(batches, *callbacks):
        trainer = SimpleNamespace(accumulate_grad_batches=batches, callbacks=callbacks)
        return compile_mode(trainer, torch.device("cuda"))

    assert mode(1) == "reduce-overhead"
    assert mode(2) == mode(1, GradientAccumulationScheduler({3: 2})) == "default"


def test_on_a_mac_a_network_takes_the_gpu_and_an_estimator_the_cpu(monkeypatch):
    def device_of(paper):
        options = {"trainer": {"accelerator": "auto"}}
        config = training_config([find_config(paper)], [options], crossval=False)
        trainer = new_trainer(config, [], Path("out"))
        return trainer.strategy.root_device.type, trainer.precision

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(
        "lightning.fabric.accelerators.MPSAccelerator.is_available", lambda *_: True
    )
    with isolated():
        assert device_of("dcef") == ("mps", "32-true")
        assert device_of("radiomics_ensemble") == ("cpu", "32-true")


@given(st.tuples(*[st.integers(1, 20)] * 4))
def test_pooling_by_products_gives_torchs_values_and_gradients(sizes):
    height, width, *grid = sizes
    generator = torch.Generator().manual_seed(0)
    maps = torch.randn(2, 3, height, width, generator=generator, requires_grad=True)
    ours, theirs = average_by_products(maps, *grid), F.adaptive_avg_pool2d(maps, grid)
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(pooled.square().sum(), maps) for pooled in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
