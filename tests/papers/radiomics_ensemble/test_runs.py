import json

import numpy as np
import pytest
import torch

from tests.support import metrics_of, refusal, rows_of, scores_of, table_file, thoraxnet

CONFIG = ("--config", "radiomics_ensemble")


@pytest.fixture(scope="module")
def fitted(ct_phantoms, tmp_path_factory):
    out = tmp_path_factory.mktemp("radiomics")
    thoraxnet("fit", *CONFIG, "--data.cohort", ct_phantoms, "--out", out)
    return out


def test_the_checkpoint_alone_scores_images_and_tables(fitted, ct_phantoms, tmp_path, capsys):
    assert "phantom0" not in repr(torch.load(fitted / "best.ckpt", weights_only=True)["card"])
    assert "Feature importance" in (fitted / "report.html").read_text()
    thoraxnet("features", ct_phantoms, "--diagnostics", "--invariant", "--out", tmp_path / "f.csv")
    test = ("test", "--ckpt_path", fitted / "best.ckpt", "--data.cohort", ct_phantoms)
    thoraxnet(*test, "--out", tmp_path / "images")
    thoraxnet(*test, "--data.features", tmp_path / "f.csv", "--out", tmp_path / "table")
    assert scores_of(tmp_path / "images") == scores_of(tmp_path / "table") == scores_of(fitted)
    thoraxnet("features", ct_phantoms, "--out", tmp_path / "f.csv")
    assert "features --invariant" in refusal(capsys, *test, "--data.features", tmp_path / "f.csv")
    few = table_file(tmp_path / "few.csv", case=["phantom0-0000a"], original_shape_Flatness=[1])
    assert "lacks the model's features" in refusal(capsys, *test, "--data.features", few)
    thoraxnet("fit", "--ckpt_path", fitted / "last.ckpt", "--out", tmp_path / "resumed")
    assert scores_of(tmp_path / "resumed") == scores_of(fitted)


def test_the_test_cases_reach_no_step_of_the_fit(tmp_path):
    rng, cases = np.random.default_rng(0), np.arange(90)
    values, split = rng.normal(size=(12, 90)) + cases % 2, np.repeat(["train", "val", "test"], 30)
    states = []
    for name in ("first", "changed"):
        own = {"patient": cases, "case": cases, "label": cases % 2, "split": split}
        table = table_file(tmp_path / "t.csv", **own, **{f"f{n}": v for n, v in enumerate(values)})
        thoraxnet("fit", *CONFIG, "--data.features", table, "--out", tmp_path / name)
        states.append(torch.load(tmp_path / name / "best.ckpt", weights_only=True)["state_dict"])
        values[:, 60:] = rng.normal(50, 20, (12, 30))
    assert metrics_of(tmp_path / "first")["auc"]["value"] > 0.8
    assert metrics_of(tmp_path / "first")["synthetic"] is False
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_a_study_of_tasks(ct_phantoms, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "config: radiomics_ensemble\nagainst: m1\nsettings: {folds: 2, model.max_subsets: 1}\n"
        "variants: {Mal1: {data.task: Mal1}, Tex: {data.task: 'texture=1,2:4,5'}}"
    )
    thoraxnet("study", tmp_path / "s.yaml", "--data.cohort", ct_phantoms, "--out", tmp_path / "out")
    result = json.loads((tmp_path / "out/comparison.json").read_text())
    middle = [row["case"] for row in rows_of(ct_phantoms) if row["texture"] == "3"]
    assert [row["case"] for row in rows_of(tmp_path / "out/Tex/excluded.csv")] == middle
    assert [pair["cases"] for pair in result["pairs"]] == [66, 66 - len(middle)]
    assert result["scorers"]["Tex"]["auc"]["value"] > 0.95
    test = ("test", "--ckpt_path", tmp_path / "out/Mal1/fold-0", "--data.task", "label")
    thoraxnet(*test, "--out", tmp_path / "by_label")
    assert (
        metrics_of(tmp_path / "by_label")["auc"] == metrics_of(tmp_path / "out/Mal1/fold-0")["auc"]
    )
    own = metrics_of(tmp_path / "out/Mal1")["parts"]["M1, equal weights"]["pair"]
    assert result["pairs"][0]["p"] == own["p"]
