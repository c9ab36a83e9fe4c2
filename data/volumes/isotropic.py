"""Bring CT onto a grid of cubes and blur it there, quickly enough for a whole chest."""

from dataclasses import dataclass

import cv2
import numpy as np
import SimpleITK as sitk

from thoraxnet.data.volumes.volume import to_voxels, to_world


@dataclass(frozen=True)
class Grid:
    """Values on a box of a scan, in voxels that are about as long as they are wide."""

    voxels: np.ndarray
    """(z, y, x)."""
    first: np.ndarray
    """The centre of the first voxel, as a continuous index (x, y, z) of the scan."""
    step: np.ndarray
    """The size of a voxel (x, y, z), in voxels of the scan."""

    def to_world(self, scan: sitk.Image, indices: np.ndarray) -> np.ndarray:
        """Turn indices (x, y, z) of this grid into world millimetres."""
        return to_world(scan, self.first + indices * self.step)

    def to_indices(self, scan: sitk.Image, world: np.ndarray) -> np.ndarray:
        """Turn world millimetres into continuous indices (x, y, z) of this grid."""
        return (to_voxels(scan, world) - self.first) / self.step


def resample(
    scan: sitk.Image, mm: float, window: tuple[float, float], start: np.ndarray, stop: np.ndarray
) -> Grid:
    """Clip the box between two indices (x, y, z) to a window, and average it into cubes of `mm`.

    Voxels that are no number take the window's lowest value.
    """
    box = sitk.GetArrayViewFromImage(scan)[tuple(map(slice, start, stop))[::-1]]
    size = np.maximum(np.rint((stop - start) * scan.GetSpacing() / mm), 1).astype(int)
    step = (stop - start) / size
    method = cv2.INTER_AREA if step[:2].min() > 1 else cv2.INTER_LINEAR
    planes = np.empty((len(box), size[1], size[0]), np.float32)
    for plane, stored in zip(planes, box, strict=True):
        clipped = np.fmin(np.fmax(stored.astype(np.float32), window[0]), window[1])
        plane[:] = cv2.resize(clipped, size[:2].tolist(), interpolation=method)
    method = cv2.INTER_AREA if step[2] > 1 else cv2.INTER_LINEAR
    voxels = np.empty(size[::-1], np.float32)
    for row in range(size[1]):
        voxels[:, row] = cv2.resize(planes[:, row], size[::2].tolist(), interpolation=method)
    return Grid(voxels, start + (step - 1) / 2, step)


def blurred(voxels: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian of `sigma` voxels to a float32 volume."""
    kernel = cv2.getGaussianKernel(2 * int(3 * sigma + 0.5) + 1, sigma, cv2.CV_32F)
    result, edge = np.empty_like(voxels), cv2.BORDER_REPLICATE
    for plane, source in zip(result, voxels, strict=True):
        cv2.sepFilter2D(source, -1, kernel, kernel, plane, borderType=edge)
    for row in range(result.shape[1]):
        result[:, row] = cv2.filter2D(result[:, row], -1, kernel, borderType=edge)
    return result
