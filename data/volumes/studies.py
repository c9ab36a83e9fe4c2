"""List the scans among DICOM files, and choose the one that a row means."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from thoraxnet.data.cohort.cases import SERIES
from thoraxnet.data.errors import MAX_LISTED, InputError, counted, listing
from thoraxnet.data.storage.files import files_under, reading
from thoraxnet.data.volumes.acquisitions import split_acquisitions
from thoraxnet.data.volumes.series import even_part, heights_of, is_even
from thoraxnet.data.volumes.slices import Slice, read_slices

if TYPE_CHECKING:
    from thoraxnet.data.volumes.lesions import Lesion

AXIAL = 0.71
"""The least cosine between an axial slice's normal and the patient's long axis."""


@dataclass(frozen=True, eq=False)
class Series:
    """The slices of one volume, in order."""

    name: str
    """What a cohort's `series_uid` calls it: its SeriesInstanceUID, followed by `#1`, `#2` and so
    on if that series holds several volumes."""
    slices: list[Slice]

    @property
    def patient(self) -> str:
        return self.slices[0].patient

    @property
    def files(self) -> list[Path]:
        return sorted({piece.path for piece in self.slices})

    @property
    def is_axial_ct(self) -> bool:
        first = self.slices[0]
        return first.modality == "CT" and not first.localizer and abs(first.normal[2]) > AXIAL

    @cached_property
    def heights(self) -> np.ndarray:
        return heights_of(self.slices)

    @cached_property
    def is_even(self) -> bool:
        return is_even(self.heights)

    def affine_near(self, world: np.ndarray) -> np.ndarray:
        """Give the 3×4 matrix of the grid that starts at the slice nearest to a point."""
        first, gaps = self.slices[0], np.diff(self.heights)
        nearest = int(np.abs(self.heights - world @ first.normal).argmin())
        step = gaps[min(nearest, len(gaps) - 1)] if len(gaps) else first.thickness or 1
        axes = np.column_stack([first.axes[:3], first.axes[3:], first.normal])
        return np.column_stack([axes * (*first.spacing, step), self.slices[nearest].position])

    def holds(self, world: np.ndarray) -> bool:
        """Tell whether a point lies in the volume, to within a voxel."""
        affine = self.affine_near(world)
        x, y, z = np.linalg.solve(affine[:, :3], world - affine[:, 3])
        rows, columns = self.slices[0].shape
        return bool(-1 <= x <= columns and -1 <= y <= rows and abs(z) <= 1)

    def describe(self) -> str:
        first = self.slices[0]
        facts = [first.modality, first.description, counted(len(self.slices), "slice")]
        if first.thickness:
            facts.append(f"{first.thickness:g} mm thick")
        return f"{self.name} ({', '.join(filter(None, facts))})"


@dataclass(frozen=True)
class Part:
    """The slices of a series that make one evenly spaced volume."""

    series: Series
    start: int
    stop: int


Clue = Callable[[Series], bool]
"""Whether a series fits something that is known of the row."""


def list_series(files: Iterable[Path]) -> list[Series]:
    """List the volumes among some files. Those that hold no DICOM slice are passed over."""
    by_uid = defaultdict(list)
    for file in files:
        with reading(file, "file"):
            for piece in read_slices(file):
                by_uid[piece.series, piece.patient].append(piece)
    found = []
    for (uid, _), slices in sorted(by_uid.items()):
        volumes = split_acquisitions(slices)
        for number, volume in enumerate(volumes, start=1):
            found.append(Series(f"{uid}#{number}" if len(volumes) > 1 else uid, volume))
    return found


def series_at(path: Path) -> list[Series]:
    """List the volumes in a folder and those below it, or in one file."""
    found = list_series(filter(Path.is_file, files_under(path)) if path.is_dir() else [path])
    if not found:
        raise InputError("it holds no DICOM slice with a position and a spacing")
    return found


def choose_part(found: Sequence[Series], lesion: Lesion, depth: float) -> Part:
    """Choose a row's series, and in it the even part from `depth` mm below its lesion to above."""
    series = found[0] if len(found) == 1 else _series_of(found, lesion)
    if series.is_even:
        return Part(series, 0, len(series.slices))
    heights = lesion.points @ series.slices[0].normal if len(lesion.points) else series.heights
    middle = (heights.min() + heights.max()) / 2
    low, high = min(heights.min(), middle - depth), max(heights.max(), middle + depth)
    part = Part(series, *even_part(series.slices, series.heights, low, high))
    if lesion.mask_affine is not None and not _is_drawn_on(series, lesion):
        raise InputError(
            f"its slices are missing or uneven, and mask {lesion.row.mask} does not lie on them. "
            "It may have been drawn as if they were even; give the volume that it was drawn on"
        )
    return part


def _is_drawn_on(series: Series, lesion: Lesion) -> bool:
    centre = lesion.centre
    return (
        centre is not None
        and series.holds(centre)
        and lesion.is_drawn_on(series.affine_near(centre))
    )


def _series_of(found: Sequence[Series], lesion: Lesion) -> Series:
    reference, centre = lesion.reference, lesion.centre
    by_mask: list[Clue] = [
        lambda series: series.slices[0].series in reference.series,
        lambda series: any(piece.instance in reference.instances for piece in series.slices),
        lambda series: _is_drawn_on(series, lesion),
    ]
    name = lesion.row.cells.get(SERIES, "")
    return choose_series(
        found, name, by_mask, lambda series: centre is None or series.holds(centre)
    )


def choose_series(
    found: Sequence[Series], name: str = "", by_mask: Iterable[Clue] = (), holds: Clue | None = None
) -> Series:
    """Choose the series that is named, or the mask's, or the only axial CT that holds the lesion.

    A clue that no series fits is passed over. If several series remain, the message lists them.
    """
    if name:
        named = [series for series in found if name in (series.name, series.slices[0].series)]
        if not named:
            raise InputError(f"series_uid is {name!r}, but it holds only {_described(found)}")
        found = named
    clues: list[Clue] = [lambda series: not series.slices[0].localizer, *by_mask]
    found = _narrowed(found, clues)
    if len(patients := sorted({series.patient for series in found})) > 1:
        raise InputError(
            f"it holds scans of several patients ({listing(patients)}); give each a folder of its "
            "own, or name the series in the column `series_uid`"
        )
    clues = [lambda series: series.is_axial_ct, lambda series: len(series.slices) > 1]
    found = _narrowed(found, [*clues, holds] if holds else clues)
    if len(found) > 1:
        one_series = len({series.slices[0].series for series in found}) == 1
        raise InputError(
            f"it holds {len(found)} {'acquisitions in one' if one_series else 'DICOM'} series: "
            f"{_described(found)}. Name one in the column `series_uid`, or give it a folder of "
            "its own"
        )
    return found[0]


def _narrowed(found: Sequence[Series], clues: Iterable[Clue]) -> Sequence[Series]:
    for clue in clues:
        found = list(filter(clue, found)) or found
    return found


def _described(found: Sequence[Series]) -> str:
    shown = "; ".join(series.describe() for series in found[:MAX_LISTED])
    return f"{shown}; and {len(found) - MAX_LISTED} more" if len(found) > MAX_LISTED else shown
