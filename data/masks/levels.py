"""Tell labels from soft edges, and both from a scan's texture, in a mask of three or more values.

`contrast` is each pixel's distance from the value of the outside, positive towards the lesion.
"""

import numpy as np

SMALL_LABELS = 32
"""Whole numbers up to this are always labels: no tool stores a soft edge in so few levels."""
FEW_LEVELS = 8
FULL_SCALES = (100, 255, 65535)
OVERSHOOT = 1.7
"""How far cubic interpolation in three axes can carry a value past the top."""
ROUGHEST = 3
"""How often a line through a soft mask may rise and fall, on average. A scan's does so more."""


def label_levels(
    values: np.ndarray, outside: float, contrast: np.ndarray, *, lossy: bool
) -> list[float] | None:
    """List the values that are labels, or give None if the values are not labels."""
    if lossy or (values.dtype.kind == "f" and not np.array_equal(values, np.rint(values))):
        return None
    levels, counts = np.unique(values[values != outside], return_counts=True)
    if np.count_nonzero(levels < 0) > 1:
        return None
    kept = levels > 0 if outside <= 0 else levels >= 0  # padding may be a second outside
    levels, counts = levels[kept], counts[kept]
    if not len(levels):
        return None
    if len(levels) == 1 or (outside <= 0 and levels[-1] <= SMALL_LABELS):
        return levels.tolist()
    flat, highest = _flat(values) & (values != outside), float(contrast.max())
    if len(levels) > FEW_LEVELS:
        # A soft mask is flat only near its two ends, unless it was enlarged in blocks.
        flat_levels, areas = np.unique(values[flat], return_counts=True)
        solid = areas[np.isin(flat_levels, levels)] >= 0.2 * counts[np.isin(levels, flat_levels)]
        in_blocks = (highest >= 240 or highest == 100) and _fades(contrast, 0.1)
        return levels.tolist() if solid.sum() >= 0.7 * len(levels) and not in_blocks else None
    shares = np.sort(np.abs(levels.astype(float) - outside)) / highest
    if shares[0] < 0.02 and shares[-2] > 0.98:  # the noise of a good JPEG, at both ends
        return None
    core = contrast == highest
    edge = (contrast > 0) & ~core
    hugs_core = np.mean(_grown(core, 2)[edge]) > 0.8 and not (flat & edge).any()
    is_ramp = len(levels) > 2 and np.mean(_on_slope(contrast)[edge]) > 0.45
    return None if hugs_core or is_ramp else levels.tolist()


def soft_top(contrast: np.ndarray, outside: float) -> float:
    """Find the contrast that stands for wholly inside."""
    highest = float(contrast.max())
    if highest + min(outside, 0) < 2 and outside <= 1:
        return 1 - outside if outside <= 0.5 else outside
    if highest in FULL_SCALES and contrast.min() >= 0:
        return highest
    if plateau := _plateau(contrast):
        return plateau
    most = OVERSHOOT if contrast.min() < 0 else 1
    return next((scale for scale in FULL_SCALES if 0.5 < highest / scale <= most), highest)


def is_soft(contrast: np.ndarray, top: float, outside: float) -> bool:
    """Tell whether the values climb from the outside to `top` as an outline's do."""
    if contrast.min() < (1 - OVERSHOOT) * top:
        return False
    if _plateau(contrast, 0.5):
        return True
    if outside < -1:  # Hounsfield units rise from air too, but at once, and not to 1
        highest = float(contrast.max()) + outside
        return abs(highest - 1) < 0.01 or (highest < 1 and _fades(contrast, 0.1))
    undecided = np.count_nonzero(np.abs(contrast - top / 2) < top / 20)
    if undecided < 0.02 * np.count_nonzero(contrast > top / 2):
        return True
    if _roughness(contrast, top) > ROUGHEST:
        return False
    if top <= 2 or _plateau(contrast) or _fades(contrast, 0.5):
        return True
    return len(np.unique(contrast)) <= 2 * FEW_LEVELS  # a scan has more, even in a small lesion


