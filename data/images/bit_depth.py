"""Scale images that are deeper than 8 bits, whose files do not say how many bits are in use."""

import numpy as np

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import Pixels, to_uint8

DEPTHS = (8, 10, 12, 14, 16)
STRAY_SHARE = 0.001
"""This share of the pixels may be brighter than white without changing the depth."""
OVERSHOOT = 1.5
"""Values up to this multiple of a cohort's white, or of a float image's 1, are clipped to it."""


def bits_in_use(values: np.ndarray) -> int:
    """Estimate an image's bit depth, whatever its burnt-in text or a few hot pixels hold."""
    bulk = _bulk(values)
    if bulk.max() > 255 and not ((bulk % 257).any() and (bulk % 256).any()):
        return 16  # 8 bits that were widened, however dark the image is
    return _fewest_bits(bulk.max())


def is_fraction(values: np.ndarray) -> bool:
    """Tell whether these are floats on a scale from 0 to 1."""
    return values.dtype.kind == "f" and _bulk(values).max() <= OVERSHOOT


def scaled(values: np.ndarray, cohort_bits: int | None) -> Pixels:
    """Scale an image to 8 bits. Images of one cohort share its depth, so dark ones stay dark.

    An image that is far darker or brighter than that depth allows comes from another source, and
    is scaled from its own.
    """
    _check_range(values)
    if is_fraction(values):
        return to_uint8(values, 1)
    bits = bits_in_use(values)
    if cohort_bits and cohort_bits - 2 <= bits and _bulk(values).max() < OVERSHOOT * 2**cohort_bits:
        bits = cohort_bits
    return to_uint8(values, 2**bits - 1)


def scaled_by_maximum(values: np.ndarray) -> Pixels:
    """Scale an image from the fewest bits that hold its brightest pixel, for earlier models."""
    _check_range(values)
    if values.dtype.kind == "f" and values.max() <= 1:
        return to_uint8(values, 1)
    return to_uint8(values, 2 ** _fewest_bits(values.max()) - 1)


def _bulk(values: np.ndarray) -> np.ndarray:
    """Leave out the brightest value, which text and saturation have, and then the strays."""
    rest = values[values < values.max()]
    if not rest.any():
        return values
    last = max(0, len(rest) - 2 - int(STRAY_SHARE * len(rest)))
    bulk = np.partition(rest, last)[: last + 1]
    return bulk if bulk.any() else values


def _fewest_bits(brightest: float) -> int:
    return next((bits for bits in DEPTHS if brightest < 2**bits), DEPTHS[-1])


def _check_range(values: np.ndarray) -> None:
    low, high = values.min(), values.max()
    if not 0 <= low <= high < 1 << 16:
        raise InputError(f"its values run from {low} to {high}, outside 0 to 65535")
