"""What a released version stored must open in every later one. Never regenerate these files.

`format1` is ENet, trained on the `gray` mode of the `phantoms` fixture. It is synthetic.
`format1_run` is the folder of such a run, without its checkpoints and its report.
"""

from pathlib import Path

import pytest

from tests.support import metrics_of, refusal, scores_of, thoraxnet

STORED = Path(__file__).parent / "format1"


def test_a_checkpoint_of_format_1_knows_its_patients_and_scores_as_it_did(phantoms, tmp_path):
    thoraxnet(
        "test", "--ckpt_path", STORED / "best.ckpt", "--data.cohort", phantoms, "--out", tmp_path
    )
    assert scores_of(tmp_path) == pytest.approx(scores_of(STORED), abs=1e-3)


@pytest.mark.parametrize("option", [("--data.square", "stretched"), ("--views", "mirror")])
def test_a_newer_setting_may_not_contradict_it(option, phantoms, capsys):
    given = ("--ckpt_path", STORED / "best.ckpt", "--data.cohort", phantoms)
    assert f"{option[0]} is" in refusal(capsys, "test", *given, *option)


def test_a_run_folder_of_format_1_gives_its_report_again(tmp_path):
    stored = STORED.with_name("format1_run")
    thoraxnet("report", stored, "--out", tmp_path)
    for name in ("auc", "sensitivity", "threshold", "best_epoch"):
        assert metrics_of(tmp_path)[name] == pytest.approx(metrics_of(stored)[name])
    assert "scaled to 32 pixels" in (tmp_path / "report.html").read_text()
