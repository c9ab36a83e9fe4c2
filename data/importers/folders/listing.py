"""The images in a folder and the files that may be their masks. A DICOM series is one image."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.reading import SUFFIXES
from thoraxnet.data.masks.points import SUFFIXES as POINT_SUFFIXES
from thoraxnet.data.parallel import in_processes
from thoraxnet.data.storage.files import is_dicom, is_volume, reading, volume_suffix

if TYPE_CHECKING:
    from thoraxnet.data.volumes.studies import Series

MERGED_MASKS = "merged_masks"
"""Where `prepare folder` writes the union of an image's masks."""
PASSED_OVER = (".", "__MACOSX", "DICOMDIR", MERGED_MASKS)
DICOM_TAGS = ("Modality", "Rows", "PatientID", "StudyInstanceUID", "PatientName")

Kind = Literal["2d", "3d", "labelme", "points", "dicom mask"]
Headers = tuple[list["Series"], dict[Path, list[str]]]


@dataclass(frozen=True)
class Entry:
    """A file, or a DICOM series, as it lies in the folder."""

    path: Path
    """What a cohort names. For a series of several files, this is their folder."""
    name: Path
    """Its path from the root. For a series among other patients' files, that of its first file."""
    stem: str
    """Its file's name without the suffix. It is empty if `name` is a folder."""
    kind: Kind
    patient_id: str = ""
    identity: tuple[str, str] = ("", "")
    """Its DICOM examination and PatientName, which still link files that have no PatientID."""
    series: str = ""
    shares_folder: bool = False
    """Whether `path` holds other series too."""
    files: tuple[Path, ...] = field(default=(), compare=False)
    """Those of a DICOM series."""

    @property
    def folders(self) -> tuple[str, ...]:
        return self.name.parts[:-1] if self.stem else self.name.parts

    @property
    def series_cell(self) -> str:
        """Give the `series_uid` that a cohort's row needs to mean this image, if it needs one."""
        return self.series if self.shares_folder else ""


def list_entries(root: Path, *, keep_damaged: bool = False) -> tuple[list[Entry], list[Path]]:
    """List what may be an image or a mask under a folder, in order, and the other files.

    With `keep_damaged`, a folder with an unreadable DICOM header is one scan, and no error.
    """
    entries, others, dicom_files = [], [], defaultdict(list)
    for path in _walk(root):
        if entry := _by_name(path, root):
            entries.append(entry)
        elif is_dicom(path):
            dicom_files[path.parent].append(path)
        else:
            others.append(path)
    if dicom_files:
        found, unused = _dicom_entries([*dicom_files.values()], root, keep_damaged=keep_damaged)
        entries, others = entries + found, others + unused
    return sorted(entries, key=lambda entry: (entry.name, entry.series)), sorted(others)


def is_image_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or bool(volume_suffix(path)) or is_dicom(path)


def entry_of(path: Path) -> Entry:
    """Describe one file that the user named as an image."""
    return Entry(path, Path(path.name), path.stem, "3d" if is_volume(path) else "2d")


def _walk(root: Path) -> Iterator[Path]:
    """Yield the files under a folder, through the links that lead somewhere new.

    A link back into the tree would list files twice, perhaps under another class. Only a link
    straight in `root` may do so, since that is how some users choose their class folders.
    """
    real_root, linked = root.resolve(), set()

    def leads_on(folder: Path) -> bool:
        if not folder.is_symlink():
            return True
        target = folder.resolve()
        if real_root.is_relative_to(target) or folder.parent.resolve().is_relative_to(target):
            return False
        if target in linked or (folder.parent != root and target.is_relative_to(real_root)):
            return False
        linked.add(target)
        return True

    for parent, folders, names in os.walk(root, followlinks=True):
        wanted = sorted(name for name in folders if not name.startswith(PASSED_OVER))
        folders[:] = [name for name in wanted if leads_on(Path(parent, name))]
        files = (Path(parent, name) for name in sorted(names) if not name.startswith(PASSED_OVER))
        yield from filter(Path.is_file, files)


