"""Make training scans for the starter ranker: real chests, with real nodules pasted into them.

Each scan is also stretched, mirrored, and given another slice thickness and noise, after pasting.
So nothing but its shape tells a pasted nodule from the vessels around it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.importers.luna16.tables import (
    DIAMETER,
    Points,
    points_of,
    read_points,
    read_scans,
)
from thoraxnet.data.parallel import with_progress
from thoraxnet.data.tables.table import write_table
from thoraxnet.data.volumes.isotropic import blurred
from thoraxnet.data.volumes.lungs import VOXEL_MM, find_lungs
from thoraxnet.data.volumes.volume import read_volume, region, to_voxels

NODULES, MASSES = 44, 3
"""How many are pasted into each scan."""
VARIANTS, FOLDS = 7, 3
TISSUE = 30
MARGIN_MM, APART_MM = 32, 14


@dataclass(frozen=True)
class Donor:
    """A real nodule, cut out along its consensus mask."""

    excess: np.ndarray
    """(z, y, x): 0 for the lung around it, and 1 for soft tissue."""
    spacing: np.ndarray
    """(z, y, x)."""
    centre: np.ndarray
    diameter: float


@dataclass(frozen=True)
class Host:
    """The lungs of a real scan, and the places in them where a nodule can go."""

    scan: sitk.Image
    places: np.ndarray
    """(places, 3), as continuous indices (x, y, z) of the scan."""
    depths: np.ndarray
    """How far each lies from the pleura, in millimetres."""


def read_donor(image: Path, mask: Path) -> Donor:
    """Cut a nodule out. A stack ends with its nodule, so a faint slice is added at each end."""
    volume = read_volume(image)
    values, inside = sitk.GetArrayFromImage(volume), sitk.GetArrayFromImage(read_volume(mask)) > 0
    spacing = np.array(volume.GetSpacing()[::-1])
    lung = min(np.median(values[values < -500]), -700) if (values < -500).any() else -800
    # The rim is kept, for its blur and its spicules. It is wider around a large nodule.
    diameter = (6 / np.pi * inside.sum() * spacing.prod()) ** (1 / 3)
    rim = max(1, (diameter - 5) / 3.5)
    soft = ndimage.gaussian_filter(inside.astype(np.float32), np.maximum(rim / spacing, 0.4))
    excess = ((values - lung) / (TISSUE - lung)).clip(0) * ((2 + rim) * soft).clip(0, 1)
    excess = np.concatenate(
        [excess[:1].clip(0, 1) ** 2 / 5, excess, excess[-1:].clip(0, 1) ** 2 / 5]
    )
    centre = np.argwhere(inside).mean(axis=0) + np.array([1, 0, 0])
    return Donor(excess.astype(np.float32), spacing, centre, diameter)


def read_host(path: Path) -> Host:
    """Crop a scan to its lungs, and measure how deep each place lies in them."""
    lungs = find_lungs(read_volume(path))
    start, stop = lungs.box(MARGIN_MM)
    filled = ndimage.binary_closing(lungs.mask.voxels, iterations=2)
    depths = ndimage.distance_transform_edt(filled) * VOXEL_MM - VOXEL_MM / 2
    places = lungs.mask.first + np.argwhere(filled)[:, ::-1] * lungs.mask.step - start
    return Host(
        sitk.Cast(region(lungs.scan, start, stop), sitk.sitkFloat32), places, depths[filled]
    )


def pasted_scan(
    host: Host, donors: Sequence[Donor], marked: np.ndarray, rng: np.random.Generator
) -> tuple[sitk.Image, np.ndarray, np.ndarray]:
    """Make one scan. Return it, its pasted nodules, and where the host's `marked` findings went.

    Nodules and findings are rows of x, y, z and diameter, in millimetres.
    """
    voxels = sitk.GetArrayFromImage(host.scan)
    stretch = rng.uniform(0.85, 1.1) * np.array([1, 1, rng.uniform(0.7, 1.1)])
    spacing = host.scan.GetSpacing() * stretch
    taken = np.column_stack([to_voxels(host.scan, marked[:, :3]) * spacing, marked[:, 3]])
    fitting = [donor for donor in donors if donor.spacing[0] <= max(1.3 * spacing[2], 1.3)]
    large = [donor for donor in fitting if donor.diameter > 14]
    for number in range(MASSES + NODULES):
        if number < MASSES:
            donor = large[rng.integers(len(large))]
            diameter = 28 * (80 / 28) ** rng.random() ** 1.5
        else:
            pool = large if rng.random() < 0.15 else fitting
            donor = pool[rng.integers(len(pool))]
            diameter = donor.diameter * rng.uniform(0.85, 1.25)
        if (place := _free_place(host, spacing, diameter, taken, rng)) is not None:
            _paste(voxels, spacing[::-1], place[::-1], donor, diameter / donor.diameter, rng)
            taken = np.vstack([taken, [*place, diameter]])
    scan = _as_another_scanner(voxels, spacing, rng)
    if rng.random() < 0.5:
        taken[:, 0] = (scan.GetWidth() - 1) * spacing[0] - taken[:, 0]
        origin, scan = scan.GetOrigin(), scan[::-1]
        scan.SetOrigin(origin)
        scan.SetDirection(np.eye(3).ravel())
    return scan, taken[len(marked) :], taken[: len(marked)]


def _free_place(
    host: Host, spacing: np.ndarray, diameter: float, taken: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Draw a place, in millimetres, away from other nodules. Some are made to touch the pleura."""
    drawn = rng.integers(len(host.places), size=400)
    depths, radius = host.depths[drawn], diameter / 2
    fits = depths > min(0.35 * radius, 15)
    fits &= (
        depths < radius + 1
        if rng.random() < (0.5 if diameter > 15 else 0.25)
        else depths > min(0.6 * radius, 20)
    )
    places = host.places[drawn[fits]] * spacing + rng.uniform(-1, 1, (fits.sum(), 3))
    gaps = np.linalg.norm(places[:, None] - taken[:, :3], axis=2) - taken[:, 3].clip(0) / 2 - radius
    free = places[(gaps > APART_MM).all(axis=1)]
    return free[0] if len(free) else None


