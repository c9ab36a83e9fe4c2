"""What kind of file a row names, and whether it has changed. It imports no decoder."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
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
RAW_SUFFIXES = (".raw", ".img", ".bin")
FIRST_ELEMENT = re.compile(rb"[\x02\x08]\0[\0-\x18]\0(UL|OB|CS|UI|DA|[^\0]\0\0\0)")
"""An early tag of DICOM's group 2 or 8, and then its type or its length."""
DATA_FILE = re.compile(
    r"^(?:ElementDataFile\s*=|data ?file:)\s*(?!LOCAL|LIST)([^%\s][^%\n]*?)\s*$", re.M
)


def volume_suffix(path: Path) -> str:
    return next(filter(path.name.lower().endswith, READERS), "")


def is_dicom(path: Path) -> bool:
    """Tell a DICOM file by its suffix, its preamble or, if it has neither, its first element."""
    with path.open("rb") as file:
        head, suffix = file.read(132), path.suffix.lower()
    if head[128:] == b"DICM" or suffix in (".dcm", ".dicom"):
        return True
    return suffix not in RAW_SUFFIXES and FIRST_ELEMENT.match(head) is not None


def is_volume(path: Path, modalities: Collection[str] = ("CT",)) -> bool:
    """Tell whether a path is a volume's file, a folder of DICOM slices, or a DICOM file of CT.

    `modalities` may name other kinds of DICOM file that count.
    """
    if volume_suffix(path) or path.is_dir():
        return True
    if not (path.is_file() and is_dicom(path)):
        return False
    import pydicom

    with reading(path, "image"):
        header = pydicom.dcmread(path, specific_tags=["Modality"], force=True)
        return header.get("Modality") in modalities


def needs_itk(path: Path) -> bool:
    """Tell from its name whether ITK may be needed to read a file. A DICOM file counts."""
    return path.suffix.lower() not in PLAIN_SUFFIXES


def data_file(path: Path) -> Path | None:
    """Find the file that holds the voxels, if this one is only a header."""
    if volume_suffix(path) not in (".mhd", ".nhdr"):
        return None
    with path.open(encoding="utf-8", errors="replace") as file:
        named = DATA_FILE.search(file.read(1 << 16))
    return path.parent / named[1] if named else None


def files_under(source: Path, but: Iterable[Path] = ()) -> list[Path]:
    """List the files below a folder, each once and in order, through links, but no hidden one."""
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
    """Describe a file or folder by a value that changes whenever its content does.

    The change time also tells a file that was replaced by one with its size and date.
    """
    if path is None or not path.exists():
        return str(path)
    if path.is_dir():
        return [stamp(file) for file in files_under(path) if file.is_file()]
    status = path.stat()
    state = str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    data = data_file(path)
    return (state, stamp(data)) if data and not volume_suffix(data) else state


@contextmanager
def reading(path: Path, kind: str, folders: bool = False) -> Iterator[None]:
    """Turn whatever goes wrong with a file into a message that names it."""
    if not (path.is_file() or (folders and path.is_dir())):
        raise InputError(f"{kind} {path} {'is a folder' if path.is_dir() else 'does not exist'}")
    try:
        yield
    except Exception as error:  # decoders raise nearly every built-in type on a damaged file
        raise InputError(f"{kind} {path} cannot be read: {error}") from error
