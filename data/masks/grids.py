"""Bring a mask onto its image's voxels, if it lies in the same place."""

import itertools

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.volumes.volume import SLACK, to_voxels, to_world, with_geometry

LARGEST_OVERHANG = 0.05
"""The share of a lesion that may lie outside its image."""


def with_axes_of(mask: sitk.Image, image: sitk.Image) -> sitk.Image:
    """Turn and flip a mask so that its axes run as its image's do."""
    if np.abs(np.subtract(mask.GetDirection(), image.GetDirection())).max() <= 0.01:
        return mask
    code = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(image.GetDirection())
    return sitk.DICOMOrient(mask, code)


def onto_image(
    inside: np.ndarray, start: np.ndarray, mask: sitk.Image, image: sitk.Image, *, same_scan: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Move a box of a mask's voxels, which begins at `start`, to its image's grid.

    The result may reach past the image. Unless DICOM's identifiers show that both are of the
    `same_scan`, the two grids must show it.
    """
    if _geometry(mask) == _geometry(image):
        return inside, start
    size, image_size = np.array(mask.GetSize()), np.array(image.GetSize())
    corners = box_corners(np.zeros(3), size - 1)
    offsets = to_voxels(image, to_world(mask, corners)) - corners
    shift = offsets[0].round().astype(int)
    if (size == image_size).all() and np.abs(offsets).max() < 0.5:
        return inside, start
    aligned = np.abs(offsets - shift).max() <= SLACK
    if aligned and (same_scan or _is_cut_from(shift, size, image_size)):
        return inside, start + shift
    resampled = not aligned and (size != image_size).any()
    if not (same_scan or (resampled and (_same_extent(mask, image) or _anchored(mask, image)))):
        raise InputError(
            f"it is from another scan, or has lost its place: it has {_grid(mask)}, and its image "
            f"has {_grid(image)}"
        )
    return _resampled(inside, start, mask, image) if inside.size else (inside, start)


def clipped(inside: np.ndarray, start: np.ndarray, image: sitk.Image) -> tuple[np.ndarray, ...]:
    """Cut a box of voxels to the image, and refuse one whose lesion is not in the image."""
    stop = start + inside.shape[::-1]
    if start.min() >= 0 and (stop <= image.GetSize()).all():
        return inside, start
    first, last = np.clip(start, 0, image.GetSize()), np.clip(stop, 0, image.GetSize())
    kept = inside[tuple(map(slice, (first - start).clip(0), (last - start).clip(0)))[::-1]]
    lost = np.count_nonzero(inside) - np.count_nonzero(kept)
    if lost > LARGEST_OVERHANG * np.count_nonzero(inside):
        raise InputError(
            f"{lost / np.count_nonzero(inside):.0%} of what it outlines lies outside its image, "
            f"which has {_grid(image)}. It is from another scan, or the image is cut short"
        )
    return kept, first


def box_corners(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """List the eight corners of a box."""
    return np.array([*itertools.product(*zip(first, last, strict=True))], float)


def _geometry(volume: sitk.Image) -> tuple[tuple[float, ...], ...]:
    return volume.GetSize(), volume.GetOrigin(), volume.GetSpacing(), volume.GetDirection()


def _is_cut_from(shift: np.ndarray, size: np.ndarray, image_size: np.ndarray) -> bool:
    """Tell whether a mask on the image's grid was cropped or padded, rather than moved."""
    before, after = shift, image_size - shift - size
    return bool((before * after >= 0).all() or (size != image_size).all())


def _extent_in(volume: sitk.Image, other: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """Measure how far inside `other`'s faces a volume begins and ends, in the larger voxel."""
    edges = box_corners(np.full(3, -0.5), np.subtract(volume.GetSize(), 0.5))
    edges = to_voxels(other, to_world(volume, edges))
    voxel = np.maximum(np.divide(volume.GetSpacing(), other.GetSpacing()), 1)
    return (edges.min(axis=0) + 0.5) / voxel, (other.GetSize() - edges.max(axis=0) - 0.5) / voxel


def _same_extent(mask: sitk.Image, image: sitk.Image) -> bool:
    """Tell whether one covers what the other does, as after resampling all of it."""
    return any(np.abs(_extent_in(*pair)).max() <= 1.5 for pair in ((mask, image), (image, mask)))


def _anchored(mask: sitk.Image, image: sitk.Image) -> bool:
    """Tell whether a mask was both cropped and resampled from the image's grid.

    Then a whole number of voxels, of one or the other, lies between their first voxels' centres
    or corners. Files that have lost their place share an origin too, so that shows nothing.
    """
    if not np.allclose(mask.GetDirection(), image.GetDirection(), atol=1e-3):
        return False
    centres = to_voxels(image, np.array(mask.GetOrigin()))
    ratio = np.divide(mask.GetSpacing(), image.GetSpacing())
    if np.abs(centres).max() < SLACK and not np.any(image.GetOrigin()):
        return False
    before, after = _extent_in(mask, image)
    nested = (np.minimum(before, after) >= -1.5) | (np.maximum(before, after) <= 1.5)
    steps = [gap / unit for gap in (centres, centres + (1 - ratio) / 2) for unit in (1, ratio)]
    return bool(nested.all()) and any(np.abs(step - step.round()).max() < 0.01 for step in steps)


def _resampled(
    inside: np.ndarray, start: np.ndarray, mask: sitk.Image, image: sitk.Image
) -> tuple[np.ndarray, np.ndarray]:
    """Give each of the image's voxels the mask's nearest, as PyRadiomics' `correctMask` does."""
    part = with_geometry(inside.astype(np.uint8), mask, start)
    edges = box_corners(start - 0.5, start + inside.shape[::-1] - 0.5)
    edges = to_voxels(image, to_world(mask, edges))
    first, last = np.floor(edges.min(axis=0)).astype(int), np.ceil(edges.max(axis=0)).astype(int)
    moved = sitk.Resample(
        part,
        (last + 1 - first).tolist(),
        sitk.Transform(),
        sitk.sitkNearestNeighbor,
        to_world(image, first).tolist(),
        image.GetSpacing(),
        image.GetDirection(),
    )
    return sitk.GetArrayFromImage(moved) != 0, first


def _grid(volume: sitk.Image) -> str:
    size, spacing = (
        "×".join(f"{value:g}" for value in values)
        for values in (volume.GetSize(), volume.GetSpacing())
    )
    origin = ", ".join(f"{value:g}" for value in volume.GetOrigin())
    return f"{size} voxels of {spacing} mm from ({origin})"
