import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
import yaml

from tests.support import QUICK, refusal, scores_of, thoraxnet
from thoraxnet.common.loading.datamodule import CohortData
from thoraxnet.papers.ebusnet.module import EBUSNetModule

SLOW_CACHE = """
import sys, time
from pathlib import Path
from thoraxnet.data.images import cache
from thoraxnet.data.cohort import reading as cohort_table
from thoraxnet.data.images import cropping
from thoraxnet.data.images import geometry
crop = cache.crop_file
cache.crop_file = lambda *job: time.sleep(0.02) or crop(*job)
rows = [row for row in cohort_table.read_cohort(sys.argv[1]).rows if row.mode == "gray"]
recipe = cropping.Recipe(geometry.Geometry(32), 3, False, 1, notices_panes=True)
cache.cached_frames(rows, recipe, Path(sys.argv[2]))
"""


def test_a_cache_that_was_killed_is_finished_to_the_same_bytes(phantoms, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", SLOW_CACHE, phantoms, tmp_path / "killed"]
    ) as process:
        while process.poll() is None and not any(
            p.stat().st_size for p in tmp_path.glob("*/*/*/journal.bin")
        ):
            time.sleep(0.002)
        process.kill()
    (unfinished,) = tmp_path.glob("killed/frames/*/")
    assert unfinished.suffix == ".partial"
    for name in ("killed", "whole"):
        data = CohortData(
            cohort=str(phantoms), modes="gray", image_size=32, cache_dir=str(tmp_path / name)
        )
        data.read()
    assert not unfinished.exists()
    killed, whole = (
        [p.read_bytes() for p in sorted(tmp_path.glob(f"{n}/frames/*/*"))]
        for n in ("killed", "whole")
    )
    assert killed == whole


def test_a_full_disk_is_explained_and_the_run_starts_again(run, phantoms, tmp_path, capsys):
    fit, limits = (
        ("fit", *QUICK, "--data.cohort", phantoms, "--out", tmp_path),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        assert "the disk is full" in refusal(capsys, *fit)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not list(tmp_path.glob("*ckpt*"))
    assert "starts it again" in refusal(capsys, "fit", "--ckpt_path", tmp_path)
    thoraxnet(*fit)
    assert scores_of(tmp_path) == scores_of(run)


def out_of_memory(*_):
    raise torch.OutOfMemoryError("CUDA out of memory")


@pytest.mark.parametrize(
    ("loss", "advice"),
    [
        (out_of_memory, "--data.batch_size"),
        (lambda own, _: next(own.parameters()).sum() * torch.nan, "--model.lr"),
    ],
)
def test_a_failed_step_says_what_to_do(phantoms, capsys, monkeypatch, loss, advice):
    monkeypatch.setattr(EBUSNetModule, "loss", loss)
    assert advice in refusal(capsys, "fit", *QUICK, "--data.cohort", phantoms)


def test_a_crossval_that_never_began_takes_a_smaller_batch(phantoms, tmp_path, capsys, monkeypatch):
    command = ("crossval", *QUICK, "--data.cohort", phantoms, "--fold", 0, "--out", tmp_path)
    command += ("--data.modes", "gray", "--trainer.max_epochs", 1)
    with monkeypatch.context() as patch:
        patch.setattr(EBUSNetModule, "loss", out_of_memory)
        refusal(capsys, *command, "--data.batch_size", 32)
    thoraxnet(*command)
    assert "holds a run with --data.batch_size 8" in refusal(
        capsys, *command, "--data.batch_size", 4
    )


def test_a_strangers_run_imports_nothing(run, tmp_path, capsys, monkeypatch):
    (tmp_path / "canary.py").write_text("raise SystemError('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    folder = shutil.copytree(run, tmp_path / "run")
    checkpoint = torch.load(folder / "best.ckpt", weights_only=True)
    checkpoint["card"]["settings"]["trainer"] = {"callbacks": [{"class_path": "canary.Bird"}]}
    checkpoint["card"]["settings"]["data"]["init_args"]["albumentations"] = "canary:bird"
    torch.save(checkpoint, folder / "best.ckpt")
    thoraxnet("predict", "--ckpt_path", folder, "--out", tmp_path / "out")
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["trainer"]["callbacks"] = [{"class_path": "canary.Bird"}]
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert "If you trust it" in refusal(capsys, "fit", "--ckpt_path", folder)


def test_overfitting_a_few_batches_is_refused(phantoms, capsys):
    fit = ("fit", *QUICK, "--data.cohort", phantoms, "--trainer.overfit_batches", 2)
    assert "limit_train_batches" in refusal(capsys, *fit)
