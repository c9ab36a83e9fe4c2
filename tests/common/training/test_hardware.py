import numpy as np
import pytest
import torch
import yaml

from tests.processes import in_a_process
from tests.support import QUICK, metrics_of, rows_of, scores_of, thoraxnet
from thoraxnet.data.phantoms.ultrasound import write_phantoms

TWO = ("--trainer.accelerator", "cpu", "--trainer.devices", 2)


def assert_same_results(one, other):
    # Two processes have fewer threads each, and so round float32 sums differently.
    assert scores_of(one) == pytest.approx(scores_of(other), abs=1e-4)
    assert len(rows_of(one / "predictions.csv")) == len(rows_of(other / "predictions.csv"))
    for name in ("auc", "accuracy", "sensitivity", "specificity", "ppv", "npv", "f1", "cases"):
        assert metrics_of(one)[name] == metrics_of(other)[name]


def test_two_processes_score_an_odd_number_of_cases_as_one_does(run, tmp_path):
    cohort = write_phantoms(tmp_path / "other", patients=21, frames=2, seed=1)
    test = ("test", "--ckpt_path", run / "best.ckpt", "--data.cohort", cohort)
    thoraxnet(*test, "--out", tmp_path / "one")
    in_a_process(*test, "--out", tmp_path / "two", *TWO)
    assert len(scores_of(tmp_path / "two")) == 23
    assert_same_results(tmp_path / "one", tmp_path / "two")


def test_two_processes_train_one_model_into_one_folder(phantoms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    in_a_process("fit", *QUICK, "--data.cohort", phantoms, *TWO)
    (folder,) = (tmp_path / "runs").iterdir()
    thoraxnet("test", "--ckpt_path", folder / "best.ckpt", "--out", tmp_path / "one")
    assert_same_results(folder, tmp_path / "one")


def losses(phantoms, out, *options):
    cohort = ("--data.cohort", phantoms, "--data.modes", "gray,doppler")
    thoraxnet("fit", *QUICK, *cohort, "--out", out, *options)
    rows = rows_of(out / "logs/version_0/metrics.csv")
    return [float(row["train/loss"]) for row in rows if row["train/loss"]]


def test_mixed_precision_follows_float32(phantoms, tmp_path):
    # Lightning turns 16-mixed into bf16 on a CPU, unless the plugin is named.
    scaler = {
        "class_path": "torch.amp.GradScaler",
        "init_args": {"device": "cpu", "init_scale": 256},
    }
    half = {"precision": "16-mixed", "device": "cpu", "scaler": scaler}
    plugin = {"class_path": "lightning.pytorch.plugins.MixedPrecision", "init_args": half}
    (tmp_path / "fp16.yaml").write_text(yaml.safe_dump({"trainer": {"plugins": [plugin]}}))

    exact = losses(phantoms, tmp_path / "32", "--trainer.precision", "32-true")
    bf16 = losses(phantoms, tmp_path / "bf16", "--trainer.precision", "bf16-mixed")
    fp16 = losses(phantoms, tmp_path / "fp16", "--config", tmp_path / "fp16.yaml")
    for mixed in (bf16, fp16):
        assert mixed != exact
        np.testing.assert_allclose(mixed[0], exact[0], rtol=0.1)
        assert mixed[-1] < mixed[0]
    assert "MixedPrecision" in torch.load(tmp_path / "fp16/last.ckpt", weights_only=True)


def test_the_fast_path_is_the_default(run):
    checkpoint = torch.load(run / "last.ckpt", weights_only=True)
    assert checkpoint["optimizer_states"][0]["param_groups"][0]["fused"]
    weight = checkpoint["state_dict"]["network.central.0.expand3.0.weight"]
    assert weight.is_contiguous(memory_format=torch.channels_last)
