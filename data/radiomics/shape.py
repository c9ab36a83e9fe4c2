"""Shape features, from a marching-cubes mesh whose vertices lie midway between voxels.

The outline of one slice is where its mesh crosses the slice, so 2D needs no mesh of its own.
"""

import itertools
import math

import numpy as np

from thoraxnet.data.kernels.compiling import kernel

CORNERS = np.array([*itertools.product((0, 1), repeat=3)])
EDGES = [(a, b) for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1]

TRIANGLES = """
021 340 342321 165 265250 340165 426346365 573 573021 057074 215257274 167173 267027073
016674064 267274 892 089091 340892 348389391 892165 508589596 340892165 348389396365 573892
573089091 057074892 891815857874 167173892 089967097073 016674064892 896674864 4a8 4a8021 3a8380
a82a213a1 4a8165 4a8265250 3a8380165 3a8826386365 4a8573 4a8573021 7a8805785 7a8782721715
4a8167173 4a8267027073 7a8801781716 7a8782726 4a9492 a914a1410 3a9392320 3a9391 4a9492165
4a9496465450 3a9392320165 3a9396365 4a9492573 a914a1410573 7a9792720705 a917a1715 69a6a7342321
730670960a904a0 920a907a0016706 7a9796 69b 29bb61b102b0 34069b 29b42b34bb613b1 19b1b5 29bb502b0
40141949b4b5345 34232939b3b5 5699b7973593 02909b0b7073561 5690599b7974094 29b2b7274561 9b7973193
02909b0b7073 01909b0b7074 29b2b7274 8b6862 08b0b6061 34838b3b6362320 3488b6386361 1288b5185
08b0b5 3488b5385120 3488b5385 b738b3283623563 08b0b7073561 4754506b8268 8b7874561 1288b7187173
08b0b7073 8b7874120 8b7874 4ab4b6469498 4ab4b6461410298 ab63a6698680360 ab6a613a1298
4ab4b5451419498 4abb504b0298 3ab3b5198180 3ab3b5298 7ab569598584543 8a4375b96120 7ab698805685
7ab298561 7ab984943193 7ab043298 7ab198180 7ab298 4ab4b6462 4ab4b6461410 3abb623b2320 ab6a613a1
4abb514b1412 4abb504b0 3ab3b5120 3ab3b5 7ab624564543 7ab043561 7ab056062 7ab561 7ab124143 7ab043
7ab120 7ab
"""
"""For cubes 1 to 127, whose bit k says that corner k is inside, three of `EDGES` a triangle.

A cube's surface can be cut into triangles in several ways. These are the ways that give
PyRadiomics' area and volume for that cube. Cube 255 - n is cube n, turned inside out.
"""


def _mesh() -> tuple[np.ndarray, np.ndarray]:
    """Return the cube that each triangle is in, and its vertices: (triangles, 3, 3)."""
    cubes, edges = [], []
    for cube, digits in enumerate(TRIANGLES.split(), start=1):
        for triangle in np.reshape([int(digit, 16) for digit in digits], (-1, 3)):
            cubes += [cube, 255 - cube]
            edges += [triangle, triangle[::-1]]
    return np.array(cubes), CORNERS[EDGES].mean(axis=1)[np.array(edges)]


CUBE_OF, VERTICES = _mesh()
NORMALS = np.cross(VERTICES[:, 1] - VERTICES[:, 0], VERTICES[:, 2] - VERTICES[:, 0])
CONES = np.einsum("ij,ij->i", VERTICES[:, 0], NORMALS)
SQUARE_AREAS = np.array([0, 1, 1, 4, 1, 4, 2, 7, 1, 2, 4, 7, 4, 7, 7, 8]) / 8
"""The share inside the outline of a square of four pixels, by which of them are inside."""


