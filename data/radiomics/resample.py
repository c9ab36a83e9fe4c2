"""The lesion and its surroundings on PyRadiomics' grid, which starts at the image's corner."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.volume_masks import Outline
from thoraxnet.data.volumes.volume import region, with_geometry

REACH = 24
"""In voxels. A B-spline's pull falls to 0.27 with each, so beyond this it is lost in rounding."""
MOST_VOXELS = 200_000_000
ON_A_WHOLE_NUMBER = 1e-6
"""ITK's B-spline cuts its sums short at 1e-10 of their terms, so it can be about this far off."""


@dataclass(frozen=True)
class Patch:
    values: np.ndarray
    inside: np.ndarray
    spacing: np.ndarray
    """All three are in the order z, y, x."""


def patch_around(image: sitk.Image, outline: Outline, settings: dict[str, Any]) -> Patch:
    spacing, size = np.array(image.GetSpacing()), np.array(image.GetSize())
    wanted, pad = settings["resampledPixelSpacing"], settings["padDistance"]
    # An axis along which the mask is one voxel thick keeps its spacing.
    new = spacing if wanted is None else np.array(wanted, float)
    new = np.where((new == 0) | (outline.stop - outline.start == 1), spacing, new)
    if np.allclose(spacing, new):
        pad = pad if wanted or settings["preCrop"] else size
        start, stop = np.maximum(outline.start - pad, 0), np.minimum(outline.stop + pad, size)
        values = sitk.GetArrayFromImage(region(image, start, stop))
        return Patch(values, outline.within(start, stop), spacing[::-1])

    ratio = spacing / new
    first = np.floor((outline.start - 0.5) * ratio - pad).clip(0)
    last = np.minimum(np.ceil((outline.stop - 0.5) * ratio + pad), np.ceil(size * ratio) - 1)
    counts = (last - first + 1).astype(int).tolist()
    if math.prod(counts) > MOST_VOXELS:
        raise InputError(f"resampled, it is past the limit of {MOST_VOXELS:,} voxels")
    corner = 0.5 * (new - spacing) / spacing + first / ratio
    places = [corner[axis] + np.arange(counts[axis]) / ratio[axis] for axis in range(3)]
    start = np.maximum(corner.astype(int) - REACH, 0)
    stop = np.minimum(np.array([along[-1] for along in places], int) + REACH, size)

    grid = sitk.ResampleImageFilter()
    grid.SetOutputSpacing(new)
    grid.SetOutputDirection(image.GetDirection())
    grid.SetOutputOrigin(image.TransformContinuousIndexToPhysicalPoint(corner))
    grid.SetSize(counts)
    # Rounding decides where a voxel midway between two goes, so ITK must see the image's own
    # corner. The result is 0 outside the image, 1 in it, and 2 in the mask.
    grid.SetInterpolator(sitk.sitkNearestNeighbor)
    zones = sitk.GetArrayFromImage(grid.Execute(_zones(image, outline, stop)))

    near = region(image, start, stop)
    values = None
    if settings["interpolator"] == "sitkBSpline":
        along = [places[axis] - start[axis] for axis in (2, 1, 0)]
        values = _b_spline(sitk.GetArrayViewFromImage(near), along, zones > 0)
    if values is None:
        grid.SetInterpolator(getattr(sitk, settings["interpolator"]))
        whole = settings["interpolator"] != "sitkBSpline"
        values = sitk.GetArrayFromImage(grid.Execute(image if whole else near)) * (zones > 0)
    return Patch(values, zones == 2, new[::-1])


def _zones(image: sitk.Image, outline: Outline, stop: np.ndarray) -> sitk.Image:
    zones = np.ones(stop[::-1], np.uint8)
    zones[outline.box] += outline.inside
    return with_geometry(zones, image)


def _b_spline(
    source: np.ndarray, places: list[np.ndarray], covered: np.ndarray
) -> np.ndarray | None:
    """Interpolate by one matrix product for each axis, where ITK takes 64 terms a voxel.

    None if ITK has to decide: it cuts off the fraction, so where a value is a whole number its
    rounding error shows. On two slices ITK's own result is wrong.
    """
    values = source.astype(np.float64)
    for along in places:
        values = np.tensordot(values, _weights(len(values), along), (0, 1))
    values *= covered
    whole = np.rint(values)
    ties = (np.abs(values - whole) < ON_A_WHOLE_NUMBER) & covered
    if ties.any() and 2 not in source.shape:
        return None
    values[ties] = whole[ties]
    if source.dtype.kind in "iu":
        values = values.clip(np.iinfo(source.dtype).min, np.iinfo(source.dtype).max)
    return values.astype(source.dtype)


def _weights(size: int, places: np.ndarray) -> np.ndarray:
    """Return each voxel's share in each place, as (places, size), with mirrored edges."""
    taps = np.floor(places)[:, None] + np.arange(-1, 3)
    gaps = np.abs(places[:, None] - taps)
    shares = ((2 - gaps) ** 3 - 4 * (1 - gaps).clip(0) ** 3) / 6
    period = max(1, 2 * size - 2)
    mirrored = np.minimum(taps % period, -taps % period).astype(int)
    coefficients = ndimage.spline_filter1d(np.eye(size), axis=0, mode="mirror")
    return np.einsum("pt,pts->ps", shares, coefficients[mirrored])
