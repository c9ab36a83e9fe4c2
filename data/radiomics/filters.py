"""The filtered images of a patch, under PyRadiomics' names."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pywt
import SimpleITK as sitk

from thoraxnet.data.radiomics.resample import Patch

SHORTEST = 4
"""The fewest voxels along an axis that ITK's recursive Gaussian takes."""
BANDS = ("LLH", "LHL", "LHH", "HLL", "HLH", "HHL", "HHH")


def filter_names(kind: str, settings: dict[str, Any]) -> list[str]:
    if kind == "LoG":
        return [f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D" for sigma in settings["sigma"]]
    if kind == "Wavelet":
        stems = ["wavelet", *(f"wavelet{level}" for level in range(2, settings["level"] + 1))]
        return [*(f"{stem}-{band}" for stem in stems for band in BANDS), f"{stems[-1]}-LLL"]
    return ["original"]


def filtered(kind: str, patch: Patch, settings: dict[str, Any]) -> Iterator[np.ndarray]:
    """Yield the images of `filter_names`. Each starts at the patch's corner, and may be larger."""
    if kind == "LoG":
        return _laplacians(patch, settings["sigma"])
    return _wavelets(patch.values, settings) if kind == "Wavelet" else iter([patch.values])


def _laplacians(patch: Patch, sigmas: list[float]) -> Iterator[np.ndarray]:
    """Yield the Laplacians of Gaussian. A thin patch is extended as the filter itself does."""
    missing = [(0, max(0, SHORTEST - side)) for side in patch.values.shape]
    image = sitk.GetImageFromArray(np.pad(patch.values, missing, "edge"))
    image.SetSpacing(patch.spacing[::-1])
    for sigma in sigmas:
        yield sitk.GetArrayFromImage(sitk.LaplacianRecursiveGaussian(image, sigma, True))


def _wavelets(values: np.ndarray, settings: dict[str, Any]) -> Iterator[np.ndarray]:
    """Yield the undecimated bands, with one filter at every level. Letters are for x, y and z."""
    smooth = np.pad(values, [(0, side % 2) for side in values.shape], "wrap")
    for level in range(settings["start_level"] + settings["level"]):
        bands = pywt.swtn(smooth, settings["wavelet"], level=1, axes=(2, 1, 0))[0]
        smooth = bands["aaa"]
        if level >= settings["start_level"]:
            yield from (bands[band.replace("L", "a").replace("H", "d")] for band in BANDS)
    yield smooth
