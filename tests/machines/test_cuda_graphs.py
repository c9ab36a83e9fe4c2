"""A replayed training is the plain one.

With no NVIDIA GPU, graphs are imitated on the CPU, for three of the recipes.
"""

import pytest
import torch
from lightning.pytorch import Trainer

from tests.simulated_graphs import imitate_cuda_graphs
from tests.support import rows_of, scores_of, thoraxnet
from thoraxnet.common.training.fast import kernels
from thoraxnet.common.training.fast.cuda_graphs import can_replay
from thoraxnet.papers.ebusnet import EBUSNetModule

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")
GRAPHS = "--trainer.callbacks+=thoraxnet.common.training.fast.cuda_graphs.CudaGraphs"
UNTRAINED = "--model.pretrained false"
TINY = f"--model.backbones test_resnet,test_vit --data.modes gray {UNTRAINED}"
EVERYWHERE = [
    "--config ebusnet --data.modes gray --ema 0.9 --trainer.gradient_clip_val 1",
    "--config e2e_cnn --data.balance.hard 0.5 --data.batch_size 24 --cosine true",
    f"--config dcef {TINY}",
]
ON_A_GPU = [
    "--config ebusnet --config ebusnet/best.yaml --snapshots 2",
    "--config ebusnet/segment.yaml --data.modes gray",
    f"--config e2e_cnn --config e2e_cnn/best.yaml {UNTRAINED}",
    f"--config dual_loss --data.extra_targets lesion_size {UNTRAINED}",
    f"--config dcef --config dcef/cpu.yaml --data.modes gray {UNTRAINED}",
    f"--config dcef --config dcef/best.yaml --data.modes gray {UNTRAINED}",
]


@pytest.fixture
def replays(monkeypatch):
    """Count the replays, and choose the kernels that sum in a fixed order."""
    if not HAS_GPU:
        imitate_cuda_graphs(monkeypatch)
        monkeypatch.setattr(kernels, "MOST_THREADS", 0)  # as on a GPU, only torch computes
    counted, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: counted.append(replay(g)))
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    yield counted
    torch.use_deterministic_algorithms(False)


def fit(options, cohort, out, epochs=3):
    options += f" --data.image_size {64 if HAS_GPU else 32} --trainer.max_epochs {epochs}"
    options += "" if "batch_size" in options else " --data.batch_size 10"
    options = f"{options} --trainer.deterministic warn".split()
    thoraxnet("fit", *options, "--data.cohort", cohort, "--out", out)
    return out


def losses_of(run):
    rows = rows_of(run / "logs/version_0/metrics.csv")
    names = ("train/loss", "train/accuracy", "val/loss")
    return [float(row[name]) for row in rows for name in names if row.get(name)]


@pytest.mark.parametrize("precision", ["32-true", pytest.param("bf16-mixed", marks=needs_gpu)])
@pytest.mark.parametrize(
    "recipe", [*EVERYWHERE, *(pytest.param(recipe, marks=needs_gpu) for recipe in ON_A_GPU)]
)
def test_replayed_steps_learn_what_plain_ones_do(
    recipe, precision, phantoms, ct_phantoms, replays, tmp_path
):
    cohort = ct_phantoms if "e2e" in recipe or "dual" in recipe else phantoms
    options = f"{recipe} --trainer.precision {precision}"
    plain = fit(options, cohort, tmp_path / "plain")
    assert not replays
    replayed = fit(f"{options} {GRAPHS}", cohort, tmp_path / "replayed")
    steps = torch.load(replayed / "last.ckpt")["global_step"]
    assert len(replays) > steps  # most steps replay two graphs
    assert losses_of(replayed) == losses_of(plain)
    assert rows_of(replayed / "predictions.csv") == rows_of(plain / "predictions.csv")


def test_only_steps_that_never_change_are_replayed():
    class UsersOwn(EBUSNetModule):
        pass

    def is_replayed(module, **options):
        return can_replay(Trainer(accelerator="cpu", logger=False, **options), module)

    assert is_replayed(EBUSNetModule())
    assert not is_replayed(UsersOwn())
    assert not is_replayed(EBUSNetModule(), accumulate_grad_batches=2)
    assert not is_replayed(EBUSNetModule(), devices=2)


@needs_gpu
def test_a_resumed_training_ends_as_a_whole_one(ct_phantoms, replays, tmp_path):
    whole = fit(f"--config e2e_cnn {GRAPHS}", ct_phantoms, tmp_path / "whole")
    half = fit(f"--config e2e_cnn {GRAPHS}", ct_phantoms, tmp_path / "half", epochs=2)
    thoraxnet("fit", "--ckpt_path", half / "last.ckpt", "--trainer.max_epochs", 3)
    assert replays and scores_of(half) == scores_of(whole)


@needs_gpu
def test_a_step_that_waits_for_the_gpu_trains_plainly(phantoms, replays, monkeypatch, tmp_path):
    expected = fit(f"--config ebusnet {GRAPHS}", phantoms, tmp_path / "replayed")
    loss = EBUSNetModule.loss
    monkeypatch.setattr(
        EBUSNetModule, "loss", lambda self, batch: loss(self, batch) + 0 * batch.target.sum().item()
    )
    assert losses_of(fit(f"--config ebusnet {GRAPHS}", phantoms, tmp_path / "plain")) == losses_of(
        expected
    )
