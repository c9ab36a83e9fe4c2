"""Synthetic scans in LUNA16's layout, with balls for nodules and tubes for vessels."""

from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.special import expit

from thoraxnet.data.errors import require
from thoraxnet.data.importers.luna16.importer import import_luna16
from thoraxnet.data.importers.luna16.tables import DIAMETER, points_of
from thoraxnet.data.parallel import in_processes
from thoraxnet.data.phantoms.nodules import LUNG, SOFT_TISSUE
from thoraxnet.data.volumes.volume import to_world, write_volume

PATIENTS, SUBSETS = 60, 10
CELL, SPACING = (9, 33, 33), (2.0, 0.8, 0.8)
"""Each candidate has a cell of its own. Both are in the order z, y, x."""
GRID, NODULES_A_SCAN = 4, 3
PLACES = ((np.indices(CELL).T - np.array(CELL) // 2) * SPACING).astype(np.float32)


def write_candidate_phantoms(out: Path, patients: int = PATIENTS, seed: int = 0) -> Path:
    require(1 <= patients <= 10_000, "--patients", patients, "1 to 10000")
    require(seed >= 0, "--seed", seed, "0 or more")
    download = out / "download"
    scans = list(in_processes(partial(_write_scan, download, seed), range(patients), "Phantoms"))
    names = [name for name, candidates in scans for _ in candidates]
    numbers = np.concatenate([candidates for _, candidates in scans])
    nodule = numbers[:, 3] > 0
    nodules = points_of(np.array(names)[nodule].tolist(), numbers[nodule])
    nodules.write(download / "annotations.csv", DIAMETER)
    points_of([], []).write(download / "annotations_excluded.csv", DIAMETER)
    points_of(names, np.c_[numbers[:, :3], nodule]).write(download / "candidates.csv", "class")
    return import_luna16(download, out, synthetic=True).table


def _write_scan(download: Path, seed: int, number: int) -> tuple[str, np.ndarray]:
    """Draw a scan. Return its name, and each candidate's position and diameter (0 for a vessel)."""
    rng = np.random.default_rng([seed, number])
    values, found = rng.normal(LUNG, 40, np.multiply(CELL, (1, GRID, GRID))), []
    for cell, is_nodule in enumerate(rng.permutation(GRID**2) < NODULES_A_SCAN):
        radius = rng.uniform(2.5, 6) if is_nodule else rng.uniform(0.8, 2.8)
        along = rng.normal(size=3)
        along *= (not is_nodule) / np.linalg.norm(along)
        distance = np.linalg.norm(PLACES - (PLACES @ along)[..., None] * along, axis=-1).T
        top, left = np.multiply(divmod(cell, GRID), CELL[1:])
        part = values[:, top : top + CELL[1], left : left + CELL[2]]
        part += (SOFT_TISSUE - LUNG) * expit(3 * (radius - distance))
        middle = np.add((left, top, 0), np.array(CELL[::-1]) // 2)
        found.append((*middle + rng.uniform(-0.5, 0.5, 3), 2 * radius * is_nodule))
    volume = sitk.GetImageFromArray(values.astype(np.int16))
    volume.SetSpacing(SPACING[::-1])
    volume.SetOrigin(rng.uniform(-200, -100, 3).round(1))
    name, folder = f"phantom{seed}-{number:04d}", download / f"subset{number % SUBSETS}"
    folder.mkdir(parents=True, exist_ok=True)
    write_volume(volume, folder / f"{name}.mha")
    numbers = np.array(found)
    return name, np.c_[to_world(volume, numbers[:, :3]), numbers[:, 3]].round(3)
