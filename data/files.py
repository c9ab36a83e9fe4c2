"""What kind of file a row names, and whether it has changed. It imports no decoder."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from thoraxnet.data.errors import InputError

READERS = {
    **dict.fromkeys((".nii", ".nii.gz"), "NiftiImageIO"),
    **dict.fromkeys((".nrrd", ".nhdr"), "NrrdImageIO"),
    **dict.fromkeys((".mha", ".mhd"), "MetaImageIO"),
}
PLAIN_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".json")
DATA_FILE = re.compile(
    r"^(?:ElementDataFile\s*=|data ?file:)\s*(?!LOCAL|LIST)([^%\s][^%\n]*?)\s*$", re.M
)


def volume_suffix(path: Path) -> str:
    return next((suffix for suffix in READERS if path.name.lower().endswith(suffix)), "")


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" or path.suffix.lower() in (".dcm", ".dicom")


def is_volume(path: Path) -> bool:
    """A volume's file, a folder of DICOM slices, or one slice of a CT scan."""
    if volume_suffix(path) or path.is_dir():
        return True
    if not (path.is_file() and is_dicom(path)):
        return False
    import pydicom

    with reading(path, "image"):
        header = pydicom.dcmread(path, specific_tags=["Modality"], force=True)
        return header.get("Modality") == "CT"


def needs_itk(path: Path) -> bool:
    """By its name alone, so a DICOM file counts."""
    return path.suffix.lower() not in PLAIN_SUFFIXES


def data_file(path: Path) -> Path | None:
    """Where the voxels are, if this file is only a header."""
    if volume_suffix(path) not in (".mhd", ".nhdr"):
        return None
    with path.open(encoding="utf-8", errors="replace") as file:
        named = DATA_FILE.search(file.read(1 << 16))
    return path.parent / named[1] if named else None


def files_under(source: Path, but: Iterable[Path] = ()) -> list[Path]:
    """Each once and in order, through links too, without hidden ones."""
    found, seen = [], {folder.resolve() for folder in but}
    for folder, below, names in os.walk(source, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            below.clear()
            continue
        seen.add(real)
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(found)


def cache_root(chosen: str | None) -> Path:
    return Path(chosen).expanduser() if chosen else user_cache_path("thoraxnet", appauthor=False)


def stamp(path: Path | None) -> object:
    """The change time also tells a file that was replaced by one with its size and date."""
    if path is None or not path.exists():
        return str(path)
    if path.is_dir():
        return [stamp(file) for file in sorted(path.rglob("*")) if file.is_file()]
    status = path.stat()
    own = str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    data = data_file(path)
    return (own, stamp(data)) if data and not volume_suffix(data) else own


@contextmanager
def reading(path: Path, kind: str, folders: bool = False) -> Iterator[None]:
    """Turn whatever goes wrong with a file into a message that names it."""
    if not (path.is_file() or (folders and path.is_dir())):
        raise InputError(f"{kind} {path} {'is a folder' if path.is_dir() else 'does not exist'}")
    try:
        yield
    except Exception as error:  # decoders raise nearly every built-in type on a damaged file
        raise InputError(f"{kind} {path} cannot be read: {error}") from error
