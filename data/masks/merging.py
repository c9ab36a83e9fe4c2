"""Gather the outlines of many candidates into lesions, each voxel in at most one."""

from collections.abc import Mapping

import numpy as np

from thoraxnet.data.masks.volume_masks import Outline, box_around, outline_of

SAME_LESION = 0.25
"""Two outlines are of one lesion if they share this much of the smaller."""
WHOLE_OF_IT = 2
"""An outline of this many times the volume shows that an earlier one was only a lobe."""


def with_outline(lesions: Mapping[int, Outline], key: int, outline: Outline) -> dict[int, Outline]:
    """Add an outline to the lesions, which are in order of rank.

    It is a new, last lesion; or it repeats one, and is dropped; or it is the mass that some are
    lobes of, and takes the key and the rank of the first of them.
    """
    size = np.count_nonzero(outline.inside)
    sizes = {name: np.count_nonzero(other.inside) for name, other in lesions.items()}
    shared = {name: _covered(outline, other) for name, other in lesions.items()}
    same = [name for name in lesions if shared[name].sum() >= SAME_LESION * min(size, sizes[name])]
    inside = outline.inside.copy()
    for voxels in shared.values():
        inside &= ~voxels
    if not inside.any() or size < WHOLE_OF_IT * sum(sizes[name] for name in same):
        return dict(lesions)
    whole = _union([Outline(inside, outline.start), *(lesions[name] for name in same)])
    kept = {name: other for name, other in lesions.items() if name not in same[1:]}
    return kept | {same[0] if same else key: whole}


def holds(outline: Outline, voxel: np.ndarray) -> bool:
    """Tell whether the voxel at an index (x, y, z) is inside an outline."""
    return bool(_covered(Outline(np.ones((1, 1, 1), bool), voxel), outline).any())


def _union(outlines: list[Outline]) -> Outline:
    start, stop = box_around(outlines)
    return outline_of(np.any([outline.within(start, stop) for outline in outlines], axis=0), start)


def _covered(outline: Outline, other: Outline) -> np.ndarray:
    """Mark the voxels of an outline that another has too."""
    if (outline.start >= other.stop).any() or (other.start >= outline.stop).any():
        return np.zeros(outline.inside.shape, bool)
    start, stop = box_around([outline, other])
    box = Outline(outline.inside, outline.start - start).box
    return outline.inside & other.within(start, stop)[box]