def _paste(
    voxels: np.ndarray,
    spacing: np.ndarray,
    place: np.ndarray,
    donor: Donor,
    zoom: float,
    rng: np.random.Generator,
) -> None:
    """Fill the air at a place (z, y, x) with a donor that is turned, mirrored and stretched."""
    reach = 1.2 * donor.diameter * zoom + 4
    start = np.floor((place - reach) / spacing).clip(0).astype(int)
    part = voxels[tuple(map(slice, start, np.ceil((place + reach) / spacing).astype(int) + 1))]
    turn = Rotation.from_euler("x", rng.uniform(0, 2 * np.pi)).as_matrix() * rng.choice((-1, 1), 3)
    stretch = np.exp(rng.uniform(-1, 1, 3) * (0.3 if zoom > 1.3 else 0.15))
    to_donor = turn / (zoom * stretch * donor.spacing)[:, None]
    # A slice is the mean of three thinner ones, as far as the donor's own slices are thinner.
    depth = np.sqrt(max(spacing[0] ** 2 - (zoom * donor.spacing[0]) ** 2, 0))
    excess = np.zeros_like(part)
    for shift in (-depth / 3, 0, depth / 3) if depth else (0,):
        offset = donor.centre + to_donor @ (start * spacing - place + (shift, 0, 0))
        sampled = ndimage.affine_transform(
            donor.excess, to_donor * spacing, offset, part.shape, order=1
        )
        excess += sampled / 3 if depth else sampled
    if zoom > 1.3:  # zooming blurred its edge, and a mass is solid
        excess = blurred((0.5 + (excess - 0.45) * max(zoom, 2)).clip(0, 1), 0.6)
    elif donor.diameter > 6 and excess.max() > 0.8 and rng.random() < 0.15:
        excess = excess.clip(0, 1) * rng.uniform(0.25, 0.55)  # ground glass
    part += excess * (TISSUE - part).clip(0)


