"""One image, or a folder of them, as a cohort to predict on. Each file is its own patient."""

from pathlib import Path

from thoraxnet.data.cohort.cases import SERIES, Cohort
from thoraxnet.data.cohort.columns import Layout
from thoraxnet.data.cohort.reading import cohort_of
from thoraxnet.data.cohort.segment_cases import case_per_segment
from thoraxnet.data.errors import InputError, listing, require, stop_on
from thoraxnet.data.images.boxes import BOX
from thoraxnet.data.importers.folders.listing import Entry, entry_of, is_image_file
from thoraxnet.data.importers.folders.pairing import (
    MODE_WORD,
    lesions_of,
    mode_of,
    named_folders,
    pair_files,
)
from thoraxnet.data.tables.table import Table


def is_loose(path: Path) -> bool:
    """Tell whether a path is an image or a folder, and so no table."""
    return path.is_dir() or (path.is_file() and is_image_file(path))


def loose_cohort(path: Path, layout: Layout) -> Cohort:
    """Make a case of each image, or of each lesion where its mask marks several.

    Files whose names differ only in a mode's word are one case.
    """
    masks = _masks_in(path) if path.is_dir() else {entry_of(path): []}
    require(not layout.mask or len(masks) == 1, "data.mask", str(layout.mask), "for one image")
    require(not layout.box or len(masks) == 1, "data.box", ",".join(layout.box), "for one image")
    if layout.mask:
        masks = {image: [layout.mask] for image in masks}
    root_name = (path if path.is_dir() else path.parent).resolve().name
    names = {image: _case_name(image, root_name) for image in masks}
    unnamed = [names[image] for image in masks if not (mode_of(image) or layout.mode)]
    if 0 < len(unnamed) < len(masks):
        raise InputError(
            f"some file names in {path} include a mode, but there is none in {listing(unnamed)}. "
            "Add the mode to the name or give it as --data.modes, or name a mask IMAGE_mask"
        )
    rows, needs_series = [], any(image.series_cell for image in masks)
    for image, paths in masks.items():
        for lesion, files in lesions_of(image, paths).items():
            if len(files) > 1:
                several = listing([*map(str, files)])
                raise InputError(f"{image.path} has several masks: {several}; keep one")
            row = {
                "patient": names[image],
                "case": f"{names[image]} {lesion}".strip(),
                "image": str(image.path.absolute()),
                "mask": str(files[0].absolute()) if files else "",
                "mode": mode_of(image) or layout.mode,
                **dict(zip(BOX, layout.box, strict=False)),
            }
            rows.append(row | {SERIES: image.series_cell} if needs_series else row)
    cohort, problems = cohort_of(path, Table([*rows[0]], dict(enumerate(rows, start=1)), {}))
    stop_on(problems, path)
    return case_per_segment(cohort)


def _masks_in(folder: Path) -> dict[Entry, list[Path]]:
    paired = pair_files(folder)
    if paired.orphans:
        orphan = paired.orphans[0].path
        raise InputError(f"by its name {orphan} is a mask, but no image goes with it; rename it")
    if not paired.masks:
        raise InputError(f"{folder} holds no image")
    return paired.masks


def _case_name(image: Entry, root_name: str) -> str:
    name = image.name.as_posix()
    if mode_of(image):
        name = "/".join([*named_folders(image), image.stem])
        name = MODE_WORD.sub("", name).replace("//", "/").strip("-_. /")
    name = name if name.strip(".") else root_name
    return f"{name}/{image.series}" if image.shares_folder else name
