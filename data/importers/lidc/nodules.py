"""From the readers' contours to nodules and their consensus masks, by pylidc's rules."""

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.path import Path as Polygon
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from thoraxnet.data.importers.lidc.annotations import Mark
from thoraxnet.data.masks.volume_masks import Outline, outline_of

READERS = 4
SHRINK, LEAST_TOLERANCE = 0.9, 0.1


def slice_of(z: float, heights: np.ndarray) -> int:
    """Find the nearest slice. Past either end of a part of a series, the count goes on."""
    step = np.median(np.diff(heights)) if len(heights) > 1 else 1.0
    beyond = z - np.clip(z, heights[0], heights[-1])
    return int(np.abs(heights - z).argmin() + round(beyond / step))


def points_of(mark: Mark, heights: np.ndarray) -> np.ndarray:
    """List a mark's contour points, each as slice, row and column."""
    return np.concatenate(
        [np.insert(c.points, 0, slice_of(c.z, heights), axis=1) for c in mark.contours]
    )


def cluster(marks: Sequence[Mark], heights: np.ndarray, thickness: float) -> list[list[Mark]]:
    """Group marks into nodules, where their contours come within a tolerance in voxels.

    It starts at the slice thickness, and shrinks while any nodule has more marks than readers.
    """
    points = [points_of(mark, heights) for mark in marks]
    trees, distances = [KDTree(part) for part in points], np.zeros((len(marks), len(marks)))
    for a, b in itertools.combinations(range(len(marks)), 2):
        distances[a, b] = distances[b, a] = trees[a].query(points[b])[0].min()
    tolerance = thickness
    while True:
        groups = connected_components(distances <= tolerance, directed=False)[1]
        tolerance *= SHRINK
        if not marks or np.bincount(groups).max() <= READERS or tolerance < LEAST_TOLERANCE:
            break
    return [[*itertools.compress(marks, groups == group)] for group in dict.fromkeys(groups)]


def consensus(marks: Sequence[Mark], heights: np.ndarray) -> Outline:
    """Keep the voxels that at least half of the marks hold."""
    points = np.concatenate([points_of(mark, heights) for mark in marks])
    corner, shape = points.min(axis=0), np.ptp(points, axis=0) + 1
    votes = np.sum([_filled(mark, heights, corner, shape) for mark in marks], axis=0)
    return outline_of(2 * votes >= len(marks), corner[::-1])


def _filled(mark: Mark, heights: np.ndarray, corner: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Fill contours. One runs just outside what it includes, and on the rim of what it excludes."""
    mask = np.zeros(shape, bool)
    grid = np.argwhere(np.ones(shape[1:], bool)) + corner[1:]
    for contour in sorted(mark.contours, key=lambda contour: not contour.includes):
        plane, points = mask[slice_of(contour.z, heights) - corner[0]], contour.points
        ring = points if (points[0] == points[-1]).all() else np.vstack([points, points[0]])
        plane[Polygon(ring, closed=True).contains_points(grid).reshape(plane.shape)] = (
            contour.includes
        )
        plane[tuple((points - corner[1:]).T)] = False
    return mask
