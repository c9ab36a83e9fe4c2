"""Synthetic CT nodules, with ratings as LIDC-IDRI has them. They say nothing of accuracy.

Each rating shapes the nodule that is drawn. A malignant one tends to be larger, more lobulated
and more spiculated, so size alone is a fair baseline and not a perfect one.
"""

from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.special import expit

from thoraxnet.data.cohort.ratings import NO_CALCIFICATION
from thoraxnet.data.parallel import in_processes
from thoraxnet.data.phantoms.lesions import Node, phantom_nodes
from thoraxnet.data.tables.table import write_table
from thoraxnet.data.volumes.volume import write_volume

PATIENTS = 240
SHAPE, SPACING = (15, 63, 63), (2.0, 0.75, 0.75)
"""In the order z, y, x."""
LUNG, SOFT_TISSUE, BONE = -850, 30, 600
PLACES = ((np.indices(SHAPE).T - np.array(SHAPE) // 2) * SPACING).astype(np.float32)


def write_ct_phantoms(out: Path, patients: int = PATIENTS, seed: int = 0) -> Path:
    nodules = phantom_nodes(out, patients, seed)
    rows = list(in_processes(partial(_write_nodule, out), nodules, "Drawing phantoms"))
    write_table(out / "cohort.csv", list(rows[0]), rows)
    return out / "cohort.csv"


def _write_nodule(out: Path, nodule: Node) -> dict[str, str]:
    rng = np.random.default_rng(nodule.seed)
    shifted = (3 + 1.6 * (nodule.malignant - 0.5) + rng.normal(0, 1.2, 2)).round().clip(1, 5)
    grades = dict(zip(("lobulation", "spiculation"), shifted.astype(int), strict=True))
    grades |= {name: rng.integers(1, 6) for name in ("sphericity", "margin", "texture")}
    grades["calcification"] = 3 if rng.random() < 0.25 else NO_CALCIFICATION
    grades["malignancy"] = rng.integers(4, 6) if nodule.malignant else rng.integers(1, 4)

    radius = np.clip(rng.normal(4.5 + 2 * nodule.malignant, 1.2), 2.5, 9)
    stretched = PLACES * np.array([1, 1, 1 + 0.2 * (5 - grades["sphericity"])], np.float32)
    distance = np.linalg.norm(stretched, axis=-1)
    towards = stretched / (distance[..., None] + 1e-6)
    edge = radius * (1 + 0.07 * (grades["lobulation"] - 1) * _bumps(towards, 5, 8, rng))
    edge += 1.2 * (grades["spiculation"] - 1) * _bumps(towards, 10, 80, rng)
    share = expit((edge - distance) / (0.15 + 0.2 * (5 - grades["margin"])))
    density = np.interp(grades["texture"], (1, 5), (-550, SOFT_TISSUE))
    density += BONE * (grades["calcification"] != NO_CALCIFICATION) * (distance < radius / 2)
    tissue = ndimage.gaussian_filter(rng.standard_normal(share.shape, np.float32), (1.5, 1.5, 0.5))
    values = LUNG + (density - LUNG) * share + 200 * tissue + rng.normal(0, 20, share.shape)

    files = {"image": f"images/{nodule.case}.nii.gz", "mask": f"masks/{nodule.case}.nii.gz"}
    arrays = values.astype(np.int16), (distance < edge).astype(np.uint8)
    for voxels, name in zip(arrays, files.values(), strict=True):
        volume = sitk.GetImageFromArray(voxels.T)
        volume.SetSpacing(SPACING[::-1])
        write_volume(volume, out / name)
    label = "malignant" if nodule.malignant else "benign"
    cells = {"patient": nodule.patient, "case": nodule.case, **files, "label": label}
    return cells | {name: str(grade) for name, grade in grades.items()} | {"synthetic": "true"}


def _bumps(
    towards: np.ndarray, count: int, sharpness: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw bumps: 1 in some random directions near the axial plane, falling to 0 around them."""
    axes = rng.standard_normal((count, 3), np.float32) * np.array([0.3, 1, 1], np.float32)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    return np.exp(sharpness * ((axes @ towards.reshape(-1, 3).T).max(0) - 1)).reshape(
        towards.shape[:3]
    )
