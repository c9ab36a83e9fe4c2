"""Measure what a file says apart from its lesion: size, format, scanner and burnt-in marks."""

from pathlib import Path

import numpy as np

from thoraxnet.data.files import volume_suffix
from thoraxnet.data.pixels import Pixels

VERSION = 1
"""Part of the cache's key. Raise it whenever a trait is measured in another way."""

Traits = dict[str, float | str]


def file_traits(path: Path, frame: Pixels | None) -> Traits:
    """Return the traits of an image file with its first frame, or of a volume with None."""
    traits: Traits = {"format": volume_suffix(path) or path.suffix.lower()}
    if frame is not None:
        traits |= {"height": float(frame.shape[0]), "width": float(frame.shape[1])}
    return traits


def mask_traits(mask: np.ndarray) -> Traits:
    """Return the traits of a mask. The lesion's size and shape are never among them."""
    return {"blank_mask": float(not mask.any())}
