"""Tell apart the volumes that share one DICOM series, such as two phases or a localizer."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from thoraxnet.data.volumes.series import SAME_GRID, heights_of, in_order, is_even
from thoraxnet.data.volumes.slices import ACQUISITION, Slice, slice_values

OVERLAP = 3
"""Two groups that share this many slices' worth of the body are two acquisitions. Slabs of one
scan, which may each have an acquisition number, share fewer."""


def split_acquisitions(slices: Sequence[Slice]) -> list[list[Slice]]:
    """Split one series' slices into volumes, each in order. A copy of a volume counts once."""
    volumes = []
    for same_grid in _by_grid(slices):
        groups = [same_grid]
        for attribute in range(len(ACQUISITION)):
            groups = [
                part
                for group in groups
                for part in _split(group, [piece.acquisition[attribute] for piece in group])
            ]
        for labels_of in (_sweeps, _repeats):
            groups = [part for group in groups for part in _split(group, labels_of(group))]
        volumes += _without_copies([in_order(group)[0] for group in groups])
    return volumes


def _by_grid(slices: Sequence[Slice]) -> list[list[Slice]]:
    exact = defaultdict(list)
    for piece in slices:
        exact[piece.localizer, *piece.grid].append(piece)
    merged: dict[tuple[float, ...], list[Slice]] = {}
    for grid, group in exact.items():
        close = (other for other in merged if np.abs(np.subtract(other, grid)).max() <= SAME_GRID)
        merged.setdefault(next(close, grid), []).extend(group)
    return list(merged.values())


def _split(slices: list[Slice], labels: Sequence[Hashable]) -> list[list[Slice]]:
    """Group slices by label, and join the groups again that cover different parts of the body."""
    heights, groups = heights_of(slices).round(3), defaultdict(list)
    for index, label in enumerate(labels):
        groups[label].append(index)
    if len(groups) == 1 or _interleaved_by_design(slices[0], heights):
        return [slices]
    volumes: list[list[int]] = []
    for label in sorted(groups, key=lambda label: (len(str(label)), str(label))):
        group = groups[label]
        apart = (volume for volume in volumes if not _overlap(heights[volume], heights[group]))
        if (volume := next(apart, None)) is None:
            volumes.append(group)
        else:
            volume += group
    return [[slices[index] for index in volume] for volume in volumes]


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    shared = min(
        np.count_nonzero((one >= other.min()) & (one <= other.max()))
        for one, other in ((first, second), (second, first))
    )
    return bool(shared >= OVERLAP or shared == len(first) == len(second) > 1)


def _interleaved_by_design(first: Slice, heights: np.ndarray) -> bool:
    """Tell whether this is MR that took the odd and the even slices of one volume in turn."""
    return first.modality == "MR" and np.diff(np.sort(heights)).min() > 0.9 * first.thickness


def _sweeps(slices: list[Slice]) -> list[int]:
    """Number the even sweeps through the body that the instance numbers make, if they make any."""
    order = np.lexsort(([piece.frame for piece in slices], [piece.number for piece in slices]))
    heights, sweeps, start = heights_of(slices)[order], np.zeros(len(slices), int), 0
    rises = np.sign(np.diff(heights).round(3))
    while start < len(rises):
        turns = np.flatnonzero(rises[start:] != rises[start])
        stop = start + 1 + (turns[0] if len(turns) else len(rises) - start)
        if stop - start <= OVERLAP or not is_even(np.sort(heights[start:stop])):
            return [0] * len(slices)
        sweeps[order[start:stop]], start = start, stop
    return sweeps.tolist()


def _repeats(slices: list[Slice]) -> list[int]:
    """Count, for each slice, those at its position that have a lower instance number."""
    heights, counts = heights_of(slices).round(3), [0] * len(slices)
    seen: dict[float, int] = defaultdict(int)
    for index in sorted(range(len(slices)), key=lambda index: slices[index].number):
        counts[index] = seen[heights[index]]
        seen[heights[index]] += 1
    return counts


def _without_copies(volumes: list[list[Slice]]) -> list[list[Slice]]:
    kept: list[list[Slice]] = []
    for volume in sorted(volumes, key=len, reverse=True):
        if not any(_is_copy(volume, other) for other in kept):
            kept.append(volume)
    return kept


def _is_copy(part: list[Slice], whole: list[Slice]) -> bool:
    at = {piece.position: piece for piece in whole}
    if not all(piece.position in at for piece in part):
        return False
    originals = slice_values(at[piece.position] for piece in part)
    return all(map(np.array_equal, slice_values(part), originals))
