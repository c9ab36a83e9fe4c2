"""The shared settings that the best recipes are made of."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.support import QUICK, SMALL, edited, metrics_of, refusal, rows_of, scores_of, thoraxnet
from thoraxnet.common.formats.augmentation import Balance
from thoraxnet.common.loading.balance import BalancedEpochs
from thoraxnet.common.loading.case_columns import read_targets, standardised
from thoraxnet.common.loading.datamodule import CohortData
from thoraxnet.common.training.test_time_augmentation import VIEWS, in_views, mean_map, mean_score


@pytest.mark.parametrize(("views", "count"), [("one", 1), ("mirror", 2), ("turns", 8)])
def test_views_differ_and_turn_back(views, count):
    pixels = torch.arange(18.0).view(2, 1, 3, 3)
    seen = in_views(pixels, views)
    assert len(seen.unique(dim=0)) == 2 * count == 2 * len(VIEWS[views])
    assert torch.equal(mean_map(seen[:, 0], views), pixels[:, 0])
    assert mean_score(seen[:, 0, 1, 1], views).tolist() == [4, 13]


def test_cosine_warms_up_falls_and_keeps_the_last_epoch(phantoms, tmp_path):
    fit = ("fit", *QUICK, "--data.cohort", phantoms, "--data.modes", "gray", "--cosine", "true")
    thoraxnet(*fit, "--out", tmp_path)
    rates = [row["train/lr"] for row in rows_of(tmp_path / "logs/version_0/metrics.csv")]
    assert [float(rate) / 0.005 for rate in rates if rate] == pytest.approx([0.1, 0.75, 0.25])
    assert metrics_of(tmp_path)["best_epoch"]["value"] == 2
    page = (tmp_path / "report.html").read_text()
    assert "the last epoch was kept" in page
    assert "warmed up to 0.005 and fell by a cosine" in page


def test_hard_cases_are_drawn_by_their_losses():
    inputs, hardness = SimpleNamespace(targets=np.arange(12) < 2), np.zeros(12)
    hardness[5] = 1
    epochs = BalancedEpochs(inputs, np.arange(12), Balance(hard=0.5), hardness)
    drawn = np.concatenate([epochs.draw(np.random.default_rng(n))[0] for n in range(500)])
    assert np.bincount(drawn) / 500 == pytest.approx([1, 1, *[0.5] * 3, 5.5, *[0.5] * 6], abs=0.2)


def test_mining_sees_only_training_cases_and_resumes_exactly(phantoms, tmp_path):
    fit = ("fit", "--config", "e2e_cnn", *SMALL, "--data.cohort", phantoms, "--data.modes", "gray")
    fit += ("--data.balance.hard", 0.9)
    thoraxnet(*fit, "--out", tmp_path / "whole")
    thoraxnet(*fit, "--trainer.max_epochs", 1, "--out", tmp_path / "parts")
    thoraxnet("fit", "--ckpt_path", tmp_path / "parts/last.ckpt", "--trainer.max_epochs", 3)
    whole, parts = (torch.load(tmp_path / name / "last.ckpt") for name in ("whole", "parts"))
    torch.testing.assert_close(whole["state_dict"], parts["state_dict"], rtol=0, atol=0)
    moved = whole["callbacks"]["HardExampleMining"]["hardness"].numpy() != 1
    splits = np.array([row["split"] for row in rows_of(tmp_path / "whole/splits.csv")])
    assert set(splits[moved]) == {"train"}


def soft_labels_of(table, **options):
    data = CohortData(cohort=str(table), image_size=16, soft_labels=True, **options)
    return data.read().soft_labels


def test_soft_labels_never_overrule_another_truth(ct_phantoms, phantoms, tmp_path, capsys):
    def rated(rows):
        ratings = {"benign": "1|3", "malignant": "3|4|5"}
        return [row | {"malignancy": ratings[row["label"]]} for row in rows]

    table = edited(ct_phantoms, tmp_path / "rated.csv", rated)
    assert np.unique(soft_labels_of(table)) == pytest.approx([0.25 / 2, 2.125 / 3])
    other = {"benign": "malignant", "malignant": "benign"}
    biopsied = edited(
        table,
        tmp_path / "b.csv",
        lambda rows: [rows[0] | {"label": other[rows[0]["label"]]}, *rows[1:]],
    )
    assert soft_labels_of(biopsied) is None
    assert soft_labels_of(phantoms) is None

    fit = ("fit", "--config", "e2e_cnn", *SMALL, "--data.cohort", table, "--trainer.max_epochs", 2)
    for soft in ("true", "false"):
        thoraxnet(*fit, "--data.soft_labels", soft, "--out", tmp_path / soft)
        page = (tmp_path / soft / "report.html").read_text()
        assert ("malignancy ratings" in page) == (soft == "true")
    assert scores_of(tmp_path / "true") != scores_of(tmp_path / "false")
    unsuited = ("fit", *QUICK, "--data.cohort", phantoms, "--data.soft_labels", "true")
    assert "false for this model" in refusal(capsys, *unsuited)


def test_one_compiled_graph_follows_plain_training(phantoms, tmp_path, monkeypatch):
    """With torch's tracer alone, so that it needs no C++ compiler."""
    real, graphs = torch.compile, []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(
        torch, "compile", lambda loss, **_: real(loss, backend=backend, dynamic=False)
    )
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "")
    fit = ("fit", "--config", "e2e_cnn", *SMALL, "--data.cohort", phantoms, "--data.modes", "gray")
    for on in ("true", "false"):
        thoraxnet(*fit, "--compile", on, "--out", tmp_path / on)
    assert len(graphs) == 1
    assert scores_of(tmp_path / "true") == pytest.approx(scores_of(tmp_path / "false"))


