"""The project as it is installed, away from its checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, SMALL, metrics_of

SOURCES = (
    "pyproject.toml",
    "README.md",
    "LICENSE",
    "cli.py",
    "thoraxnet",
    "common",
    "data",
    "papers",
)


def run(*command, **options):
    done = subprocess.run([sys.executable, *map(str, command)], capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.fixture
def checkout_without_links(tmp_path):
    """As git makes one on Windows, where each link becomes a small text file."""
    folder = tmp_path / "checkout"
    folder.mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=ignore)
        else:
            shutil.copy(ROOT / name, folder)
    for link in [path for path in (folder / "thoraxnet").iterdir() if path.is_symlink()]:
        link.unlink()
        link.write_text(f"../{link.name}")
    return folder


def test_a_checkout_without_links_runs(checkout_without_links):
    code = "import thoraxnet.common.commands.usage as module; print(module.__file__)"
    assert run("-S", "-c", code, cwd=checkout_without_links).startswith(str(checkout_without_links))


def test_the_manuals_sixth_paper_needs_no_other_edit(checkout_without_links, phantoms, tmp_path):
    page = (ROOT / "docs/architecture.md").read_text()
    files = dict(re.findall(r"^```\w+\n# (papers/tiny/\S+)\n(.*?)^```", page, re.M | re.S))
    assert len("".join(files.values()).splitlines()) < 60
    (checkout_without_links / "papers/tiny").mkdir()
    for name, text in (files | {"papers/tiny/__init__.py": ""}).items():
        (checkout_without_links / name).write_text(text)
    build = f"from setuptools.build_meta import build_wheel; build_wheel({str(tmp_path)!r})"
    run("-c", build, cwd=checkout_without_links)
    zipfile.ZipFile(*tmp_path.glob("*.whl")).extractall(tmp_path / "site")
    assert {path.name.split("-")[0] for path in (tmp_path / "site").iterdir()} == {"thoraxnet"}

    installed = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    options = (*SMALL, "--data.cohort", phantoms, "--folds", 2, "--jobs", 2, "--out", "folds")
    run("-m", "thoraxnet", "crossval", "--config", "tiny", *options, **installed)
    run("-m", "thoraxnet", "export", "folds", "--out", "tiny.onnx", **installed)
    assert metrics_of(tmp_path / "folds")["cases"]["value"] == 39
    assert "Tiny" in (tmp_path / "tiny.md").read_text()
