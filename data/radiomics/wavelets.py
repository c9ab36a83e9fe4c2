"""PyWavelets' undecimated transform, computed only in a box, and rounded as it rounds.

A flat region's high bands are nothing but rounding error, on either side of the bins' edge at 0.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pywt

from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.radiomics.resample import Box


def wavelet_axes(settings: dict[str, Any]) -> list[int]:
    """List the array's axes that are filtered, in the order of a band's letters."""
    across = settings["force2Ddimension"] if settings["force2D"] else None
    return [axis for axis in (2, 1, 0) if axis != across]


def wavelet_bands(values: np.ndarray, box: Box, settings: dict[str, Any]) -> Iterator[np.ndarray]:
    """Yield each level's bands from LLH to HHH, then the last LLL. All levels use one filter."""
    kind = np.float32 if values.dtype == np.float32 else np.float64
    filters, axes = _filters(settings["wavelet"], kind), wavelet_axes(settings)
    levels = settings["start_level"] + settings["level"]
    reach, wanted = levels * filters.shape[1] // 2, []
    for axis, side in enumerate(box):
        size, margin = values.shape[axis], reach if axis in axes else 0
        if margin <= side.start and side.stop + margin <= size:
            values = values[
                (slice(None),) * axis + (slice(side.start - margin, side.stop + margin),)
            ]
            side = slice(margin, margin + side.stop - side.start)
        elif size % 2:  # the box sees the other end of the axis, whose length must be even
            values = values.take(np.arange(size + 1), axis, mode="wrap")
        wanted.append(side)

    smooth = np.ascontiguousarray(values, kind)
    for level in range(levels):
        is_last = level == levels - 1
        bands = smooth[None]
        for axis in axes:
            side = wanted[axis] if is_last else slice(0, smooth.shape[axis])
            shape = [2 * len(bands), *bands.shape[1:]]
            shape[1 + axis] = side.stop - side.start
            lines = bands.reshape(
                len(bands), -1, bands.shape[1 + axis], math.prod(shape[2 + axis :])
            )
            bands = _split(lines, filters, side.start, side.stop).reshape(shape)
        smooth = bands[0]
        if level >= settings["start_level"]:
            yield from bands[1:] if is_last else bands[(slice(1, None), *wanted)]
    yield smooth


@cache
def _filters(name: str, kind: type) -> np.ndarray:
    """Read the low and high filters off an impulse, since PyWavelets has its own for each type."""
    taps = pywt.Wavelet(name).dec_len
    impulse = np.eye(1, 2 * taps, taps // 2, dtype=kind)[0]
    return np.array(pywt.swt(impulse, name, level=1)[0])[:, :taps].copy()


@kernel
def _split(lines: np.ndarray, filters: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Split each band into low and high. `lines` is (band, before the axis, along it, after it)."""
    bands, before, size, after = lines.shape
    taps = filters.shape[1]
    halves = np.zeros((bands, 2, before, (stop - start) * after), lines.dtype)
    # Away from the ends of the axis, a tap takes one stretch of memory.
    first = min(max(start, taps // 2 - 1), stop)
    last = max(min(stop, size - taps // 2), first)
    for band in range(bands):
        for line in range(before):
            source, place = lines[band, line].reshape(-1), start
            while place < stop:
                length = last - first if place == first and last > first else 1
                centre, at = place + taps // 2, (place - start) * after
                low, high = halves[band, 0, line, at:], halves[band, 1, line, at:]
                for turn in range(taps):
                    # PyWavelets adds the taps that wrap around the end first, and backwards.
                    tap = centre - size - turn if turn <= centre - size else turn
                    from_here = source[(centre - tap) % size * after :]
                    to_low, to_high = filters[0, tap], filters[1, tap]
                    for k in range(length * after):
                        low[k] += to_low * from_here[k]
                        high[k] += to_high * from_here[k]
                place += length
    return halves
