"""Whole CT scans, for work that searches them: list those in a source, and read one."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.cohort.cases import SERIES
from thoraxnet.data.cohort.columns import Layout
from thoraxnet.data.cohort.loose_images import is_loose
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError
from thoraxnet.data.importers.folders.listing import Entry
from thoraxnet.data.importers.folders.pairing import named_folders, pair_files
from thoraxnet.data.importers.folders.patients import PERSON, PLACEHOLDER
from thoraxnet.data.storage.files import is_volume, reading, volume_suffix
from thoraxnet.data.volumes.hounsfield import AIR, not_hounsfield
from thoraxnet.data.volumes.nifti import affine_of
from thoraxnet.data.volumes.volume import holds_dicom, read_volume, upright, with_geometry

if TYPE_CHECKING:
    from thoraxnet.data.volumes.slices import Slice


@dataclass(frozen=True)
class ScanFile:
    """A scan that has not been read yet."""

    name: str
    """No other scan of its source has it. It is the `seriesuid` of LUNA16's tables."""
    patient: str
    image: Path
    series: str = ""
    """For DICOM: which series of `image` it is. It may be empty if there is only one."""
    files: tuple[Path, ...] = ()
    """That series' files, if they are known. Then the others in `image` need not be read."""


@dataclass(frozen=True)
class WholeScan:
    """A scan in memory."""

    image: sitk.Image
    """Upright, in Hounsfield units, and with no NaN."""
    stored_affine: np.ndarray
    """The 3×4 matrix of its voxels as the file has them."""
    slices: Mapping[int, Slice] = field(default_factory=dict)
    """For DICOM: its slices, by their index on the third axis. An interpolated one is absent."""

    @cached_property
    def as_stored(self) -> sitk.Image:
        """The scan with its axes as the file has them."""
        return self.turned_back(self.image)[0]

    def turned_back(self, part: sitk.Image) -> tuple[sitk.Image, np.ndarray]:
        """Turn a part of the upright scan's grid to the file's axes. Give its first index there."""
        axes = self.stored_affine[:, :3] / np.linalg.norm(self.stored_affine[:, :3], axis=0)
        code = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(axes.ravel().tolist())
        if not np.allclose(part.GetDirection(), axes.ravel()):
            part = sitk.DICOMOrient(part, code)
        return part, self._stored_index(np.array(part.GetOrigin()))

    def slice_number(self, world: np.ndarray) -> int:
        """Give DICOM's instance or frame number, or else count the file's axial slices from 1."""
        axes, index = self.stored_affine[:, :3], self._stored_index(world)
        if not self.slices:
            return int(index[np.argmax(np.abs(axes[2]) / np.linalg.norm(axes, axis=0))]) + 1
        nearest = min(self.slices, key=lambda z: abs(z - index[2]))
        piece, every = self.slices[nearest], self.slices.values()
        if len({other.number for other in every}) == len(every):
            return piece.number
        return 1 + (piece.frame if any(other.frame for other in every) else nearest)

    def _stored_index(self, world: np.ndarray) -> np.ndarray:
        exact = np.linalg.solve(self.stored_affine[:, :3], world - self.stored_affine[:, 3])
        return np.rint(exact).astype(int)


def list_scans(
    source: Path, layout: Layout | None = None, but: Path | None = None
) -> list[ScanFile]:
    """List the scans in a file, in a folder, or in a table with `patient` and `image`.

    A table's scan is named by its patient, a DICOM series by its UID, and any other by its path.
    `but` is a folder of results that may lie inside `source`.
    """
    if not source.exists():
        raise InputError(f"{source} does not exist; give a CT scan, a folder of scans, or a table")
    if source.is_dir():
        return _distinctly_named(_in_folder(source.absolute(), but))
    if not is_loose(source):
        rows = sorted(
            read_cohort(source, labelled=False, layout=layout).rows, key=lambda r: r.number
        )
        scans = (ScanFile(r.patient, r.patient, r.image, r.cells.get(SERIES, "")) for r in rows)
        return _distinctly_named([*dict.fromkeys(scans)])
    if not is_volume(source):
        raise InputError(f"{source} is not a CT scan; give NIfTI, NRRD, MHD, MHA or a DICOM folder")
    return [ScanFile(stem_of(source), stem_of(source), source.absolute())]


def read_whole_scan(scan: ScanFile) -> WholeScan:
    """Read a scan, and refuse one that is no volume of Hounsfield units."""
    with reading(scan.image, "image", folders=True):
        dicom = _read_dicom(scan) if holds_dicom(scan.image) else None
    volume, slices = dicom or (read_volume(scan.image), {})
    if min(volume.GetSize()) == 1:
        raise InputError(f"image {scan.image} is a single slice; give the whole series' folder")
    if why := not_hounsfield(volume):
        raise InputError(f"image {scan.image}: {why}")
    voxels = sitk.GetArrayViewFromImage(volume)
    if voxels.dtype.kind == "f" and not all(np.isfinite(plane).all() for plane in voxels):
        volume = with_geometry(np.where(np.isfinite(voxels), voxels, AIR), volume)
    return WholeScan(upright(volume), affine_of(volume), slices)


def _read_dicom(scan: ScanFile) -> tuple[sitk.Image, dict[int, Slice]]:
    from thoraxnet.data.volumes.chest_series import read_chest  # pydicom is slow to import
    from thoraxnet.data.volumes.studies import choose_series, list_series, series_at

    found = list_series(scan.files) if scan.files else series_at(scan.image)
    # Among its own files alone, an acquisition has no number in its name.
    return read_chest(choose_series(found, "" if scan.files and len(found) == 1 else scan.series))


def _in_folder(folder: Path, but: Path | None) -> list[ScanFile]:
    entries = [e for e in pair_files(folder, keep_damaged=True).masks if e.kind == "3d"]
    if but and not folder.resolve().is_relative_to(but.resolve()):
        entries = [e for e in entries if not e.path.resolve().is_relative_to(but.resolve())]
    if not entries:
        raise InputError(f"{folder} holds no CT scan in NIfTI, NRRD, MHD, MHA or DICOM")
    return [_scan_of(entry, folder.resolve().name) for entry in entries]


def _scan_of(entry: Entry, root_name: str) -> ScanFile:
    """Name a folder's scan. Its patient is its PatientID, or its path as far as `patient7`."""
    path = "/".join(filter(None, [*named_folders(entry), entry.stem])) or root_name
    person = PERSON.search(path)
    patient = path[: person.end()] if person else path
    if not PLACEHOLDER.fullmatch(entry.patient_id):
        patient = entry.patient_id
    if entry.series:
        return ScanFile(entry.series, patient, entry.path, entry.series, entry.files)
    return ScanFile(path, patient, entry.path)


def _distinctly_named(scans: list[ScanFile]) -> list[ScanFile]:
    """Add the file's name where scans share a name, and if that does not do, a number."""
    uses = Counter(scan.name for scan in scans)
    names = [f"{s.name} {stem_of(s.image)}" if uses[s.name] > 1 else s.name for s in scans]
    uses, seen = Counter(names), Counter[str]()
    for place, name in enumerate(names):
        if uses[name] > 1:
            seen[name] += 1
            names[place] = f"{name} ({seen[name]})"
    return [replace(scan, name=name) for scan, name in zip(scans, names, strict=True)]


def stem_of(path: Path) -> str:
    """Give a scan's file name without its suffix, which may be a double one."""
    return re.sub(rf"(?i)({re.escape(volume_suffix(path) or '.dcm')})$", "", path.name)
