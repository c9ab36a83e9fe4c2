"""Sort a folder's files into images and masks, for `prepare folder` and for `predict`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from thoraxnet.data.cohort.cases import MODE_SPELLINGS, mode_name
from thoraxnet.data.importers.folders.listing import Entry, list_entries
from thoraxnet.data.masks.image_masks import mask_segments
from thoraxnet.data.masks.points import is_point_list

NNUNET_IMAGES = {"imagestr", "imagests"}
IMAGE_FOLDERS = {"image", "images", "img", "imgs", "dicom", "scans", "volumes", *NNUNET_IMAGES}
MASK_FOLDERS = {
    *("mask", "masks", "label", "labels", "labelstr", "labelsts", "gt", "ground_truth"),
    *("annotation", "annotations", "seg", "segmentation", "segmentations"),
}
MASK_ENDING = re.compile(
    r"(?:^|[-_. ])(?P<word>mask|seg|segmentation|gt|labels?|roi|tumou?r)(?P<number>[-_ ]?\d+)?$",
    re.IGNORECASE,
)
MASK_OPENING = re.compile(r"(mask|segmentation|seg|gt|label)(?![a-z])[-_. ]*", re.IGNORECASE)
IMAGE_WORD = re.compile(
    r"^(image|img|scan|volume|ct)(?![a-z])[-_. ]*|[-_. ](image|img|scan|volume|ct)$", re.IGNORECASE
)
MODE_WORD = re.compile(rf"(?<![a-z])({'|'.join(MODE_SPELLINGS)})(?![a-z])", re.IGNORECASE)
CHANNEL = re.compile(r"_000(\d)$")
"""How nnU-Net numbers the channels of an image."""

MOST_IN_A_CASE = 100
"""So many of a folder's images are enough to see whether it holds a single one."""

Key = tuple[str, ...]


@dataclass(frozen=True)
class Paired:
    masks: dict[Entry, list[Path]]
    """Each image, in order, with its masks and point lists."""
    orphans: list[Entry]
    """Masks that no image goes with."""
    others: list[Path]


def pair_files(root: Path, *, keep_damaged: bool = False) -> Paired:
    """Find the images under a folder, and give each its masks."""
    entries, others = list_entries(root, keep_damaged=keep_damaged)
    images, masks, doubtful = [], [], []
    for entry in entries:
        channel = CHANNEL.search(entry.stem) if _lies_in(entry, NNUNET_IMAGES) else None
        if _is_mask(entry):
            masks.append(entry)
        elif channel and channel[1] != "0":
            others.append(entry.path)
        elif channel:
            images.append(replace(entry, stem=entry.stem[: channel.start()]))
        elif MASK_ENDING.search(entry.stem) or MASK_OPENING.match(entry.stem):
            doubtful.append(entry)
        else:
            images.append(entry)
    # An image may be called p1_tumor too, so such a file is a mask only if it has an image.
    index = _Index(images)
    for entry in doubtful:
        (masks if index.by_name(entry) else images).append(entry)

    index, orphans = _Index(images), []
    paired: dict[Entry, list[Path]] = {image: [] for image in sorted(images, key=lambda e: e.name)}
    for mask in sorted(masks, key=lambda entry: entry.name):
        matches = index.by_series(mask) or index.by_name(mask) or index.by_folder(mask)
        if len(matches) > 1 and len({image.path for image in matches}) == 1:
            # The reader of a folder with several series takes the one that the mask lies on.
            for series in matches:
                if not paired.get(series):
                    paired.pop(series, None)
            matches = [replace(matches[0], series="", shares_folder=False)]
        for image in matches:
            paired.setdefault(image, []).append(mask.path)
        if not matches and mask.kind == "labelme":  # or any other JSON file
            others.append(mask.path)
        elif not matches:
            orphans.append(mask)
    return Paired(paired, orphans, sorted(others))


def lesions_of(image: Entry, masks: Sequence[Path]) -> dict[str, tuple[Path, ...]]:
    """Group an image's masks by lesion, under names that tell the lesions apart if need be.

    A scan has a lesion for each file. A 2D image's plain masks are the parts of one. Point lists
    count only where there is no mask.
    """
    masks = [mask for mask in masks if not is_point_list(mask)] or masks
    if len(masks) <= 1:
        return {"": tuple(masks)}
    if image.kind == "2d" and all(len(mask_segments(mask)) <= 1 for mask in masks):
        return {"": tuple(masks)}
    names = [mask.name.partition(".")[0] for mask in masks]
    if len(set(names)) < len(names):
        names = [f"mask {number}" for number in range(1, len(masks) + 1)]
    return {name: (mask,) for name, mask in zip(names, masks, strict=True)}


def named_folders(entry: Entry) -> list[str]:
    """List the folders of a file's path, without those that only say "images" or "masks"."""
    return [name for name in entry.folders if name.lower() not in IMAGE_FOLDERS | MASK_FOLDERS]


def mode_of(entry: Entry) -> str:
    """Read a file's mode from its folders, or else from its name."""
    words = [name for name in entry.folders if name.lower() in MODE_SPELLINGS][::-1]
    words += MODE_WORD.findall(entry.stem)
    return mode_name(words[0]) if words else ""