def _by_name(path: Path, root: Path) -> Entry | None:
    """Describe a file whose suffix tells what it is. That of a DICOM file does not."""
    name, lowered = path.relative_to(root), path.name.lower()
    if suffix := volume_suffix(path):
        return Entry(path, name, path.name[: -len(suffix)], "3d")
    if suffix := next((suffix for suffix in POINT_SUFFIXES if lowered.endswith(suffix)), ""):
        return Entry(path, name, path.name[: -len(suffix)], "points")
    if lowered.endswith(".json"):
        return Entry(path, name, path.stem, "labelme")
    if lowered.endswith(SUFFIXES) and not lowered.endswith((".dcm", ".dicom")):
        return Entry(path, name, path.stem, "2d")
    return None


def _dicom_entries(
    folders: Sequence[list[Path]], root: Path, *, keep_damaged: bool
) -> tuple[list[Entry], list[Path]]:
    """Sort DICOM files, given folder by folder, and return those that are of no use too."""
    results = [
        *in_processes(_headers_or_none if keep_damaged else _read_headers, folders, "Headers")
    ]
    damaged = [files[0].parent for files, found in zip(folders, results, strict=True) if not found]
    read = [*filter(None, results)]
    every_series = [series for found, _ in read for series in found]
    axial = {_examination(series) for series in every_series if series.is_axial_ct}
    series_below = Counter(folder for series in every_series for folder in series.files[0].parents)
    entries = [Entry(folder, folder.relative_to(root), "", "3d") for folder in damaged]
    unused = []
    for found, headers in read:
        scans = []
        for series in found:
            beside_axial = not series.is_axial_ct and _examination(series) in axial
            if series.slices[0].localizer or beside_axial:
                unused += series.files
            else:
                scans.append(series)
        one_examination = len({_examination(series) for series in scans}) == 1
        for series in scans:
            first = series.files[0]
            path = first.parent if len(series.files) > 1 else first
            named = path if one_examination else first
            entry = Entry(
                path=path,
                name=named.relative_to(root),
                stem=_dicom_stem(first) if named == first else "",
                kind="3d",
                patient_id=series.patient.strip(),
                identity=(series.slices[0].frame_of_reference, ""),
                series=series.name,
                shares_folder=series_below[path] > 1,
                files=tuple(series.files),
            )
            entries.append(entry)
        for path, (modality, rows, patient_id, study, person) in headers.items():
            name, stem = path.relative_to(root), _dicom_stem(path)
            if modality in ("SEG", "RTSTRUCT"):
                entries.append(Entry(path, name, stem, "dicom mask"))
            elif modality in ("CT", "RTDOSE") or (modality and not rows):  # a report or a plan
                unused.append(path)
            else:
                entries.append(Entry(path, name, stem, "2d", patient_id, (study, person)))
    return entries, unused


def _headers_or_none(files: list[Path]) -> Headers | None:
    try:
        return _read_headers(files)
    except InputError:
        return None


def _read_headers(files: list[Path]) -> Headers:
    """Find the scans among one folder's files, and read `DICOM_TAGS` from the other files."""
    import pydicom

    from thoraxnet.data.volumes.studies import list_series

    scans = [s for s in list_series(files) if s.slices[0].modality == "CT" or len(s.slices) > 1]
    in_scans = {path for series in scans for path in series.files}
    headers = {}
    for path in files:
        if path not in in_scans:
            with reading(path, "image"):
                header = pydicom.dcmread(path, force=True, specific_tags=[*DICOM_TAGS])
                headers[path] = [str(header.get(tag) or "").strip() for tag in DICOM_TAGS]
    return scans, headers


def _examination(series: Series) -> tuple[str, str]:
    return series.patient, series.slices[0].frame_of_reference


def _dicom_stem(path: Path) -> str:
    """Keep the whole of a name such as 1.2.840.5, whose last part is no suffix."""
    return path.stem if path.suffix.lower() in (".dcm", ".dicom", ".ima") else path.name
