"""What the methods say of radiomic features: how they were made, and how stable they are."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from thoraxnet.common.formats.feature_settings import FeatureSettings
from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.common.report.wording import joined

CLASS_TITLES = {
    "shape": "shape",
    "shape2d": "2D shape",
    "firstorder": "first-order",
    **{name: name.upper() for name in ("glcm", "glrlm", "glszm", "gldm", "ngtdm")},
}
INTERPOLATORS = {"sitkBSpline": "B-spline", "sitkLinear": "linear"}
INTERPOLATORS |= {"sitkNearestNeighbor": "nearest-neighbour"}
IMAGE_TYPES = {
    "Original": "the original images",
    "LoG": "Laplacian-of-Gaussian filtered images",
    "Wavelet": "wavelet-filtered images",
    "Gradient": "gradient-magnitude images",
    "Square": "the squares of the intensities",
    "SquareRoot": "the square roots of the intensities",
    "Logarithm": "the logarithms of the intensities",
    "Exponential": "the exponentials of the intensities",
    "LBP2D": "local binary patterns in 2D",
    "LBP3D": "local binary patterns in 3D",
}
WAVELETS = {"coif": "Coiflet-", "db": "Daubechies-", "sym": "Symlet-", "haar": "Haar"}
AMOUNTS = {
    "binWidth": "bins of width {}",
    "binCount": "{} bins",
    "sigma": "σ = {} mm",
    "level": "{}-level decomposition",
    "padDistance": "a margin of {} voxels around each mask",
    "normalizeScale": "a standard deviation of {} for normalised intensities",
    "removeOutliers": "clipping of outliers at {} standard deviations",
    "voxelArrayShift": "an intensity offset of {} for the energy features",
    "gldm_a": "a tolerance of {} grey levels for the GLDM",
    "distances": "neighbours at a distance of {} voxels",
    "label": "the region with the value {} in each mask",
    "minimumROISize": "a minimum mask size of {} voxels",
}
"""The words for PyRadiomics' settings that are numbers."""
CHOICES = {
    ("force2D", "True"): "two-dimensional texture matrices",
    ("preCrop", "True"): "cropping to the lesion before filtering",
    ("resegmentMode", "relative"): "intensity limits that are fractions of the maximum",
    ("resegmentMode", "sigma"): "intensity limits in standard deviations from the mean",
    ("resegmentShape", "True"): "the limited masks for the shape features too",
    ("resegmentMode", "absolute"): "",
    ("force2Ddimension", "0"): "",
    ("start_level", "0"): "",
}
"""The words for its other settings, by name and value. A default needs none."""
INVARIANT = (
    "Each lesion was first cut out of its image with a fixed margin, as floating-point numbers, so "
    "that its features do not depend on how the file was saved."
)


def feature_sentences(run: RunFolder) -> list[str]:
    """Describe the features: how they were made, and how their stability was measured."""
    about, extractor = run.about, extractor_of(run)
    count = f"{about.feature_count:,} " if about.feature_count else ""
    if not extractor:
        sentences = [
            f"The only predictors were {count}features whose settings this run does not record."
        ]
    else:
        params = json.loads(extractor["params"])
        classes = params.get("featureClass") or CLASS_TITLES.keys() - {"shape2d"}
        titles = [title for name, title in CLASS_TITLES.items() if name in map(str.lower, classes)]
        sentences = [
            f"The only predictors were {count}radiomic features inside each mask, of the classes "
            f"{joined(titles)}. They follow the definitions of PyRadiomics [@pyradiomics].",
            *([INVARIANT] if extractor.get("invariant") else []),
            *describe_extraction(params),
        ]
    if about.icc_masks:
        sentences.append(
            "Each feature's stability was measured in the training cases as the intraclass "
            f"correlation between {compared_masks(about.icc_masks)}, for absolute agreement: "
            "ICC(2,1) [@shrout]."
        )
    return sentences


def compared_masks(masks: Sequence[str]) -> str:
    """Say which masks the ICCs compare, given their names in `Repeats`."""
    if all(name.startswith("mask") for name in masks):
        return f"the masks of {len(masks)} readers"
    return f"each mask and its copies {joined(masks[1:])} by one pixel in plane"


def extractor_of(run: RunFolder) -> Mapping[str, Any] | None:
    """Find the features' settings. Older runs record none, and had the paper's by default."""
    data = run.config.data
    if (
        run.about.feature_count
        or not isinstance(data, FeatureSettings)
        or data.features
        or data.params
    ):
        return run.about.extractor
    from thoraxnet.data.radiomics.extractor import read_extractor  # Numba is slow to import

    return vars(read_extractor(None, "builtin"))


def describe_extraction(params: Mapping[str, Any]) -> list[str]:
    """Put a PyRadiomics parameter file into sentences."""
    setting = {name: v for name, v in (params.get("setting") or {}).items() if v is not None}
    setting.pop("additionalInfo", None)
    spacing = setting.pop("resampledPixelSpacing", None)
    interpolator = setting.pop("interpolator", "sitkBSpline")
    grid = "The images were not resampled."
    if spacing:
        size = " × ".join(f"{side:g} mm" if side else "their own" for side in spacing)
        how = INTERPOLATORS.get(interpolator, interpolator)
        grid = f"The images were resampled to a spacing of {size} by {how} interpolation."
    width, count = setting.pop("binWidth", 25), setting.pop("binCount", None)
    bins = f"{count} bins" if count else f"bins of width {width:g}"
    normalised = "normalised" if setting.pop("normalize", False) else "not normalised"
    images = []
    for name, own in (params.get("imageType") or {"Original": {}}).items():
        details = ", ".join(_in_words(own or {}))
        images.append(IMAGE_TYPES.get(name, name) + (f" ({details})" if details else ""))
    sentences = [
        grid,
        f"Intensities were {normalised}, and were discretised into {bins}.",
        f"Features were measured on {joined(images)}.",
    ]
    if further := _in_words(setting):
        sentences.append(f"The extraction used {joined(further)}.")
    return [*sentences, "All other settings were PyRadiomics' defaults."]


def _in_words(settings: Mapping[str, Any]) -> list[str]:
    """Describe each setting. One that has no words here is given as the parameter file has it."""
    phrases = []
    for name, value in settings.items():
        if name in AMOUNTS and value is not None:
            amounts = value if isinstance(value, list) else [value]
            phrases.append(AMOUNTS[name].format(joined([f"{amount:g}" for amount in amounts])))
        elif name == "wavelet":
            family, order = re.findall(r"(\D*)(.*)", value)[0]
            phrases.append(f"{WAVELETS.get(family, family)}{order} wavelet")
        elif name == "resegmentRange":
            span = "of at least {:g}" if len(value) == 1 else "from {:g} to {:g}"
            phrases.append(f"masks limited to intensities {span.format(*sorted(value))}")
        else:
            written = f"the setting {name} = {json.dumps(value)}"
            phrases.append(CHOICES.get((name, str(value)), written))
    return [phrase for phrase in phrases if phrase]
