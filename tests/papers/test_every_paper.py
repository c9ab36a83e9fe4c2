"""Each shipped config trains. A new paper's folder is picked up with no edit here."""

import pytest

from tests.support import SMALL, metrics_of, rows_of, thoraxnet
from thoraxnet.common.formats.config_files import read_config, shipped_configs
from thoraxnet.common.formats.roles import dotted


@pytest.mark.parametrize("paper", shipped_configs())
def test_smoke_training(paper, phantoms, ct_phantoms, tmp_path):
    data = dotted(read_config(shipped_configs()[paper]))
    if data.get("data.class_path", "").endswith("FeatureData"):
        options = ("--data.cohort", ct_phantoms)
    else:
        options = ("--data.cohort", ct_phantoms if data.get("data.phantoms") else phantoms, *SMALL)
    tiny = {"pretrained": "false", "backbone": "test_resnet", "backbones": "test_resnet,test_vit"}
    options += tuple(f"--model.{name}={v}" for name, v in tiny.items() if f"model.{name}" in data)
    thoraxnet("fit", "--config", paper, *options, "--out", tmp_path)
    tested = [row["case"] for row in rows_of(tmp_path / "splits.csv") if row["split"] == "test"]
    assert [row["case"] for row in rows_of(tmp_path / "predictions.csv")] == tested


def test_the_main_job(tmp_path, capsys):
    config = ("--config", shipped_configs()["ebusnet"])
    thoraxnet("fit", *config, "--out", tmp_path / "all")
    assert "Synthetic phantoms" in capsys.readouterr().out.splitlines()[0]
    assert (tmp_path / "all" / "SYNTHETIC.txt").exists()
    assert metrics_of(tmp_path / "all")["synthetic"] is True
    auc = metrics_of(tmp_path / "all")["auc"]["value"]
    assert auc >= 0.9
    for mode in ("gray", "doppler", "elastography"):
        thoraxnet("fit", *config, "--data.modes", mode, "--out", tmp_path / mode)
        assert 0.75 < metrics_of(tmp_path / mode)["auc"]["value"] < auc


@pytest.mark.parametrize(("name", "cases"), [("breast_usg", 252), ("bus_uclm_two_modes", 17)])
@pytest.mark.parametrize("roi", ["false", "true"])
def test_real_ultrasound(real_data, tmp_path, name, cases, roi):
    cohort = ("--data.cohort", real_data / name / "cohort.csv", "--data.roi", roi)
    thoraxnet("fit", "--config", "ebusnet", *SMALL, *cohort, "--out", tmp_path)
    assert len(rows_of(tmp_path / "splits.csv")) == cases
    assert metrics_of(tmp_path)["synthetic"] is False
