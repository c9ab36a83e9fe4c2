"""Decode, crop and resize once, into memory-mapped files that every later run shares."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from thoraxnet import __version__
from thoraxnet.data.atomic import build_once
from thoraxnet.data.cohort import Row
from thoraxnet.data.errors import InputError, Problem
from thoraxnet.data.files import stamp
from thoraxnet.data.fingerprints import FINGERPRINT, fingerprint
from thoraxnet.data.frames import Frames
from thoraxnet.data.geometry import Geometry, apply_geometry
from thoraxnet.data.masks import read_mask
from thoraxnet.data.parallel import in_parallel
from thoraxnet.data.pictures import read_frames

CACHE_VERSION = 1
"""Raise this with any change to what the readers, the geometry or a fingerprint give."""


@dataclass(frozen=True)
class Recipe:
    """Everything but the files that decides what the cache holds."""

    geometry: Geometry
    frames_per_clip: int
    masks: bool
    channels: int = 3


class UnreadableRows(Exception):
    def __init__(self, problems: list[Problem]) -> None:
        self.problems = problems


def cached_frames(rows: Sequence[Row], recipe: Recipe, root: Path) -> Frames:
    """The rows' frames, from the cache. Raises `UnreadableRows` if any file is at fault."""
    rows = sorted(rows, key=lambda row: (str(row.image), str(row.mask)))
    key = hashlib.sha256(repr((__version__, CACHE_VERSION, FINGERPRINT, recipe)).encode())
    for row in rows:
        key.update(repr((stamp(row.image), stamp(_mask_of(row, recipe)))).encode())
    folder = build_once(root / "frames" / key.hexdigest()[:32], partial(_fill, rows, recipe))
    frame_rows = [rows[index] for index in np.load(folder / "rows.npy")]
    prints = np.load(folder / "prints.npy")
    shape = (recipe.geometry.image_size, recipe.channels, recipe.masks)
    return Frames(folder / "pixels.bin", *shape, frame_rows, prints["digest"], frame_rows, prints)


def _mask_of(row: Row, recipe: Recipe) -> Path | None:
    return row.mask if recipe.masks or recipe.geometry.roi else None


def _fill(rows: Sequence[Row], recipe: Recipe, folder: Path) -> None:
    frame_rows, prints, problems = [], [], []
    with (folder / "pixels.bin").open("wb") as file:
        file.write(bytes(recipe.geometry.image_size**2 * (recipe.channels + recipe.masks)))
        for index, frames in enumerate(in_parallel(partial(_prepare, recipe), rows, "Caching")):
            if isinstance(frames, Problem):
                problems.append(frames)
                continue
            for square, frame_print in frames:
                file.write(square.tobytes())
                frame_rows.append(index)
                prints.append(frame_print)
    if problems:
        raise UnreadableRows(problems)
    np.save(folder / "rows.npy", np.array(frame_rows, np.int64))
    np.save(folder / "prints.npy", np.array(prints, FINGERPRINT))


def _prepare(recipe: Recipe, row: Row) -> list[tuple[np.ndarray, np.ndarray]] | Problem:
    prepared = []
    mask_path = _mask_of(row, recipe)
    try:
        for frame in read_frames(row.image, recipe.frames_per_clip):
            mask = read_mask(mask_path, frame.shape) if mask_path else None
            square, mask = apply_geometry(frame, mask, recipe.geometry, recipe.channels)
            if recipe.masks:
                square = np.dstack(
                    [square, np.zeros_like(square[..., 0]) if mask is None else mask]
                )
            prepared.append((square, fingerprint(frame)))
    except InputError as error:
        return Problem(row.number, str(error))
    return prepared
