import os

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.processes import in_a_process
from tests.support import (
    ROOT,
    SMALL,
    built,
    edited,
    metrics_of,
    refusal,
    rows_of,
    scores_of,
    thoraxnet,
)
from thoraxnet.common.loading.batch import Batch
from thoraxnet.papers.dcef.module import DCEFModule
from thoraxnet.papers.dcef.network import SubNetwork, roi_weighted
from thoraxnet.papers.dcef.weights import Lagrangian, on_simplex

TINY = ("--config", "dcef", "--model.pretrained", "false", "--data.modes", "elastography", *SMALL)
PAIR = (
    "--model.backbones",
    "test_resnet,test_efficientnet",
    "--model.width",
    8,
    "--model.lr",
    0.05,
)


def settled(losses, tau, steps=400):
    pi = torch.full((len(losses),), 1 / len(losses))
    optimizer, pi.grad = Lagrangian(pi, tau), torch.tensor(losses)
    for _ in range(steps):
        optimizer.step()
        assert on_simplex(pi).sum().item() == pytest.approx(1)
        assert on_simplex(pi).min() > 0
    return on_simplex(pi).tolist()


@pytest.mark.parametrize(
    ("losses", "tau", "expected"),
    [
        ([0.3, 0.5, 0.7, 0.9, 1.5], 1, [0.52, 0.32, 0.12, 0.02, 0.02]),
        ([0.3, 0.5, 0.7, 0.9, 1.5], 5, [0.296, 0.256, 0.216, 0.176, 0.056]),
        ([0.60, 0.65, 0.70, 0.62, 0.68], 1, [0.25, 0.20, 0.15, 0.23, 0.17]),
    ],
)
def test_the_reference_weights(losses, tau, expected):
    assert settled(losses, tau) == pytest.approx(expected, abs=1e-4)


@settings(max_examples=8)
@given(st.lists(st.floats(0, 3, width=32), min_size=1, max_size=6), st.floats(0.5, 4))
def test_the_closed_form(losses, tau):
    count, ordered = len(losses), np.sort(losses)
    levels = (tau * 0.9 + ordered.cumsum()) / np.arange(1, count + 1)
    expected = 0.1 / count + np.maximum(0, levels[levels > ordered][-1] - np.array(losses)) / tau
    assert settled(losses, tau) == pytest.approx(expected, abs=1e-3)


def test_a_step_that_overflowed_changes_nothing():
    assert settled([0.3, float("inf")], 1, steps=2) == [0.5, 0.5]


def test_roi_weighting_by_hand():
    maps = torch.tensor([1.0, 3, 8, 1]).log().view(1, 1, 2, 2).expand(2, 1, 2, 2)
    masks = torch.zeros(2, 1, 8, 8, dtype=torch.bool)
    masks[0, 0, 0, 3:5] = True
    whole = (3 * np.log(3) + 8 * np.log(8)) / 13
    assert roi_weighted([maps], masks)[:, 0].tolist() == pytest.approx([0.75 * np.log(3), whole])
    assert roi_weighted([maps], None)[0].item() == pytest.approx(whole)


@pytest.mark.parametrize("name", ["test_vit", "swin_tiny_patch4_window7_224", "test_convnext"])
def test_tokens_and_other_layouts_become_maps_and_every_weight_learns(name):
    network = SubNetwork(name, 64, 8)
    network(torch.rand(2, 1, 64, 64), None).sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def module_of(*names, **options):
    module = DCEFModule(list(names), False, width=8, **options)
    built(module, {"gray": 1}, size=32)
    return module


def bright_or_dark(count):
    target = torch.arange(count) % 2
    pixels = 100 * torch.rand(count, 1, 32, 32) + 120 * target.view(-1, 1, 1, 1) * torch.eye(
        4
    ).repeat(8, 8)
    return Batch({"gray": pixels}, {}, torch.ones(count, 1, dtype=torch.bool), target, None, None)


def test_pieces_give_the_gradient_of_the_whole_batch():
    module, batch = module_of("test_vit", "test_convnext", at_once=4), bright_or_dark(10)
    module.eval().network.pi = torch.tensor([0.7, 0.3])  # batch norm would see each piece alone
    for member in module.network.members:
        torch.nn.init.normal_(member.head.weight)
    (3 * module.loss(batch)).backward()
    each = [member(batch.images["gray"], None) for member in module.network.members]
    losses = torch.stack([torch.nn.functional.cross_entropy(own, batch.target) for own in each])
    expected = torch.autograd.grad(3 * losses @ module.network.pi, [*module.parameters()])
    torch.testing.assert_close(
        [p.grad for p in module.parameters()], expected, atol=1e-3, rtol=1e-3
    )
    mixture = sum(pi * own.softmax(1)[:, 1] for pi, own in zip((0.7, 0.3), each, strict=True))
    torch.testing.assert_close(
        module([batch.images["gray"]], batch.present)[:, 0].sigmoid(), mixture
    )


