import json
import math

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

from tests.support import edited, metrics_of, predictions, refusal, rows_of, thoraxnet
from thoraxnet.common.stats.overlap import compare_dice, mean_metrics
from thoraxnet.common.stats.predictions import texts
from thoraxnet.papers.ebusnet.segmenter import TITLES, bce_dice, rate_share
from thoraxnet.papers.ebusnet.unets import UNet

SMALL = ("--config", "ebusnet/segment.yaml", "--data.image_size", 32, "--model.width", 4)


@pytest.fixture(scope="module")
def unlabelled(phantoms, tmp_path_factory):
    def without_labels(rows):
        return [
            {k: v for k, v in r.items() if k != "label"} for r in rows if r["mode"] != "doppler"
        ]

    return edited(phantoms, tmp_path_factory.mktemp("unlabelled") / "c.csv", without_labels)


@pytest.fixture(scope="module")
def folds(unlabelled, tmp_path_factory):
    out = tmp_path_factory.mktemp("segmenter")
    design = ("--folds", 2, "--trainer.max_epochs", 25, "--trainer.check_val_every_n_epoch", 5)
    thoraxnet(
        "crossval",
        *SMALL,
        "--data.cohort",
        unlabelled,
        *design,
        "--data.batch_size",
        4,
        "--out",
        out,
    )
    return out


@pytest.mark.parametrize("architecture", TITLES)
def test_each_network_keeps_the_size_and_uses_every_weight(architecture):
    network = UNet(architecture, 2)
    logits = network(255 * torch.rand(2, 3, 32, 32))
    logits.sum().backward()
    assert logits.shape == (2, 1, 32, 32)
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_the_loss_and_the_schedule():
    masks = torch.tensor([1.0, 1, 0, 0]).view(1, 1, 2, 2)
    assert bce_dice(0 * masks, masks, 0.5).item() == pytest.approx((math.log(2) + 1 - 3 / 5) / 2)
    rates = [0.01 * rate_share(epoch) for epoch in (0, 10, 39, 40, 80, 150, 199)]
    assert rates == pytest.approx([0.001, 0.01, 0.01, 0.004, 0.0016, 0.00064, 0.000256])


def test_the_mean_and_the_paired_test_are_students():
    first, second = np.random.default_rng(0).uniform(0.3, 0.7, (2, 20))
    a, b = (predictions([0] * 20, own) for own in (first, second))
    a.columns["dice"] = texts(first)
    figure = mean_metrics(a)["dice"]
    assert (figure["low"], figure["high"]) == pytest.approx(
        stats.ttest_1samp(first, 0).confidence_interval()
    )
    assert compare_dice([(a, b)])[0]["p"] == pytest.approx(stats.ttest_rel(first, second).pvalue)


def test_the_dice_is_that_of_the_written_masks(folds, unlabelled):
    truths, dice = {row["image"]: row["mask"] for row in rows_of(unlabelled)}, {}
    for row in rows_of(folds / "cohort.csv"):
        ours, truth = (
            np.asarray(Image.open(p)) > 0 for p in (folds / row["mask"], truths[row["image"]])
        )
        dice.setdefault(row["case"], []).append(
            2 * (ours & truth).sum() / (ours.sum() + truth.sum())
        )
    found = {row["case"]: float(row["dice"]) for row in rows_of(folds / "predictions.csv")}
    assert found == pytest.approx({case: np.mean(own) for case, own in dice.items()})
    assert metrics_of(folds)["dice"]["value"] > 0.75
    overlay = np.asarray(Image.open(folds / "fold-0/gallery/0.png"))
    assert len(np.unique(overlay.reshape(-1, 3), axis=0)) <= 3  # outlines, and no patient's picture


def test_predicted_masks_feed_a_classifier(folds, phantoms, tmp_path, capsys):
    table = edited(
        phantoms,
        tmp_path / "c.csv",
        lambda rows: [r | {"mask": ""} for r in rows if r["mode"] == "gray"],
    )
    assert "has no mask" in refusal(capsys, "fit", *SMALL, "--data.cohort", table)
    thoraxnet("predict", "--ckpt_path", folds, "--data.cohort", table, "--out", tmp_path / "masks")
    classifier = (
        "--config",
        "ebusnet",
        "--data.image_size",
        16,
        "--trainer.max_epochs",
        1,
        "--data.roi",
        "true",
    )
    thoraxnet(
        "fit",
        *classifier,
        "--data.cohort",
        tmp_path / "masks/cohort.csv",
        "--out",
        tmp_path / "run",
    )
    assert metrics_of(tmp_path / "run")["cases"]["value"] > 0


def test_report_and_compare_take_a_segmenters_folder(folds, tmp_path):
    thoraxnet("report", folds, "--out", tmp_path / "report")
    assert metrics_of(tmp_path / "report")["dice"] == metrics_of(folds)["dice"]
    thoraxnet("compare", folds, folds, "--out", tmp_path / "both")
    (pair,) = json.loads((tmp_path / "both/comparison.json").read_text())["pairs"]
    assert (pair["dice_difference"], pair["p"]) == (0, 1)
