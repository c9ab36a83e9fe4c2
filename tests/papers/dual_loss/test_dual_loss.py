import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import built, edited, refusal, rows_of, thoraxnet
from thoraxnet.common.loading.batch import Batch
from thoraxnet.papers.dual_loss.module import DualLossModule
from thoraxnet.papers.dual_loss.network import WeightedFusion
from thoraxnet.papers.dual_loss.pairs import Pairs, contrastive_loss, draw_pairs

TINY = ("--config", "dual_loss", "--model.backbone", "test_resnet", "--data.image_size", 32)


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.integers(1, 3))
def test_pairs_are_balanced_seeded_and_never_a_picture_with_itself(labels, each):
    labels, cases = torch.tensor(labels), torch.arange(len(labels))
    drawn = []
    for _ in range(2):
        torch.manual_seed(1)
        drawn.append(draw_pairs(labels, cases, each))
    assert torch.equal(drawn[0].partners, drawn[1].partners)
    counted = drawn[0].counted
    assert counted.tolist() == [1 < (labels == own).sum() < len(labels) for own in labels]
    same, other = drawn[0].partners[:, counted]
    assert (labels[same] == labels[counted, None]).all()
    assert (same != cases[counted, None]).all()
    assert (labels[other] != labels[counted, None]).all()


def test_the_contrastive_loss_by_hand():
    embeddings = torch.tensor([[0.0, 0], [3, 4], [0, 0.5], [0, 0]], requires_grad=True)
    partners = torch.tensor([[[1], [0], [3], [2]], [[2], [2], [0], [0]]])
    loss = contrastive_loss(embeddings, Pairs(partners, torch.tensor([1, 1, 0, 1]) > 0), margin=2)
    assert loss.item() == pytest.approx((25 + 25 + 0.25 + 1.5**2 + 0 + 2**2) / 6, rel=1e-5)
    loss.backward()
    assert embeddings.grad.isfinite().all()


def test_the_gradient_repeats_on_several_threads(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    torch.manual_seed(0)
    embeddings, cases = torch.randn(32, 128, requires_grad=True), torch.arange(32)
    pairs = draw_pairs(cases % 2, cases, 4)
    first, *others = (
        torch.autograd.grad(contrastive_loss(embeddings, pairs, 30), embeddings)[0]
        for _ in range(50)
    )
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("summation", [0.75]), ("averaging", [0.5]), ("concatenation", [0, 0.75]), ("linear", [0.75])],
)
def test_the_fusion_by_hand(mode, expected):
    """Scales of 0 and of ln 3 get weights of a quarter and three quarters."""
    fusion = WeightedFusion([1, 1], 1, mode)
    for layer in fusion.reduce:
        torch.nn.init.ones_(layer.weight)
        torch.nn.init.zeros_(layer.bias)
    fused = fusion([torch.zeros(1, 1, 4, 4), torch.full((1, 1, 2, 2), math.log(3))])
    assert (fused[0, :, 1, 1] / math.log(3)).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("fusion", ["summation", "none"])
def test_each_picture_passes_once_and_the_losses_add_up(fusion):
    module, passed = DualLossModule("test_resnet", False, fusion=fusion, pairs=9), []
    built(module, {"image": 1})
    module.network.register_forward_hook(lambda _, pixels, __: passed.append(len(pixels[0])))
    places = torch.arange(6)
    batch = Batch({"image": 255 * torch.rand(6, 1, 32, 32)}, {}, None, places % 2, places, None)
    losses = {}
    for module.losses in ("dual", "bce"):
        losses[module.losses] = module.loss(batch)
    assert passed == [6, 6]
    assert losses["dual"] > losses["bce"]


def test_missing_weights_stop_the_run_and_say_what_to_do(ct_phantoms, capsys, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "--model.weights_file" in refusal(capsys, "fit", *TINY, "--data.cohort", ct_phantoms)


def test_real_slices_train_and_tight_crops_are_refused(real_data, tmp_path, capsys):
    fit = ("fit", *TINY, "--model.pretrained", "false", "--trainer.max_epochs", 1)
    crops = edited(real_data / "lidc/nodules3d/cohort.csv", tmp_path / "c.csv", lambda r: r[::5])
    message = refusal(capsys, *fit, "--data.cohort", crops)
    assert "the padding alone tells the classes apart" in message
    thoraxnet(
        *fit, "--data.cohort", real_data / "lidc/slices2d/cohort.csv", "--out", tmp_path / "run"
    )
    assert len(rows_of(tmp_path / "run/splits.csv")) == 1349
