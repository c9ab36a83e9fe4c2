"""From a histogram, or a matrix of sizes or tones, to its features, in the order of `names.py`.

`levels` holds the grey level of each row. `logs[n]` is log2(n), since every probability here is a
ratio of two counts.
"""

import math

import numpy as np

from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.kernels.lanes import WIDTH, Lanes, any_lane, filled, load, look_up, store

EPSILON = 2.0**-52
"""PyRadiomics adds it inside each logarithm, which makes a uniform lesion's entropy -3.2e-16."""


@kernel
def information(count: Lanes, total: Lanes, log_total: Lanes, logs: np.ndarray) -> Lanes:
    """Return one count's term of an entropy, times the total."""
    surprise = count * (log_total - look_up(logs, count))
    return surprise - (count > 0.0) * total * (EPSILON / math.log(2))


@kernel
def entropy(counts: np.ndarray, total: Lanes, logs: np.ndarray) -> Lanes:
    bits, log_total = filled(0.0), look_up(logs, total)
    for row in range(len(counts)):
        count = load(counts, row)
        if any_lane(count):
            bits += information(count, total, log_total, logs)
    return bits / total


@kernel
def average(features: np.ndarray, used: Lanes, out: np.ndarray) -> None:
    """Average each row of features over the directions that are used."""
    flags = np.empty((1, WIDTH))
    store(flags, 0, used)
    for row in range(len(features)):
        total, number = 0.0, 0
        for lane in range(WIDTH):
            if flags[0, lane]:
                total += features[row, lane]
                number += 1
        out[row] = total / number if number else np.nan


@kernel
def _percentile(ordered: np.ndarray, share: float) -> float:
    """Return a percentile as NumPy rounds it, since a value equal to it is in the robust range."""
    place = (len(ordered) - 1) * share
    below = int(place)
    low, high, part = ordered[below], ordered[min(below + 1, len(ordered) - 1)], place - below
    return low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)


@kernel
def first_order(
    ordered: np.ndarray,
    counts: np.ndarray,
    logs: np.ndarray,
    shift: float,
    voxel: float,
    out: np.ndarray,
) -> None:
    """Compute the features of the sorted values. `counts` is their histogram, in lane 0."""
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
    for row in range(len(counts)):
        uniformity += (counts[row, 0] / size) ** 2
    bits = np.empty((1, WIDTH))
    store(bits, 0, entropy(counts, filled(size), logs))
    features = (
        energy,
        energy * voxel,
        bits[0, 0],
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
    for place, feature in enumerate(features):
        out[place] = feature


@kernel
def size_features(
    counts: np.ndarray, levels: np.ndarray, sizes: np.ndarray, logs: np.ndarray, out: np.ndarray
) -> None:
    """Compute the features of runs, zones or dependences. `counts` goes by size, then by level."""
    by_level, by_size = np.zeros((len(levels), WIDTH)), np.zeros((len(sizes), WIDTH))
    number = voxels = small = large = low = high = filled(0.0)
    small_low = small_high = large_low = large_high = filled(0.0)
    for j in range(len(sizes)):
        column = lows = highs = filled(0.0)
        for i in range(len(levels)):
            count = load(counts, j * len(levels) + i)
            if any_lane(count):
                store(by_level, i, load(by_level, i) + count)
                column += count
                lows += count * (1 / levels[i] ** 2)
                highs += count * levels[i] ** 2
        store(by_size, j, column)
        square = float(sizes[j]) ** 2
        number, voxels = number + column, voxels + column * sizes[j]
        small, large = small + column * (1 / square), large + column * square
        low, high = low + lows, high + highs
        small_low, small_high = small_low + lows * (1 / square), small_high + highs * (1 / square)
        large_low, large_high = large_low + lows * square, large_high + highs * square

    level_squares, level_variance = _spread(by_level, levels, number)
    size_squares, size_variance = _spread(by_size, sizes, number)
    emphases = (small, large, low, high, small_low, small_high, large_low, large_high)
    unevenness = (level_squares, level_squares / number, size_squares, size_squares / number)
    features = np.empty((16, WIDTH))
    for place, total in enumerate(emphases + unevenness):
        store(features, place, total / number)
    store(features, 12, number / voxels)
    store(features, 13, level_variance)
    store(features, 14, size_variance)
    store(features, 15, entropy(counts, number, logs))
    average(features, number, out)


@kernel
def _spread(margin: np.ndarray, values: np.ndarray, number: Lanes) -> tuple[Lanes, Lanes]:
    """Return the sum of a margin's squared counts, and the variance of its values."""
    squares = weighted = variance = filled(0.0)
    for i in range(len(values)):
        squares += load(margin, i) * load(margin, i)
        weighted += load(margin, i) * values[i]
    mean = weighted / number
    for i in range(len(values)):
        variance += load(margin, i) * (values[i] - mean) * (values[i] - mean)
    return squares, variance / number


@kernel
def tone_features(
    counts: np.ndarray, differences: np.ndarray, levels: np.ndarray, number: int, out: np.ndarray
) -> None:
    """Compute NGTDM's features from each level's count and differences from its neighbours."""
    size = len(levels)
    shares, weighted = np.empty(size), np.empty(size)
    all_differences = fineness = contrast = change = complexity = strength = 0.0
    for i in range(size):
        shares[i] = counts[i, 0] / number
        weighted[i] = shares[i] * differences[i]
        all_differences += differences[i]
        fineness += weighted[i]
        for j in range(i):  # each pair of levels stands for both of its orders
            gap, both = float(levels[i] - levels[j]), shares[i] + shares[j]
            contrast += 2 * shares[i] * shares[j] * gap**2
            change += 2 * abs(levels[i] * shares[i] - levels[j] * shares[j])
            complexity += 2 * gap * (weighted[i] + weighted[j]) / both
            strength += 2 * both * gap**2
    out[0] = 1 / fineness if fineness else 1e6
    out[1] = contrast * all_differences / number / (size * (size - 1)) if size > 1 else 0.0
    out[2] = fineness / change if change else 0.0
    out[3] = complexity / number
    out[4] = strength / all_differences if all_differences else 0.0
