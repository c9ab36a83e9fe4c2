"""Bin a lesion's values and count its texture matrices, in one call for each filtered image.

A lesion is a flat array with a border of zeros, and a direction is a step in that array. So 2D and
3D differ only in their steps. Each voxel inside holds the rank of its grey level, from 1, so the
matrices have no empty rows. Indices are unsigned, which spares Numba's test for negative ones.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from thoraxnet.data.radiomics.cooccurrence import cooccurrence_features, count_pairs
from thoraxnet.data.radiomics.kernel import kernel
from thoraxnet.data.radiomics.lanes import WIDTH
from thoraxnet.data.radiomics.names import CLASSES, COLUMNS
from thoraxnet.data.radiomics.sums import first_order, size_features, tone_features

DIRECTIONS = np.array([*itertools.product((-1, 0, 1), repeat=3)][14:])
"""One of each opposite pair among the 26 neighbours."""
GLCM, GLRLM, GLSZM, GLDM, NGTDM = (
    COLUMNS.index((kind, CLASSES[kind][0])) for kind in ("glcm", "glrlm", "glszm", "gldm", "ngtdm")
)
"""Where each class begins among an image's features."""
MCC = COLUMNS.index(("glcm", "MCC"))


class Lesion(NamedTuple):
    """A lesion's voxels and neighbours, laid out once for all its filtered images."""

    size: int
    """Of the flat array."""
    side: int
    """The longest side of its box."""
    places: np.ndarray
    steps: np.ndarray
    has_runs: np.ndarray
    """Whether a line along each step meets the lesion twice. PyRadiomics drops the other steps."""
    neighbours: np.ndarray
    """How many of each voxel's neighbours are inside."""
    logs: np.ndarray


def lay_out(inside: np.ndarray, across: int | None) -> Lesion:
    """Lay out a mask. Neighbours along the axis `across` do not count, which is `force2D`."""
    bordered = np.zeros([side + 2 for side in inside.shape], bool)
    bordered[1:-1, 1:-1, 1:-1] = inside
    flat = [axis for axis, side in enumerate(inside.shape) if side == 1 or axis == across]
    ways = DIRECTIONS[~DIRECTIONS[:, flat].any(axis=1)] if flat else DIRECTIONS
    places = bordered.ravel().nonzero()[0].astype(np.uint32)
    steps = ways @ bordered.strides
    logs = np.log2(np.maximum(np.arange(2.0 * len(places) + 1), 1))
    return Lesion(
        bordered.size,
        max(inside.shape),
        places,
        steps,
        *_contacts(bordered, places, ways, steps),
        logs,
    )