def shape_features(inside: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Measure the shape of a mask. Axes are in the order z, y, x."""
    counts, offsets, diameters = _surface(inside, spacing)
    voxel, triangles = spacing.prod(), counts[CUBE_OF]
    area = triangles @ np.sqrt(NORMALS**2 @ (voxel / spacing) ** 2) / 2
    volume = (triangles @ CONES + np.vdot(offsets.take(CUBE_OF, axis=0), NORMALS)) * voxel / 6
    sphericity = (36 * math.pi * volume**2) ** (1 / 3) / area
    least, minor, major = _axis_lengths(inside, spacing)
    return np.array(
        [
            *(volume, np.count_nonzero(inside) * voxel, area, area / volume, sphericity),
            *(volume / (area**1.5 * math.sqrt(math.pi)), sphericity**3, 1 / sphericity),
            *diameters,
            *(least, minor, major, minor / major, least / major),
        ]
    )


def plane_shape_features(inside: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Measure the shape of a mask of (rows, columns)."""
    cubes, _, diameters = _surface(inside[None], np.array([1, *spacing]))
    squares = cubes[:16]  # the cubes that have the slice as their first face
    down, across = spacing
    area = squares @ SQUARE_AREAS * down * across
    corners = squares[[1, 2, 4, 8, 7, 11, 13, 14]].sum() + 2 * squares[[6, 9]].sum()
    straight = squares[[3, 12]].sum() * across + squares[[5, 10]].sum() * down
    perimeter = straight + corners * math.hypot(down, across) / 2
    sphericity = 2 * math.sqrt(math.pi * area) / perimeter
    minor, major = _axis_lengths(inside, spacing)
    return np.array(
        [
            *(area, np.count_nonzero(inside) * down * across, perimeter, perimeter / area),
            *(sphericity, 1 / sphericity, diameters[0], minor, major, minor / major),
        ]
    )


def _axis_lengths(inside: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the lengths of the principal axes, from the shortest."""
    centres = np.array(inside.nonzero()) * spacing[:, None]
    centres -= centres.mean(axis=1, keepdims=True)
    return 4 * np.sqrt(np.maximum(np.linalg.eigvalsh(centres @ centres.T / centres.shape[1]), 0))


def _surface(inside: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the number of cubes of each kind, the sum of their places, and the four diameters."""
    bordered = np.zeros([side + 2 for side in inside.shape], np.uint8)
    bordered[1:-1, 1:-1, 1:-1] = inside
    counts, offsets, vertices = _march(bordered, int(np.count_nonzero(inside)))
    points = (vertices - np.add(inside.shape, 1)) * (spacing / 2)  # from the middle of the box
    reach = np.sqrt(np.einsum("ij,ij->i", points, points))
    order = np.argsort(-reach)
    sorted_points = points.take(order, axis=0), reach[order], vertices.take(order, axis=0)
    return counts, offsets, _diameters(*sorted_points, 2 * max(bordered.shape))


@kernel
def _march(inside: np.ndarray, voxels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count the cubes of each kind, and sum their places.

    It also returns the mesh's vertices, in half voxels. Those within a flat face end no diameter,
    and are left out.
    """
    counts, offsets = np.zeros(256), np.zeros((256, 3))
    vertices, found = np.empty((6 * voxels, 3), np.int64), 0
    flat, steps = inside.reshape(-1), inside.strides
    for z in range(inside.shape[0] - 1):
        for y in range(inside.shape[1] - 1):
            cube = 0
            for x in range(inside.shape[2] - 1):
                cube = cube >> 1 & 0b01010101  # the face that it shares with the cube before
                for k in (1, 3, 5, 7):
                    cube |= inside[z + (k >> 2), y + (k >> 1 & 1), x + 1] << k
                if cube == 0 or cube == 255:
                    continue
                counts[cube] += 1
                for axis, place in enumerate((z, y, x)):
                    offsets[cube, axis] += place
                    if not (cube ^ cube >> (4 >> axis)) & 1:
                        continue
                    first, around = z * steps[0] + y * steps[1] + x, 0
                    for step in (steps[axis - 1], steps[axis - 2]):
                        for beside in (first - step, first + step):
                            around += flat[beside] != flat[beside + steps[axis]]
                    if around < 4:
                        for other, at in enumerate((z, y, x)):
                            vertices[found, other] = 2 * at + (other == axis)
                        found += 1
    return counts, offsets, vertices[:found]


@kernel
def _diameters(
    points: np.ndarray, reach: np.ndarray, vertices: np.ndarray, planes: int
) -> np.ndarray:
    """Return the greatest distance within a plane across each axis, and then anywhere.

    The points come by falling `reach`, their distance from the middle. No two are further apart
    than the sum of their reaches.
    """
    diameters, size = np.zeros(4), len(points)
    for across in range(4):
        latest, following, longest = np.zeros(planes, np.int64), np.zeros(size, np.int64), 0.0
        for i in range(size - 1, -1, -1):  # link each point to the next in its plane, or to 0
            plane = vertices[i, across] if across < 3 else 0
            following[i], latest[plane] = latest[plane], i
        for i in range(size):
            j = following[i]
            while j and (reach[i] + reach[j]) ** 2 > longest:
                squared = 0.0
                for axis in range(3):
                    squared += (points[i, axis] - points[j, axis]) ** 2
                longest, j = max(longest, squared), following[j]
        diameters[across] = math.sqrt(longest)
    return diameters
