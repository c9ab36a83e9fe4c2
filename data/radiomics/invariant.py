"""Cut a lesion out of its scan, so that its features do not depend on how the scan was saved.

PyRadiomics starts its grid at the image's corner, rounds resampled values to the image's type,
and runs its wavelets along the file's axes. All three are the same for every copy of a cut-out.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.masks.volume_masks import Outline, outline_of
from thoraxnet.data.volumes.volume import upright


def cut_out(
    image: sitk.Image, outline: Outline, settings: Mapping[str, Any]
) -> tuple[sitk.Image, Outline]:
    """Return the lesion's box and `padDistance` around it as an image of floats, with its outline.

    Where the scan ends sooner, its last voxels are repeated.
    """
    # NIfTI keeps the spacing in single precision, and other formats do not.
    spacing = np.array(image.GetSpacing(), np.float32).astype(float).round(5)
    size = np.array(image.GetSize())
    if settings["normalize"]:  # it is defined by the mean and deviation of the whole image
        start, stop = np.zeros(3, int), size
    else:
        margin = np.where(size > 1, _margin(spacing, settings), 0)
        start, stop = outline.start - margin, outline.stop + margin
    places = [np.arange(start[axis], stop[axis]).clip(0, size[axis] - 1) for axis in (2, 1, 0)]
    voxels = sitk.GetArrayViewFromImage(image)[np.ix_(*places)]
    arrays = voxels.astype(np.float32).astype(float), outline.within(start, stop).view(np.uint8)
    # Under force2D, the file's own slices are the ones that the parameter file means.
    axes = np.eye(3).ravel() if settings.get("force2D") else image.GetDirection()
    scan, mask = (_along_dicom_axes(array, spacing, axes) for array in arrays)
    return scan, outline_of(sitk.GetArrayViewFromImage(mask))


def _margin(spacing: np.ndarray, settings: Mapping[str, Any]) -> np.ndarray:
    """Turn `padDistance`, which counts resampled voxels, into the scan's own along x, y and z."""
    wanted = np.array([*(settings["resampledPixelSpacing"] or (0, 0)), 0][:3], float)
    steps = np.where(wanted == 0, 1, wanted / spacing)
    return np.ceil(settings["padDistance"] * steps - 1e-3).astype(int)


def _along_dicom_axes(array: np.ndarray, spacing: np.ndarray, axes: Any) -> sitk.Image:
    """Make an image whose axes run as DICOM's do, and which has no other trace of its place."""
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing)
    image.SetDirection(axes)
    image = upright(image)
    image.SetOrigin((0, 0, 0))
    image.SetDirection(np.eye(3).ravel())
    return image
