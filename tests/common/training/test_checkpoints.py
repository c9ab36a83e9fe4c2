import os
import sys

import torch

from tests.support import refusal


def changed(run, path, change):
    checkpoint = torch.load(run / "best.ckpt", weights_only=True)
    change(checkpoint)
    torch.save(checkpoint, path)
    return path


def test_a_checkpoint_has_a_version_and_no_identifier_or_path(run, phantoms):
    for path in (run / "best.ckpt", run / "last.ckpt"):
        assert torch.load(path, weights_only=True)["format_version"] == 3
        for private in ("phantom0-", str(phantoms.parent), str(run), "cohort.csv"):
            assert private.encode() not in path.read_bytes()


def test_code_in_a_checkpoint_is_not_run(run, tmp_path, capsys):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = changed(run, tmp_path / "a.ckpt", lambda c: c.update(extra=MakesAFolder()))
    assert "not loaded" in refusal(capsys, "test", "--ckpt_path", path)
    assert not (tmp_path / "ran").exists()


def test_a_class_from_elsewhere_is_not_imported(run, tmp_path, capsys):
    def foreign(checkpoint):
        checkpoint["card"]["settings"]["model"]["class_path"] = "this.Model"

    path = changed(run, tmp_path / "a.ckpt", foreign)
    assert "not part of thoraxnet" in refusal(capsys, "test", "--ckpt_path", path)
    assert "this" not in sys.modules


def test_a_later_format_is_named(run, tmp_path, capsys):
    path = changed(run, tmp_path / "a.ckpt", lambda c: c.update(format_version=99))
    assert "format version 99" in refusal(capsys, "test", "--ckpt_path", path)
