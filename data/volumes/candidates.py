"""Find the places in the lungs that may be nodules: bright blobs, from 3 mm to 100 mm wide."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
import SimpleITK as sitk

from thoraxnet.data.volumes.isotropic import Grid, blurred, resample
from thoraxnet.data.volumes.lungs import Lungs, find_lungs

MOST_CANDIDATES = 300
VOXEL_MM, MARGIN_MM = 1.0, 15
WINDOW = (-1000, -300)
"""In Hounsfield units. With so low a top, ground glass is not far fainter than a vessel."""
SIGMAS = (1.15, 1.15 * math.sqrt(2))
"""In voxels: the two scales of each octave. The next octave has voxels twice as wide."""
OCTAVES = 5
DIAMETER_PER_SIGMA = 2 * math.sqrt(3)
"""The Laplacian of a Gaussian answers most to a ball of this diameter."""
FAINTEST, LEAST_SHAPE = 30, 2
"""In Hounsfield units: the least Laplacian and the least shape score of a blob."""
OFF_CENTRE = 0.7
"""How much a slope lowers the score. It is level at a blob's centre, and steep at its corners."""
TYPICAL_MM, SIZE_POWER = 6, 0.3
"""The score grows with this power of the diameter, since few large blobs are vessels."""
FAR_LARGER = 2.5
NEIGHBOURS = np.array([*product((-1, 0, 1), repeat=3)])


@dataclass(frozen=True)
class Candidates:
    """Places that may be nodules. Those from another detector have only their positions."""

    positions: np.ndarray
    """(candidates, 3): x, y and z in world millimetres."""
    diameters: np.ndarray | None = None
    """In millimetres, and rough: that of the ball that fits best."""
    shape_scores: np.ndarray | None = None
    """Above 0, and highest for a dense ball that stands free."""
    sides: np.ndarray | None = None
    """Each one's lung, as `Lungs.sides` names it."""

    def __len__(self) -> int:
        return len(self.positions)


def find_candidates(scan: sitk.Image | Lungs) -> Candidates:
    """Find a scan's best candidates, in order. A scan with no lungs raises InputError."""
    lungs = scan if isinstance(scan, Lungs) else find_lungs(scan)
    grid = _lungs_in_tissue(lungs)
    blobs = np.concatenate([*_blobs_at_each_scale(grid.voxels)])
    blobs = _distinct(blobs[np.argsort(-blobs[:, 4], kind="stable")])
    positions = grid.to_world(lungs.scan, blobs[:, 2::-1])
    return Candidates(positions, blobs[:, 3] * VOXEL_MM, blobs[:, 4], lungs.sides(positions))


def _lungs_in_tissue(lungs: Lungs) -> Grid:
    """Resample the lungs, and make everything else plain tissue.

    Then only what the lungs surround can be a blob, and a nodule on the pleura is a bump on a wall.
    """
    grid, mask = resample(lungs.scan, VOXEL_MM, WINDOW, *lungs.box(MARGIN_MM)), lungs.mask
    near = blurred(mask.voxels.astype(np.float32), 1) > 0.05
    x, y, z = (
        np.rint((first + step * np.arange(count) - mask_first) / mask_step).astype(int)
        for first, step, count, mask_first, mask_step in zip(
            grid.first, grid.step, grid.voxels.shape[::-1], mask.first, mask.step, strict=True
        )
    )
    near = near.take(x, 2, mode="clip").take(y, 1, mode="clip").take(z, 0, mode="clip")
    grid.voxels[~near] = WINDOW[1]
    return grid


def _blobs_at_each_scale(voxels: np.ndarray) -> Iterator[np.ndarray]:
    """Yield rows of z, y, x and diameter in voxels, and shape score, from a Gaussian pyramid."""
    blur = 0.4  # what resampling left
    for octave in range(OCTAVES):
        for sigma in SIGMAS:
            voxels, blur = blurred(voxels, math.sqrt(sigma**2 - blur**2)), sigma
            centres, scores = _blobs(voxels, sigma)
            diameter = DIAMETER_PER_SIGMA * sigma * 2**octave
            scores *= (diameter * VOXEL_MM / TYPICAL_MM) ** SIZE_POWER
            yield np.column_stack([centres * 2**octave, np.full(len(scores), diameter), scores])
        voxels, blur = voxels[::2, ::2, ::2].copy(), blur / 2