@kernel
def _contacts(
    bordered: np.ndarray, places: np.ndarray, ways: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find a `Lesion`'s `has_runs` and `neighbours`."""
    inside, (depth, height, width) = bordered.reshape(-1), bordered.shape
    has_runs, neighbours = np.zeros(len(steps), np.bool_), np.zeros(len(places), np.uint8)
    for lane, step in enumerate(steps):
        for voxel, place in enumerate(places):
            neighbours[voxel] += inside[np.uint32(place - step)] + inside[np.uint32(place + step)]
        for place in places:
            z, y, x = place // (height * width), place // width % height, place % width
            while (
                not has_runs[lane]
                and 0 < z < depth - 1
                and 0 < y < height - 1
                and 0 < x < width - 1
            ):
                z, y, x = z + ways[lane, 0], y + ways[lane, 1], x + ways[lane, 2]
                has_runs[lane] = bordered[z, y, x]
            if has_runs[lane]:
                break
    return has_runs, neighbours


@kernel
def measure(
    size: int,
    side: int,
    places: np.ndarray,
    steps: np.ndarray,
    has_runs: np.ndarray,
    neighbours: np.ndarray,
    logs: np.ndarray,
    values: np.ndarray,
    ordered: np.ndarray,
    edges: np.ndarray,
    shift: float,
    voxel: float,
    alpha: int,
    wanted: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write one image's features to `out`, in the order of `COLUMNS`.

    The first seven arguments are a `Lesion`. Its `values` also come `ordered`. `shift` and `alpha`
    are `voxelArrayShift` and `gldm_a`. A class is skipped if `wanted` is false at its start.
    """
    grey, ranks, levels, counts = _bin(size, places, values, edges)
    first_order(ordered, counts, logs, shift, voxel, out)
    if wanted[GLCM]:
        triangle = count_pairs(ranks, places, steps, len(levels))
        cooccurrence_features(triangle, levels, logs, wanted[MCC], out[GLCM:])
    links, dependents, around = _compare(grey, places, steps, alpha)
    if wanted[GLRLM]:
        runs, lengths = _runs(ranks, links, places, steps, has_runs, len(levels), side)
        size_features(runs, levels, lengths, logs, out[GLRLM:])
    if wanted[GLSZM]:
        zones, areas = _zones(ranks, links, places, steps, len(levels))
        size_features(zones, levels, areas, logs, out[GLSZM:])

    most = 0
    for place in places:
        most = max(most, dependents[place] + 1)
    dependences, differences = (
        np.zeros((most * len(levels), WIDTH), np.int32),
        np.zeros(len(levels)),
    )
    for voxel_number, place in enumerate(places):
        row = np.uint32(ranks[place] - 1)
        dependences[np.uint32(dependents[place] * len(levels) + row), 0] += 1
        if neighbours[voxel_number]:
            differences[row] += abs(grey[place] - around[place] / neighbours[voxel_number])
    size_features(dependences, levels, np.arange(1, most + 1), logs, out[GLDM:])
    tone_features(counts, differences, levels, len(places), out[NGTDM:])


@kernel
def _bin(
    size: int, places: np.ndarray, values: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each voxel's grey level and rank, and each rank's grey level and count.

    The levels are `np.digitize`'s, found from a guess instead of a search.
    """
    grey, ranks, last = np.zeros(size, np.uint16), np.zeros(size, np.uint16), len(edges)
    histogram = np.zeros(last + 1, np.int64)
    scale = (last - 1) / (edges[-1] - edges[0]) if last > 1 else 0.0
    for voxel, value in enumerate(values):
        level = min(max(int((value - edges[0]) * scale) + 1, 1), last)
        level += level < last and value >= edges[level]
        level -= level > 1 and value < edges[level - 1]
        grey[places[voxel]] = level
        histogram[level] += 1
    levels, counts = np.empty(last, np.int64), np.zeros((last, WIDTH), np.int32)
    rank_of, rank = np.empty(last + 1, np.uint16), 0
    for level, count in enumerate(histogram):
        if count:
            levels[rank], counts[rank, 0], rank_of[level] = level, count, rank + 1
            rank += 1
    for place in places:
        ranks[place] = rank_of[grey[place]]
    return grey, ranks, levels[:rank], counts[:rank]


@kernel
def _compare(
    grey: np.ndarray, places: np.ndarray, steps: np.ndarray, alpha: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compare each voxel with its neighbours, in 16 bits so that the CPU takes many at once.

    Returns:
        Its links, whose bit k says that the voxel before it along step k has its grey level;
        how many neighbours are within `alpha` of it; and the sum of the neighbours' levels.
    """
    size, start, stop = len(grey), np.int64(places[0]), np.int64(places[-1]) + 1
    found = np.zeros(size, np.uint16), np.zeros(size, np.uint16), np.zeros(size, np.uint16)
    links, dependents, around = found[0][start:], found[1][start:], found[2][start:]
    centres, span = grey[start:], np.uint16(2 * alpha)
    for lane, step in enumerate(steps):
        befores, afters, bit = grey[start - step :], grey[start + step :], np.uint16(1 << lane)
        for k in range(stop - start):
            before, after, lowest = befores[k], afters[k], np.uint16(centres[k] - alpha)
            links[k] |= bit if before == centres[k] else np.uint16(0)
            near_before = (before > 0) & (np.uint16(before - lowest) <= span)
            near_after = (after > 0) & (np.uint16(after - lowest) <= span)
            dependents[k] += np.uint16(near_before) + np.uint16(near_after)
            around[k] += before + after
    return found


@kernel
def _runs(
    ranks: np.ndarray,
    links: np.ndarray,
    places: np.ndarray,
    steps: np.ndarray,
    has_runs: np.ndarray,
    levels: int,
    side: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Count the runs by length and level, and list the lengths."""
    counts = np.zeros(((side + 1) * levels, WIDTH), np.int32)
    earlier, longest = np.zeros(len(ranks), np.uint32), np.uint32(0)
    for lane, step in enumerate(steps):
        if has_runs[lane]:
            for place in places:  # in rising order, so the voxel before is done
                before = np.uint32(earlier[np.uint32(place - step)] * (links[place] >> lane & 1))
                earlier[place] = before + 1
                counts[np.uint32(before * levels + ranks[place] - 1), lane] += 1
                longest = max(longest, before)
    # So far these are the runs of at least each length.
    rows = (np.int64(longest) + 1) * levels
    for row in range(rows):
        for lane in range(WIDTH):
            counts[row, lane] -= counts[row + levels, lane]
    return counts[:rows], np.arange(1, np.int64(longest) + 2)


@kernel
def _zones(
    ranks: np.ndarray, links: np.ndarray, places: np.ndarray, steps: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Count the zones by size and level, and list the sizes. Linked voxels share a root."""
    parents, sizes = np.empty(len(ranks), np.uint32), np.empty(len(ranks), np.uint32)
    for place in places:
        root, bits = place, links[place]
        parents[place], sizes[place] = place, 1
        while bits:
            other = parents[np.uint32(place - steps[trailing_zeros(bits)])]
            bits = np.uint16(bits & (bits - 1))
            while parents[other] != other:
                parents[other] = parents[parents[other]]
                other = parents[other]
            if other != root:
                root, joined = min(root, other), max(root, other)
                parents[joined] = root
                sizes[root] += sizes[joined]
        parents[place] = root

    column, areas, kinds = np.zeros(len(places) + 1, np.uint32), np.empty(len(places), np.int64), 0
    for place in places:
        if parents[place] == place and not column[sizes[place]]:
            areas[kinds] = sizes[place]
            kinds += 1
            column[sizes[place]] = kinds
    counts = np.zeros((kinds * levels, WIDTH), np.int32)
    for place in places:
        if parents[place] == place:
            counts[(column[sizes[place]] - 1) * levels + ranks[place] - 1, 0] += 1
    return counts, areas[:kinds]
