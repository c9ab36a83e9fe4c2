"""What is inside a mask, judged from its stored values. One rule serves images and volumes.

A mask is one of four kinds: two values, several labels, a soft mask that is cut at half, or a
lesion's own pixels on a blank ground. Anything else is a scan, and is refused.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.levels import (
    SMALL_LABELS,
    is_soft,
    label_levels,
    repeats,
    soft_labels,
    soft_top,
)
from thoraxnet.data.masks.segments import Segment, choose

WHITES = (1, 255, 65535)
NARROWEST = 16
"""In pixels. A narrower mask may be cropped so closely that its lesion fills the border."""
LARGEST_CUT_OUT = 0.25
"""The share of a mask that a lesion's own pixels may fill. More than that is a scan."""

Slices = tuple[slice, ...]


@dataclass(frozen=True)
class LabelMap:
    """A mask's segments, in a box that holds them all."""

    segments: list[Segment]
    labels: np.ndarray
    """In the box: booleans for one segment, and for several, each pixel's segment value."""
    box: Slices

    def inside(self, segment: str = "") -> np.ndarray:
        """Give the box's pixels that belong to what a `mask_segment` cell picks."""
        chosen = choose(self.segments, segment)
        if self.labels.dtype == bool:
            return self.labels
        return np.isin(self.labels, [int(one.value) for one in chosen])


def label_map(
    values: np.ndarray, *, lossy: bool = False, image: np.ndarray | None = None
) -> LabelMap:
    """Find the segments in an array of (y, x) or (z, y, x), with one value a pixel.

    `lossy` says that it was stored as JPEG. `image` is its scan, which it must not repeat.
    """
    box = filled_box(values)
    part = values[box]
    if not part.size:
        return LabelMap([], np.zeros(part.shape, bool), box)
    top, filled = part.max(), part != 0
    is_plain = top > 0 and np.count_nonzero(part == top) == np.count_nonzero(filled)
    if is_plain and (filled.all() or not _surrounds(values, top, top)):
        return LabelMap([Segment(float(top))], filled, box)
    if np.isnan(top):
        return label_map(_without_nan(values), image=image)
    if values.dtype == bool:
        return _one_segment(~values, 0)
    return _from_levels(values, lossy, image)


def filled_box(values: np.ndarray) -> Slices:
    """Find the smallest box that holds every value but 0."""
    box = []
    for axis in range(values.ndim):
        others = tuple(other for other in range(values.ndim) if other != axis)
        filled = values.any(axis=others).nonzero()[0]
        box.append(slice(int(filled[0]), int(filled[-1]) + 1) if len(filled) else slice(0, 0))
        values = values[(slice(None),) * axis + (box[-1],)]
    return tuple(box)


def _without_nan(values: np.ndarray) -> np.ndarray:
    """Turn NaN into an outside: 0, or less than air if the rest are Hounsfield units."""
    missing = np.isnan(values)
    in_hounsfield = len(np.unique(values[values < -1])) > 1
    return np.where(missing, min(-1024, np.nanmin(values)) if in_hounsfield else 0, values)


def _from_levels(values: np.ndarray, lossy: bool, image: np.ndarray | None) -> LabelMap:
    """Read a mask that is not just 0 and one value above it."""
    low, high = float(values.min()), float(values.max())
    if low == high:
        return label_map(np.zeros(values.shape, bool))
    if np.count_nonzero(values == low) + np.count_nonzero(values == high) == values.size:
        return _from_two_values(values, low, high)

    if values.dtype.kind == "f" and high > 1.5 and np.abs(values - np.rint(values)).max() < 0.02:
        values, low, high = np.rint(values), round(low), round(high)  # NIfTI's scaling blurs labels
    outside = _outside(values, low, high)
    if image is not None and repeats(values, image):
        raise _not_a_mask(low, high)
    on_white = outside > (low + high) / 2 and outside > 0
    if on_white:
        contrast = np.maximum(np.float32(outside) - values, 0)
    else:
        contrast = values if outside == 0 else values.astype(np.float32) - np.float32(outside)
    box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in filled_box(contrast))
    part, contrast = values[box], contrast[box]

    if (levels := label_levels(part, outside, contrast, lossy=lossy)) is not None:
        if len(levels) == 1:
            return _one_segment(values == levels[0], levels[0])
        return LabelMap([Segment(level) for level in levels], part, box)
    top = soft_top(contrast, outside)
    if is_soft(contrast, top, outside):
        labels, levels = soft_labels(contrast, top)
        if len(levels) > 1:
            stored = [round(outside - level if on_white else outside + level) for level in levels]
            labels = np.array([round(outside), *stored])[labels]
            return LabelMap([Segment(level) for level in sorted(stored)], labels, box)
        value = 0 if on_white else round(top + outside)
        return LabelMap([Segment(value)] if labels.any() else [], labels > 0, box)
    if np.count_nonzero(values != outside) > LARGEST_CUT_OUT * values.size:
        raise _not_a_mask(low, high)
    return _one_segment(values != outside, 1)


def _from_two_values(values: np.ndarray, low: float, high: float) -> LabelMap:
    """Take the lower of two values for the outside, unless the higher lies all around it."""
    if 1 <= low < high <= SMALL_LABELS:  # two labels that leave nothing outside
        return LabelMap([Segment(low), Segment(high)], values, filled_box(values))
    if high == 0:
        inverted = np.mean(_border(values) == 0) >= 0.5
    else:
        inverted = low >= 0 and _surrounds(values, high, high)
    return _one_segment(values == low, low) if inverted else _one_segment(values == high, high)


def _outside(values: np.ndarray, low: float, high: float) -> float:
    """Find the value of the ground: white, 0, or whatever fills the border."""
    border = _border(values)
    usual = float(np.quantile(border, 0.5, method="lower"))
    is_white = low >= 0 and any(0.9 * white <= high <= white for white in WHITES)
    if is_white and _surrounds(values, high - (high - low) / 12, high):
        return usual
    if low < 0:
        return usual if usual <= 0 else low
    are_labels = low >= 1 and high <= SMALL_LABELS
    return usual if low > 0 and usual < high / 8 and not are_labels else 0.0


def _surrounds(values: np.ndarray, low: float, high: float) -> bool:
    """Tell whether the values from `low` to `high` fill the corners and most of the border."""
    if min(values.shape[-2:]) < NARROWEST:
        return False

    def share(part: np.ndarray) -> float:
        return float(np.mean((part >= low) & (part <= high)))

    corners = np.array([values[..., y, x] for y, x in itertools.product((0, -1), repeat=2)])
    return share(corners) >= 0.75 and share(_border(values)) >= 0.6 and share(values) >= 0.2


def _border(values: np.ndarray) -> np.ndarray:
    """Give the four sides of every plane. A lesion may well fill a crop's first slice."""
    sides = (values[..., 0, :], values[..., -1, :], values[..., 0], values[..., -1])
    return np.concatenate([side.ravel() for side in sides])


def _one_segment(inside: np.ndarray, value: float) -> LabelMap:
    box = filled_box(inside)
    return LabelMap([Segment(value)], inside[box], box)


def _not_a_mask(low: float, high: float) -> InputError:
    return InputError(
        f"its values vary from {low:g} to {high:g} as those of a scan do, so it is not a mask. "
        "Name the file that outlines the lesion: 0 outside, and a label or a probability inside"
    )
