"""Run folders. An earlier run's files are never written over. No torch."""

import itertools
import os
import platform
import shutil
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from filelock import BaseFileLock, FileLock, Timeout

from thoraxnet import __version__
from thoraxnet.common.report.record import CONFIG, GALLERY, LAST, METRICS, PAGE, PREDICTIONS
from thoraxnet.common.runs.stored import flat
from thoraxnet.data.atomic import PARTIAL, write_text
from thoraxnet.data.errors import InputError
from thoraxnet.data.phantom import SYNTHETIC

LIBRARIES: tuple[str, ...] = (
    "torch",
    "lightning",
    "numpy",
    "pillow",
    "pydicom",
    "timm",
    "albumentations",
)
LIBRARIES += ("SimpleITK", "PyWavelets", "numba", "scikit-learn")
LOCK, STARTED = ".lock", ".started"
MAY_CHANGE = (
    "wandb",
    "compile",
    "model.at_once",
    "data.cohort",
    "data.features",
    "data.image_dir",
    "data.cache_dir",
    "data.resident",
    "data.num_workers",
    "trainer.accelerator",
    "trainer.devices",
    "trainer.enable_progress_bar",
)
"""Between the jobs that share a folder. The cohort may move, since its content is checked."""
REMEDIES: tuple[str, ...] = ("data.batch_size", "model.lr", "trainer.precision", "data.image_size")
REMEDIES += ("model.pretrained", "model.weights_file", "model.weights_dir")
"""For a job that failed in its first epoch. Later, its folds would differ in their recipe."""


def require_unused(out: str | Path | None, advice: str = "choose another --out") -> None:
    """A lock, or the part of a file that a killed job left, does not count."""
    if not out or not Path(out).exists():
        return
    if Path(out).is_file() or any(not name.endswith((LOCK, PARTIAL)) for name in os.listdir(out)):
        raise InputError(f"{out} is in use, and nothing is ever written over; {advice}")


def never_saved(folder: Path) -> bool:
    """Whether `fit` began here, and was stopped before it had anything to resume from."""
    began = (folder / STARTED).is_file()
    return began and not any((folder / name).exists() for name in (LAST, METRICS))


def hold(folder: Path, seconds: float = 0) -> BaseFileLock:
    """For one training at a time. It clears away the unfinished files of one that was killed."""
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=seconds)
    except Timeout as error:
        raise InputError(f"{folder} is in use by a job that is running") from error
    for partial in folder.rglob(f".*{PARTIAL}"):
        partial.unlink()
    return lock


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
        _copy(run, folder)
    if (folder / METRICS).exists():
        _copy(folder, _numbered(folder / "earlier" / "run"))
        for name in (METRICS, PREDICTIONS, PAGE):
            (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / GALLERY, ignore_errors=True)  # it shows the earlier model
    return folder


def _copy(source: Path, target: Path) -> None:
    """All but the folder that `target` lies in, and W&B's logs."""
    for item in source.iterdir():
        if item.name != "wandb" and not target.resolve().is_relative_to(item.resolve()):
            (shutil.copytree if item.is_dir() else shutil.copy2)(item, target / item.name)


def shared_folder(out: str | None, name: str) -> Path:
    """A folder that several jobs may work in. `start_or_continue` guards what it holds."""
    if not out:
        return new_folder(None, name)
    Path(out).mkdir(parents=True, exist_ok=True)
    return Path(out)


def start_or_continue(
    folder: Path,
    settings: dict[str, Any],
    synthetic: bool,
    signature: str,
    completed: Callable[[dict[str, Any]], dict[str, Any]],
) -> bool:
    """Begin a job in an unused folder, or go on with the very same job. True if unfinished.

    `completed` gives an earlier release's settings the defaults of those that it lacked.
    """
    if not (folder / CONFIG).is_file():
        require_unused(folder)
        write_config(folder, settings, synthetic, {"folds": signature})
        return True
    earlier = yaml.safe_load((folder / CONFIG).read_bytes())
    recorded = earlier.pop("versions", None) or {}
    if "folds" not in recorded:
        require_unused(folder)
    was, now = flat(earlier), flat(settings)
    untrained = not any(folder.glob(f"fold-*/{LAST}"))
    free = MAY_CHANGE + REMEDIES * untrained
    newer = now.keys() - was.keys() - {"data.frame_choice"}  # the signature guards the frames
    if newer and all(was.get(name) == now[name] for name in now if name.endswith("class_path")):
        # Parsing imports what is named, so it is given the user's values and never the folder's.
        defaults = flat(completed(_also_in(earlier, settings) | {"trainer": {}}))
        was |= {name: own for name, own in defaults.items() if name in newer}
    if name := next((n for n in was if n not in free and was[n] != now.get(n)), None):
        raise InputError(
            f"{folder} holds a run with --{name} {was[name]!r}, not {now.get(name)!r}; "
            "give the same settings to resume it, or choose another --out"
        )
    resized = was.get("data.image_size") != now.get("data.image_size")  # CT is signed as resampled
    if recorded["folds"] != signature and not resized:
        raise InputError(f"{folder} holds a run on other cases or pictures; choose another --out")
    if untrained:
        write_config(folder, settings, synthetic, {"folds": signature})
    return not (folder / METRICS).is_file()


def _also_in(other: Any, settings: Any) -> Any:
    if not (isinstance(other, dict) and isinstance(settings, dict)):
        return settings
    return {name: _also_in(other[name], own) for name, own in settings.items() if name in other}


def write_config(
    folder: Path, settings: dict[str, Any], synthetic: bool, more: dict[str, str] | None = None
) -> None:
    versions = {"thoraxnet": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in LIBRARIES} | (more or {})
    write_text(folder / CONFIG, yaml.safe_dump({**settings, "versions": versions}, sort_keys=False))
    mark_synthetic(folder, synthetic)


def mark_synthetic(folder: Path, synthetic: bool) -> None:
    if synthetic:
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
