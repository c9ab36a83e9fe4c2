import json
import shutil
import time
from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from benchmarks.shuffled_labels import shuffled_aucs
from tests.processes import running
from tests.support import (
    QUICK,
    SMALL,
    edited,
    metrics_of,
    refusal,
    rows_of,
    scores_of,
    thoraxnet,
)
from thoraxnet.data.phantoms.ultrasound import write_phantoms

TINY = (*QUICK, "--data.modes", "gray", "--trainer.max_epochs", 2, "--folds", 3)


def crossval(table, out, *options):
    thoraxnet("crossval", *TINY, "--data.cohort", table, "--out", out, *options)
    return out


@pytest.fixture(scope="module")
def folds(phantoms, tmp_path_factory):
    return crossval(phantoms, tmp_path_factory.mktemp("folds"))


def test_each_case_is_scored_once_by_a_model_that_never_met_its_patient(folds):
    rows = rows_of(folds / "predictions.csv")
    assert len(rows) == len({row["case"] for row in rows}) == 39
    areas = []
    for fold in "012":
        own = [row for row in rows if row["fold"] == fold]
        met = {
            r["patient"] for r in rows_of(folds / f"fold-{fold}/splits.csv") if r["split"] != "test"
        }
        assert not met & {row["patient"] for row in own}
        assert {row["patient"] for row in rows_of(folds / f"fold-{fold}/validation.csv")} <= met
        assert all(5 <= count <= 8 for count in Counter(row["label"] for row in own).values())
        areas.append(roc_auc_score(*([float(r[name]) for r in own] for name in ("label", "score"))))
    assert metrics_of(folds)["auc"]["value"] == pytest.approx(np.mean(areas))


def test_the_papers_own_number_of_epochs_reaches_the_report(phantoms, tmp_path):
    crossval(phantoms, tmp_path, "--trainer.max_epochs", "null", "--trainer.max_steps", 1)
    assert "up to 150 epochs" in (tmp_path / "report.html").read_text()


def test_repeats_deal_anew_and_add_no_cases(phantoms, tmp_path):
    out = crossval(phantoms, tmp_path, "--folds", 2, "--repeats", 2)
    dealt = [{r["case"] for r in rows_of(out / f"fold-{n}/predictions.csv")} for n in range(4)]
    assert dealt[2] not in dealt[:2]
    assert (len(rows_of(out / "predictions.csv")), metrics_of(out)["cases"]["value"]) == (78, 39)


def test_folds_beside_a_fixed_test_set(run, phantoms, tmp_path):
    out = crossval(phantoms, tmp_path / "folds", "--fixed_test", "true")
    assert Counter(row["case"] for row in rows_of(out / "predictions.csv")) == dict.fromkeys(
        scores_of(run), 3
    )
    validated = [row["case"] for path in out.glob("*/validation.csv") for row in rows_of(path)]
    assert len(validated) == len(set(validated)) == 39 - len(scores_of(run))
    thoraxnet("test", "--ckpt_path", out, "--out", tmp_path / "ensemble")
    each = [scores_of(out / f"fold-{n}") for n in range(3)]
    expected = {case: np.mean([scores[case] for scores in each]) for case in each[0]}
    assert scores_of(tmp_path / "ensemble") == pytest.approx(expected)


def test_the_ensemble_scores_only_strangers(folds, tmp_path, capsys):
    assert "only the model's training" in refusal(capsys, "test", "--ckpt_path", folds)
    other = write_phantoms(tmp_path / "other", patients=5, frames=1, seed=1)
    thoraxnet("predict", "--ckpt_path", folds, "--data.cohort", other, "--out", tmp_path / "out")
    assert len(scores_of(tmp_path / "out")) == 5


def test_a_fold_column_and_covariates(phantoms, tmp_path, capsys):
    def with_columns(rows):
        numbers = [int(row["patient"][-2:]) for row in rows]
        return [
            row
            | {
                "fold": "AB"[n < 18],
                "age": 50 + n / 9 + 9 * (row["label"] == "malignant"),
                "bad": row["mode"],
            }
            for row, n in zip(rows, numbers, strict=True)
        ]

    table = edited(phantoms, tmp_path / "c.csv", with_columns)
    out = crossval(table, tmp_path / "out", "--data.fold_column", "Fold", "--covariates", "age")
    assert all(row["fold"] == row["cohort_fold"] for row in rows_of(out / "predictions.csv"))
    assert metrics_of(out)["comparators"]["clinical_score"]["auc"]["value"] == 1
    start = ("crossval", *TINY, "--data.cohort", table)
    assert "stays in one fold" in refusal(capsys, *start, "--data.fold_column", "bad")
    assert "'height', but" in refusal(capsys, *start, "--subgroups", "height")


