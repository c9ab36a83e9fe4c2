import json
import math
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from scipy import ndimage, stats

import thoraxnet as api
from tests.support import (
    edited,
    metrics_of,
    predictions,
    refusal,
    rows_of,
    save,
    scores_of,
    speckle,
    thoraxnet,
)
from thoraxnet.common.inference.onnx_predictor import SEGMENTER
from thoraxnet.common.inference.with_segmenter import outlined_cohort
from thoraxnet.common.stats.overlap import compare_dice, mean_metrics
from thoraxnet.common.stats.predictions import texts
from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.images.boxes import BOX
from thoraxnet.data.images.outlining import Outlined
from thoraxnet.data.images.pixels import bounding_box
from thoraxnet.papers.ebusnet.segmenter import TITLES, bce_dice, rate_share
from thoraxnet.papers.ebusnet.unets import UNet

SMALL = ("--config", "ebusnet/segment.yaml", "--data.image_size", 32, "--model.width", 4)
PANES = ("gray", "elastography")
CROPPING = (
    *("--config", "ebusnet", "--data.image_size", 16, "--trainer.max_epochs", 1),
    *("--data.roi", "true", "--data.test_fraction", 0.5),
)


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
    assert len(np.unique(overlay.reshape(-1, 3), axis=0)) <= 3  # outlines, and no patient's image


def pixels(path):
    return np.asarray(Image.open(path)) > 0


def grey_cohort(phantoms, path, change=lambda row: row):
    """One grey frame of each case."""
    return edited(
        phantoms, path, lambda rows: [change(r) for r in rows if r["image"].endswith("gray_0.png")]
    )


def without_mask(row):
    return row | {"mask": ""}


def boxed(row):
    return without_mask(row) | dict(zip(BOX, bounding_box(pixels(row["mask"])), strict=True))


def patients_in(run, *splits):
    return {row["patient"] for row in rows_of(run / "splits.csv") if row["split"] in splits}


@pytest.fixture(scope="module")
def classifier(phantoms, tmp_path_factory):
    """It crops to outlines, and tests half of the patients."""
    out = tmp_path_factory.mktemp("classifier")
    table = grey_cohort(phantoms, out / "c.csv")
    thoraxnet("fit", *CROPPING, "--data.cohort", table, "--out", out / "run")
    return out / "run"


def test_each_patient_is_outlined_by_the_fold_that_never_met_them(folds, phantoms, tmp_path):
    table = grey_cohort(phantoms, tmp_path / "c.csv", without_mask)
    out_of_fold = {row["image"]: folds / row["mask"] for row in rows_of(folds / "cohort.csv")}
    for row in api.outline(table, model=folds, out=tmp_path / "out"):
        regions, count = ndimage.label(pixels(out_of_fold[row["image"]]), np.ones((3, 3)))
        assert any(np.array_equal(pixels(row["mask"]), regions == n + 1) for n in range(count))
        assert tuple(int(row[edge]) for edge in BOX) == bounding_box(pixels(row["mask"]))
        assert (row["outlined_by"], row["trained_segmenter"]) == ("segmenter", "false")


def test_a_classifier_never_tests_the_patients_of_its_segmenter(folds, phantoms, tmp_path, capsys):
    segmenter, table = folds / "fold-0", grey_cohort(phantoms, tmp_path / "c.csv", without_mask)
    assert "has no mask or box" in refusal(capsys, "fit", *SMALL, "--data.cohort", table)
    thoraxnet("outline", table, "--ckpt_path", segmenter, "--out", tmp_path / "out")
    outlined, run = tmp_path / "out/cohort.csv", tmp_path / "run"
    thoraxnet("fit", *CROPPING, "--data.cohort", outlined, "--out", run)
    assert patients_in(run, "test") < patients_in(segmenter, "test")
    assert patients_in(segmenter, "train", "val") < patients_in(run, "train")


def test_no_other_way_to_outlines_hides_the_segmenters_patients(folds, phantoms, tmp_path):
    def marked(rows):
        return {row["patient"] for row in rows if row["trained_segmenter"] == "true"}

    segmenter, table = folds / "fold-0", grey_cohort(phantoms, tmp_path / "c.csv", without_mask)
    learned = patients_in(segmenter, "train", "val")
    assert marked(api.predict(segmenter, table, out=tmp_path / "predicted")) == learned

    def other_images(rows):
        images = (save(tmp_path / f"{n}.png", speckle(n, 96, 96)) for n in range(len(rows)))
        return [row | {"image": image} for row, image in zip(rows, images, strict=True)]

    others, out = edited(table, tmp_path / "others.csv", other_images), tmp_path / "out"
    with pytest.raises(api.InputError, match="--same_patients"):
        api.outline(others, model=segmenter, out=out)
    same = {"same_patients": True}
    assert marked(api.outline(others, model=segmenter, out=out, settings=same)) == learned

    def with_one_more(rows):
        return [*rows, rows_of(table)[0] | {"patient": "new", "case": "new"}]

    grown = edited(out / "cohort.csv", out / "grown.csv", with_one_more)
    new = {"same_patients": False}
    again = api.outline(grown, model=folds / "fold-1", out=tmp_path / "again", settings=new)
    assert marked(again) - {"new"} == learned


