"""Time a cohort of LUNA16's size: 551,065 candidates in 888 small synthetic scans.

python -m benchmarks.luna16_scale --out FILE. It needs 3 GB of disk for the cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from benchmarks.measuring import write_result
from thoraxnet.data.importers.luna16.tables import points_of

CANDIDATES, POSITIVES, SCANS = 551_065, 1351, 888
SHAPE, SPACING = (24, 96, 96), (0.7, 0.7, 2.0)


def write_download(folder: Path) -> None:
    rng = np.random.default_rng(0)
    names = [f"1.3.6.1.4.1.14519.5.2.1.6279.6001.{10**29 + number}" for number in range(SCANS)]
    for number, name in enumerate(names):
        volume = sitk.GetImageFromArray(rng.integers(-1000, 200, SHAPE, np.int16))
        volume.SetSpacing(SPACING)
        (folder / f"subset{number % 10}").mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(volume, str(folder / f"subset{number % 10}" / f"{name}.mhd"))
    places = (rng.random((CANDIDATES, 3)) * SHAPE[::-1] * SPACING).round(2)
    scans = [names[number] for number in np.sort(rng.integers(SCANS, size=CANDIDATES))]
    labels = rng.permutation(CANDIDATES) < POSITIVES
    points_of(scans, np.c_[places, labels]).write(folder / "candidates.csv", "class")


def measured(*arguments: object) -> dict[str, float]:
    """A training is stopped when its progress bar shows the first step."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "thoraxnet", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as job:
        assert job.stdout
        stepped = any("| 1/" in line for line in job.stdout)
        seconds = time.perf_counter() - start
        if stepped:
            os.kill(job.pid, 9)
        _, status, usage = os.wait4(job.pid, 0)
    if status and not stepped:
        raise SystemExit(f"{command} failed")
    return {"seconds": round(seconds, 1), "peak_gb": round(usage.ru_maxrss / 1e6, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--work", type=Path, help="keep the files here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = args.work or Path(name)
        write_download(work / "download")
        fit = ("fit", "--config", "e2e_cnn", "--data.cohort", work / "cohort/cohort.csv")
        fit += ("--data.cache_dir", work / "cache")
        results = {
            "prepare": measured("prepare", "luna16", work / "download", "--out", work / "cohort"),
            "to_the_first_step_with_no_cache": measured(*fit, "--out", work / "cold"),
            "to_the_first_step_from_the_cache": measured(*fit, "--out", work / "warm"),
        }
    write_result(args.out, results)


if __name__ == "__main__":
    main()