def test_a_network_fed_noise_falls_to_the_floor():
    torch.manual_seed(0)
    module = module_of("test_resnet", "test_resnet", "test_resnet", tau=0.5)
    module.network.members[2].register_forward_pre_hook(
        lambda _, x: (255 * torch.rand_like(x[0]), None)
    )
    module.lagrangian = Lagrangian(module.network.pi, module.tau)
    optimizer = torch.optim.SGD(module.parameters(), 0.01, 0.9)
    for _ in range(60):
        optimizer.zero_grad()
        module.loss(bright_or_dark(32)).backward()
        optimizer.step()
        module._step_pi(module.losses, 1)
    assert on_simplex(module.network.pi)[2].item() == pytest.approx(0.1 / 3, abs=0.01)


def test_it_resumes_exactly_and_reports_its_weights(phantoms, tmp_path, monkeypatch, capsys):
    fit = ("fit", *TINY, *PAIR, "--data.cohort", phantoms, "--ema", 0.9)
    thoraxnet(*fit, "--out", tmp_path / "whole")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(DCEFModule, "on_train_epoch_start", lambda own: 1 / (own.current_epoch - 2))
        thoraxnet(*fit, "--out", tmp_path / "broken")
    thoraxnet("fit", "--ckpt_path", tmp_path / "broken/last.ckpt")
    whole, resumed = (
        torch.load(tmp_path / n / "last.ckpt", weights_only=True) for n in ("whole", "broken")
    )
    for part in (
        lambda c: c["state_dict"],
        lambda c: c["pi_optimizer"]["state"],
        lambda c: c["callbacks"]["MovingAverage"],
    ):
        torch.testing.assert_close(part(whole), part(resumed), atol=0, rtol=0)
    assert (tmp_path / "whole/figures/learned_pi.svg").exists()
    bare = edited(phantoms, tmp_path / "c.csv", lambda rows: [row | {"mask": ""} for row in rows])
    assert "trained with one" in refusal(capsys, "predict", bare, "--ckpt_path", tmp_path / "whole")
    assert "test_resnet" in metrics_of(tmp_path / "whole")["parts"]


def test_two_processes_hold_the_same_weights(phantoms, tmp_path, monkeypatch):
    (tmp_path / "spy.py").write_text(
        "from lightning.pytorch import Callback\n"
        "class Spy(Callback):\n"
        "    def on_train_epoch_end(self, trainer, module):\n"
        "        state = module.lagrangian.state_dict()['state'], module.network.pi.tolist()\n"
        "        head = module.network.members[0].head.weight.tolist()\n"
        "        open(f'rank{trainer.global_rank}', 'w').write(repr((state, head)))\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (tmp_path, ROOT))))
    two = ("--trainer.accelerator", "cpu", "--trainer.devices", 2, "--trainer.callbacks", "spy.Spy")
    in_a_process("fit", *TINY, *PAIR, "--data.cohort", phantoms, *two, "--model.at_once", 4)
    assert (tmp_path / "rank0").read_text() == (tmp_path / "rank1").read_text()


def test_masks_in_one_class_alone_are_refused(phantoms, tmp_path, capsys):
    def strip(rows):
        return [row | {"mask": ""} if row["label"] == "benign" else row for row in rows]

    table = edited(phantoms, tmp_path / "c.csv", strip)
    assert "reveal the class" in refusal(capsys, "fit", *TINY, *PAIR, "--data.cohort", table)


def test_the_baselines_run_and_their_checkpoints_score_alike(phantoms, tmp_path):
    frozen = "model: thoraxnet.papers.dcef.baselines.FrozenFeatures, model.backbone: test_resnet"
    (tmp_path / "s.yaml").write_text(
        "config: dcef\nsettings: {folds: 2}\nvariants:\n"
        "  snapshots: {snapshots: 3, model.backbones: [test_resnet], model.pi_from: validation}\n"
        f"  xgboost: {{{frozen}, model.estimator: xgboost}}\n"
        f"  forest: {{{frozen}, model.estimator: deep_forest}}\n"
    )
    thoraxnet(
        "study", tmp_path / "s.yaml", *TINY[2:], "--data.cohort", phantoms, "--out", tmp_path / "s"
    )
    assert (tmp_path / "s/figures/folds_balanced_accuracy.svg").exists()
    assert len(rows_of(tmp_path / "s/tables/by_lesion_size.csv")) == 3
    for name in ("snapshots", "xgboost", "forest"):
        fold = tmp_path / "s" / name / "fold-0"
        thoraxnet("test", "--ckpt_path", fold, "--out", tmp_path / name)
        assert scores_of(tmp_path / name) == pytest.approx(scores_of(fold), abs=1e-5)
