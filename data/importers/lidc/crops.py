"""One series' nodules, each written as a crop in Hounsfield units with its mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.cohort.cases import SERIES
from thoraxnet.data.cohort.ratings import majority_malignant, median_malignant
from thoraxnet.data.errors import InputError
from thoraxnet.data.importers.lidc.annotations import RATINGS, Mark
from thoraxnet.data.importers.lidc.nodules import cluster, consensus, points_of
from thoraxnet.data.storage.outputs import write_beside
from thoraxnet.data.volumes.series import UNEVEN, in_order, read_series
from thoraxnet.data.volumes.slices import Slice
from thoraxnet.data.volumes.volume import region, with_geometry, write_volume

Cells = dict[str, str]


@dataclass(frozen=True)
class Rules:
    least_readers: int = 3
    drop_rating_3: bool = False
    margin: float = 32.0
    """In millimetres, on each side of the mask."""


def write_nodules(
    slices: Sequence[Slice], marks: Sequence[Mark], rules: Rules, out: Path
) -> tuple[list[Cells], list[Cells]]:
    """Write a series' nodules, and return the cohort's rows and what was skipped."""
    ordered, _ = in_order(slices)
    ordered.sort(key=lambda piece: piece.position[2])
    heights, first = np.array([piece.position[2] for piece in ordered]), ordered[0]
    patient = "".join(c if c.isalnum() else "-" for c in first.patient)
    if not patient:
        raise InputError("its slices name no patient")
    of_series = {
        SERIES: first.series,
        "slice_thickness": f"{first.thickness:g}" if first.thickness else "",
        "kernel": first.kernel,
        "manufacturer": first.manufacturer,
    }
    rule = median_malignant if rules.drop_rating_3 else majority_malignant
    rows, skipped = [], []
    for number, group in enumerate(cluster(marks, heights, first.thickness), start=1):
        case = f"{patient}_{''.join(filter(str.isdigit, first.series))[-6:]}_{number}"
        ratings = {name: [mark.ratings[name] for mark in group] for name in RATINGS}
        label = rule(ratings["malignancy"])
        try:
            if len(group) < rules.least_readers:
                raise InputError(f"fewer than {rules.least_readers} readers outlined it")
            if label is None:
                raise InputError("its median malignancy is 3")
            image, mask = _crop(ordered, heights, group, rules.margin)
        except InputError as error:
            skipped.append({"what": f"nodule {case}", "reason": str(error)})
            continue
        files = {}
        for column, volume in (("image", image), ("mask", mask)):
            path = write_beside(out / f"{column}s/{case}.nii.gz", partial(write_volume, volume))
            files[column] = path.relative_to(out).as_posix()
        rows.append(
            {"patient": patient, "case": case, **files, "label": ("benign", "malignant")[label]}
            | {"readers": str(len(group))}
            | {name: "|".join(map(str, values)) for name, values in ratings.items()}
            | of_series
        )
    return rows, skipped


def _crop(
    slices: list[Slice], heights: np.ndarray, group: list[Mark], margin: float
) -> tuple[sitk.Image, sitk.Image]:
    step = float(np.median(np.diff(heights))) if len(heights) > 1 else slices[0].thickness or 1.0
    if any(np.abs(heights - c.z).min() > step * 0.6 for mark in group for c in mark.contours):
        raise InputError("some of its slices are not in the download")
    points = np.concatenate([points_of(mark, heights)[:, 1:] for mark in group])
    if (points < 0).any() or (points >= slices[0].shape).any():
        raise InputError("its outline lies outside the slices")
    outline = consensus(group, heights)
    if not outline.inside.size:
        raise InputError("its readers agree on no voxel")

    reach = np.ceil(margin / np.array([*slices[0].spacing, step])).astype(int)
    start = np.maximum(outline.start - reach, 0)
    stop = np.minimum(outline.stop + reach, (*slices[0].shape[::-1], len(slices)))
    # Some series change their step or lack a slice. The margin ends there.
    gaps = np.diff(heights[outline.start[2] : outline.stop[2]])
    usual = gaps.mean() if len(gaps) else step
    for gap in np.flatnonzero(np.abs(np.diff(heights) - usual) > UNEVEN * usual / 2):
        start[2] = max(start[2], gap + 1) if gap < outline.start[2] else start[2]
        stop[2] = min(stop[2], gap + 1) if gap + 1 >= outline.stop[2] else stop[2]
    slab, inside = read_series(slices[start[2] : stop[2]]), outline.within(start, stop)
    image = region(slab, np.append(start[:2], 0), np.append(stop[:2], slab.GetDepth()))
    upward = slices[0].normal[2] > 0
    return image, with_geometry(inside[:: 1 if upward else -1].astype(np.uint8), image)
