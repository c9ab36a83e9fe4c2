"""Run folders. An earlier run's files are never written over. No torch."""

import itertools
import json
import platform
import shutil
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from thoraxnet import __version__
from thoraxnet.data.atomic import write_text
from thoraxnet.data.errors import InputError

CONFIG, METRICS, PREDICTIONS = "config.yaml", "metrics.json", "predictions.csv"
LIBRARIES = ("torch", "lightning", "numpy", "pillow", "pydicom", "jsonargparse", "albumentations")
SYNTHETIC = "Synthetic phantoms: these results say nothing of accuracy on patients."


def require_unused(out: str | Path | None, advice: str = "choose another --out") -> None:
    if out and Path(out).exists() and (Path(out).is_file() or any(Path(out).iterdir())):
        raise InputError(f"{out} is in use, and nothing is ever written over; {advice}")


def new_folder(out: str | Path | None, name: str) -> Path:
    """`out` if it is unused, or else a new folder in `runs/`, named by the time."""
    if out:
        require_unused(out)
        Path(out).mkdir(parents=True, exist_ok=True)
        return Path(out)
    return _numbered(Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"))


def resumed_folder(run: Path, out: str | None) -> Path:
    """A copy of the run in `out`, or the run itself, with any results moved to `earlier/`."""
    folder = run
    if out and Path(out).resolve() != run.resolve():
        folder = new_folder(out, "")
        for item in [
            item for item in run.iterdir() if not folder.resolve().is_relative_to(item.resolve())
        ]:
            (shutil.copytree if item.is_dir() else shutil.copy2)(item, folder / item.name)
    if (folder / METRICS).exists():
        earlier = _numbered(folder / "earlier" / "run")
        for item in folder.iterdir():
            if item.is_file():
                shutil.copy2(item, earlier)
        for name in (METRICS, PREDICTIONS):
            (folder / name).unlink(missing_ok=True)
    return folder


def write_config(folder: Path, settings: dict[str, Any]) -> None:
    versions = {"thoraxnet": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in LIBRARIES}
    write_text(folder / CONFIG, yaml.safe_dump({**settings, "versions": versions}, sort_keys=False))


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def mark_synthetic(folder: Path) -> None:
    write_text(folder / "SYNTHETIC.txt", SYNTHETIC + "\n")


def _numbered(stem: Path) -> Path:
    stem.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = stem if number == 1 else stem.with_name(f"{stem.name}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder
