"""Find the aerated lungs in a CT scan."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.volumes.hounsfield import WIDEST_CROP
from thoraxnet.data.volumes.isotropic import Grid, resample
from thoraxnet.data.volumes.volume import upright

VOXEL_MM = 2.5
WINDOW = (-1024, 200)
TISSUE, PARENCHYMA, OPEN_AIR, PADDING = -400, -550, -955, -1020
"""In Hounsfield units. Lung lies between the second and the third, and padding below the last."""
LEAST_ML = 40
"""A scan with less parenchyma than this has no lungs."""
LEAST_SHARE = 0.05
"""A pocket of air with less parenchyma than this share of the largest is bowel or sinus."""
CORE, SPREAD = -730, 150
"""The lungs' core lies below the first, or less than the second above their median."""
CUT_BODY = 0.6
"""A body that has this share of its greatest depth at the scan's side has no middle in view."""
REGROWN = 8
"""By how many voxels the lungs' cores grow back into their thin edges."""
SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Lungs:
    """The aerated lungs with their airways and small vessels. A large nodule is a hole in them."""

    scan: sitk.Image
    """The scan, turned upright."""
    mask: Grid
    midline: float | None
    """The column of the mask between the patient's right and left."""

    def box(self, margin_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Give the start and stop (x, y, z) of the scan's voxels around the lungs."""
        filled = [np.flatnonzero(self.mask.voxels.any(axis=a)) for a in ((0, 1), (0, 2), (1, 2))]
        low, high = self.mask.first + np.array([f[[0, -1]] for f in filled]).T * self.mask.step
        margin = margin_mm / np.array(self.scan.GetSpacing())
        start, stop = np.floor(low - margin), np.ceil(high + margin) + 1
        return start.clip(0).astype(int), np.minimum(stop, self.scan.GetSize()).astype(int)

    def sides(self, world: np.ndarray) -> np.ndarray:
        """Say "left" or "right" for each position, or "" in a crop that shows only one lung."""
        if self.midline is None:
            return np.full(len(world), "")
        columns = self.mask.to_indices(self.scan, world)[:, 0]
        return np.where(columns > self.midline, "left", "right")


def find_lungs(volume: sitk.Image) -> Lungs:
    """Find the lungs in a scan of Hounsfield units, or raise InputError if it has none."""
    scan = upright(volume)
    grid = resample(scan, VOXEL_MM, WINDOW, np.zeros(3, int), np.array(scan.GetSize()))
    grid = replace(grid, voxels=np.stack([*map(_without_zero_padding, grid.voxels)]))
    air = np.stack([_air_in_body(plane) for plane in grid.voxels])
    aerated = air & (grid.voxels < PARENCHYMA)
    # Only a pocket's core counts. Where gas meets tissue, voxels have the density of lung, and a
    # thin diaphragm joins a loop of bowel to the lung above it.
    typical = np.median(grid.voxels[aerated > 0]) if aerated.any() else OPEN_AIR
    core = _with_neighbours(aerated & (grid.voxels < max(typical + SPREAD, CORE)), np.minimum)
    pockets = sitk.GetArrayFromImage(sitk.ConnectedComponent(sitk.GetImageFromArray(core)))
    counts = np.bincount(
        pockets[(core > 0) & (grid.voxels > OPEN_AIR)], minlength=pockets.max() + 1
    )
    millilitres = counts * VOXEL_MM**3 / 1000
    if millilitres.max() < LEAST_ML:
        raise InputError(
            f"it shows no lungs: {millilitres.max():.0f} ml have the density of lung, and "
            f"{LEAST_ML} ml are needed; give a CT scan of the chest, in Hounsfield units"
        )
    lungs = (millilitres > LEAST_SHARE * millilitres.max()).astype(np.uint8)[pockets]
    for _ in range(REGROWN):
        lungs = _with_neighbours(lungs, np.maximum) & aerated
    closed = np.stack([cv2.morphologyEx(plane, cv2.MORPH_CLOSE, SQUARE) for plane in lungs])
    return Lungs(scan, replace(grid, voxels=closed > 0), _midline(closed, grid.voxels))


def _without_zero_padding(plane: np.ndarray) -> np.ndarray:
    """Turn padding of 0, which has the density of water, into padding below that of air."""
    if plane[0, 0] and plane[-1, -1]:
        return plane
    flat = cv2.morphologyEx((plane == 0).astype(np.uint8), cv2.MORPH_OPEN, SQUARE)
    regions = cv2.connectedComponents(flat)[1]
    padding = np.isin(regions, regions[[0, -1], [0, -1]]) & (flat > 0)
    blurred_rim = cv2.dilate(padding.astype(np.uint8), SQUARE, iterations=2)
    return np.where(blurred_rim, WINDOW[0], plane).astype(plane.dtype)


def _with_neighbours(mask: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """Combine each voxel with its six neighbours: the minimum erodes, and the maximum dilates."""
    result = mask.copy()
    for axis in range(3):
        target, source = np.moveaxis(result, axis, 0), np.moveaxis(mask, axis, 0)
        combine(target[1:], source[:-1], out=target[1:])
        combine(target[:-1], source[1:], out=target[:-1])
    return result


def _midline(lungs: np.ndarray, densities: np.ndarray) -> float | None:
    """Find the column with least lung between the two, or else the middle of a whole body."""
    profile = lungs.sum(axis=(0, 1), dtype=int)
    peaks = np.minimum(np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1])
    valley = np.argmax(peaks - profile)
    if profile[valley] < peaks[valley] / 2 - LEAST_SHARE * profile.max():
        return float(valley)
    if min(lungs.shape[1:]) * VOXEL_MM <= WIDEST_CROP:
        return None
    body = ((densities > TISSUE) | (lungs > 0)).sum(axis=(0, 1))
    if max(body[0], body[-1]) > CUT_BODY * body.max():
        return None
    return float(np.average(np.arange(len(body)), weights=body))


def _air_in_body(plane: np.ndarray) -> np.ndarray:
    """Mark the air of one slice, without that around the patient and in the table.

    A small field of view cuts the lungs. So air that reaches the edge is kept if most of it has
    the density of lung, and lies within the body's convex hull.
    """
    body = cv2.morphologyEx((plane > TISSUE).astype(np.uint8), cv2.MORPH_OPEN, SQUARE)
    count, labels = cv2.connectedComponents(1 - body, connectivity=4)
    regions = labels.astype(int)
    at_edge = np.zeros(count, bool)
    at_edge[regions[[0, -1]]] = at_edge[regions[:, [0, -1]]] = True
    like_lung = (plane > OPEN_AIR) & (plane < PARENCHYMA)
    if min(plane.shape) * VOXEL_MM > WIDEST_CROP:
        like_lung &= _convex_hull(body)
    measured = plane > PADDING
    lung, whole = (np.bincount(regions[part], minlength=count) for part in (like_lung, measured))
    cut_lung = (lung > whole / 2)[regions] & measured
    return ((body == 0) & (cut_lung | ~at_edge[regions])).astype(np.uint8)


def _convex_hull(body: np.ndarray) -> np.ndarray:
    """Fill the convex hull of a slice's largest part, which leaves the table out."""
    hull = np.zeros_like(body)
    if contours := cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(hull, cv2.convexHull(max(contours, key=cv2.contourArea)), [1])
    return hull > 0
