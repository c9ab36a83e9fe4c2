import os
import signal
import time

import numpy as np
import pytest
import torch
import yaml
from sklearn.metrics import roc_auc_score, roc_curve

from tests.processes import running
from tests.support import (
    QUICK,
    edited,
    metrics_of,
    refusal,
    rows_of,
    scores_of,
    thoraxnet,
)


def fit(table, out, *options):
    thoraxnet("fit", *QUICK, "--data.cohort", table, "--out", out, *options)
    return out


def columns(path):
    rows = rows_of(path)
    return np.array([[float(row[name]) for row in rows] for name in ("label", "score")])


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def test_the_run_folder(run):
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert config["versions"]["lightning"]
    assert config["data"]["init_args"]["image_size"] == 32
    splits = {(row["patient"], row["split"]) for row in rows_of(run / "splits.csv")}
    assert len(splits) == 36
    labels, scores = columns(run / "predictions.csv")
    metrics = metrics_of(run)
    assert metrics["auc"]["value"] == pytest.approx(roc_auc_score(labels, scores))
    called = scores >= metrics["threshold"]["value"]
    assert metrics["accuracy"]["value"] == pytest.approx((called == labels).mean())


def test_validation_chooses_the_epoch_and_the_threshold(run):
    best = torch.load(run / "best.ckpt", weights_only=True)
    log = [row for row in rows_of(run / "logs/version_0/metrics.csv") if row["val/auc"]]
    chosen = max(log, key=lambda row: (float(row["val/auc"]), -float(row["val/loss"])))
    assert best["epoch"] == int(chosen["epoch"])
    labels, scores = columns(run / "validation.csv")
    alarms, hits, _ = roc_curve(labels, scores)
    called = scores >= best["card"]["point"]["threshold"]
    index = called[labels == 1].mean() - called[labels == 0].mean()
    assert index == pytest.approx((hits - alarms).max())


def test_nothing_is_learned_from_the_test_cases(run, phantoms, tmp_path):
    splits = {row["case"]: row["split"] for row in rows_of(run / "splits.csv")}

    def turned(rows):
        rows = [row | {"split": splits[row["case"]]} for row in rows]
        other = {"benign": "malignant", "malignant": "benign"}
        return [
            row | {"label": other[row["label"]]} if row["split"] == "test" else row
            for row in rows
            if (row["split"], row["mode"]) != ("test", "gray")
        ]

    again = fit(edited(phantoms, tmp_path / "c.csv", turned), tmp_path / "again")
    torch.testing.assert_close(
        weights(again / "best.ckpt"), weights(run / "best.ckpt"), rtol=0, atol=0
    )
    assert metrics_of(again)["threshold"] == metrics_of(run)["threshold"]


def test_the_seed_and_the_content_fix_the_result(run, phantoms, tmp_path):
    backwards = edited(phantoms, tmp_path / "c.csv", lambda rows: rows[::-1])
    assert scores_of(fit(backwards, tmp_path / "a")) == scores_of(run)
    assert scores_of(fit(phantoms, tmp_path / "b", "--seed_everything", 1)) != scores_of(run)
    thoraxnet("fit", "--config", run / "config.yaml", "--out", tmp_path / "c")
    assert scores_of(tmp_path / "c") == scores_of(run)


def test_streaming_gives_what_resident_data_gives(run, phantoms, tmp_path):
    streamed = fit(phantoms, tmp_path, "--data.resident", "false", "--data.num_workers", 1)
    assert scores_of(streamed) == scores_of(run)


def test_a_users_pipeline_replaces_the_augmentation(run, phantoms, tmp_path, monkeypatch):
    (tmp_path / "my_flips.py").write_text("import albumentations as A\nboth = A.D4()\n")
    monkeypatch.syspath_prepend(tmp_path)
    named = ("--data.albumentations", "my_flips:both", "--data.masks", "true")
    alone, helped = (fit(phantoms, tmp_path / n, *named, "--data.num_workers", n) for n in "01")
    assert scores_of(alone) == scores_of(helped) != scores_of(run)


def test_cases_that_lack_a_mode(phantoms, tmp_path, capsys):
    def thinned(rows):
        gone = {("phantom0-0000a", "gray"), ("phantom0-0000a", "doppler")}
        return [
            r for r in rows if (r["case"], r["mode"]) not in gone | {("phantom0-0001a", "gray")}
        ]

    table = edited(phantoms, tmp_path / "c.csv", thinned)
    out = fit(table, tmp_path / "out", "--data.modes", "gray,doppler")
    said = capsys.readouterr().out
    assert "No gray in 1 case" in said
    assert "Left out, because the model's modes have no image" in said
    assert [row["case"] for row in rows_of(out / "excluded.csv")] == ["phantom0-0000a"]
    assert "phantom0-0001a" in {row["case"] for row in rows_of(out / "splits.csv")}


def test_an_earlier_run_is_never_overwritten(run, phantoms, capsys, tmp_path, monkeypatch):
    assert "in use" in refusal(capsys, "fit", *QUICK, "--data.cohort", phantoms, "--out", run)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(time, "strftime", lambda *_: "now")
    for _ in range(2):
        thoraxnet("fit", *QUICK, "--data.cohort", phantoms, "--trainer.max_epochs", 1)
    assert len(list(tmp_path.glob("runs/*/best.ckpt"))) == 2


LONGER = ("--trainer.max_epochs", 10)


@pytest.fixture(scope="module")
def whole(phantoms, tmp_path_factory):
    return fit(phantoms, tmp_path_factory.mktemp("whole"), *LONGER)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_resumes_to_the_same_result(phantoms, whole, tmp_path, how):
    out = tmp_path / "killed"
    with running("fit", *QUICK, *LONGER, "--data.cohort", phantoms, "--out", out) as process:
        while process.is_alive() and not (out / "last.ckpt").exists():
            time.sleep(0.01)
        time.sleep(0.3)
        os.kill(process.pid, how)
        process.join()
    assert process.exitcode != 0
    assert not (out / "metrics.json").exists()
    thoraxnet("fit", "--ckpt_path", out / "last.ckpt")
    assert scores_of(out) == scores_of(whole)
    torch.testing.assert_close(
        weights(out / "last.ckpt"), weights(whole / "last.ckpt"), rtol=0, atol=0
    )


def test_a_finished_run_is_kept_when_it_is_extended(run, tmp_path):
    before = (run / "last.ckpt").read_bytes()
    thoraxnet("fit", "--ckpt_path", run / "last.ckpt", "--trainer.max_epochs", 4, "--out", tmp_path)
    assert (run / "last.ckpt").read_bytes() == before
    assert scores_of(tmp_path / "earlier" / "run") == scores_of(run)
    assert torch.load(tmp_path / "last.ckpt", weights_only=True)["epoch"] == 3


def test_resuming_refuses_what_would_change_the_run(run, phantoms, tmp_path, capsys):
    resume = ("fit", "--ckpt_path", run / "last.ckpt")
    assert "--model.lr is 0.1" in refusal(capsys, *resume, "--model.lr", 0.1)
    assert "--seed_everything is 5" in refusal(capsys, *resume, "--seed_everything", 5)
    assert "3 done" in refusal(capsys, *resume, "--trainer.max_epochs", 2)
    fewer = edited(phantoms, tmp_path / "c.csv", lambda rows: rows[6:])
    assert "differ" in refusal(capsys, *resume, "--data.cohort", fewer)
    assert "last.ckpt" in refusal(capsys, "fit", "--ckpt_path", run / "best.ckpt")
