"""Bin a lesion's values and count its texture matrices, in one call for each filtered image.

A lesion is a flat array with a border of zeros, and a direction is a step in that array. So 2D and
3D differ only in their steps. Each voxel inside holds the rank of its grey level, from 1, so the
matrices have no empty rows. Indices are unsigned, which spares Numba's test for negative ones.
"""

import itertools
from typing import NamedTuple

import numpy as np

from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.kernels.lanes import WIDTH
from thoraxnet.data.radiomics.cooccurrence import cooccurrence_features, count_pairs
from thoraxnet.data.radiomics.names import CLASSES, COLUMNS
from thoraxnet.data.radiomics.neighbours import compare_neighbours, count_runs, count_zones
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
    links, dependents, around = compare_neighbours(grey, places, steps, alpha)
    if wanted[GLRLM]:
        runs, lengths = count_runs(ranks, links, places, steps, has_runs, counts, side)
        size_features(runs, levels, lengths, logs, out[GLRLM:])
    if wanted[GLSZM]:
        zones, areas = count_zones(ranks, links, places, steps, len(levels))
        size_features(zones, levels, areas, logs, out[GLSZM:])

    most = 0
    for place in places:
        most = max(most, dependents[place] + 1)
    dependences = np.zeros((most * len(levels), WIDTH), np.int32)
    differences = np.zeros(len(levels))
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
