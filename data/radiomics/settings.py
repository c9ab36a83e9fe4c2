"""The settings of a PyRadiomics parameter file that the built-in engine implements."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pywt
import SimpleITK as sitk

from thoraxnet.data.errors import InputError, listing, require
from thoraxnet.data.radiomics.filters import IMAGE_TYPES
from thoraxnet.data.radiomics.names import CLASSES, DEPRECATED, UNUSED

INTERPOLATORS = ("sitkBSpline", "sitkLinear", "sitkNearestNeighbor")
RESEGMENT_MODES = ("absolute", "relative", "sigma")

Rule = tuple[Any, Callable[[Any], bool], str]
"""PyRadiomics' default, the test of a value, and what passes it."""


def _number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e9


def _numbers(value: Any, *lengths: int) -> bool:
    return isinstance(value, list) and len(value) in lengths and all(map(_number, value))


def _whole(default: int | None, least: int, most: int) -> Rule:
    return default, lambda v: type(v) is int and least <= v <= most, f"{least} to {most}"


def _positive(default: float | None) -> Rule:
    return default, lambda v: _number(v) and v > 0, "a number above 0"


FLAG: Rule = (False, lambda v: isinstance(v, bool), "true or false")
OF_IMAGE_TYPE: dict[str, Rule] = {
    "binWidth": _positive(25),
    "binCount": _whole(None, 1, 1024),
    "voxelArrayShift": (0, _number, "a number"),
    "sigma": ([], lambda v: _numbers(v, *range(21)) and all(s > 0 for s in v), "a list above 0"),
    "wavelet": ("coif1", lambda v: v in pywt.wavelist(kind="discrete"), "a wavelet's name"),
    "level": _whole(1, 1, 8),
    "start_level": _whole(0, 0, 8),
    "gldm_a": _whole(0, 0, 1024),
    "force2D": FLAG,
    "force2Ddimension": _whole(0, 0, 2),
    "gradientUseSpacing": (True, *FLAG[1:]),
}
GENERAL: dict[str, Rule] = {
    **OF_IMAGE_TYPE,
    "resampledPixelSpacing": (
        None,
        lambda v: _numbers(v, 2, 3) and min(v) >= 0,
        "2 or 3 numbers from 0",
    ),
    "interpolator": (INTERPOLATORS[0], lambda v: v in INTERPOLATORS, listing(INTERPOLATORS)),
    "padDistance": _whole(5, 0, 500),
    "normalize": FLAG,
    "normalizeScale": _positive(1),
    "removeOutliers": _positive(None),
    "resegmentRange": (None, lambda v: _numbers(v, 1, 2), "one or two numbers"),
    "resegmentMode": ("absolute", lambda v: v in RESEGMENT_MODES, listing(RESEGMENT_MODES)),
    "resegmentShape": FLAG,
    "preCrop": FLAG,
    "label": _whole(None, 1, 2**31),
    "minimumROIDimensions": _whole(2, 1, 3),
    "minimumROISize": _whole(None, 0, 2**31),
    "additionalInfo": FLAG,
    # A mask is always put on its image's grid, or refused.
    "correctMask": FLAG,
    "geometryTolerance": _positive(None),
}
ONLY_THE_DEFAULT = {
    "distances": [1],
    "label_channel": 0,
    "symmetricalGLCM": True,
    "weightingNorm": None,
}


@dataclass(frozen=True)
class Settings:
    general: dict[str, Any]
    image_types: dict[str, dict[str, Any]]
    """Each image type's settings, with the general ones filled in."""
    features: dict[str, list[str]]


def interpolator_name(interpolator: Any) -> Any:
    """Return the name of an interpolator that PyRadiomics was given as SimpleITK's number."""
    return next((n for n in INTERPOLATORS if getattr(sitk, n) == interpolator), interpolator)


def parse_settings(params: Mapping[str, Any]) -> Settings:
    """Check a parameter file's content, and fill in PyRadiomics' defaults."""
    _refuse_unknown("the section", params, ("setting", "imageType", "featureClass"))
    defaults = {name: rule[0] for name, rule in GENERAL.items()}
    general = defaults | _checked(_section(params, "setting"), GENERAL)
    if spacing := general["resampledPixelSpacing"]:
        general["resampledPixelSpacing"] = [*spacing, 0][:3]  # a file for 2D images has two
    types = _section(params, "imageType") or {"Original": {}}
    _refuse_unknown("the image type", types, IMAGE_TYPES)
    image_types = {name: general | _checked(_section(types, name), OF_IMAGE_TYPE) for name in types}
    require(bool(image_types.get("LoG", {"sigma": 1})["sigma"]), "sigma", [], "given for LoG")

    classes = _section(params, "featureClass") or dict.fromkeys(CLASSES)
    _refuse_unknown("the feature class", classes, CLASSES)
    if "shape2D" in classes and not general["force2D"]:
        require("shape" in classes, "force2D", False, "true for shape2D")
        classes = {name: wanted for name, wanted in classes.items() if name != "shape2D"}
    features = {}
    for name, wanted in classes.items():
        known = sorted(set(CLASSES[name]) - {UNUSED})
        require(isinstance(wanted or [], list), name, wanted, "empty or a list of features")
        _refuse_unknown(f"the {name} feature", wanted or [], known)
        features[name] = [*dict.fromkeys(wanted or (f for f in known if f not in DEPRECATED))]
    return Settings(general, image_types, features)


def _section(parent: Mapping[str, Any], name: str) -> dict[str, Any]:
    section = parent.get(name) or {}
    require(isinstance(section, dict), name, section, "a section of settings")
    return section


def _checked(given: Mapping[str, Any], rules: Mapping[str, Rule]) -> dict[str, Any]:
    changed = {
        name: value
        for name, value in given.items()
        if value is not None and (name, value) not in ONLY_THE_DEFAULT.items()
    }
    _refuse_unknown("the setting", changed, rules)
    for name, value in changed.items():
        require(rules[name][1](value), name, value, rules[name][2])
    return changed


def _refuse_unknown(what: str, names: Any, known: Any) -> None:
    if unknown := [name for name in names if name not in list(known)]:
        raise InputError(
            f"the built-in engine does not implement {what} {listing(unknown)}; check its "
            "spelling, or use --engine pyradiomics (in training, --data.engine)"
        )