def _as_another_scanner(
    voxels: np.ndarray, spacing: np.ndarray, rng: np.random.Generator
) -> sitk.Image:
    """Change the slice thickness, the sharpness, the noise and the lungs' density."""
    merged = 2 if rng.random() < 0.2 else 1
    voxels = voxels[: len(voxels) // merged * merged].reshape(-1, merged, *voxels.shape[1:]).mean(1)
    sharpening, noise, air = rng.uniform(-0.7, 1), 70 * rng.random() ** 2, rng.uniform(0.9, 1.05)
    for plane in voxels:
        plane += sharpening * (plane - cv2.GaussianBlur(plane, (0, 0), 1))
        plane += (air - 1) * plane.clip(max=0)
        grain = cv2.GaussianBlur(rng.standard_normal(plane.shape, np.float32), (0, 0), 0.6)
        plane += 2 * noise * grain
    scan = sitk.GetImageFromArray(voxels.clip(-1024, 3000).astype(np.int16))
    scan.SetSpacing(spacing * (1, 1, merged))
    scan.SetOrigin((0, 0, spacing[2] * (merged - 1) / 2))
    return scan


def write_pasted_scans(lidc: Path, out: Path) -> None:
    """Write `scans.csv` and its two tables of annotations. Each host's scans share a `fold`.

    No nodule comes from a patient of the whole scans, so a fold's model has seen nothing of them.
    """
    scans = {row.patient: row for row in read_cohort(lidc / "scans/scans.csv", labelled=False).rows}
    stacks = read_cohort(lidc / "stacks/cohort.csv").rows
    donors = [read_donor(r.image, r.mask) for r in stacks if r.mask and r.patient not in scans]
    real = read_points(lidc / "scans/annotations.csv", DIAMETER)
    doubtful = read_points(lidc / "scans/annotations_excluded.csv", DIAMETER)
    rng = np.random.default_rng(0)
    rows, nodules, excluded = [], [], []
    out.mkdir(parents=True)
    for name, fold in with_progress(folds_of(lidc).items(), "Pasting"):
        host = read_host(scans[name].image)
        marked = [_as_rows(points.within([name])) for points in (real, doubtful)]
        thin = host.scan.GetSpacing()[2] < 2  # there is only one such scan
        for number in range(2 * VARIANTS if thin else VARIANTS):
            scan, pasted, moved = pasted_scan(host, donors, np.vstack(marked), rng)
            variant = f"{name}-{number}"
            sitk.WriteImage(scan, out / f"{variant}.mha")
            rows.append({"patient": variant, "image": f"{variant}.mha", "fold": fold})
            true, others = np.vstack([pasted, moved[: len(marked[0])]]), moved[len(marked[0]) :]
            # A nodule is no ball. A candidate on its edge or on a lobe counts neither way.
            excluded += [(variant, row) for row in (*others, *true * (1, 1, 1, 1.8))]
            true[:, 3] = np.maximum(0.75 * true[:, 3], true[:, 3].clip(max=7))
            nodules += [(variant, row) for row in true]
    write_table(out / "scans.csv", [*rows[0]], rows)
    for table, found in (("annotations.csv", nodules), ("annotations_excluded.csv", excluded)):
        points_of(*zip(*found, strict=True)).write(out / table, DIAMETER)


def folds_of(lidc: Path) -> dict[str, int]:
    """Deal the scans whose nodules are all marked into folds, in the order of their names."""
    names = sorted(read_scans(lidc / "scans/seriesuids.csv"))
    return {name: number % FOLDS for number, name in enumerate(names)}


def _as_rows(points: Points) -> np.ndarray:
    return np.column_stack([points.places, points.values])