def test_extra_targets_are_ranks_among_the_training_cases():
    columns = {"grade": np.array(["1|2", "9", "", "2,5", "100"])}
    values = read_targets(columns, ["grade", "absent"], 5)
    scores = standardised(values, np.arange(4))
    step = math.sqrt(1.5)
    np.testing.assert_allclose(scores[:, 0], [-step, step, np.nan, 0, np.nan], atol=1e-6)
    assert np.isnan(scores[:, 1]).all()


def test_a_model_with_extra_targets_does_not_read_them_to_score(ct_phantoms, tmp_path, capsys):
    fit = ("fit", "--config", "e2e_cnn", *SMALL, "--data.cohort", ct_phantoms)
    thoraxnet(*fit, "--data.extra_targets", "Texture,absent", "--out", tmp_path / "run")
    assert "holds numbers: 'absent'" in capsys.readouterr().out
    assert "ranks of texture." in (tmp_path / "run/report.html").read_text()
    steps = torch.load(tmp_path / "run/last.ckpt")["optimizer_states"][0]["state"]
    assert [bool(moment) for moment in steps[max(steps)]["exp_avg"]] == [True, False]
    blank = edited(
        ct_phantoms, tmp_path / "c.csv", lambda rows: [r | {"texture": ""} for r in rows]
    )
    thoraxnet("test", blank, "--ckpt_path", tmp_path / "run", "--out", tmp_path / "again")
    assert scores_of(tmp_path / "again") == pytest.approx(scores_of(tmp_path / "run"))


def test_cosine_peaks_at_the_rate_that_was_given_under_any_schedule(phantoms, tmp_path):
    fit = ("fit", "--config", "ebusnet/segment.yaml", *SMALL, "--model.width", 2)
    table = edited(phantoms, tmp_path / "c.csv", lambda rows: rows[::6])
    thoraxnet(*fit, "--data.cohort", table, "--cosine", "true", "--out", tmp_path / "run")
    rates = [row["train/lr"] for row in rows_of(tmp_path / "run/logs/version_0/metrics.csv")]
    assert [float(rate) / 0.01 for rate in rates if rate] == pytest.approx([0.1, 0.75, 0.25])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--cosine", "true", "--trainer.check_val_every_n_epoch", 2), "a multiple"),
        (("--data.soft_labels", "true"), "soft_labels"),
        (("--model.weights_file", "a.safetensors"), "weights_file"),
    ],
)
def test_a_setting_is_refused_before_the_folds_have_a_folder(
    options, cause, phantoms, tmp_path, capsys
):
    given = (*QUICK, "--data.cohort", phantoms, "--out", tmp_path / "folds")
    assert cause in refusal(capsys, "crossval", *given, *options)
    assert not (tmp_path / "folds").exists()


def test_a_missing_mask_turns_the_automatic_roi_off_aloud(phantoms, tmp_path, capsys):
    table = edited(phantoms, tmp_path / "c.csv", lambda rows: [rows[0] | {"mask": ""}, *rows[1:]])
    dry = ("--data.roi", "auto", "--trainer.fast_dev_run", "true")
    thoraxnet("fit", *QUICK, "--data.cohort", table, *dry)
    assert "no mask or box for 1 image (first in row 2), none is cropped" in capsys.readouterr().out


def test_a_best_recipe_without_its_paper_says_what_is_missing(phantoms, capsys):
    given = ("--config", "ebusnet/best.yaml", "--data.cohort", phantoms)
    assert "no paper is named" in refusal(capsys, "fit", *given)