def _blobs(smooth: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Find the peaks of the shape score at one scale: their centres (z, y, x) and heights."""
    padded = np.pad(smooth, 1, mode="edge")
    bright = np.zeros(padded.shape, bool)
    for z, plane in enumerate(smooth):
        laplacian = cv2.Laplacian(plane, -1, borderType=cv2.BORDER_REPLICATE)
        along_z = padded[z, 1:-1, 1:-1] + padded[z + 2, 1:-1, 1:-1] - 2 * plane
        bright[z + 1, 1:-1, 1:-1] = (laplacian + along_z < -FAINTEST / sigma**2) & (along_z < 0)
    places = np.flatnonzero(bright)
    strides = np.array(padded.strides) // padded.itemsize
    scores = np.zeros(padded.size, np.float32)
    for part in np.array_split(places, len(places) // 50_000 + 1):  # each fits the cache
        scores[part] = sigma**2 * _dot_filter(padded.ravel(), part, strides, sigma)
    places = places[scores[places] > LEAST_SHAPE]
    for offset in NEIGHBOURS @ strides:
        places = places[scores[places] >= scores[places + offset]]
    around = scores[places[:, None] + NEIGHBOURS @ strides]
    shifts = around @ NEIGHBOURS / around.sum(axis=1, keepdims=True)
    return np.column_stack(np.unravel_index(places, padded.shape)) - 1 + shifts, scores[places]


def _dot_filter(
    values: np.ndarray, places: np.ndarray, strides: np.ndarray, sigma: float
) -> np.ndarray:
    """Compute the Hessian's weakest curvature squared over its strongest, where all three fall.

    This is the dot filter of Li, Sone and Doi (2003), lowered on a slope. It is 0 on a vessel and
    on a wall.
    """

    def at(offset: int) -> np.ndarray:
        return values[places + offset]

    twice = 2 * at(0)
    zz, yy, xx = (twice - at(step) - at(-step) for step in strides)
    zy, zx, yx = (
        (at(a - b) + at(b - a) - at(a + b) - at(-a - b)) / 4
        for a, b in strides[[[0, 1], [0, 2], [1, 2]]]
    )
    # The eigenvalues of a symmetric 3×3 matrix in closed form (Smith, 1961).
    mean = (zz + yy + xx) / 3
    zz, yy, xx = zz - mean, yy - mean, xx - mean
    spread = np.sqrt((zz**2 + yy**2 + xx**2 + 2 * (zy**2 + zx**2 + yx**2)) / 6) + 1e-6
    determinant = zz * (yy * xx - yx**2) - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
    angle = np.arccos((determinant / (2 * spread * spread * spread)).clip(-1, 1)) / 3
    strongest = mean + 2 * spread * np.cos(angle)
    weakest = mean + 2 * spread * np.cos(angle + 2 * math.pi / 3)
    slope = sum((at(step) - at(-step)) ** 2 for step in strides) / 4
    return weakest.clip(0) ** 2 / strongest * np.exp(-OFF_CENTRE * slope / (3 * mean * sigma) ** 2)


def _distinct(blobs: np.ndarray) -> np.ndarray:
    """Keep sorted blobs in turn, and drop those within one that is kept, unless far larger."""
    kept: list[np.ndarray] = []
    while len(blobs) and len(kept) < MOST_CANDIDATES:
        best = blobs[0]
        kept.append(best)
        distances = np.linalg.norm(blobs[:, :3] - best[:3], axis=1)
        blobs = blobs[(distances > best[3] / 2 + 1) | (blobs[:, 3] > FAR_LARGER * best[3])]
    return np.reshape(kept, (-1, 5))
