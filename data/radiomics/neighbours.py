"""Find the neighbours that share a grey level, and the runs and zones that they make.

The arrays are flat, as `texture.py` lays them out.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.kernels.lanes import WIDTH


@kernel
def compare_neighbours(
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
def count_runs(
    ranks: np.ndarray,
    links: np.ndarray,
    places: np.ndarray,
    steps: np.ndarray,
    has_runs: np.ndarray,
    histogram: np.ndarray,
    side: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Count the runs by length and level, and list the lengths."""
    levels = len(histogram)
    counts = np.zeros(((side + 1) * levels, WIDTH), np.int32)
    earlier, longest = np.zeros(len(ranks), np.uint32), np.uint32(0)
    linked = np.empty(len(places) + 1, np.uint32)
    for lane, step in enumerate(steps):
        if not has_runs[lane]:
            continue
        found = np.uint32(0)
        for place in places:
            linked[found] = place
            found = np.uint32(found + (links[place] >> lane & 1))
        for place in linked[:found]:  # in rising order, so the voxel before is done
            before = earlier[place] = np.uint32(earlier[np.uint32(place - step)] + 1)
            counts[np.uint32(before * levels + ranks[place] - 1), lane] += 1
            longest = max(longest, before)
        for place in linked[:found]:
            earlier[place] = 0
        for rank in range(levels):  # a run starts at each voxel that is not linked
            counts[rank, lane] = histogram[rank, 0]
            for depth in range(1, longest + 1):
                counts[rank, lane] -= counts[depth * levels + rank, lane]
    # So far these are the runs of at least each length.
    rows = (np.int64(longest) + 1) * levels
    for row in range(rows):
        for lane in range(WIDTH):
            counts[row, lane] -= counts[row + levels, lane]
    return counts[:rows], np.arange(1, np.int64(longest) + 2)


@kernel
def count_zones(
    ranks: np.ndarray, links: np.ndarray, places: np.ndarray, steps: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Count the zones by size and level, and list the sizes. Linked voxels share a root."""
    parents, sizes = np.empty(len(ranks), np.uint32), np.empty(len(ranks), np.uint32)
    for place in places:
        root, bits = place, links[place]
        parents[place], sizes[place] = place, 1
        while bits:
            step = steps[trailing_zeros(bits)]  # type: ignore[call-arg]
            other = parents[np.uint32(place - step)]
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
