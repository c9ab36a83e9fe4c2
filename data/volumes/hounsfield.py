"""The one check, for every command, that a volume's values can be Hounsfield units."""

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.images.pixels import spread
from thoraxnet.data.volumes.volume import MODALITY_KEY

OTHER_MODALITIES = {"MR": "an MR", "PT": "a PET", "NM": "a SPECT", "US": "an ultrasound"}
AIR = -1024
PADDING = -1100
"""Scanners fill the corners outside their field of view with a value below this."""
FLATTEST = 20
"""Noise alone spans more Hounsfield units."""
WIDEST_CROP = 150
"""In millimetres. A wider volume is a scan of the body, and no crop around a lesion."""
SAMPLE = 100_000


def not_hounsfield(volume: sitk.Image) -> str:
    """Say why a volume's values cannot be Hounsfield units, or return an empty text."""
    modality = volume.GetMetaData(MODALITY_KEY) if volume.HasMetaDataKey(MODALITY_KEY) else ""
    if modality in OTHER_MODALITIES:
        return f"it is {OTHER_MODALITIES[modality]} series, so its values are not Hounsfield units"
    voxels = sitk.GetArrayViewFromImage(volume)
    sample = voxels[spread(len(voxels), 9)].ravel()
    if sample.dtype.kind == "f":
        sample = sample[np.isfinite(sample)]
    if not sample.size:
        return ""
    low, high = float(sample.min()), float(sample.max())
    whole_body = min(np.multiply(volume.GetSize(), volume.GetSpacing())[:2]) > WIDEST_CROP
    sample = sample[:: sample.size // SAMPLE | 1]
    why = f"its values run from {low:g} to {high:g}"
    if _too_high(sample):
        why += ", with almost none where lung and fat belong (is the rescale intercept missing?)"
    elif _too_low(sample[sample > low]):
        why += ", and most lie below air (was the rescale intercept added twice?)"
    elif _only_padding_is_negative(sample, low):
        why += ", and only its padding is negative"
    elif low < (-300 if whole_body else 0) and high - low >= FLATTEST:
        return ""
    return f"{why}, so they are not Hounsfield units"


def _too_high(values: np.ndarray) -> bool:
    """Tell whether soft tissue lies where bone should, as it does with 1024 added."""
    body = values[values > -950]
    if not body.size:
        return False
    lung_or_fat = np.count_nonzero(body < -50) / body.size
    shifted_tissue = np.count_nonzero((body > 900) & (body < 1150)) / body.size
    no_lung_or_fat = lung_or_fat < 0.02 and np.percentile(body, 99) > 600
    return bool(no_lung_or_fat or shifted_tissue > max(0.1, float(lung_or_fat)))


def _only_padding_is_negative(values: np.ndarray, lowest: float) -> bool:
    """Tell whether values from 0 upward stand beside padding.

    Padding as high as air may also be what is left around a solid lesion that was cut out, so
    then the levels must fill much of the volume, and span more than soft tissue does.
    """
    levels = values[values > max(lowest, PADDING)]
    if lowest >= 0 or not levels.size or levels.min() < 0:
        return False
    return lowest <= PADDING or (
        lowest <= -1000 and levels.size > values.size / 3 and np.ptp(levels) > 150
    )


def _too_low(values: np.ndarray) -> bool:
    """Tell whether soft tissue lies where air should, and lung below that."""
    return bool(
        values.size
        and values.min() < PADDING  # which is quick to rule out
        and np.percentile(values, 25) < PADDING
        and np.percentile(values, 99) < -300
    )
