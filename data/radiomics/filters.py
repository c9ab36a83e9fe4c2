"""The filtered images of a patch, under PyRadiomics' names."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.radiomics.laplacian import laplacian
from thoraxnet.data.radiomics.resample import Box, Patch
from thoraxnet.data.radiomics.wavelets import wavelet_axes, wavelet_bands

OF_EACH_VALUE = {
    "Square": lambda values, top: (1 / np.sqrt(top) * values) ** 2,
    "SquareRoot": lambda values, top: np.sign(values) * np.sqrt(np.abs(values) * top),
    "Logarithm": lambda values, top: (
        np.sign(values) * np.log(np.abs(values) + 1) * (top / np.log(top + 1))
    ),
    "Exponential": lambda values, top: np.exp(np.log(top) / top * values),
}
"""Each is scaled so that `top`, the patch's largest absolute value, stays as it is."""
IMAGE_TYPES = ("Original", "LoG", "Wavelet", "Gradient", *OF_EACH_VALUE)


def filter_names(kind: str, settings: dict[str, Any]) -> list[str]:
    if kind == "LoG":
        return [f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D" for sigma in settings["sigma"]]
    if kind == "Wavelet":
        smooth, *bands = map("".join, itertools.product("LH", repeat=len(wavelet_axes(settings))))
        stems = ["wavelet", *(f"wavelet{level}" for level in range(2, settings["level"] + 1))]
        return [*(f"{stem}-{band}" for stem in stems for band in bands), f"{stems[-1]}-{smooth}"]
    return [kind.lower()]


def filtered(kind: str, patch: Patch, box: Box, settings: dict[str, Any]) -> Iterator[np.ndarray]:
    """Yield the images of `filter_names`, within a box of the patch."""
    if kind == "Original":
        yield patch.values[box]
    elif kind == "LoG":
        for sigma in settings["sigma"]:
            yield laplacian(patch.values, patch.spacing, sigma, box)
    elif kind == "Wavelet":
        yield from wavelet_bands(patch.values, box, settings)
    elif kind == "Gradient":
        yield _gradient(patch, box, in_millimetres=settings["gradientUseSpacing"])
    else:
        top = np.float64(max(float(patch.values.max()), -float(patch.values.min())))
        with np.errstate(all="ignore"):  # a blank image gives NaN, which the caller refuses
            values = OF_EACH_VALUE[kind](patch.values[box].astype(np.float64), top)
        yield values


def _gradient(patch: Patch, box: Box, *, in_millimetres: bool) -> np.ndarray:
    around = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
    image = sitk.GetImageFromArray(patch.values[around])
    image.SetSpacing(patch.spacing[::-1])
    magnitude = sitk.GetArrayFromImage(sitk.GradientMagnitude(image, in_millimetres))
    pairs = zip(box, around, strict=True)
    return magnitude[tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)]
