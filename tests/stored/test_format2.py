"""What commit fdc272f stored must open, score and resume as it did. Never regenerate these files.

`format2` is synthetic, and was trained on the `phantoms` and `ct_phantoms` fixtures:

- `run`: ENet on timm's `test_efficientnet`, after six epochs with `--ema`.
- `export`: that run's ONNX file.
- `radiomics` and `segmenter`: finished runs, without `last.ckpt`.
- `crossval`: `CROSSVAL` below, stopped after the first epoch of its second fold.
- `expected`: what that commit gave when it went on from these files.

The reports were deleted, and each `config.yaml` names its cohort by a relative path.
"""

import shutil
from pathlib import Path

import pytest
import yaml

from tests.support import metrics_of, refusal, rows_of, scores_of, thoraxnet
from thoraxnet.common.formats.migrations import migrate_settings

STORED = Path(__file__).parent / "format2"
EXPECTED = STORED / "expected"
CROSSVAL = """
    crossval --config dcef --folds 2 --jobs 1
    --model.backbones test_efficientnet --model.pretrained false --model.frozen true --model.width 8
    --data.modes elastography --data.image_size 32 --data.batch_size 8 --data.allow_padding true
    --trainer.accelerator cpu --trainer.precision 32-true --trainer.max_epochs 2
"""


def by_case(table, column="score"):
    return {row["case"]: float(row[column]) for row in rows_of(table)}


def losses_in(log):
    return [
        float(row[name]) for row in rows_of(log) for name in row if "loss" in name and row[name]
    ]


@pytest.fixture(scope="module")
def new_cases(tmp_path_factory):
    out = tmp_path_factory.mktemp("new_cases")
    thoraxnet("prepare", "phantom", "--patients", 4, "--frames", 1, "--seed", 1, "--out", out)
    return out / "cohort.csv"


@pytest.mark.parametrize(
    ("run", "cohort", "columns"),
    [
        ("run", "phantoms", ("score", "threshold")),
        ("crossval/fold-0", "phantoms", ("score", "threshold")),
        ("radiomics", "ct_phantoms", ("score", "threshold")),
        ("segmenter", "phantoms", ("dice", "pixel_auc")),
    ],
)
def test_a_checkpoint_knows_its_patients_and_scores_as_it_did(
    run, cohort, columns, request, tmp_path
):
    model, table = STORED / run / "best.ckpt", request.getfixturevalue(cohort)
    thoraxnet("test", "--ckpt_path", model, "--data.cohort", table, "--out", tmp_path)
    for column in columns:
        expected = by_case(STORED / run / "predictions.csv", column)
        assert by_case(tmp_path / "predictions.csv", column) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("model", ["run/best.ckpt", "export/model.onnx"])
def test_new_cases_get_the_scores_that_they_got(model, new_cases, tmp_path):
    given = ("--ckpt_path", STORED / model, "--data.cohort", new_cases)
    thoraxnet("predict", *given, "--out", tmp_path)
    for column in ("score", "threshold"):
        expected = by_case(EXPECTED / "new_cases.csv", column)
        assert by_case(tmp_path / "predictions.csv", column) == pytest.approx(expected, abs=1e-3)


def test_the_run_goes_on_from_its_last_checkpoint(phantoms, tmp_path, capsys):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    resume = ("fit", "--ckpt_path", run / "last.ckpt", "--data.cohort", phantoms)
    assert "model.lr" in refusal(capsys, *resume, "--model.lr", 0.5)
    thoraxnet(*resume, "--trainer.max_epochs", 7)
    # The seventh epoch's losses depend on the stored momentum and moving average.
    expected = losses_in(EXPECTED / "run_seventh_epoch.csv")
    found = losses_in(run / "logs/version_1/metrics.csv")
    assert sorted(found) == pytest.approx(sorted(expected), abs=2e-3)
    # It does no better on validation, so the stored best epoch stays.
    assert metrics_of(run)["best_epoch"] == metrics_of(STORED / "run")["best_epoch"]
    assert scores_of(run) == pytest.approx(scores_of(STORED / "run"), abs=1e-3)


def test_the_unfinished_cross_validation_resumes_with_its_command(phantoms, tmp_path):
    out = shutil.copytree(STORED / "crossval", tmp_path / "crossval")
    thoraxnet(*CROSSVAL.split(), "--data.cohort", phantoms, "--out", out)
    assert scores_of(out) == pytest.approx(by_case(EXPECTED / "crossval_resumed.csv"), abs=2e-3)
    finished = "fold-0/best.ckpt"
    assert (out / finished).read_bytes() == (STORED / "crossval" / finished).read_bytes()
    assert {row["epoch"] for row in rows_of(out / "fold-1/logs/version_1/metrics.csv")} == {"1"}


@pytest.mark.parametrize(
    ("run", "metric"),
    [("run", "auc"), ("crossval/fold-0", "auc"), ("radiomics", "auc"), ("segmenter", "dice")],
)
def test_a_run_folder_gives_its_report_again(run, metric, tmp_path):
    thoraxnet("report", STORED / run, "--out", tmp_path)
    expected = metrics_of(STORED / run)[metric]["value"]
    assert metrics_of(tmp_path)[metric]["value"] == pytest.approx(expected)
    assert metrics_of(tmp_path)["synthetic"] is True


def test_an_earlier_e2e_cnn_run_keeps_its_25_epochs():
    settings = yaml.safe_load((STORED / "crossval/config.yaml").read_text())
    settings["model"]["class_path"] = "thoraxnet.papers.e2e_cnn.module.EndToEndModule"
    settings["trainer"]["max_epochs"] = None
    assert migrate_settings(settings)["trainer"]["max_epochs"] == 25
