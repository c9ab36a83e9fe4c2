"""The five texture matrices of a binned lesion, counted in Numba.

A lesion is a flat array with a border of zeros. Each voxel inside holds the rank of its grey
level, from 1, so the matrices have no empty rows. Row 0 collects the voxels outside, which
spares the inner loops a branch.
"""

import itertools

import numpy as np

from thoraxnet.data.radiomics.kernel import kernel
from thoraxnet.data.radiomics.sums import cooccurrence_features, size_features, tone_features

DIRECTIONS = np.array([*itertools.product((-1, 0, 1), repeat=3)][14:])
"""One of each opposite pair among the 26 neighbours."""


def steps_of(shape: tuple[int, ...]) -> np.ndarray:
    return DIRECTIONS @ (shape[1] * shape[2], shape[2], 1)


@kernel
def binned(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Bin values as `np.digitize` does for even edges, from a guess instead of a search."""
    bins, last = np.empty(len(values), np.int64), len(edges)
    scale = (last - 1) / (edges[-1] - edges[0]) if last > 1 else 0.0
    for place, value in enumerate(values):
        found = min(max(int((value - edges[0]) * scale) + 1, 1), last)
        found += found < last and value >= edges[found]
        bins[place] = found - (found > 1 and value < edges[found - 1])
    return bins


def directions_with_runs(inside: np.ndarray) -> np.ndarray:
    """Find the directions along which a line meets the lesion twice. PyRadiomics drops the rest."""
    voxels = np.argwhere(inside)
    return np.array([_meets_twice(voxels, way, max(inside.shape)) for way in DIRECTIONS])


@kernel
def _meets_twice(voxels: np.ndarray, way: np.ndarray, side: int) -> bool:
    axis = 0 if way[0] else 1 if way[1] else 2
    met = np.zeros((3 * side, 3 * side), np.bool_)
    first, second = (axis + 1) % 3, (axis + 2) % 3
    for voxel in voxels:
        along = voxel[axis] * way[axis]
        row = voxel[first] - along * way[first] + side
        column = voxel[second] - along * way[second] + side
        if met[row, column]:
            return True
        met[row, column] = True
    return False


@kernel
def glcm(
    ranks: np.ndarray, places: np.ndarray, steps: np.ndarray, levels: np.ndarray, logs: np.ndarray
) -> np.ndarray:
    total, used = np.zeros(24), 0
    for step in steps:
        counts = np.zeros((len(levels) + 1, len(levels) + 1), np.int32)
        pairs = 0
        for place in places:
            other = ranks[place + step]
            counts[ranks[place], other] += 1
            pairs += other > 0
        if pairs:
            cooccurrence_features(counts[1:, 1:], levels, logs, total)
            used += 1
    return total / used


@kernel
def glrlm(
    ranks: np.ndarray,
    places: np.ndarray,
    steps: np.ndarray,
    levels: np.ndarray,
    logs: np.ndarray,
    side: int,
) -> np.ndarray:
    total, lengths = np.zeros(16), np.zeros(len(ranks), np.int16)
    sizes = np.arange(1, side + 1)
    for step in steps:
        counts = np.zeros((len(levels), side), np.int32)
        longest = 1
        for place in places:  # in rising order, so the voxel before is done
            rank = ranks[place]
            length = lengths[place - step] * (ranks[place - step] == rank) + 1
            lengths[place] = length
            counts[rank - 1, length - 1] += ranks[place + step] != rank
            longest = max(longest, length)
        size_features(counts, levels, sizes[:longest], logs, total)
    return total / len(steps)


@kernel
def glszm(
    ranks: np.ndarray, places: np.ndarray, steps: np.ndarray, levels: np.ndarray, logs: np.ndarray
) -> np.ndarray:
    left, stack = ranks.copy(), np.empty(len(places) + 1, np.int64)
    zone_ranks, zone_sizes = np.empty(len(places), np.int64), np.empty(len(places), np.int64)
    zones = 0
    for start in places:
        rank = left[start]
        if not rank:
            continue
        stack[0], left[start], done, found = start, 0, 0, 1
        while done < found:
            place = stack[done]
            for step in steps:
                for other in (place - step, place + step):
                    joins = left[other] == rank
                    stack[found] = other
                    left[other] *= not joins
                    found += joins
            done += 1
        zone_ranks[zones], zone_sizes[zones] = rank, found
        zones += 1

    column = np.zeros(len(places) + 1, np.int64)
    sizes, kinds = np.empty(zones, np.int64), 0
    for size in zone_sizes[:zones]:
        if not column[size]:
            sizes[kinds] = size
            kinds += 1
            column[size] = kinds
    counts, total = np.zeros((len(levels), kinds), np.int32), np.zeros(16)
    for zone in range(zones):
        counts[zone_ranks[zone] - 1, column[zone_sizes[zone]] - 1] += 1
    size_features(counts, levels, sizes[:kinds], logs, total)
    return total


@kernel
def gldm_and_ngtdm(
    ranks: np.ndarray,
    places: np.ndarray,
    steps: np.ndarray,
    levels: np.ndarray,
    logs: np.ndarray,
    alpha: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the GLDM and NGTDM features, in one pass over each voxel's neighbours."""
    grey = np.zeros(len(ranks), np.int32)
    for place in places:
        grey[place] = levels[ranks[place] - 1]
    counts = np.zeros((len(levels), 27), np.int32)
    voxels, differences = np.zeros(len(levels)), np.zeros(len(levels))
    for place in places:
        centre, row = grey[place], ranks[place] - 1
        dependent = neighbours = around = 0
        for step in steps:
            for other in (grey[place - step], grey[place + step]):
                neighbours += other > 0
                around += other
                dependent += (other > 0) & (abs(other - centre) <= alpha)
        counts[row, dependent] += 1
        voxels[row] += 1
        if neighbours:
            differences[row] += abs(centre - around / neighbours)
    total = np.zeros(16)
    size_features(counts, levels, np.arange(1, 28), logs, total)
    return total, tone_features(voxels, differences, levels)
