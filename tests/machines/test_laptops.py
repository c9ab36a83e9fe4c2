"""What differs on Windows and macOS, as far as any machine can show it."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, rows_of, thoraxnet
from thoraxnet.common.formats.run_folder import LOCK
from thoraxnet.common.networks.boosting import import_xgboost
from thoraxnet.data.errors import InputError


def test_help_is_printed_in_a_code_page_that_lacks_pi(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", console)
    with pytest.raises(SystemExit) as stop:
        thoraxnet("fit", "--model.help", "thoraxnet.papers.dcef.module.DCEFModule")
    console.seek(0)
    assert not stop.value.code and "--model.pi_from" in console.read()


def test_extending_a_run_does_not_read_the_lock_that_it_holds(run, tmp_path, monkeypatch):
    def copy_as_windows_does(source, *others, **options):
        if Path(source).name == LOCK:
            raise PermissionError(f"{source} is locked")
        return copy(source, *others, **options)

    folder, copy = shutil.copytree(run, tmp_path / "run"), shutil.copyfile
    monkeypatch.setattr(shutil, "copyfile", copy_as_windows_does)
    longer = ("--trainer.max_epochs", 4, "--trainer.accelerator", "cpu")
    thoraxnet("fit", "--ckpt_path", folder / "last.ckpt", *longer)
    assert rows_of(folder / "earlier/run/predictions.csv") == rows_of(run / "predictions.csv")


@pytest.fixture
def without_openmp(tmp_path):
    """A folder with an `xgboost` that fails on import, as the real one does with no libomp."""
    (tmp_path / "xgboost.py").write_text(
        "class XGBoostError(ValueError): pass\nraise XGBoostError('libxgboost.dylib')"
    )
    return tmp_path


def test_without_openmp_fitting_says_what_to_install(without_openmp, monkeypatch):
    monkeypatch.syspath_prepend(without_openmp)
    monkeypatch.delitem(sys.modules, "xgboost", raising=False)
    with pytest.raises(InputError, match="brew install libomp"):
        import_xgboost()


def test_without_openmp_every_module_of_the_papers_imports(without_openmp):
    files = [path.relative_to(ROOT).with_suffix("") for path in ROOT.glob("papers/*/[!_]*.py")]
    code = "import " + ", ".join(".".join(("thoraxnet", *file.parts)) for file in files)
    path = os.pathsep.join(map(str, (without_openmp, ROOT)))
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": path}, check=True)
