"""One image, or a folder of them, as a cohort to predict on. Each file is its own patient."""

from collections import defaultdict
from pathlib import Path

from thoraxnet.data.cohort import MODE_SPELLINGS, Cohort, cohort_of, mode_name
from thoraxnet.data.errors import InputError, listing, require, stop_on
from thoraxnet.data.files import files_under, is_dicom, is_volume, volume_suffix
from thoraxnet.data.folder import IMAGE_FOLDERS, MASK_ENDING, MASK_FOLDERS, MODE_WORD
from thoraxnet.data.layout import Layout
from thoraxnet.data.pictures import SUFFIXES
from thoraxnet.data.table import Table


def is_loose(path: Path) -> bool:
    return path.is_dir() or (path.is_file() and _is_image(path))


def loose_cohort(path: Path, layout: Layout) -> Cohort:
    """Files whose names differ only in a mode's word are one case."""
    root = path if path.is_dir() else path.parent
    images, masks = _sorted(path) if path.is_dir() else ([path], {})
    if not images:
        raise InputError(f"{path} holds no image")
    require(not layout.mask or len(images) == 1, "data.mask", str(layout.mask), "for one image")
    rows = {}
    for number, image in enumerate(images, start=1):
        name = image.relative_to(root).as_posix() if image != root else root.resolve().name
        words = [
            *MODE_WORD.findall(image.name),
            *(p for p in Path(name).parts if p.lower() in MODE_SPELLINGS),
        ]
        case = (
            MODE_WORD.sub("", _key(image, root)).replace("//", "/").strip("-_. /")
            if words
            else name
        )
        own = masks.get(_key(image, root), [])
        if len(own) > 1:
            raise InputError(f"{image} has several masks: {listing([*map(str, own)])}; keep one")
        mask = layout.mask or (own[0].absolute() if own else "")
        rows[number] = {
            "patient": case or name,
            "case": case or name,
            "image": str(image.absolute()),
        }
        rows[number] |= {"mask": str(mask), "mode": mode_name(words[0]) if words else layout.mode}
    columns = [*rows[1]]
    cohort, problems = cohort_of(path, Table(columns, rows, {}))
    stop_on(problems, path)
    return cohort


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or bool(volume_suffix(path)) or is_dicom(path)


def _stem(path: Path) -> str:
    return path.name[: -len(volume_suffix(path))] if volume_suffix(path) else path.stem


def _key(path: Path, root: Path) -> str:
    """What an image and its mask have in common."""
    folders = path.relative_to(root).parts[:-1]
    named = [name for name in folders if name.lower() not in IMAGE_FOLDERS | MASK_FOLDERS]
    return "/".join([*named, _stem(path)])


def _sorted(folder: Path) -> tuple[list[Path], dict[str, list[Path]]]:
    """A folder of CT slices is one image."""
    files = [f for f in files_under(folder) if "__MACOSX" not in f.parts and f.name != "DICOMDIR"]
    files = [f for f in files if f.suffix.lower() == ".json" or _is_image(f)]
    keys, masks = {_key(file, folder) for file in files}, defaultdict(list)
    images: dict[Path, None] = {}
    for file in files:
        key = _key(file, folder)
        bare = MASK_ENDING.sub("", key)
        in_mask_folder = MASK_FOLDERS & {
            part.lower() for part in file.relative_to(folder).parts[:-1]
        }
        if in_mask_folder or file.suffix.lower() == ".json" or (bare != key and bare in keys):
            masks[bare if bare in keys else key].append(file)
        else:
            images[file.parent if not volume_suffix(file) and is_volume(file) else file] = None
    return [*images], masks
