"""A small chest in Hounsfield units, with vessels, bowel gas and a table."""

import numpy as np

from tests.ct import volume

RIGHT_LUNG, LEFT_LUNG = (-45, 0, 0), (45, 0, 0)


def chest(nodules, thickness=2.5, pixel=1.5, padding=None):
    """Draw it around the world's origin. Each nodule is x, y, z, its diameter and its density."""
    x = y = np.arange(-111, 111, pixel, np.float32)
    z = np.arange(-105, 65, thickness, np.float32)
    origin, spacing = (float(x[0]), float(y[0]), float(z[0])), (pixel, pixel, thickness)
    z, y, x = np.ix_(z, y, x)

    def ellipsoid(centre, radii):
        return sum(((a - c) / r) ** 2 for a, c, r in zip((x, y, z), centre, radii, strict=True)) < 1

    voxels = np.where(ellipsoid((0, 0, 0), (100, 72, np.inf)), 30, -1000).astype(np.float32)
    voxels[:, (y[0, :, 0] > 78) & (y[0, :, 0] < 90)] = -900
    voxels[ellipsoid((30, 0, -85), (30, 25, 15))] = -1000
    for centre in (RIGHT_LUNG, LEFT_LUNG):
        voxels[ellipsoid(centre, (35, 50, 55))] = -850
        voxels[ellipsoid((centre[0], -25, 0), (3, 3, np.inf))] = 30
    for *centre, diameter, density in nodules:
        voxels[ellipsoid(centre, [diameter / 2] * 3)] = density
    voxels += 15 * np.random.default_rng(0).standard_normal(voxels.shape, np.float32)
    if padding is not None:
        voxels[~ellipsoid((0, 0, 0), (108, 108, np.inf))] = padding
    return volume(voxels, spacing, origin)
