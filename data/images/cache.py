"""Decode, crop and resize once, into memory-mapped files that every later run shares."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np

from thoraxnet import __version__
from thoraxnet.data.cohort.cases import POSITION, SEGMENT, SERIES, Row, by_image
from thoraxnet.data.errors import Problem
from thoraxnet.data.images.boxes import BOX
from thoraxnet.data.images.cropping import Recipe, crop_file
from thoraxnet.data.images.fingerprints import FINGERPRINT
from thoraxnet.data.images.frames import Frames
from thoraxnet.data.images.texture import TEXTURE
from thoraxnet.data.masks.shape import SHAPE
from thoraxnet.data.parallel import over_files
from thoraxnet.data.storage.atomic import build_once
from thoraxnet.data.storage.files import needs_itk, stamp

CACHE_VERSION = 9
"""Raise this with any change to what the readers, the geometry or a fingerprint give."""

FRAME = np.dtype(
    [
        ("row", np.int64),
        ("digest", "S32"),
        ("padded", np.float32),
        ("number", np.int32),
        ("source_size", np.int32, 2),
        ("texture", np.float32, len(TEXTURE)),
        ("shape", np.float32, len(SHAPE)),
        ("rectangle", np.bool_),
        ("undivided", np.bool_),
    ]
)
FIELDS = FRAME.names or ()
"""Those of a `FrameRecord`, in their stored order."""
PRINT = np.dtype([("row", np.int64), ("print", FINGERPRINT)])
PLACE_COLUMNS = (*POSITION, SEGMENT, SERIES, *BOX)
PARTS = ("pixels.bin", "frames.bin", "prints.bin")
JOURNAL = "journal.bin"
"""After each file, the lengths of the parts. A build that was stopped goes on from the last."""


class UnreadableRows(Exception):
    def __init__(self, problems: list[Problem]) -> None:
        self.problems = problems


def cached_frames(rows: Sequence[Row], recipe: Recipe, root: Path) -> Frames:
    """Give the rows' frames from the cache. Raises `UnreadableRows` if any file is at fault."""
    key = hashlib.sha256(repr((__version__, CACHE_VERSION, FINGERPRINT, recipe)).encode())
    files = sorted(by_image(rows), key=lambda file_rows: str(file_rows[0].image))
    for file_rows in files:
        file_rows.sort(key=_place)
        masks = [stamp(row.mask) for row in file_rows if row.mask and recipe.reads_masks()]
        # A scan has a fingerprint for each patient, so it matters which rows share one.
        firsts: dict[str, int] = {}
        patients = [firsts.setdefault(row.patient, len(firsts)) for row in file_rows]
        key.update(
            repr((stamp(file_rows[0].image), masks, [*map(_place, file_rows)], patients)).encode()
        )
    folder = root / "frames" / key.hexdigest()[:32]
    build_once(folder, partial(_fill, files, recipe), resumes=True)

    rows = [row for file_rows in files for row in file_rows]
    frames, prints = np.fromfile(folder / PARTS[1], FRAME), np.fromfile(folder / PARTS[2], PRINT)
    return Frames(
        stored=folder / PARTS[0],
        size=recipe.geometry.image_size,
        channels=recipe.channels,
        masks=recipe.masks,
        rows=[rows[place] for place in frames["row"].tolist()],
        digests=frames["digest"],
        print_rows=[rows[place] for place in prints["row"].tolist()],
        prints=prints["print"],
        padded=frames["padded"],
        numbers=frames["number"],
        source_sizes=frames["source_size"],
        textures=frames["texture"],
        shapes=frames["shape"],
        rectangles=frames["rectangle"],
        undivided=frames["undivided"],
        recipe=recipe,
    )


def _place(row: Row) -> str:
    """Say where in its file a row's lesion is, as text that sorts."""
    cells = (row.cells.get(name, "") for name in PLACE_COLUMNS)
    return " ".join([str(row.mask or ""), *cells, str(row.pane or "")])


def _fill(files: list[list[Row]], recipe: Recipe, folder: Path) -> None:
    problems: list[Problem] = []
    with ExitStack() as stack:
        *parts, journal = (stack.enter_context((folder / n).open("ab")) for n in (*PARTS, JOURNAL))
        lengths = np.fromfile(folder / JOURNAL, np.int64)
        done = len(lengths) // len(PARTS)
        blank = recipe.geometry.image_size**2 * (recipe.channels + recipe.masks)
        kept = lengths[: done * len(PARTS)][-len(PARTS) :].tolist() or [blank, 0, 0]
        for file, length in zip((*parts, journal), (*kept, done * len(PARTS) * 8), strict=True):
            file.truncate(length)
            file.seek(0, os.SEEK_END)

        first = sum(map(len, files[:done]))
        mapped = over_files(
            recipe.ct or any(needs_itk(r.mask) for file_rows in files for r in file_rows if r.mask)
        )
        results = mapped(partial(crop_file, recipe), files[done:], "Caching")
        for file_rows, cropped in zip(files[done:], results, strict=True):
            problems += cropped.problems
            if problems:
                continue
            frames = np.array([*map(attrgetter(*FIELDS), cropped.records)], FRAME)
            frames["row"] += first
            prints = np.array([(first + row, found) for row, found in cropped.prints], PRINT)
            for file, array in zip(parts, (np.stack(cropped.squares), frames, prints), strict=True):
                file.write(array.tobytes())
                file.flush()
            journal.write(np.array([file.tell() for file in parts], np.int64).tobytes())
            journal.flush()
            first += len(file_rows)
    if problems:
        raise UnreadableRows(problems)