def repeats(values: np.ndarray, image: np.ndarray) -> bool:
    """Tell whether a mask rises and falls with its image's noise, in any window or scale."""
    if values.shape != image.shape:
        return False
    middle = (len(values) // 2,) if values.ndim == 3 else ()
    ours, theirs = (np.sign(np.diff(array[middle].astype(float))) for array in (values, image))
    agreement = (ours * theirs)[(ours != 0) & (theirs != 0)]
    follows = len(agreement) > max(ours.size / 4, 100) and abs(agreement.mean()) > 0.9
    return bool(follows) or np.array_equal(values, image)


def soft_labels(contrast: np.ndarray, top: float) -> tuple[np.ndarray, list[float]]:
    """Cut a soft mask at half. Give each pixel's place among its levels, from 1, and the levels.

    It has several where labels, such as grey and white, were resampled or stored as JPEG.
    """
    levels = _wide_levels(contrast, top) if top >= 2 else []
    if len(levels) < 2:
        return (contrast >= top / 2).astype(np.uint8), [top]
    steps = np.array([0, *levels])
    nearest = np.digitize(contrast, (steps[1:] + steps[:-1]) / 2)
    labels = np.zeros(contrast.shape, np.uint8)
    for place, level in enumerate(levels, start=1):
        # A bright label's edge passes through the darker labels' values, far from their bodies.
        body = _flat(nearest) & (nearest == place) & _flat(np.abs(contrast - level) < top / 10)
        labels[_grown(body & (np.abs(contrast - level) < top / 10), 3) & (nearest == place)] = place
    labels[(labels == 0) & (contrast >= levels[-1] / 2)] = len(levels)
    return labels, levels


def _wide_levels(contrast: np.ndarray, top: float) -> list[float]:
    """List the values that each fill an area, where an edge would only pass through them."""
    filled, on_slope = contrast > top / 10, _on_slope(contrast)
    if top <= SMALL_LABELS:  # interpolated labels, of which the whole numbers remain
        values = contrast[filled & ~on_slope]
        levels, areas = np.unique(values[values == np.rint(values)], return_counts=True)
        return [float(level) for level in levels[areas >= 4]]
    levels, areas = np.unique(contrast[filled & _flat(contrast)], return_counts=True)
    wide: list[float] = []
    for place in np.argsort(-areas)[:FEW_LEVELS]:
        level, area = float(levels[place]), areas[place]
        nearby = (contrast > level - top / 10) & (contrast < level + top / 10)
        # Interpolation between slices leaves flat areas too, but on a slope across the slices.
        is_level = area >= max(16, nearby.sum() / 5) and on_slope[contrast == level].mean() < 0.3
        if is_level and all(abs(level - other) > top / 5 for other in wide):
            wide.append(level)
    return sorted(wide)


def _plateau(contrast: np.ndarray, share: float = 0.25) -> float:
    """Find the one value that fills this share of the brighter half, or give 0."""
    bright = contrast[contrast > contrast.max() / 2]
    levels, counts = np.unique(bright, return_counts=True)
    if not len(levels) or counts.max() < max(8, share * len(bright)):
        return 0
    return float(levels[counts.argmax()])


def _fades(contrast: np.ndarray, share: float) -> bool:
    """Tell whether the rim is at most this share as bright as the brighter half."""
    rim = (contrast > 0) & _grown(contrast <= 0, 1)
    bright = contrast[contrast > contrast.max() / 2]
    if not rim.any():
        return bool(np.median(contrast) < 0.1 * bright.mean())
    filled = contrast[contrast > 0]
    return bool(contrast[rim].mean() < share * min(bright.mean(), 1.5 * filled.mean()))


def _roughness(contrast: np.ndarray, top: float) -> float:
    """Count how often the middle values rise and fall along a line, on average."""
    middle = np.clip(contrast.astype(np.float32), top / 5, top * 3 / 4)
    ratios = [
        np.abs(np.diff(middle, axis=axis)).sum() / (2 * np.ptp(middle, axis=axis).sum() or 1)
        for axis in (-1, -2)
    ]
    return float(np.mean(ratios))


def _flat(values: np.ndarray) -> np.ndarray:
    """Mark the pixels whose eight neighbours in the plane have the same value."""
    flat = np.zeros(values.shape, bool)
    rows = (values[..., :-2] == values[..., 1:-1]) & (values[..., 2:] == values[..., 1:-1])
    column = values[..., 1:-1]
    flat[..., 1:-1, 1:-1] = rows[..., :-2, :] & rows[..., 1:-1, :] & rows[..., 2:, :]
    flat[..., 1:-1, 1:-1] &= column[..., :-2, :] == column[..., 1:-1, :]
    flat[..., 1:-1, 1:-1] &= column[..., 2:, :] == column[..., 1:-1, :]
    return flat


def _on_slope(values: np.ndarray) -> np.ndarray:
    """Mark the pixels that lie strictly between their two neighbours along some axis."""
    on_slope = np.zeros(values.shape, bool)
    for axis in range(values.ndim):
        line = np.moveaxis(values, axis, 0)
        before, here, after = line[:-2], line[1:-1], line[2:]
        between = ((before < here) & (here < after)) | ((before > here) & (here > after))
        np.moveaxis(on_slope, axis, 0)[1:-1] |= between
    return on_slope


def _grown(inside: np.ndarray, steps: int) -> np.ndarray:
    from scipy.ndimage import binary_dilation

    return binary_dilation(inside, iterations=steps)
