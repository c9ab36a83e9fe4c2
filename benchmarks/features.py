"""Time `features` against PyRadiomics, in CPU seconds on one core, start-up included.

python -m benchmarks.features --out FILE [--cohort TABLE] [--tumour IMAGE MASK] [--images TABLE]
"""

import argparse
import csv
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from benchmarks.measuring import write_result
from thoraxnet.data.phantoms.nodules import write_ct_phantoms
from thoraxnet.data.radiomics.extractor import PAPER, ULTRASOUND
from thoraxnet.data.tables.table import write_table

PYRADIOMICS = """
import csv, json, sys, numpy, radiomics, SimpleITK
from radiomics.featureextractor import RadiomicsFeatureExtractor
radiomics.setVerbosity(60)
SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
def read(path, levels):
    if not path.endswith(".png"):
        return path
    from PIL import Image
    grey = numpy.asarray(Image.open(path).convert("L"))
    return SimpleITK.GetImageFromArray(grey[None] // (256 // levels))
extractor = RadiomicsFeatureExtractor(sys.argv[2], additionalInfo=False)
rows = csv.DictReader(open(sys.argv[1]))
found = [extractor.execute(read(r["image"], 256), read(r["mask"], 2)) for r in rows]
json.dump([{k: float(v.real) for k, v in f.items()} for f in found], open(sys.argv[3], "w"))
"""
PYRADIX = """
import csv, sys
from pyradix import RadixExtractor
extractor = RadixExtractor.from_pyradiomics_yaml(sys.argv[2])
found = [extractor.extract(r["image"], r["mask"]) for r in csv.DictReader(open(sys.argv[1]))]
"""
SHORT_RUNS = 5
"""How often a command for one lesion runs. Its median counts."""

Rows = list[dict[str, str]]


def cpu_seconds(*command: object) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, core = used(), {max(os.sched_getaffinity(0))}
    subprocess.run(
        [*map(str, command)],
        check=True,
        capture_output=True,
        preexec_fn=lambda: os.sched_setaffinity(0, core),
    )
    return used() - before


def full_scans(folder: Path, suffix: str, count: int = 5) -> Rows:
    """Synthetic scans of 512×512×300, each with one nodule of 16 mm."""
    shape, spacing = (300, 512, 512), (0.7, 0.7, 1.25)
    z, y, x = np.ogrid[-140:160, -200:312, -330:182]
    inside = (z * 1.25) ** 2 + (y * 0.7) ** 2 + (x * 0.7) ** 2 < 64
    noise = ndimage.uniform_filter(np.random.default_rng(0).standard_normal(shape, np.float32), 2)
    rows = []
    for number in range(count):
        row = {"patient": str(number)}
        image = (-800 + 800 * inside + (100 + number) * noise).astype(np.int16)
        for name, voxels in {"image": image, "mask": inside.astype(np.uint8)}.items():
            volume = sitk.GetImageFromArray(voxels)
            volume.SetSpacing(spacing)
            row[name] = str(folder / f"{name}{number}-{len(suffix)}{suffix}")
            sitk.WriteImage(volume, row[name])
        rows.append(row)
    return rows


def rows_of(table: Path) -> Rows:
    with table.open() as file:
        return [
            {"patient": row["patient"]}
            | {name: str(table.absolute().parent / row[name]) for name in ("image", "mask")}
            for row in csv.DictReader(file)
        ]


def crops(table: Path) -> Rows:
    """Without those of two slices, on which PyRadiomics can crash."""
    return [row for row in rows_of(table) if sitk.ReadImage(row["mask"]).GetDepth() != 2]


def volume_of(row: dict[str, str]) -> float:
    mask = sitk.ReadImage(row["mask"])
    return float(np.count_nonzero(sitk.GetArrayViewFromImage(mask)) * np.prod(mask.GetSpacing()))


def copies(image: Path, mask: Path, folder: Path, count: int) -> Rows:
    """One lesion in several files, so that no cache serves twice."""
    return [
        {"patient": str(number)}
        | {
            name: str(shutil.copy(file, folder / f"{number}-{file.name}"))
            for name, file in {"image": image, "mask": mask}.items()
        }
        for number in range(count)
    ]


def as_volumes(rows: Rows, folder: Path) -> Rows:
    """Save PNG files as volumes of one slice, since pyradix reads no others."""
    rows = [dict(row) for row in rows]
    for number, row in enumerate(rows):
        for name, step in {"image": 1, "mask": 128}.items():
            if row[name].endswith(".png"):
                grey = np.asarray(Image.open(row[name]).convert("L"))[None] // step
                row[name] = str(folder / f"{name}{number}-slice.nii.gz")
                sitk.WriteImage(sitk.GetImageFromArray(grey), row[name])
    return rows


