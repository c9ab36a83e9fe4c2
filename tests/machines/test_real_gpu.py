"""On an NVIDIA GPU, a replayed training is the plain one. Elsewhere these tests are skipped."""

import pytest
import torch

from tests.support import rows_of, scores_of, thoraxnet
from thoraxnet.common.training.fast import cuda_graphs
from thoraxnet.papers.ebusnet import EBUSNetModule

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

UNTRAINED = "--model.pretrained false"
RECIPES = {
    "ebusnet": "--config ebusnet --ema 0.9 --trainer.gradient_clip_val 1",
    "ebusnet/best": "--config ebusnet --config ebusnet/best.yaml --snapshots 2",
    "segmenter": "--config ebusnet/segment.yaml --data.modes gray",
    "e2e_cnn": "--config e2e_cnn",
    "e2e_cnn/best": f"--config e2e_cnn --config e2e_cnn/best.yaml {UNTRAINED}",
    "dual_loss": f"--config dual_loss --data.extra_targets lesion_size {UNTRAINED}",
    "dcef": f"--config dcef --config dcef/cpu.yaml --data.modes gray {UNTRAINED}",
    "dcef/best": f"--config dcef --config dcef/best.yaml --data.modes gray {UNTRAINED}",
}


@pytest.fixture
def replays(monkeypatch):
    """Count the replays, and choose the kernels that sum in a fixed order."""
    counted, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: counted.append(replay(g)))
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    yield counted
    torch.use_deterministic_algorithms(False)


def fit(options, cohort, out, epochs=4):
    sizes = f"--data.image_size 64 --data.batch_size 8 --trainer.max_epochs {epochs}"
    options = f"{options} {sizes} --trainer.deterministic warn".split()
    thoraxnet("fit", *options, "--data.cohort", cohort, "--out", out)
    return out


def losses_of(run):
    rows = rows_of(run / "logs/version_0/metrics.csv")
    names = ("train/loss", "train/accuracy", "val/loss")
    return [float(row[name]) for row in rows for name in names if row.get(name)]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_replayed_steps_learn_what_plain_ones_do(
    recipe, precision, phantoms, ct_phantoms, replays, monkeypatch, tmp_path
):
    cohort = ct_phantoms if recipe.startswith(("e2e", "dual")) else phantoms
    options = f"{RECIPES[recipe]} --trainer.precision {precision}"
    replayed = fit(options, cohort, tmp_path / "replayed")
    steps, count = torch.load(replayed / "last.ckpt")["global_step"], len(replays)
    monkeypatch.setattr(cuda_graphs, "can_replay", lambda *_: False)
    plain = fit(options, cohort, tmp_path / "plain")
    assert len(replays) == count > steps  # most steps replay two graphs
    assert losses_of(replayed) == losses_of(plain)
    assert rows_of(replayed / "predictions.csv") == rows_of(plain / "predictions.csv")


def test_a_resumed_training_ends_as_a_whole_one(ct_phantoms, replays, tmp_path):
    whole = fit("--config e2e_cnn", ct_phantoms, tmp_path / "whole")
    half = fit("--config e2e_cnn", ct_phantoms, tmp_path / "half", epochs=2)
    thoraxnet("fit", "--ckpt_path", half / "last.ckpt", "--trainer.max_epochs", 4)
    assert replays and scores_of(half) == scores_of(whole)


def test_a_step_that_waits_for_the_gpu_trains_plainly(phantoms, replays, monkeypatch, tmp_path):
    expected = fit("--config ebusnet", phantoms, tmp_path / "replayed")
    loss = EBUSNetModule.loss
    monkeypatch.setattr(
        EBUSNetModule, "loss", lambda self, batch: loss(self, batch) + 0 * batch.target.sum().item()
    )
    assert losses_of(fit("--config ebusnet", phantoms, tmp_path / "plain")) == losses_of(expected)