def test_a_job_array_gives_the_same_result(folds, phantoms, tmp_path, capsys):
    for fold in (2, 0, 1):
        assert not (tmp_path / "metrics.json").exists()
        crossval(phantoms, tmp_path, "--fold", fold)
    assert metrics_of(tmp_path) == metrics_of(folds)
    again = ("crossval", *TINY, "--data.cohort", phantoms, "--out", tmp_path)
    assert "--model.lr None, not 0.1" in refusal(capsys, *again, "--model.lr", 0.1)
    fewer = edited(phantoms, tmp_path / "c.csv", lambda rows: rows[6:])
    assert "other cases" in refusal(capsys, *again, "--data.cohort", fewer)


def test_a_killed_run_resumes_at_the_unfinished_fold(folds, phantoms, tmp_path):
    command = ("crossval", *TINY, "--data.cohort", phantoms, "--jobs", 1, "--out", tmp_path)
    with running(*command) as process:
        while process.is_alive() and not (tmp_path / "fold-1/last.ckpt").exists():
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "metrics.json").exists()
    (tmp_path / "fold-1/logs/version_0").mkdir(parents=True, exist_ok=True)
    (tmp_path / "fold-1/logs/version_0/metrics.csv").write_text("epo")  # as if cut off
    written = (tmp_path / "fold-0/best.ckpt").stat().st_mtime_ns
    assert scores_of(crossval(phantoms, tmp_path)) == scores_of(folds)
    assert (tmp_path / "fold-0/best.ckpt").stat().st_mtime_ns == written


def test_folds_of_an_earlier_release_resume_only_without_newer_settings(
    folds, phantoms, tmp_path, capsys
):
    old = shutil.copytree(folds, tmp_path / "old")
    config = yaml.safe_load((old / "config.yaml").read_text())
    del config["cosine"]
    (old / "config.yaml").write_text(yaml.safe_dump(config))
    again = ("crossval", *TINY, "--data.cohort", phantoms, "--out", old)
    assert "--cosine False, not True" in refusal(capsys, *again, "--cosine", "true")
    assert scores_of(crossval(phantoms, old)) == scores_of(folds)


def test_resuming_imports_nothing_that_the_folder_names(
    folds, phantoms, tmp_path, capsys, monkeypatch
):
    other = shutil.copytree(folds, tmp_path / "other")
    config = yaml.safe_load((other / "config.yaml").read_text())
    config["data"]["init_args"]["augment"] = "outsider.Augment"
    (other / "config.yaml").write_text(yaml.safe_dump(config))
    (tmp_path / "outsider.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    message = refusal(capsys, "crossval", *TINY, "--data.cohort", phantoms, "--out", other)
    assert "config.yaml: data.augment is 'outsider.Augment'" in message
    assert not (tmp_path / "imported").exists()


def test_volumes_may_shrink_until_an_epoch_has_finished(ct_phantoms, tmp_path, capsys):
    job = ("crossval", "--config", "e2e_cnn", "--data.cohort", ct_phantoms, "--out", tmp_path)
    job += ("--folds", 2, "--fold", 0, "--trainer.max_epochs", 1)
    with patch("thoraxnet.common.runs.fold_jobs.train", side_effect=MemoryError):
        assert "out of memory" in refusal(capsys, *job, "--data.image_size", 48)
    thoraxnet(*job, "--data.image_size", 32)
    assert "--data.image_size 32, not 48" in refusal(capsys, *job, "--data.image_size", 48)


def test_shuffled_labels_score_as_chance(tmp_path, monkeypatch):
    blank = {"svg": b""}  # for speed
    monkeypatch.setattr("thoraxnet.common.report.plots.Drawing.files", lambda *_: blank)
    assert np.mean(shuffled_aucs(tmp_path, shuffles=20, folds=2)) == pytest.approx(0.5, abs=0.04)


def test_a_study_runs_its_grid_on_the_same_folds(phantoms, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "config: ebusnet\nsettings: {folds: 2, data.modes: gray}\n"
        "variants: {plain: {}, reseeded: {seed_everything: 3}}\ngrid: {data.roi: [false, true]}\n"
    )
    options = (*SMALL, "--trainer.max_epochs", 1, "--data.cohort", phantoms, "--data.roi", "false")
    thoraxnet("study", tmp_path / "s.yaml", *options, "--out", tmp_path / "out")
    variants = sorted(tmp_path.glob("out/*roi*"))
    assert len({(path / "splits.csv").read_text() for path in variants}) == 1
    assert len({str(scores_of(path)) for path in variants}) == 4
    tested = json.loads((tmp_path / "out/comparison.json").read_text())["pairs"]
    assert len(tested) == 4
    assert (tested[0]["a"], tested[0]["b"]) == ("plain, roi=false", "plain, roi=true")
    assert all({"p_holm", "p_wilcoxon", "p_corrected_t"} <= pair.keys() for pair in tested)
    assert (tmp_path / "out/figures/folds.svg").exists()