def agreement(ours: Path, theirs: Path) -> dict[str, float]:
    """Count the values that both give, and those that differ by more than 1e-6 of it and 1e-9."""
    with ours.open() as file:
        pairs = [
            (float(row[name]), value)
            for row, found in zip(csv.DictReader(file), json.loads(theirs.read_text()), strict=True)
            for name, value in found.items()
            if value == value
        ]
    close = np.isclose(*np.array(pairs).T, rtol=1e-6, atol=1e-9)
    return {"values": len(close), "values_that_differ": int(np.count_nonzero(~close))}


def race(
    rows: Rows, folder: Path, params: Path, pyradix: Path | None, runs: int
) -> dict[str, object]:
    table, converted = folder / "rows.csv", folder / "converted.csv"
    out, theirs = folder / "features.csv", folder / "pyradiomics.json"
    write_table(table, list(rows[0]), rows)
    python = (sys.executable, "-W", "ignore")
    commands: dict[str, Callable[[], tuple[object, ...]]] = {
        "ours": lambda: (
            *(*python, "-m", "thoraxnet", "features", table, "--out", out),
            *("--cache_dir", tempfile.mkdtemp(dir=folder)),
        ),
        "pyradiomics": lambda: (*python, "-P", "-c", PYRADIOMICS, table, params, theirs),
    }
    timings = [[cpu_seconds(*command()) for command in commands.values()] for _ in range(runs)]
    seconds = dict(zip(commands, map(statistics.median, zip(*timings, strict=True)), strict=True))
    seconds["ratio"] = seconds["pyradiomics"] / seconds["ours"]
    failure = {}
    if pyradix:
        write_table(converted, list(rows[0]), as_volumes(rows, folder))
        command = (pyradix, "-P", "-c", PYRADIX, converted, params)
        try:
            seconds["pyradix"] = statistics.median(cpu_seconds(*command) for _ in range(runs))
            seconds["pyradix_ratio"] = seconds["pyradiomics"] / seconds["pyradix"]
        except subprocess.CalledProcessError as error:
            failure["pyradix_error"] = error.stderr.decode().splitlines()[-1]
    rounded = {name: round(value, 2) for name, value in seconds.items()}
    return {"lesions": len(rows), **rounded, **failure, **agreement(out, theirs)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, required=True)
    add("--cohort", type=Path, help="of crops; by default, synthetic ones")
    add("--tumour", type=Path, nargs=2, metavar=("IMAGE", "MASK"), help="one large lesion")
    add("--images", type=Path, help="a cohort of PNG images and masks")
    add("--pyradix", type=Path, help="a Python that has pyradix-radiomics installed")
    add("--only", nargs="+", help="the names of the results to measure")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # As after an installation, Python's bytecode is kept and Numba has compiled nothing.
        os.environ.update(NUMBA_CACHE_DIR=str(folder / "numba"), PYTHONDONTWRITEBYTECODE="")
        rows = crops(args.cohort or write_ct_phantoms(folder / "phantoms"))
        inputs: dict[str, Callable[[], Rows]] = {
            "one_crop": lambda: rows[:1],
            "one_crop_of_median_size": lambda: [sorted(rows, key=volume_of)[len(rows) // 2]],
            "crops": lambda: rows,
            "full_scans.nii": lambda: full_scans(folder, ".nii"),
            "full_scans.nii.gz": lambda: full_scans(folder, ".nii.gz"),
        }
        if args.tumour:
            inputs["one_large_tumour"] = lambda: copies(*args.tumour, folder, 1)
            inputs["ten_large_tumours"] = lambda: copies(*args.tumour, folder, 10)
        if args.images:
            inputs["images"] = lambda: rows_of(args.images)
        results = {
            "crops_are_synthetic": args.cohort is None,
            "first_run_with_compilation": race(rows[:1], folder, PAPER, None, 1),
        }
        for kind in args.only or inputs:
            lesions, params = inputs[kind](), ULTRASOUND if kind == "images" else PAPER
            runs = SHORT_RUNS if len(lesions) == 1 else 1
            results[kind] = race(lesions, folder, params, args.pyradix, runs)
            print(kind, results[kind], flush=True)
    write_result(args.out, results)


if __name__ == "__main__":
    main()
