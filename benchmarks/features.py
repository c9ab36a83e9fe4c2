"""Time `features` against PyRadiomics, in CPU seconds on one core, start-up included.

python -m benchmarks.features --out FILE [--cohort TABLE]
"""

import argparse
import csv
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from benchmarks.measuring import write_result
from thoraxnet.data.phantoms.nodules import write_ct_phantoms
from thoraxnet.data.radiomics.extraction import PAPER
from thoraxnet.data.tables.table import write_table

PYRADIOMICS = """
import csv, sys, radiomics, SimpleITK
from radiomics.featureextractor import RadiomicsFeatureExtractor
radiomics.setVerbosity(60)
SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
extractor = RadiomicsFeatureExtractor(sys.argv[2], additionalInfo=False)
found = [extractor.execute(r["image"], r["mask"]) for r in csv.DictReader(open(sys.argv[1]))]
"""


def cpu_seconds(*command: object, **environment: str) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, core = used(), {max(os.sched_getaffinity(0))}
    subprocess.run(
        [sys.executable, "-W", "ignore", *map(str, command)],
        check=True,
        capture_output=True,
        env=os.environ | environment,
        preexec_fn=lambda: os.sched_setaffinity(0, core),
    )
    return used() - before


def full_scans(folder: Path, suffix: str, count: int = 5) -> list[dict[str, str]]:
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


def crops(table: Path) -> list[dict[str, str]]:
    """Without those of two slices, on which PyRadiomics can crash."""
    with table.open() as file:
        rows = [
            {"patient": row["patient"]}
            | {name: str(table.absolute().parent / row[name]) for name in ("image", "mask")}
            for row in csv.DictReader(file)
        ]
    return [row for row in rows if sitk.ReadImage(row["mask"]).GetDepth() != 2]


def race(rows: list[dict[str, str]], folder: Path, **environment: str) -> dict[str, float]:
    table = folder / "rows.csv"
    write_table(table, list(rows[0]), rows)
    own = ("--out", folder / "features.csv", "--cache_dir", tempfile.mkdtemp(dir=folder))
    ours = cpu_seconds("-m", "thoraxnet", "features", table, *own, **environment)
    theirs = cpu_seconds("-P", "-c", PYRADIOMICS, table, PAPER)
    figures = {"nodules": len(rows), "ours": ours, "pyradiomics": theirs, "ratio": theirs / ours}
    return {name: round(value, 2) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cohort", type=Path, help="of crops; by default, synthetic ones")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compiled = {"NUMBA_CACHE_DIR": str(folder / "numba")}
        rows = crops(args.cohort or write_ct_phantoms(folder / "phantoms"))
        results = {
            "crops_are_synthetic": args.cohort is None,
            "first_run_with_compilation": race(rows[:1], folder, **compiled),
            "one_crop": race(rows[:1], folder, **compiled),
            "crops": race(rows, folder, **compiled),
        }
        for suffix in (".nii", ".nii.gz"):
            results[f"full_scans{suffix}"] = race(full_scans(folder, suffix), folder, **compiled)
    write_result(args.out, results)


if __name__ == "__main__":
    main()
