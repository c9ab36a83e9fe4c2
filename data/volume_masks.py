"""A volume's mask, placed on the grid of its image."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.volumes import SLACK, read_volume, to_voxels, to_world


@dataclass(frozen=True)
class Outline:
    inside: np.ndarray
    """Booleans (z, y, x), in the smallest box that holds them all. Empty if the mask is."""
    start: np.ndarray
    """The image's index (x, y, z) of the box's first voxel."""

    @property
    def stop(self) -> np.ndarray:
        return self.start + self.inside.shape[::-1]

    @property
    def box(self) -> tuple[slice, ...]:
        """Its place in the image's array."""
        return tuple(map(slice, self.start, self.stop))[::-1]

    def within(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The mask in a box of the image that holds all of it."""
        return np.pad(self.inside, np.column_stack([self.start - start, stop - self.stop])[::-1])


def outline_of(values: np.ndarray) -> Outline:
    """Where an array of (z, y, x) is not zero."""
    start = []
    for axis in range(3):
        others = tuple(other for other in range(3) if other != axis)
        filled = np.flatnonzero(values.any(axis=others))
        first, stop = (filled[0], filled[-1] + 1) if len(filled) else (0, 0)
        values = values[(slice(None),) * axis + (slice(first, stop),)]
        start.append(first)
    return Outline(values != 0, np.array(start[::-1]))


def read_outline(path: Path, image: sitk.Image, label: int | None = None) -> Outline:
    """The mask may be stored cropped, or with other axes. Its voxels must be the image's own.

    Any value but 0 is inside, unless `label` picks one of several.
    """
    mask = read_volume(path, "mask")
    if not np.allclose(mask.GetDirection(), image.GetDirection(), atol=0.01):
        code = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(image.GetDirection())
        mask = sitk.DICOMOrient(mask, code)
    corners = np.vstack([np.zeros(3), np.diag(np.subtract(mask.GetSize(), 1))])
    offsets = to_voxels(image, to_world(mask, corners)) - corners
    shift = offsets[0].round().astype(int)
    fits = (shift >= 0).all() and (shift + mask.GetSize() <= image.GetSize()).all()
    if not fits or np.abs(offsets - shift).max() > SLACK:
        raise InputError(
            f"mask {path} is from another scan, or was resampled: it has {_grid(mask)}, and its "
            f"image has {_grid(image)}"
        )
    values = sitk.GetArrayViewFromImage(mask)
    outline = outline_of(values)
    if label is not None and outline.inside.size:
        found = np.unique(values[outline.box])
        found = found[found != 0].tolist()
        if label not in found and (len(found) > 1 or label != 1):
            raise InputError(f"mask {path} has no label {label}, only {listing(found)}")
        outline = outline_of(values == label) if len(found) > 1 else outline
    return Outline(outline.inside, outline.start + shift)


def _grid(volume: sitk.Image) -> str:
    size, spacing = (
        "×".join(f"{v:g}" for v in vs) for vs in (volume.GetSize(), volume.GetSpacing())
    )
    origin = ", ".join(f"{value:g}" for value in volume.GetOrigin())
    return f"{size} voxels of {spacing} mm from ({origin})"
