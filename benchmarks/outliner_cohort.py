"""Write the starter outliner's training cohort: LIDC-IDRI's nodules, and made-up masses.

    python -m benchmarks.outliner_cohort LIDC --out DIR

LIDC holds `stacks/cohort.csv` and `scans/`. The nodules end at about 35 mm, and their crops show
no chest wall. So the outlines of training nodules are enlarged, filled with soft tissue, and pasted
into the lungs of the scans that have no nodule. Those masses are only trained on.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from thoraxnet.common.loading.splits import deal_cases
from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.tables.table import read_table, write_table
from thoraxnet.data.volumes.volume import read_volume, region, upright, with_geometry, write_volume

SHARES = {"train": 0.77, "val": 0.06, "test": 0.17}
MASSES_A_SCAN, SIZES = 60, (16, 110)
"""Their longest sides, in millimetres."""
AERATED = -400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lidc", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    cohort = read_cohort(args.lidc / "stacks/cohort.csv")
    scans = read_cohort(args.lidc / "scans/scans.csv", labelled=False).rows
    marks = read_table(args.lidc / "scans/annotations.csv", ["seriesuid"]).rows.values()
    with_nodules = {mark["seriesuid"] for mark in marks}
    splits = deal_cases(cohort.cases, SHARES, 0) | dict.fromkeys(with_nodules, "test")
    table = [
        {"patient": r.patient, "case": r.case, "image": r.image, "mask": r.mask, "split": split}
        for r in cohort.rows
        if (split := splits[r.patient])
    ]
    shapes = [shape_of(row) for row in cohort.rows if splits[row.patient] == "train" and row.label]
    shapes = [shape for shape in shapes if min(shape.shape) >= 6]
    (args.out / "masses").mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for scan in scans:
        if scan.cells["all_nodules_marked"] == "yes" and scan.patient not in with_nodules:
            table += write_masses(scan, shapes, args.out, rng)
    write_table(args.out / "cohort.csv", list(table[0]), table)


def shape_of(row: Row) -> np.ndarray:
    """Read a nodule's mask, cropped to its box."""
    assert row.mask
    inside = sitk.GetArrayFromImage(read_volume(row.mask))
    return inside[ndimage.find_objects(inside)[0]]


def write_masses(
    scan: Row, shapes: list[np.ndarray], out: Path, rng: np.random.Generator
) -> list[dict[str, object]]:
    """Write crops of one scan, each with one mass, and return their rows."""
    volume = upright(read_volume(scan.image))
    voxels, spacing = sitk.GetArrayViewFromImage(volume), np.array(volume.GetSpacing())
    lungs = with_geometry(np.stack([lungs_in(plane) for plane in voxels]), volume)
    places = np.argwhere(sitk.GetArrayViewFromImage(lungs)[:, ::8, ::8])[:, ::-1] * (8, 8, 1)
    rows: list[dict[str, object]] = []
    while len(rows) < MASSES_A_SCAN:
        size, centre = np.exp(rng.uniform(*np.log(SIZES))), rng.choice(places)
        half = np.ceil(np.array([1.7, 1.7, 0.65]) * size / spacing).astype(int)
        start = (centre - half).clip(0)
        steps = np.ceil(size / np.array([80, 80, 20]) / spacing).astype(int)  # to keep files small
        kept = tuple(slice(None, None, step) for step in steps.tolist())
        crop, room = (region(each, start, centre + half + 1)[kept] for each in (volume, lungs))
        shape = enlarged(
            shapes[rng.integers(len(shapes))], size, crop, (centre - start) / steps, rng
        )
        parts, _ = ndimage.label(shape & (sitk.GetArrayViewFromImage(room) > 0))
        inside = parts == np.bincount(parts.ravel(), minlength=2)[1:].argmax() + 1
        if inside.sum() <= 0.55 * shape.sum():  # most of it fell outside the lung
            continue
        case = f"{scan.patient}_mass{len(rows)}"
        files = {"image": f"masses/{case}.nii", "mask": f"masses/{case}_mask.nii"}
        write_volume(with_geometry(pasted(crop, inside, rng), crop), out / files["image"])
        write_volume(with_geometry(inside.astype(np.uint8), crop), out / files["mask"])
        rows.append({"patient": scan.patient, "case": case, **files, "split": "train"})
    return rows


def lungs_in(plane: np.ndarray) -> np.ndarray:
    """Find the lungs in a slice, with their vessels: the air that the body encloses, closed."""
    air = np.pad(cv2.blur(plane.astype(np.float32), (3, 3)) < AERATED, 1, constant_values=True)
    _, regions, sizes, _ = cv2.connectedComponentsWithStats(air.astype(np.uint8), connectivity=4)
    enclosed = air & (regions != regions[0, 0]) & (sizes[regions, cv2.CC_STAT_AREA] > 1000)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (17, 17))
    return cv2.morphologyEx(enclosed[1:-1, 1:-1].astype(np.uint8), cv2.MORPH_CLOSE, disc)


def enlarged(
    shape: np.ndarray, size: float, crop: sitk.Image, centre: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Stretch a nodule's mask to about `size` mm, around an index (x, y, z) of a crop."""
    smooth = ndimage.gaussian_filter(np.pad(shape, 2).astype(np.float32), 0.6)
    sides = size * rng.uniform(0.7, 1, 3) / crop.GetSpacing()[::-1]
    scale = shape.shape / sides
    offset = (np.array(smooth.shape) - 1) / 2 - scale * centre[::-1]
    return (
        ndimage.affine_transform(smooth, np.diag(scale), offset, crop.GetSize()[::-1], order=1)
        > 0.5
    )


def pasted(crop: sitk.Image, inside: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fill a mask with mottled soft tissue, and blur its edge as a scanner or a halo would."""
    voxels = sitk.GetArrayFromImage(crop).astype(np.float32)
    blur = rng.uniform(0.5, 1.5) / np.array(crop.GetSpacing()[::-1])
    share = (1.3 * ndimage.gaussian_filter(inside.astype(np.float32), blur)).clip(0, 1)
    coarse = rng.normal(rng.uniform(10, 70), rng.uniform(0, 20), (len(voxels), 16, 16))
    mottled = np.stack([cv2.resize(plane, voxels.shape[:0:-1]) for plane in coarse])
    tissue = mottled + rng.uniform(5, 35) * rng.standard_normal(voxels.shape, np.float32)
    return (voxels + share * (tissue - voxels)).astype(np.int16)


if __name__ == "__main__":
    main()
