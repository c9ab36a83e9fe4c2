"""Refuse a position that cannot be its row's lesion: away from its mask, or outside the body."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np
import SimpleITK as sitk

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.errors import InputError
from thoraxnet.data.volumes.volume import to_voxels

if TYPE_CHECKING:
    from thoraxnet.data.masks.volume_masks import Outline

NEAR = 5
"""In millimetres: how far a position may lie from its mask's box, or from any tissue."""
TISSUE, OPEN_AIR = -500, -930
"""In Hounsfield units: tissue lies above the first, and the median of air below the second."""
STRAY_SHARE = 0.1
"""Up to this share of a scan's positions may lie in the air, as a detector's candidates do."""
SYSTEM = "x, y and z are world millimetres, as ITK and DICOM give them (LPS)"


def require_inside_mask(
    image: sitk.Image, world: tuple[float, ...] | None, outline: Outline | None
) -> None:
    """Refuse a row whose position and mask name different places."""
    if world is None or outline is None or not outline.inside.size:
        return

    def distance(point: np.ndarray) -> float:
        return distance_to_box(image, to_voxels(image, point), outline)

    if (away := distance(np.array(world))) > NEAR:
        advice = "Correct it, or leave it empty"
        if distance(np.multiply(world, (-1, -1, 1))) <= NEAR:
            advice = "It would fit with x and y negated"
        raise InputError(
            f"the position {world} lies {away:.0f} mm from its mask; {SYSTEM}. {advice}"
        )


def distance_to_box(image: sitk.Image, index: np.ndarray, outline: Outline) -> float:
    """Measure the millimetres from a continuous index to a mask's box."""
    beyond = np.maximum(outline.start - 0.5 - index, index - (outline.stop - 0.5)).clip(0)
    return float(np.linalg.norm(beyond * image.GetSpacing()))


def misplaced_in_air(image: sitk.Image, rows: Sequence[Row]) -> dict[int, str]:
    """Find the rows of an upright scan that lie outside the body, and give a message by number.

    A few among many are a detector's false candidates, and are scored like the others.
    """
    worlds = {}
    for row in rows:
        try:
            if (world := row.position()) is not None:
                worlds[row.number] = world
        except InputError:
            continue  # whoever locates the row reports it
    problems = positions_in_air(image, [*worlds.values()])
    return {number: problems[place] for place, number in enumerate(worlds) if place in problems}


def positions_in_air(image: sitk.Image, worlds: Sequence[tuple[float, ...]]) -> dict[int, str]:
    """Give a message for each position outside the body, by its place, unless they are few."""
    if not worlds:
        return {}
    voxels, spacing = sitk.GetArrayViewFromImage(image), np.array(image.GetSpacing())
    indices = to_voxels(image, np.array(worlds)).round()
    indices = indices.clip(0, np.subtract(image.GetSize(), 1)).astype(int)[:, ::-1]
    reach = np.ceil(NEAR / spacing[::-1]).astype(int)
    found = {
        place: f"the position {worlds[place]} lies in the air outside the body; {SYSTEM}"
        for place, index in enumerate(indices)
        if _in_open_air(voxels, index, reach)
    }
    return found if len(found) > STRAY_SHARE * len(worlds) else {}


def _in_open_air(voxels: np.ndarray, index: np.ndarray, reach: np.ndarray) -> bool:
    """Tell whether only air is near a voxel, and the body does not enclose it like a bulla."""
    if voxels[tuple(index)] > TISSUE:
        return False
    near = voxels[tuple(map(slice, (index - reach).clip(0), index + reach + 1))]
    if near.max() > TISSUE or np.median(near) > OPEN_AIR:
        return False
    z, y, x = index
    air = np.pad(voxels[z] <= TISSUE, 1, constant_values=True).astype(np.uint8)
    regions = cv2.connectedComponents(air, connectivity=4)[1]
    return bool(regions[y + 1, x + 1] == regions[0, 0])
