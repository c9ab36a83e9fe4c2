"""The files of an export, and the image that each of its annotations means."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.images.boxes import stored_size
from thoraxnet.data.images.reading import SUFFIXES
from thoraxnet.data.importers.annotations.shapes import Size
from thoraxnet.data.importers.folders.listing import Entry, list_entries
from thoraxnet.data.importers.folders.pairing import MASK_FOLDERS
from thoraxnet.data.storage.files import files_under

UPLOAD_CODE = re.compile(r"^[0-9a-f]{8}(-|__)")
"""The random code that Label Studio puts before the name of an uploaded file."""
ROBOFLOW_CODE = re.compile(r"(_(png|jpe?g|bmp|tiff?))?\.rf\.\w{20,}$", re.IGNORECASE)
ANNOTATION_FOLDERS = ("annotations", "labels")
MASKS_OF_TOOLS = {*MASK_FOLDERS, "segmentationclass", "segmentationobject"}


class ExportFolder:
    """An export: its annotation files, and the images in its folder or in another."""

    def __init__(self, source: Path, images: Path | None) -> None:
        if not source.exists():
            raise InputError(f"{source} does not exist")
        if source.suffix.lower() == ".zip":
            raise InputError(f"{source} is an archive; unpack it, and give the folder")
        if images and not images.is_dir():
            raise InputError(f"--images {images} is not a folder")
        self.source = source = source.absolute()
        folder = source if source.is_dir() else source.parent
        self.root = folder.parent if folder.name.lower() in ANNOTATION_FOLDERS else folder
        self.images = images.absolute() if images else self.root
        entries = [entry for entry in list_entries(self.images)[0] if entry.kind == "2d"]
        # Eight digits may be a patient's number, but nearly every random code has a letter too.
        codes = [entry.stem[:8] for entry in entries if UPLOAD_CODE.match(entry.stem)]
        mixed = {code for code in codes if re.search("[a-f]", code[1:])}
        self._are_uploads = len(mixed) > 0.7 * len(codes)
        self._by_stem: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            for key in {_key(entry.stem), _key(self._as_uploaded(entry).stem)}:
                self._by_stem[key].append(entry)

    def files(self, suffix: str) -> list[Path]:
        """List the annotation files: the one that the user named, or all with this suffix."""
        if self.source.is_file():
            return [self.source]
        found = files_under(self.source)
        return [p for p in found if p.suffix.lower() == suffix and "__MACOSX" not in p.parts]

    def has_image(self, name: str) -> bool:
        return bool(self._candidates(_as_path(name)))

    def image(self, name: str, file: Path, size: Size = (0, 0)) -> tuple[Entry, Size]:
        """Find the image that an annotation file calls `name`, and check the `size` that it gives.

        Of several with that name, it is the one whose folders are most like those in the export.
        """
        path = _as_path(name)
        if not (candidates := self._candidates(path)):
            raise InputError(
                f"no image of that name lies under {self.images}; give their folder as --images DIR"
            )
        folders = file.parent.relative_to(self.root).parts
        hints = {*map(_key, (*folders, *re.split(r"[-_. ]", file.stem)))}

        def likeness(entry: Entry) -> tuple[object, ...]:
            named, found = ([*map(_key, p.parent.parts[::-1])] for p in (path, entry.path))
            return (
                _key(entry.stem) == _key(_stem(path)),
                len([*takewhile(bool, map(str.__eq__, named, found))]),
                entry.path.parent == file.parent,
                len(hints & {*map(_key, entry.folders)} - {*ANNOTATION_FOLDERS}),
                _key(entry.path.name) == _key(path.name),
                MASKS_OF_TOOLS.isdisjoint(map(_key, entry.folders)),
            )

        most = max(map(likeness, candidates))
        best = [entry for entry in candidates if likeness(entry) == most]
        if len(best) > 1:
            several = listing([entry.name.as_posix() for entry in best])
            raise InputError(f"it could be {several}; give the right folder as --images DIR")
        found = stored_size(best[0].path)
        if all(size) and size != found:
            raise InputError(
                f"it was annotated at {size[0]}×{size[1]} pixels, but {best[0].path} has "
                f"{found[0]}×{found[1]}; give the images that were annotated"
            )
        return self._as_uploaded(best[0]), found

    def _candidates(self, path: PurePosixPath) -> list[Entry]:
        stem = _stem(path)
        uncoded = UPLOAD_CODE.sub("", stem)
        return self._by_stem.get(_key(stem)) or self._by_stem.get(_key(uncoded), [])

    def _as_uploaded(self, entry: Entry) -> Entry:
        """Give an image its own name back, or each would seem to be another patient's."""
        stem = UPLOAD_CODE.sub("", entry.stem) if self._are_uploads else entry.stem
        stem = ROBOFLOW_CODE.sub("", stem) or entry.stem
        name = entry.name.with_name(entry.name.name.replace(entry.stem, stem, 1))
        return replace(entry, name=name, stem=stem)


def _as_path(name: str) -> PurePosixPath:
    return PurePosixPath(name.strip().replace("\\", "/"))


def _stem(path: PurePosixPath) -> str:
    return path.stem if path.suffix.lower() in (*SUFFIXES, ".txt", ".xml") else path.name


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
