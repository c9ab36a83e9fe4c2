"""PyRadiomics' 13 numbers on the scan and the mask. No model gets them."""

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.masks.volume_masks import Outline
from thoraxnet.data.radiomics.names import DIAGNOSTICS
from thoraxnet.data.radiomics.resample import Patch

VALUES, PIECES = ("Mean", "Minimum", "Maximum"), ("VoxelNum", "VolumeNum")
DIAGNOSTIC_NAMES = [
    f"{DIAGNOSTICS}{part}_{name}"
    for part, names in {
        "Image-original": VALUES,
        "Mask-original": PIECES,
        "Image-interpolated": VALUES,
        "Mask-interpolated": PIECES + VALUES,
    }.items()
    for name in names
]


def diagnostics(image: sitk.Image, outline: Outline, patch: Patch) -> np.ndarray:
    original = [*_values(sitk.GetArrayViewFromImage(image)), *_pieces(outline.inside)]
    resampled = [*_values(patch.values), *_pieces(patch.inside)]
    return np.array([*original, *resampled, *_values(patch.values[patch.inside])], float)


def _values(values: np.ndarray) -> tuple[float, float, float]:
    return values.mean(dtype=float), values.min(), values.max()


def _pieces(inside: np.ndarray) -> tuple[int, int]:
    from scipy import ndimage  # it is slow to import

    return int(np.count_nonzero(inside)), ndimage.label(inside, np.ones((3, 3, 3)))[1]
