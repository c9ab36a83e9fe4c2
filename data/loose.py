"""One image, or a folder of them, as a cohort to predict on. Each file is its own patient."""

from collections import defaultdict
from pathlib import Path

from thoraxnet.data.cohort import MODE_SPELLINGS, Cohort, mode_name
from thoraxnet.data.cohort_table import cohort_of
from thoraxnet.data.errors import InputError, listing, require, stop_on
from thoraxnet.data.files import files_under, is_dicom, is_volume, volume_suffix
from thoraxnet.data.folder import DOUBTFUL, IMAGE_FOLDERS, MASK_ENDING, MASK_FOLDERS, MODE_WORD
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
        name, key = image.relative_to(root).as_posix(), _key(image, root)
        named = [part for part in Path(name).parts if part.lower() in MODE_SPELLINGS]
        words = [*MODE_WORD.findall(image.name), *named] if image != root else []
        case = MODE_WORD.sub("", key).replace("//", "/").strip("-_. /") if words else name
        case = case if case.strip(".") else root.resolve().name
        if len(own := masks.get(key, [])) > 1:
            raise InputError(f"{image} has several masks: {listing([*map(str, own)])}; keep one")
        mask = layout.mask or (own[0].absolute() if own else "")
        rows[number] = {"patient": case, "case": case, "image": str(image.absolute())}
        rows[number] |= {"mask": str(mask), "mode": mode_name(words[0]) if words else layout.mode}
    if len(unnamed := [row["case"] for row in rows.values() if not row["mode"]]) % len(rows):
        raise InputError(
            f"some names in {path} tell their mode, and {listing(unnamed)} do not; rename them, or "
            "give theirs as --data.modes"
        )
    cohort, problems = cohort_of(path, Table([*rows[1]], rows, {}))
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
    marked = {file for file in files if _looks_like_a_mask(file, folder)}
    keys, masks = {_key(file, folder) for file in files if file not in marked}, defaultdict(list)
    images: dict[Path, None] = {}
    for file in files:
        key = _key(file, folder)
        bare = MASK_ENDING.sub("", key)
        if bare != key and bare in keys:
            masks[bare].append(file)
        elif file not in marked:
            images[file.parent if not volume_suffix(file) and is_volume(file) else file] = None
        elif key in keys:
            masks[key].append(file)
        elif file.suffix.lower() != ".json":
            raise InputError(f"by its name {file} is a mask, but no image goes with it; rename it")
    return [*images], masks


def _looks_like_a_mask(file: Path, root: Path) -> bool:
    ending = MASK_ENDING.search(_stem(file))
    folders = {part.lower() for part in file.relative_to(root).parts[:-1]}
    named = ending is not None and ending[1].lower() not in DOUBTFUL
    return named or bool(folders & MASK_FOLDERS) or file.suffix.lower() == ".json"