def test_boxes_of_some_patients_give_boxes_for_the_rest(phantoms, classifier, tmp_path, capsys):
    drawn = sorted({row["patient"] for row in rows_of(phantoms)})[:12]

    def some_boxed(row):
        return boxed(row) if row["patient"] in drawn else without_mask(row) | dict.fromkeys(BOX, "")

    table, finder = grey_cohort(phantoms, tmp_path / "c.csv", some_boxed), tmp_path / "finder"
    thoraxnet("fit", *SMALL, "--trainer.max_epochs", 1, "--data.cohort", table, "--out", finder)
    assert "gives boxes in place of masks" in capsys.readouterr().out
    assert patients_in(finder, "train", "val", "test") == set(drawn)
    given = {row["image"]: row for row in rows_of(table)}
    rows = api.outline(table, model=finder, out=tmp_path / "out")
    assert len(rows) == len(given)
    for row in rows:
        assert not row["mask"]
        assert int(row["left"]) < int(row["right"])
        assert (row["outlined_by"] == "hand") == (row["patient"] in drawn)
        assert all(row[edge] == (given[row["image"]][edge] or row[edge]) for edge in BOX)
        learned = row["patient"] in patients_in(finder, "train", "val")
        assert row["trained_segmenter"] == str(learned).lower()
    both = ("--ckpt_path", classifier, "--segmenter", finder)
    assert "trained on boxes, but the classifier" in refusal(capsys, "predict", table, *both)


def test_the_test_of_both_models_leaves_out_the_patients_of_either(folds, classifier, tmp_path):
    segmenter = folds / "fold-0"
    thoraxnet("test", "--ckpt_path", classifier, "--segmenter", segmenter, "--out", tmp_path)
    rows = rows_of(tmp_path / "predictions.csv")
    unmet = patients_in(classifier, "test") & patients_in(segmenter, "test")
    assert {row["patient"] for row in rows} == unmet < patients_in(classifier, "test")
    assert {row["outlined_by"] for row in rows} == {"segmenter"}


def test_one_exported_file_outlines_and_scores_a_raw_image(folds, classifier, phantoms, tmp_path):
    table = grey_cohort(phantoms, tmp_path / "c.csv", without_mask)
    thoraxnet("outline", table, "--ckpt_path", folds / "fold-0", "--out", tmp_path / "outlined")
    in_two_steps = api.predict(classifier, tmp_path / "outlined/cohort.csv")
    file = api.export(classifier, tmp_path / "both.onnx", segmenter=folds / "fold-0")
    thoraxnet("predict", table, "--ckpt_path", file, "--out", tmp_path / "out")
    expected = {row["case"]: row["score"] for row in in_two_steps}
    assert scores_of(tmp_path / "out") == pytest.approx(expected, abs=1e-4)
    assert len(api.read_cohort(tmp_path / "out/cohort.csv").rows) == len(expected)
    assert str(tmp_path.parent).encode() not in file.read_bytes()

    case = api.read_cohort(phantoms).cases[0]
    image, mask = next((row.image, row.mask) for row in case.rows if row.mode == "gray")
    (own,), (alone,) = (
        api.predict(model, image, mask=mask, allow_synthetic=True) for model in (file, classifier)
    )
    assert (own["outlined_by"], own["score"]) == ("hand", pytest.approx(alone["score"], abs=1e-4))

    held = next(tensor for tensor in onnx.load(file).graph.initializer if tensor.name == SEGMENTER)
    (segmenter := tmp_path / "segmenter.onnx").write_bytes(held.raw_data)
    outlined = grey_cohort(phantoms, tmp_path / "all.csv")
    with pytest.raises(api.InputError, match="does not know which patients"):
        api.outline(outlined, model=segmenter, out=tmp_path / "again")


def test_the_panes_of_a_dual_screen_get_one_outline(folds, classifier, phantoms, tmp_path):
    grey = rows_of(grey_cohort(phantoms, tmp_path / "c.csv"))[0]["image"]
    panes = [Image.open(grey.replace("gray_0", f"{mode}_0")).convert("RGB") for mode in PANES]
    model = api.load_model(classifier, segmenter=folds / "fold-0").predictor
    model.infos[0].inputs.channels["elastography"] = 3
    del model.segmenter.infos[0].inputs.channels["elastography"]
    dual = str(save(tmp_path / "dual.png", np.hstack(panes)))
    settings = replace(model.infos[0].config.data, cohort=dual, panes=",".join(PANES))
    left, right = outlined_cohort(model, settings, predicting=True).rows
    assert (left.mode, right.mode, right.mask) == (*PANES, left.mask)


def test_a_speck_does_not_widen_the_box(tmp_path):
    probability = np.zeros((20, 30))
    probability[5:10, 8:20], probability[18, 28] = 0.7, 0.99
    row = Row(2, "a", "a", "gray", save(tmp_path / "a.png", speckle(0, 20, 30)), None, None, "", {})
    found = Outlined(row, probability, probability)
    assert found.box == bounding_box(found.as_one_lesion().mask) == (8, 5, 20, 10)


def test_report_and_compare_take_a_segmenters_folder(folds, tmp_path):
    thoraxnet("report", folds, "--out", tmp_path / "report")
    assert metrics_of(tmp_path / "report")["dice"] == metrics_of(folds)["dice"]
    thoraxnet("compare", folds, folds, "--out", tmp_path / "both")
    (pair,) = json.loads((tmp_path / "both/comparison.json").read_text())["pairs"]
    assert (pair["dice_difference"], pair["p"]) == (0, 1)
