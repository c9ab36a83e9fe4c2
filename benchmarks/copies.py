"""Measure how many copies are found in real ultrasound, and how `check` scales to 30,000 images.

python -m benchmarks.copies TABLE [TABLE ...] --out FILE. The tables are cohorts with no copies.
The images for `check` need 5 GB of disk. It runs on Linux, for the CPU time and memory of a child.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.copy_kinds import KINDS, combined
from thoraxnet.data.cohort.copies_search import find_copies
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.images.landmarks import Landmarks, find_landmarks
from thoraxnet.data.images.pixels import to_grey
from thoraxnet.data.images.reading import read_frames
from thoraxnet.data.images.scan_area import scan_outline
from thoraxnet.data.tables.table import write_table

SIZES = (3000, 30_000)
WIDTH, HEIGHT = 560, 480
EVERY = 100
"""Among the generated images, each such one is a changed copy of the one before it."""


def described(frame: np.ndarray) -> Landmarks:
    return find_landmarks(frame, scan_outline(frame))


def accuracy(frames: list[np.ndarray], patients: list[str]) -> dict[str, object]:
    """Copy every frame in each way. The originals are held as a checkpoint holds them."""
    originals, count = [described(frame) for frame in frames], len(frames)
    owners = np.unique(patients, return_inverse=True)[1].tolist()
    firsts = find_copies(originals, owners)
    false_pairs = sum(owners[first] != owner for first, owner in zip(firsts, owners, strict=True))
    stored, rng, found = [one.sampled() for one in originals], np.random.default_rng(1), {}
    for change in KINDS:
        copies = [described(change(frame, rng)) for frame in frames]
        firsts = find_copies([*stored, *copies], [*owners, *range(count, 2 * count)])
        found[change.__name__] = sum(firsts[n] == firsts[count + n] for n in range(count))
        false_pairs += sum(
            owners[first % count] != owners[n % count] for n, first in enumerate(firsts)
        )
    return {
        "frames": count,
        "patients": len(set(patients)),
        "copies_found": found,
        "false_pairs": false_pairs,
        "checkpoint_bytes_a_frame": round(np.mean([len(one.to_text()) for one in stored])),
    }


def write_images(folder: Path, frames: list[np.ndarray]) -> None:
    """Lay fresh speckle over blurred real frames, so that many images share their anatomy."""
    rng, size = np.random.default_rng(0), (WIDTH, HEIGHT)
    anatomies = [cv2.GaussianBlur(cv2.resize(to_grey(f), size), (0, 0), 12) for f in frames]
    folder.mkdir(parents=True)
    mask = cv2.circle(np.zeros((HEIGHT, WIDTH), np.uint8), (280, 200), 80, 255, cv2.FILLED)
    cv2.imwrite(str(folder / "mask.png"), mask)
    rows, image = [], mask
    for number in range(max(SIZES)):
        is_copy = number % EVERY == EVERY - 1
        if is_copy:
            image = cv2.resize(combined(image, rng), size)
        else:
            echoes = sum(
                cv2.resize(rng.standard_normal(cells, np.float32), size)
                for cells in ((160, 110), (50, 35))
            )
            image = cv2.convertScaleAbs(anatomies[number % len(frames)] * (1 + 0.2 * echoes))
        cv2.imwrite(str(folder / f"{number}.png"), image)
        label = rows[-1]["label"] if is_copy else str(rng.integers(2))
        rows.append(
            {"patient": f"p{number}", "image": f"{number}.png", "mask": "mask.png", "label": label}
        )
    for count in SIZES:
        write_table(folder / f"{count}.csv", list(rows[0]), rows[:count])


def checked(table: Path, cache: Path, count: int) -> dict[str, float]:
    command = [sys.executable, "-m", "thoraxnet", "check", table, "--data.cache_dir", cache]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout
        sets = [line for line in job.stdout if line.startswith("copies:")]
        _, status, usage = os.wait4(job.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    numbers = [[int(number) for number in re.findall(r"'(\d+)\.png'", line)] for line in sets]
    right = sum(one == [one[0], one[0] + 1] and one[1] % EVERY == EVERY - 1 for one in numbers)
    cpu = usage.ru_utime + usage.ru_stime
    return {
        "seconds": round(time.perf_counter() - start, 1),
        "cpu_seconds": round(cpu, 1),
        "cpu_ms_an_image": round(1000 * cpu / count, 2),
        "peak_gb": round(usage.ru_maxrss / 1e6, 2),
        "copies": count // EVERY,
        "copies_found": right,
        "false_sets": len(sets) - right,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--work", type=Path, help="keep the generated images here")
    args = parser.parse_args()
    rows = [row for table in args.tables for row in read_cohort(table).rows]
    frames = [read_frames(row.image)[0] for row in rows]
    results: dict[str, object] = {"real": accuracy(frames, [row.patient for row in rows])}
    with tempfile.TemporaryDirectory() as name:
        images = args.work or Path(name, "images")
        if not images.exists():
            write_images(images, frames)
        del frames
        for count in SIZES:
            arguments = (images / f"{count}.csv", Path(name, f"cache{count}"), count)
            results[f"check_{count}"] = {"cold": checked(*arguments), "cached": checked(*arguments)}
    # It imports torch, whose memory would count towards each child's peak.
    from benchmarks.measuring import write_result

    write_result(args.out, results)


if __name__ == "__main__":
    main()
