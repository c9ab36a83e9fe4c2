"""Eleven numbers that describe an image's texture, to tell one kind of image from another.

Ultrasound is speckled all over, in grains that lie across the beam, and more strongly where it is
bright. CT, noise, photographs and screenshots each lack some of that.
"""

import math

import cv2
import numpy as np

from thoraxnet.data.images.pixels import Mask, Pixels, bounding_box, to_grey
from thoraxnet.data.images.scan_area import SMALLEST, scan_outline

TEXTURE = {
    "fine_direction": 0.03,
    "coarse_direction": 0.03,
    "sharp_edges": 0.1,
    "flat_areas": 0.25,
    "brightness": 30,
    "grain": 0.3,
    "fineness": 0.2,
    "large_structure": 0.1,
    "entropy": 0.1,
    "vertical_correlation": 0.12,
    "grain_with_brightness": 0.1,
}
"""Each measure, and how far another scanner, gain or compression typically moves it."""
SIDE = 128
"""Images are measured with the area of a square of this side, at which scanners differ little."""
DARK = 8
"""Fluid and shadows are darker than this level, and have no texture to measure."""
FEWEST_PIXELS = 50
TINY = 0.1
"""In grey levels. It keeps the ratios of a blank image finite."""


def frame_texture(
    frame: Pixels, lesion: Mask | None = None, outline: np.ndarray | None = None
) -> np.ndarray:
    """Measure the scan in a frame, without its colours or the text and borders around it.

    A lesion that is marked outside the scan shows the model something else. Then all of it counts.
    `outline` is the frame's `scan_outline`, if the caller has it already.
    """
    grey = to_grey(frame)
    scan = (scan_outline(frame) if outline is None else outline) > 0
    if scan.mean() < SMALLEST or _lies_outside(lesion, scan):
        scan[:] = True
    left, top, right, bottom = box = bounding_box(scan)
    scan, scale = scan[top:bottom, left:right], np.divide(grey.shape, scan.shape)[::-1]
    left, top, right, bottom = np.rint(box * np.tile(scale, 2)).astype(int)
    grey = grey[top:bottom, left:right]

    zoom = SIDE / math.sqrt(grey.size)
    size = [max(8, round(zoom * side)) for side in grey.shape[::-1]]
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    levels = cv2.resize(grey.astype(np.float32), size, interpolation=method)
    inside = cv2.resize(scan.view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
    return texture_of(levels, cv2.erode(inside, np.ones((5, 5), np.uint8)) > 0)


def texture_of(levels: np.ndarray, inside: Mask | None = None) -> np.ndarray:
    """Give the measures of `TEXTURE` for grey levels from 0 to 255, within any mask."""
    levels = levels.astype(np.float32)
    if inside is None or np.count_nonzero(inside) < FEWEST_PIXELS:
        inside = np.ones(levels.shape, bool)
    lit = inside & (levels > DARK)
    lit = lit if np.count_nonzero(lit) >= FEWEST_PIXELS else inside

    def blurred(sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(levels, (0, 0), sigma)

    fine_slopes, fine_direction = _slopes(levels, lit)
    gentle, usual, steep = _quantiles(fine_slopes, 0.1, 0.5, 0.9) + TINY
    (usual_coarse,) = _quantiles(_slopes(blurred(3), lit)[0], 0.5) + TINY
    darkest, middle, brightest = _quantiles(levels[inside], 0.05, 0.5, 0.95)
    grain = np.sqrt(cv2.blur((levels - blurred(1)) ** 2, (5, 5))[lit].clip(0)) + TINY
    smooth = blurred(2)
    detail = (levels - smooth) * inside
    counts = np.bincount((24 * levels[lit] / max(brightest, 1)).clip(0, 40).astype(int))
    shares = counts[counts > 0] / counts.sum()
    spreads = [image[inside].std() + TINY for image in (blurred(6), levels)]
    measures = {
        "fine_direction": fine_direction,
        "coarse_direction": _slopes(blurred(1.2), lit)[1],
        "sharp_edges": math.log(steep / usual),
        "flat_areas": math.log(steep / gentle),
        "brightness": middle,
        "grain": math.log(_quantiles(grain, 0.5)[0] / (brightest - darkest + 1)),
        "fineness": math.log(usual / usual_coarse),
        "large_structure": math.log(spreads[0] / spreads[1]),
        "entropy": -shares @ np.log(shares),
        "vertical_correlation": (detail[2:] * detail[:-2]).sum() / ((detail**2).sum() + 1),
        "grain_with_brightness": _correlation(np.log(grain), np.log(smooth[lit] + 5)),
    }
    return np.array([measures[name] for name in TEXTURE], np.float32)


def _lies_outside(lesion: Mask | None, scan: Mask) -> bool:
    """Tell whether most of a frame's lesion is outside the scan, which is drawn at a small size."""
    if lesion is None:
        return False
    small = cv2.resize(lesion.astype(np.uint8), scan.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return bool(small[~scan].sum() > small[scan].sum())


def _slopes(levels: np.ndarray, where: Mask) -> tuple[np.ndarray, float]:
    """Give the gradient's sizes, and its direction: 1 for level stripes, -1 for upright ones."""
    across, down = ((slope[where] / 8) ** 2 for slope in _sobel(levels))
    return np.sqrt(across + down), float(np.mean((down - across) / (across + down + TINY**2)))


def _sobel(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return cv2.Sobel(levels, -1, 1, 0), cv2.Sobel(levels, -1, 0, 1)


def _quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """Pick from the sorted values, which is several times as fast as `np.quantile`."""
    return np.sort(values)[[int(share * len(values)) for share in shares]]


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Give Pearson's correlation, or about 0 if either is constant."""
    first, second = first - first.mean(), second - second.mean()
    return float(np.mean(first * second) / (first.std() * second.std() + 1e-4))