def _lies_in(entry: Entry, folders: set[str]) -> bool:
    return any(name.lower() in folders for name in entry.folders)


def _is_mask(entry: Entry) -> bool:
    """Tell whether a file can be nothing but a mask or a point list."""
    if entry.kind not in ("2d", "3d"):
        return True
    if entry.series:
        return False
    if _lies_in(entry, MASK_FOLDERS):
        return True
    if ending := MASK_ENDING.search(entry.stem):
        word = ending["word"].lower()
        is_class = word.startswith("label") and ending["number"]  # as in p1_label0
        if word not in ("roi", "tumor", "tumour") and not is_class:
            return True
    opening = MASK_OPENING.match(entry.stem)
    return opening is not None and opening[1].lower() in ("mask", "segmentation")


def _image_stems(mask: Entry) -> list[str]:
    """List what a mask's image may be called, the likeliest first."""
    stems = [mask.stem] if _lies_in(mask, MASK_FOLDERS) or mask.kind not in ("2d", "3d") else []
    if opening := MASK_OPENING.match(mask.stem):
        stems.append(mask.stem[opening.end() :])
    stem = mask.stem
    while ending := MASK_ENDING.search(stem):  # 3D Slicer writes Segmentation.seg.nrrd
        stems.append(stem := stem[: ending.start()])
    return stems


def _key(folders: Iterable[str], stem: str = "") -> Key:
    return tuple(filter(None, (*map(str.lower, folders), stem.lower())))


class _Index:
    """A folder's images, under each name by which a mask may point at them."""

    def __init__(self, images: Sequence[Entry]) -> None:
        self.named: dict[Key, list[Entry]] = defaultdict(list)
        self.loosely_named: dict[Key, list[Entry]] = defaultdict(list)
        self.without_a_folder: dict[Key, list[Entry]] = defaultdict(list)
        self.below: dict[Key, list[Entry]] = defaultdict(list)
        self.in_series: dict[str, list[Entry]] = defaultdict(list)
        for image in images:
            folders = named_folders(image)
            self.named[_key(folders, image.stem)].append(image)
            self.loosely_named[_key(folders, IMAGE_WORD.sub("", image.stem))].append(image)
            for depth in range(len(folders)):
                fewer = folders[:depth] + folders[depth + 1 :]
                self.without_a_folder[_key(fewer, image.stem)].append(image)
            for depth in range(len(folders) + 1):
                self.below[_key(folders[:depth])].append(image)
            if image.series:
                self.in_series[image.series.partition("#")[0]].append(image)

    def by_series(self, mask: Entry) -> list[Entry]:
        """Find the series that a DICOM SEG or RTSTRUCT was drawn on, the nearest if several."""
        if mask.kind != "dicom mask":
            return []
        from thoraxnet.data.masks.dicom_masks import read_dicom_mask, referenced

        dataset = read_dicom_mask(mask.path)
        uids = sorted(referenced(dataset)[0]) if dataset else []
        found = [image for uid in uids for image in self.in_series.get(uid, [])]
        for depth in range(len(mask.folders), -1, -1):
            if near := [image for image in found if image.folders[:depth] == mask.folders[:depth]]:
                return _if_one(near)
        return []

    def by_name(self, mask: Entry) -> list[Entry]:
        """Find the images that have the mask's name, less its word for a mask."""
        keys = [_key(named_folders(mask), stem) for stem in _image_stems(mask)]
        for key in keys:
            if found := _fitting(mask, self.named.get(key, [])):
                return found
        # p1_image goes with p1_mask, and a tree of masks may lack the class folders.
        indexes = [self.loosely_named]
        if _lies_in(mask, MASK_FOLDERS):
            indexes.append(self.without_a_folder)
        candidates = (index.get(key, []) for index in indexes for key in keys)
        return next(filter(None, (_if_one(_fitting(mask, found)) for found in candidates)), [])

    def by_folder(self, mask: Entry) -> list[Entry]:
        """Find the only image in a mask's folder, unless their names speak against it."""
        folder = _key(named_folders(mask))
        found = _if_one(_fitting(mask, self.below.get(folder, [])[:MOST_IN_A_CASE]))
        if not found or mask.kind == "labelme":
            return []
        mask_is_unnamed = any(_key([], stem) in ((), folder[-1:]) for stem in _image_stems(mask))
        scan_is_unnamed = found[0].kind == "3d" and not IMAGE_WORD.sub("", found[0].stem)
        has_any_name = mask.kind in ("points", "dicom mask")
        return found if mask_is_unnamed or scan_is_unnamed or has_any_name else []


def _fitting(mask: Entry, images: Sequence[Entry]) -> list[Entry]:
    """Keep the images that this kind of file can outline. A scan's JSON file is its sidecar."""
    kinds = {"labelme": ("2d",), "points": ("3d",), "dicom mask": ("3d",)}
    return [image for image in images if image.kind in kinds.get(mask.kind, ("2d", "3d"))]


def _if_one(images: list[Entry]) -> list[Entry]:
    """Return these images if they are one file, or the series of one folder."""
    return images if all(image.path == images[0].path for image in images) else []
