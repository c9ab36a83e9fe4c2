"""How a scan was acquired. It is recorded with the features, and is never one of them."""

import json
from contextlib import suppress
from pathlib import Path

import SimpleITK as sitk

from thoraxnet.data.cohort.cases import ACQUISITION, Row
from thoraxnet.data.images.scale import pixel_spacing
from thoraxnet.data.radiomics.lesions import is_flat
from thoraxnet.data.storage.files import volume_suffix
from thoraxnet.data.tables.table import as_number
from thoraxnet.data.volumes.volume import ACQUISITION_KEYS


def read_acquisition(row: Row, image: sitk.Image) -> list[str]:
    """Give the cells of `ACQUISITION` for the image that was read for a row. Some may be empty.

    A NIfTI file knows only its spacing. The rest is in the JSON file that dcm2niix puts beside it.
    """
    if is_flat(row.image):
        from thoraxnet.data.cohort.traits import file_traits  # OpenCV is slow to import

        pixel, _ = pixel_spacing(row) or (None, None)
        maker = file_traits(row.image, None).get("manufacturer", "")
        return [_millimetres(pixel), "", "", "", str(maker)]
    tags = _sidecar(row.image) | {
        keyword: image.GetMetaData(key)
        for keyword, key in ACQUISITION_KEYS.items()
        if image.HasMetaDataKey(key)
    }
    pixel, _, step = image.GetSpacing()
    lengths = (pixel, step if image.GetDepth() > 1 else None, tags.get("SliceThickness"))
    names = (str(tags.get(keyword) or "") for keyword in ("ConvolutionKernel", "Manufacturer"))
    return [*map(_millimetres, lengths), *(" ".join(n.replace("\\", " ").split()) for n in names)]


def with_own_cells(row: Row, recorded: list[str]) -> list[str]:
    """Put what a row of the cohort says of its acquisition before what its image says."""
    return [row.cells.get(name) or found for name, found in zip(ACQUISITION, recorded, strict=True)]


def sidecar_file(path: Path) -> Path | None:
    """Find the JSON file of a volume's DICOM attributes, if it has one."""
    if not (suffix := volume_suffix(path)):
        return None
    file = path.with_name(f"{path.name[: -len(suffix)]}.json")
    return file if file.is_file() else None


def _sidecar(path: Path) -> dict[str, object]:
    if file := sidecar_file(path):
        with suppress(ValueError, TypeError):  # another program's file of the same name
            return dict(json.loads(file.read_bytes()))
    return {}


def _millimetres(length: object) -> str:
    number = as_number(str(length))
    return f"{round(number, 3):g}" if number > 0 else ""
