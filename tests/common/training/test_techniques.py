import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.support import QUICK, rows_of, thoraxnet
from thoraxnet.common.formats.augmentation import Balance
from thoraxnet.common.loading.balance import BalancedEpochs
from thoraxnet.common.loading.batch import FrameStore
from thoraxnet.common.loading.datamodule import CohortData
from thoraxnet.common.loading.sampling import TrainingSampler
from thoraxnet.common.training.callbacks.moving_average import MovingAverage
from thoraxnet.common.training.losses import complement_cross_entropy
from thoraxnet.common.training.piecewise import sum_in_pieces


def test_complement_cross_entropy_by_hand():
    target = torch.tensor([0])
    three = complement_cross_entropy(torch.tensor([[2.0, 1, 1]]).log(), target)
    assert three.item() == pytest.approx(math.log(2) - math.log(2) / 2)
    two = complement_cross_entropy(torch.tensor([[3.0, 1]]).log(), target)
    assert two.item() == pytest.approx(-math.log(0.75))


def test_pieces_keep_small_gradients_under_a_loss_scaler():
    weight, scaler = torch.ones(1, requires_grad=True), torch.amp.GradScaler("cpu")
    pieces = (weight.half().float().sum() * 1e-8 for _ in range(2))
    scaler.scale(sum_in_pieces(pieces, [weight], scaler)).backward()
    assert weight.grad.item() / scaler.get_scale() == pytest.approx(2e-8, rel=0.01)


def test_the_moving_average_validates_and_then_gives_way():
    layer, average = torch.nn.Linear(1, 1, bias=False).requires_grad_(False), MovingAverage(0.6)
    layer.device = "cpu"
    trainer = SimpleNamespace(state=SimpleNamespace(fn="fit"), sanity_checking=False)
    average.on_train_start(trainer, layer)
    for trainer.global_step, value in enumerate((1, 3, 7), start=1):
        layer.weight.fill_(value)
        average.on_train_batch_end(trainer)
    average.on_validation_start(trainer, layer)
    assert layer.weight.item() == pytest.approx(0.6 * 2 + 0.4 * 7)
    average.on_train_epoch_end(trainer, layer)
    assert layer.weight.item() == 7


def test_snapshots_restart_the_rate_and_keep_each_cycles_end(phantoms, tmp_path):
    fit = ("fit", *QUICK, "--data.cohort", phantoms, "--data.modes", "gray", "--snapshots", 2)
    thoraxnet(*fit, "--trainer.max_epochs", 4, "--out", tmp_path)
    rates = [row["train/lr"] for row in rows_of(tmp_path / "logs/version_0/metrics.csv")]
    assert [float(rate) for rate in rates if rate] == pytest.approx([0.005, 0.0025] * 2)
    state = torch.load(tmp_path / "best.ckpt", weights_only=True)["state_dict"]
    assert state["taken"].tolist() == [1]
    assert not torch.equal(
        *(state[f"{own}network.branch.head.weight"] for own in ("", "snapshots.0."))
    )


def test_smote_blends_training_pictures_of_the_smaller_class(phantoms):
    data = CohortData(cohort=str(phantoms), modes="gray", image_size=16)
    inputs = data.read().inputs
    smaller, larger = np.flatnonzero(inputs.targets)[:4], np.flatnonzero(inputs.targets == 0)[:14]
    epochs = BalancedEpochs(inputs, np.append(smaller, larger), Balance(smote=1))
    (pick,) = TrainingSampler(inputs.index, epochs, 99, 0)
    batch = FrameStore(inputs, torch.device("cpu"))[pick]
    (others, amounts), frames = pick.blend, inputs.frames["gray"]
    blended = amounts[:, 0] > 0
    assert (blended.sum(), batch.target.sum()) == (10, 14)
    names = {inputs.cases[place].name for place in smaller}
    assert {frames.rows[slot - 1].case for slot in others[blended, 0]} <= names
    own, other = (frames.pixels()[slots[:, 0], ..., 0] for slots in (pick.slots, others))
    expected = own + amounts[..., None] * (other.astype(float) - own)
    np.testing.assert_allclose(batch.images["gray"][:, 0], expected, atol=0.51)
