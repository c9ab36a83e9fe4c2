import math

import pytest
import torch

from tests.support import metrics_of, rows_of, scores_of, thoraxnet
from thoraxnet.data.phantoms.candidates import write_candidate_phantoms
from thoraxnet.papers.e2e_cnn.network import EndToEndNet


def test_28800_features_from_xaviers_weights():
    network = EndToEndNet(64, 0.25)
    assert network.convolutions(torch.zeros(1, 3, 64, 64)).shape == (1, 128, 15, 15)
    weight = network.dense[0].weight
    assert weight.shape[1] == 28_800
    assert weight.std().item() == pytest.approx(math.sqrt(2 / sum(weight.shape)), rel=0.01)


def test_a_run_on_candidates_writes_marks_that_froc_scores_alike(tmp_path):
    table, run = write_candidate_phantoms(tmp_path / "luna", patients=18), tmp_path / "run"
    small = ("--data.image_size", 16, "--data.field_of_view", 16, "--data.batch_size", 16)
    small += ("--trainer.max_epochs", 4, "--model.lr", 1e-3, "--data.planes", "orthogonal")
    thoraxnet("fit", "--config", "e2e_cnn", "--data.cohort", table, *small, "--out", run)
    marks, figures = rows_of(run / "marks.csv"), metrics_of(run)
    assert [*marks[0]] == ["seriesuid", "coordX", "coordY", "coordZ", "probability"]
    assert figures["auc"]["value"] > 0.9
    assert figures["sensitivity_at_specificity"]["specificity"] == 0.984
    assert (run / "figures/froc.svg").exists()

    (tmp_path / "scans.csv").write_text("\n".join(sorted({row["seriesuid"] for row in marks})))
    reference = (
        "--annotations",
        table.parent / "froc/annotations.csv",
        "--scans",
        tmp_path / "scans.csv",
    )
    reference += ("--excluded", table.parent / "froc/annotations_excluded.csv")
    thoraxnet("froc", run / "marks.csv", *reference, "--out", tmp_path / "froc")
    assert metrics_of(tmp_path / "froc")["cpm"] == figures["cpm"]
    thoraxnet("predict", "--ckpt_path", run, "--out", tmp_path / "predicted")
    assert rows_of(tmp_path / "predicted/marks.csv") == marks
    thoraxnet("predict", table, "--ckpt_path", run, "--out", tmp_path / "all")
    assert len(rows_of(tmp_path / "all/marks.csv")) == len(marks) < len(scores_of(tmp_path / "all"))
