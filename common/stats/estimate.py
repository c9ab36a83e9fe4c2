"""An estimate with its 95% interval: an entry of `metrics.json`."""

import math
from typing import NotRequired, TypedDict

Z = 1.959963984540054


class Estimate(TypedDict):
    value: float | None
    low: NotRequired[float | None]
    high: NotRequired[float | None]
    undefined: NotRequired[str]
    """Why there is no value, or no interval."""
    note: NotRequired[str]


def undefined(why: str, value: float | None = None) -> Estimate:
    return {"value": value, "low": None, "high": None, "undefined": why}


def between(value: float, low: float, high: float) -> Estimate:
    return {"value": float(value), "low": float(low), "high": float(high)}


def wald(value: float, variance: float, least: float = 0) -> Estimate:
    half = Z * math.sqrt(variance)
    return between(value, max(least, value - half), min(1, value + half))


def wilson(share: float, size: float) -> Estimate:
    centre = (share + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * math.sqrt(share * (1 - share) / size + (Z / (2 * size)) ** 2) / (1 + Z**2 / size)
    return between(share, min(share, max(0, centre - half)), max(share, min(1, centre + half)))
