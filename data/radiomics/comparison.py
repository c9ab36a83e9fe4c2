"""Tell whether two sets of PyRadiomics settings give the same feature values."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from thoraxnet.data.radiomics.extractor import Extractor
from thoraxnet.data.radiomics.settings import GENERAL, ONLY_THE_DEFAULT, interpolator_name

DEFAULTS = {name: rule[0] for name, rule in GENERAL.items()} | ONLY_THE_DEFAULT
WITHOUT_EFFECT = {
    *("additionalInfo", "sigma"),  # they add columns, under names of their own
    *("label", "label_channel", "correctMask", "geometryTolerance"),  # how a mask is read
    *("minimumROIDimensions", "minimumROISize"),  # which masks are refused
}
DEPENDENTS = {
    "resampledPixelSpacing": ("interpolator",),
    "normalize": ("normalizeScale", "removeOutliers"),
    "resegmentRange": ("resegmentMode", "resegmentShape"),
    "force2D": ("force2Ddimension",),
}
"""Settings that count only while another is on."""
OF_WAVELETS = ("wavelet", "level", "start_level")
BIN_WITNESSES = tuple(
    f"original_{name}"
    for name in (
        "firstorder_mean",
        "firstorder_minimum",
        "firstorder_variance",
        "gldm_highgraylevelemphasis",
    )
)


def settings_difference(found: Extractor, expected: Extractor) -> str | None:
    """Name the first setting that changes a feature which both give, or return None.

    The result reads "binWidth 5, not 25". The engine and the choice of features do not count.
    """
    ours, theirs = _by_image_type(found), _by_image_type(expected)
    # Shape features need no image type, and depend on the general settings.
    for image_type in [name for name in ours if name and name in theirs] or [""]:
        first, second = ours[image_type], theirs[image_type]
        for name in first | second:
            # A setting that only one of them uses hangs on another, which differs too.
            if name in DEFAULTS and not (name in first and name in second):
                continue
            if first.get(name) != second.get(name):
                where = f" for {image_type} images" if image_type not in ("", "Original") else ""
                values = (json.dumps(settings.get(name)) for settings in (first, second))
                return "{} {}, not {}{}".format(name, *values, where)
    if found.invariant != expected.invariant:
        return f"invariant {json.dumps(found.invariant)}, not {json.dumps(expected.invariant)}"
    return None


def bin_width_difference(
    names: Sequence[str], values: np.ndarray, expected: Extractor
) -> str | None:
    """Name the bin width that a table's values prove, if it is not the expected one.

    This serves tables with no record of their settings. A voxel's grey level is its height above
    the lesion's minimum, in bins, plus 0 to 2. The same then holds for their root mean squares,
    and GLDM's high grey level emphasis is the mean square of the levels.
    """
    width = _by_image_type(expected).get("Original", {}).get("binWidth")
    columns = {name.lower(): place for place, name in enumerate(names)}
    if not (width and columns.keys() >= {*BIN_WITNESSES}):
        return None
    mean, minimum, variance, squares = values[:, [columns[name] for name in BIN_WITNESSES]].T
    usable = (mean > minimum) & (variance > 0) & (squares >= 1)
    if usable.sum() <= len(usable) / 2:  # the user has standardised them, or left them empty
        return None
    height = np.sqrt(variance[usable] + (mean - minimum)[usable] ** 2)
    level = np.sqrt(squares[usable])
    if np.mean(np.abs(level - height / width - 1) <= 1.01) >= 0.5:
        return None
    return f"binWidth about {np.median(height / (level - 0.99)):.2g}, not {width:g}"


def _by_image_type(extractor: Extractor) -> dict[str, dict[str, Any]]:
    """Return the settings in effect for each image type, and under "" the general ones."""
    params = json.loads(extractor.params)
    general = _given(params.get("setting"))
    image_types: dict[str, Any] = {"": {}} | (params.get("imageType") or {"Original": {}})
    return {
        name: _in_effect(name, DEFAULTS | general | _given(settings))
        for name, settings in image_types.items()
    }


def _given(section: dict[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (section or {}).items() if value is not None}


def _in_effect(image_type: str, settings: dict[str, Any]) -> dict[str, Any]:
    unused = set(WITHOUT_EFFECT)
    for switch, dependents in DEPENDENTS.items():
        if not settings[switch]:
            unused.update(dependents)
    if settings["binCount"]:
        unused.add("binWidth")
    if image_type != "Wavelet":
        unused.update(OF_WAVELETS)
    if settings["resampledPixelSpacing"]:
        unused.add("preCrop")  # resampling crops anyway
    elif not settings["preCrop"]:
        unused.add("padDistance")
    if settings["resegmentRange"]:
        settings["resegmentRange"] = sorted(settings["resegmentRange"])
    settings["interpolator"] = interpolator_name(settings["interpolator"])
    return {name: value for name, value in settings.items() if name not in unused}
