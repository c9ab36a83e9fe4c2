"""PyRadiomics as the engine, for the parameter files that the built-in one refuses."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.volume_masks import Outline, outline_of
from thoraxnet.data.radiomics.diagnostics import DIAGNOSTIC_NAMES
from thoraxnet.data.radiomics.names import DIAGNOSTICS
from thoraxnet.data.volumes.volume import with_geometry


class PyRadiomics:
    """Measures a lesion with PyRadiomics. A feature that it leaves out is NaN."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        try:
            from radiomics.featureextractor import RadiomicsFeatureExtractor
        except ImportError as error:
            raise InputError(
                'PyRadiomics is not installed. In a clone, `pip install ".[pyradiomics]"` '
                "builds it, with a C compiler"
            ) from error
        for name in ("radiomics", "pykwalify"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        try:
            self.extractor = RadiomicsFeatureExtractor(dict(params) or {"setting": {}})
        except Exception as error:  # its schema's errors share no base class with the others
            raise InputError(f"PyRadiomics refuses it: {getattr(error, 'msg', error)}") from error
        self.general = {"binWidth": 25, "binCount": None} | self.extractor.settings
        self.general["label"] = (params.get("setting") or {}).get("label")
        image_types = self.extractor.enabledImagetypes
        for section in (self.extractor.settings, *filter(None, image_types.values())):
            # With a whole number, its last bin edge overflows on 8-bit images.
            section["binWidth"] = float(section.get("binWidth") or self.general["binWidth"])
        self.bins = self.general | (
            image_types.get("Original", next(iter(image_types.values()))) or {}
        )
        wanted = (params.get("setting") or {}).get("additionalInfo", False)
        self.extractor.settings["additionalInfo"] = wanted
        features = [name for name in self._on_a_block() if not name.startswith(DIAGNOSTICS)]
        self.names = DIAGNOSTIC_NAMES + features if wanted else features

    def __call__(self, image: sitk.Image, outline: Outline) -> np.ndarray:
        spline = self.general["interpolator"] in ("sitkBSpline", sitk.sitkBSpline)
        if 2 in image.GetSize() and spline and self.general["resampledPixelSpacing"]:
            raise InputError("it has two slices, on which PyRadiomics' B-spline is wrong")
        try:
            found = self._execute(image, outline)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"PyRadiomics: {error}") from error
        # Its lengths of the axes come as complex numbers.
        return np.array([np.real(found.get(name, np.nan)) for name in self.names], float)

    def with_others(
        self, image: sitk.Image, outline: Outline, others: Sequence[Outline]
    ) -> np.ndarray:
        """Measure a lesion, and then its other outlines. One that is too small gets NaN."""
        found = np.full((1 + len(others), len(self.names)), np.nan)
        found[0] = self(image, outline)
        for row, other in enumerate(others, start=1):
            if other.inside.size > 1:
                with suppress(InputError):
                    found[row] = self(image, other)
        return found

    def _execute(self, image: sitk.Image, outline: Outline) -> dict[str, Any]:
        inside = outline.within(np.zeros(3, int), np.array(image.GetSize()))
        with warnings.catch_warnings(action="ignore"):
            return self.extractor.execute(image, with_geometry(inside.view(np.uint8), image), 1)

    def _on_a_block(self) -> dict[str, Any]:
        """Measure a block in which every filter has room, to learn the features' names."""
        settings = self.extractor.settings
        limits = dict.fromkeys(("resegmentRange", "minimumROISize", "resampledPixelSpacing"))
        self.extractor.settings = settings | limits
        image = sitk.GetImageFromArray(np.random.default_rng(0).normal(0, 1, (12, 12, 12)))
        image.SetSpacing([100.0] * 3)
        inside = np.pad(np.ones((4, 4, 4), bool), 4)
        if settings["force2D"]:
            inside &= np.indices(inside.shape)[settings["force2Ddimension"]] == 5
        try:
            return self._execute(image, outline_of(inside))
        finally:
            self.extractor.settings = settings
