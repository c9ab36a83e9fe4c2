import json
import re

import numpy as np
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from tests.support import ROOT, rows_of, table_file
from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.common.report.cautions import shortcuts_allowed
from thoraxnet.common.tasks.reporting import compare, report

RNG = np.random.default_rng(0)
LABELS = np.arange(200) % 2
MODEL = (0.25 * LABELS + 0.75 * RNG.random(200)).round(4)
BACKWARDS = (5 - 3 * LABELS + RNG.normal(size=200)).round(3)


def table(path, score=MODEL, **columns):
    return table_file(
        path, case=[f"c{n}" for n in range(200)], label=LABELS, score=score, **columns
    )


def test_a_baseline_that_runs_backwards_is_not_beaten(tmp_path):
    copies = ["g"] * 3 + [""] * 197
    path = table(
        tmp_path / "a.csv", lesion_size=BACKWARDS, shortcut_score=BACKWARDS / 10, copy_group=copies
    )
    metrics = report(path, tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    area = roc_auc_score(LABELS, BACKWARDS)
    assert area < 0.03
    assert [pair["b"] for pair in metrics["pairs"]] == ["lesion_size", "shortcut_score"]
    for pair in metrics["pairs"]:
        assert metrics["comparators"][pair["b"]]["auc"]["value"] == pytest.approx(area)
        assert pair["reversed"]
        assert pair["auc_difference"] == pytest.approx(roc_auc_score(LABELS, MODEL) - (1 - area))
    assert "higher AUC" not in page
    assert "lower AUC than lesion size alone with its direction reversed" in page
    assert f"{area:.3f}" not in page
    assert rows_of(tmp_path / "out/tables/pairs.csv")[0]["B"] == "Lesion size alone, reversed"
    assert "3 patients were joined into 1 group." in page
    assert not re.search("(?i)shortcut|copy", (tmp_path / "out/tables/cohort.csv").read_text())


def test_a_comparison_keeps_the_strongest_shortcuts_and_crowns_no_mirror_image(tmp_path):
    weak = table(tmp_path / "weak.csv", shortcut_score=[0.5] * 200)
    mirror = table(tmp_path / "mirror.csv", BACKWARDS / 10, shortcut_score=BACKWARDS)
    found = compare([weak, mirror], tmp_path / "out")
    assert found["scorers"]["shortcut_score"]["auc"]["value"] < 0.03
    assert all(pair["reversed"] and pair["auc_difference"] < 0 for pair in found["baselines"])
    page = (tmp_path / "out/report.html").read_text()
    assert re.search(r"shortcut model.*reversed had the highest AUC: 0\.9\d\d", page)

    compare([weak, table(tmp_path / "mirror.csv", BACKWARDS / 10)], tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "higher AUC than mirror" not in page
    assert "does not show which separates the classes better" in page
    assert "reversed" not in json.loads((tmp_path / "out/comparison.json").read_text())["pairs"][0]


@pytest.mark.parametrize("setting", ["allow_shortcuts", "allow_padding"])
def test_allowed_shortcuts_are_stated(tmp_path, setting):
    def record(allowed):
        config = yaml.safe_load((ROOT / "tests/stored/format2/run/config.yaml").read_text())
        del config["data"]["init_args"]["allow_padding"]
        config["data"]["init_args"][setting] = allowed
        run = RunFolder.create(tmp_path / str(allowed), "", shared=True)
        (run / "config.yaml").write_text(yaml.safe_dump(config))
        return run

    assert not shortcuts_allowed([None, record(allowed=False)])
    (warning,) = shortcuts_allowed([record(allowed=False), record(allowed=True)])
    assert "--data.allow_shortcuts true" in warning
