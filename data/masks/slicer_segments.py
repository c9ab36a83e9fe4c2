"""3D Slicer's .seg.nrrd, whose segments have names and may overlap in layers."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import MAX_VOXELS
from thoraxnet.data.masks.segments import Segment, choose
from thoraxnet.data.storage.files import reading, volume_suffix
from thoraxnet.data.volumes.compressed import verified
from thoraxnet.data.volumes.volume import with_geometry


@dataclass(frozen=True)
class Segmentation:
    volume: sitk.Image
    """With a component for each layer."""
    places: dict[Segment, tuple[int, int]]
    """The layer and the stored value of each segment that is not empty."""

    def binary(self, segment: str) -> sitk.Image:
        """Give the mask, of 0 and 1, that a `mask_segment` cell picks."""
        layers = _layers(self.volume)
        inside = np.zeros(layers.shape[:3], bool)
        for chosen in choose([*self.places], segment):
            layer, value = self.places[chosen]
            inside |= layers[..., layer] == value
        return with_geometry(inside.view(np.uint8), self.volume)


def read_segmentation(path: Path) -> Segmentation | None:
    """Read a file of Slicer's, or give None if its header does not list its segments.

    A segment's number is its label value. Where layers repeat those, it is its place in the list.
    """
    if volume_suffix(path) not in (".nrrd", ".nhdr"):
        return None
    with reading(path, "mask"):
        with path.open("rb") as file:
            if b"\nSegment0_" not in file.read(1 << 16):
                return None
        with verified(path) as plain:
            reader = sitk.ImageFileReader()
            reader.SetImageIO("NrrdImageIO")
            reader.SetFileName(str(plain))
            reader.ReadImageInformation()
            if math.prod(reader.GetSize()) * reader.GetNumberOfComponents() > MAX_VOXELS:
                raise InputError(f"{reader.GetSize()} is past the limit of {MAX_VOXELS:,} voxels")
            volume = reader.Execute()
        if volume.GetDimension() == 2:
            volume = sitk.JoinSeries([volume])
        header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        layers = _layers(volume)
        places = _places(header, layers)
        listed = sum(np.count_nonzero(layers[..., layer] == v) for layer, v in places.values())
        if layers.shape[-1] == 1 and listed < np.count_nonzero(layers):
            return None  # a script changed its values and kept the header
        return Segmentation(volume, places)


def _layers(volume: sitk.Image) -> np.ndarray:
    return sitk.GetArrayViewFromImage(volume).reshape(*volume.GetSize()[::-1], -1)


def _places(header: dict[str, str], layers: np.ndarray) -> dict[Segment, tuple[int, int]]:
    """Find each segment's layer and value. Before version 4.11, each had a layer of its own."""
    names: list[str] = []
    places = []
    while any(key.startswith(prefix := f"Segment{len(names)}_") for key in header):
        layer = int(header.get(f"{prefix}Layer", len(names)))
        places.append((layer, int(header.get(f"{prefix}LabelValue", 1))))
        names.append(header.get(f"{prefix}Name", ""))
    values = [value for _, value in places]
    numbers = values if len(set(values)) == len(values) else range(1, len(values) + 1)
    return {
        Segment(number, name): (layer, value)
        for number, name, (layer, value) in zip(numbers, names, places, strict=True)
        if (layers[..., layer] == value).any()
    }
