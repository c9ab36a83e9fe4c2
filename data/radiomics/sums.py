"""From a histogram or a texture matrix to its features, in the order of `names.py`.

`levels` holds the grey level of each row. `logs[n]` is log2(n), since every probability here is a
ratio of two counts.
"""

import math

import numpy as np

from thoraxnet.data.radiomics.eigen import largest_magnitude
from thoraxnet.data.radiomics.kernel import kernel

EPSILON = 2.0**-52
"""PyRadiomics adds it inside each logarithm, which makes a uniform lesion's entropy -3.2e-16."""


@kernel
def entropy(counts: np.ndarray, total: int, logs: np.ndarray) -> float:
    bits, filled = 0.0, 0
    for count in counts:
        bits += count * (logs[total] - logs[count])
        filled += count > 0
    return bits / total - filled * EPSILON / math.log(2)


@kernel
def _percentile(ordered: np.ndarray, share: float) -> float:
    """Return a percentile as NumPy rounds it, since a value equal to it is in the robust range."""
    place = (len(ordered) - 1) * share
    below = int(place)
    low, high, part = ordered[below], ordered[min(below + 1, len(ordered) - 1)], place - below
    return low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)


@kernel
def first_order(
    ordered: np.ndarray, counts: np.ndarray, logs: np.ndarray, shift: float, voxel: float
) -> np.ndarray:
    size, least, most = len(ordered), ordered[0], ordered[-1]
    low, high = _percentile(ordered, 0.1), _percentile(ordered, 0.9)
    energy = mean = robust_mean = robust_size = 0.0
    for value in ordered:
        energy += (value + shift) ** 2
        mean += value
        if low <= value <= high:
            robust_mean += value
            robust_size += 1
    mean, robust_mean = mean / size if most > least else least, robust_mean / robust_size
    absolute = robust = second = third = fourth = 0.0
    for value in ordered:
        gap = value - mean
        absolute += abs(gap)
        second += gap**2
        third += gap**3
        fourth += gap**4
        if low <= value <= high:
            robust += abs(value - robust_mean)
    variance, uniformity = second / size, 0.0
    for count in counts:
        uniformity += (count / size) ** 2
    return np.array(
        (
            energy,
            energy * voxel,
            entropy(counts, size, logs),
            least,
            low,
            high,
            most,
            mean,
            _percentile(ordered, 0.5),
            _percentile(ordered, 0.75) - _percentile(ordered, 0.25),
            most - least,
            absolute / size,
            robust / robust_size if robust_size else 0.0,
            math.sqrt(energy / size),
            math.sqrt(variance),
            third / size / variance**1.5 if variance else 0.0,
            fourth / size / variance**2 if variance else 0.0,
            variance,
            uniformity,
        )
    )


@kernel
def cooccurrence_features(
    one_way: np.ndarray, levels: np.ndarray, logs: np.ndarray, total: np.ndarray
) -> None:
    """Add the features of one direction's symmetric matrix to `total`."""
    size, top = len(levels), levels[-1]
    counts, margin = np.empty((size, size), np.int64), np.zeros(size, np.int64)
    by_sum, by_gap = np.zeros(2 * top + 1, np.int64), np.zeros(top, np.int64)
    pairs = squares = most = products = 0
    for i in range(size):
        for j in range(i + 1):
            count = counts[i, j] = counts[j, i] = one_way[i, j] + one_way[j, i]
            both = count * (1 if i == j else 2)
            by_sum[levels[i] + levels[j]] += both
            by_gap[levels[i] - levels[j]] += both

    mean = variance = 0.0
    for i in range(size):
        row = weighted = 0
        for j in range(size):
            count = counts[i, j]
            row += count
            weighted += count * levels[j]
            squares += count * count
            most = max(most, count)
        margin[i] = row
        pairs += row
        products += weighted * levels[i]
        mean += row * levels[i]
    mean /= pairs
    for i in range(size):
        variance += margin[i] * (levels[i] - mean) ** 2 / pairs

    tendency = shade = prominence = 0.0
    for k in range(len(by_sum)):
        share, off = by_sum[k] / pairs, k - 2 * mean
        tendency += share * off**2
        shade += share * off**3
        prominence += share * off**4
    average = contrast = idm = idmn = inverse = idn = inverse_variance = spread = 0.0
    for k in range(top):
        share = by_gap[k] / pairs
        average += share * k
        contrast += share * k**2
        idm += share / (1 + k**2)
        idmn += share / (1 + k**2 / top**2)
        inverse += share / (1 + k)
        idn += share / (1 + k / top)
        inverse_variance += share / k**2 if k else 0.0
    for k in range(top):
        spread += by_gap[k] / pairs * (k - average) ** 2

    joint, single = entropy(counts.ravel(), pairs, logs), entropy(margin, pairs, logs)
    shared = 2 * single - joint if 2 * single - joint > 1e-13 else 0.0  # mutual information
    features = (
        products / pairs,
        mean,
        prominence,
        shade,
        tendency,
        contrast,
        (tendency - contrast) / 4 / (variance + EPSILON) if variance else 1.0,
        average,
        entropy(by_gap, pairs, logs),
        spread,
        squares / pairs**2,
        joint,
        -shared / single,
        math.sqrt(-math.expm1(-2 * shared)),
        idm,
        idmn,
        inverse,
        idn,
        inverse_variance,
        most / pairs,
        2 * mean,
        entropy(by_sum, pairs, logs),
        variance,
        _maximal_correlation(counts, margin, pairs) if size > 1 else 1.0,
    )
    for place in range(len(features)):
        total[place] += features[place]


