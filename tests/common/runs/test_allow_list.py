"""A checkpoint, an export and W&B hold only the settings that are marked as stored."""

import json

import pytest

from tests.support import QUICK, refusal, scores_of, thoraxnet
from thoraxnet.common.formats.run_folder import RunFolder

PAPER = """
from thoraxnet.common.formats.roles import Stored
from thoraxnet.papers.ebusnet import EBUSNetModule


class Sixth(EBUSNetModule):
    def __init__(self, atlas: str | None = None, variant: Stored[str] = "a", depth: int = 1):
        super().__init__()
"""
SECRET = "/wards/Jones/atlas.nii"


def test_a_new_papers_path_option_stays_on_this_machine(phantoms, tmp_path, monkeypatch, capsys):
    (tmp_path / "sixth_paper.py").write_text(PAPER)
    monkeypatch.syspath_prepend(tmp_path)
    run, named = tmp_path / "run", ("--model", "sixth_paper.Sixth")
    options = ("--model.atlas", SECRET, "--model.variant", "wide", "--trainer.max_epochs", 1)
    cohort = ("--data.cohort", phantoms, "--data.modes", "gray")
    thoraxnet("fit", *QUICK[2:], *named, *options, *cohort, "--out", run)
    thoraxnet("export", run, "--config", run / "config.yaml", "--out", tmp_path / "model.onnx")
    sent = json.dumps(RunFolder(run).config.stored()).encode()
    for content in (
        sent,
        *(p.read_bytes() for p in (*run.glob("*.ckpt"), *tmp_path.glob("model.*"))),
    ):
        assert b"Jones" not in content
    assert b"wide" in (run / "best.ckpt").read_bytes()

    thoraxnet("test", "--ckpt_path", run, *named, "--out", tmp_path / "again")
    assert scores_of(tmp_path / "again") == pytest.approx(scores_of(run), abs=1e-5)
    alone = (run / "best.ckpt").rename(tmp_path / "alone.ckpt")
    assert "--model.atlas" in refusal(capsys, "test", phantoms, "--ckpt_path", alone, *named)
