"""The grey level co-occurrence matrices of an image and their features, a direction to a lane."""

import math

import numpy as np

from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.kernels.lanes import (
    WIDTH,
    any_lane,
    filled,
    load,
    look_up,
    store,
    where,
)
from thoraxnet.data.radiomics.eigen import Triangle, maximal_correlation
from thoraxnet.data.radiomics.sums import EPSILON, average, entropy, information

IMC2 = 13
"""Its place among the features."""


@kernel
def count_pairs(ranks: np.ndarray, places: np.ndarray, steps: np.ndarray, size: int) -> Triangle:
    """Count the neighbours by their higher and lower rank, and keep the cells that are filled."""
    counts = np.zeros(((size + 1) * (size + 2) // 2, WIDTH), np.int32)
    for place in places:
        own = np.uint32(ranks[place])
        for lane in range(len(steps)):
            other = np.uint32(ranks[np.uint32(place + steps[lane])])
            high, low = max(own, other), min(own, other)
            counts[np.uint32((high * (high + np.uint32(1)) >> np.uint32(1)) + low), lane] += 1

    ends, columns, kept = np.empty(size, np.uint32), np.empty(len(counts), np.uint16), 0
    for i in range(size):
        first = (i + 1) * (i + 2) // 2 + 1  # after the neighbours outside, whose rank is 0
        for j in range(i + 1):
            if any_lane(load(counts, first + j)):
                for lane in range(WIDTH):
                    counts[kept, lane] = counts[first + j, lane]
                columns[kept] = j
                kept += 1
        ends[i] = kept
    return ends, columns, counts


@kernel
def cooccurrence_features(
    triangle: Triangle, levels: np.ndarray, logs: np.ndarray, with_mcc: bool, out: np.ndarray
) -> None:
    """Compute the features of the symmetric matrices, which are `triangle` plus its transpose."""
    ends, columns, counts = triangle
    size, top = len(levels), levels[-1]
    pairs = filled(0.0)
    for cell in range(ends[-1]):
        pairs += 2 * load(counts, cell)

    margin = np.zeros((size, WIDTH))
    by_sum, by_gap = np.zeros((2 * top + 1, WIDTH)), np.zeros((top, WIDTH))
    squares = most = products = joint = filled(0.0)
    log_pairs, start = look_up(logs, pairs), np.uint32(0)
    for i in range(size):
        for cell in range(start, ends[i]):
            one_way, j = load(counts, cell), columns[cell]
            store(margin, i, load(margin, i) + one_way)
            store(margin, j, load(margin, j) + one_way)
            both, added, gap = 2 * one_way, levels[i] + levels[j], levels[i] - levels[j]
            store(by_sum, added, load(by_sum, added) + both)
            store(by_gap, gap, load(by_gap, gap) + both)
            count, cells = (both, 1.0) if i == j else (one_way, 2.0)
            squares += both * count
            products += both * (levels[i] * levels[j])
            most = where(count > most, count, most)
            joint += cells * information(count, pairs, log_pairs, logs)
        start = ends[i]

    mean = variance = tendency = shade = prominence = filled(0.0)
    for i in range(size):
        mean += load(margin, i) * levels[i]
    mean, each = mean / pairs, 1 / pairs
    for i in range(size):
        variance += load(margin, i) * each * (levels[i] - mean) * (levels[i] - mean)
    for k in range(len(by_sum)):
        off = k - 2 * mean
        term = load(by_sum, k) * each * off * off
        tendency += term
        shade += term * off
        prominence += term * off * off

    difference = contrast = idm = idmn = inverse = idn = inverse_variance = spread = filled(0.0)
    for k in range(top):
        share = load(by_gap, k) * each
        difference += share * k
        contrast += share * k**2
        idm += share * (1 / (1 + k**2))
        idmn += share * (1 / (1 + k**2 / top**2))
        inverse += share * (1 / (1 + k))
        idn += share * (1 / (1 + k / top))
        inverse_variance += share * (1 / k**2 if k else 0.0)
    for k in range(top):
        spread += load(by_gap, k) * each * (k - difference) * (k - difference)

    joint, single = joint / pairs, entropy(margin, pairs, logs)
    shared = where(2 * single - joint > 1e-13, 2 * single - joint, 0.0)  # mutual information
    found = (
        products / pairs,
        mean,
        prominence,
        shade,
        tendency,
        contrast,
        where(variance, (tendency - contrast) / 4 / (variance + EPSILON), 1.0),
        difference,
        entropy(by_gap, pairs, logs),
        spread,
        squares / pairs / pairs,
        joint,
        (0 - shared) / single,
        shared,  # from which Imc2 follows below
        idm,
        idmn,
        inverse,
        idn,
        inverse_variance,
        most / pairs,
        2 * mean,
        entropy(by_sum, pairs, logs),
        variance,
        maximal_correlation(triangle, margin, pairs) if with_mcc and size > 1 else filled(1.0),
    )
    features = np.empty((len(found), WIDTH))
    for place, feature in enumerate(found):
        store(features, place, feature)
    for lane in range(WIDTH):
        features[IMC2, lane] = math.sqrt(-math.expm1(-2 * features[IMC2, lane]))
    average(features, pairs, out)