@kernel
def _maximal_correlation(counts: np.ndarray, margin: np.ndarray, pairs: int) -> float:
    """Return the maximal correlation coefficient.

    Haralick's Q is similar to the square of this matrix, once its eigenvalue of 1 is gone.
    """
    rows = np.flatnonzero(margin)
    roots = np.sqrt(margin[rows] / pairs)
    scales = 1 / np.sqrt(margin[rows])
    matrix = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(len(rows)):
            matrix[i, j] = counts[rows[i], rows[j]] * scales[i] * scales[j] - roots[i] * roots[j]
    return largest_magnitude(matrix)


@kernel
def size_features(
    counts: np.ndarray, levels: np.ndarray, sizes: np.ndarray, logs: np.ndarray, total: np.ndarray
) -> None:
    """Add the features of a matrix of grey levels by run length, zone size or dependence."""
    by_level, by_size = np.zeros(len(levels)), np.zeros(len(sizes))
    larges = sizes.astype(np.float64) ** 2
    smalls, sums, number = 1 / larges, np.zeros(8), 0
    for i in range(len(levels)):
        row, small, large, high = 0, 0.0, 0.0, float(levels[i]) ** 2
        for j in range(len(sizes)):
            count = counts[i, j]
            row += count
            by_size[j] += count
            small += count * smalls[j]
            large += count * larges[j]
        by_level[i] = row
        number += row
        terms = (small, large, row / high, row * high)
        for k, term in enumerate((*terms, small / high, small * high, large / high, large * high)):
            sums[k] += term
    for k in range(8):
        total[k] += sums[k] / number

    for k, (margin, values) in enumerate(((by_level, levels), (by_size, sizes))):
        squares = weighted = variance = 0.0
        for i in range(len(values)):
            squares += margin[i] ** 2
            weighted += margin[i] * values[i]
        for i in range(len(values)):
            variance += margin[i] * (values[i] - weighted / number) ** 2
        total[8 + 2 * k] += squares / number
        total[9 + 2 * k] += squares / number**2
        total[13 + k] += variance / number
    total[12] += number / weighted  # by now, the voxels
    for i in range(len(levels)):
        total[15] += entropy(counts[i, : len(sizes)], number, logs)


@kernel
def tone_features(voxels: np.ndarray, differences: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Compute NGTDM's features from each level's count and differences from its neighbours."""
    size, number, all_differences = len(levels), voxels.sum(), differences.sum()
    shares = voxels / number
    weighted = shares * differences
    contrast = change = complexity = strength = 0.0
    for i in range(size):
        for j in range(size):
            gap, both = abs(levels[i] - levels[j]), shares[i] + shares[j]
            contrast += shares[i] * shares[j] * gap**2
            change += abs(levels[i] * shares[i] - levels[j] * shares[j])
            complexity += gap * (weighted[i] + weighted[j]) / both
            strength += both * gap**2
    fineness = weighted.sum()
    return np.array(
        (
            1 / fineness if fineness else 1e6,
            contrast * all_differences / number / (size * (size - 1)) if size > 1 else 0.0,
            fineness / change if change else 0.0,
            complexity / number,
            strength / all_differences if all_differences else 0.0,
        )
    )
