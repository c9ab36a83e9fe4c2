"""What the methods say of radiomic features, and the CLEAR items that a radiomics run answers."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from thoraxnet.common.formats.data_settings import FeatureSettings
from thoraxnet.common.formats.run_folder import ICC, IMPORTANCES, RunFolder
from thoraxnet.common.report.page import Table
from thoraxnet.data.cohort.cases import ACQUISITION

CLASS_TITLES = {
    "shape": "shape",
    "shape2d": "2D shape",
    "firstorder": "first-order",
    **{name: name.upper() for name in ("glcm", "glrlm", "glszm", "gldm", "ngtdm")},
}
INTERPOLATORS = {"sitkBSpline": "B-spline", "sitkLinear": "linear"}
INTERPOLATORS |= {"sitkNearestNeighbor": "nearest-neighbour"}
INVARIANT = (
    "Each lesion was first cut out of its image with a fixed margin, as floating-point numbers, so "
    "that its features do not depend on how the file was saved."
)
CLEAR = (
    ("15", "Data split methodology", "Methods", ""),
    ("16", "Imaging protocol", "Patients, as far as the files record it", "acquisition"),
    ("21", "Image pre-processing", "Methods", "settings"),
    ("22", "Resampling", "Methods", "settings"),
    ("23", "Discretisation", "Methods", "settings"),
    ("24", "Image types", "Methods", "settings"),
    ("25", "Feature extraction method", "Methods", "settings"),
    ("26", "Feature classes", "Methods", "settings"),
    ("27", "Number of features", "Methods", "count"),
    ("28", "Default configuration of the other parameters", "Methods", "settings"),
    ("29", "Missing data", "Patients; Methods", ""),
    ("30", "Class imbalance", "Patients; Methods", ""),
    ("31", "Reliability of the segmentation", "Methods", "icc"),
    ("32", "Feature scaling", "Methods", ""),
    ("33", "Dimension reduction", "Methods", ""),
    ("34", "Algorithm", "Methods", ""),
    ("35", "Training and tuning", "Methods; config.yaml", ""),
    ("38", "Testing technique", "Methods", ""),
    ("39", "Performance metrics", "Diagnostic performance", ""),
    ("40", "Uncertainty", "Methods", ""),
    ("41", "Statistical comparison", "Methods", "comparators"),
    ("42", "Comparison with non-radiomic methods", "Methods", "comparators"),
    ("43", "Interpretability", "Feature importance", "importances"),
    ("44", "Baseline characteristics", "Patients, for the columns of the cohort table", ""),
    ("45", "Flowchart of eligibility", "Patients, from the cohort table onward", ""),
    ("46", "Feature statistics", "Feature stability", "icc"),
    ("47", "Model performance", "Diagnostic performance", ""),
    ("48", "Results against non-radiomic methods", "Comparisons", "comparators"),
    ("57", "Final model files", "best.ckpt, which is yours to share", "model"),
)
"""Each item's number and topic, where it is answered, and what the run needs to answer it."""


def feature_sentences(run: RunFolder) -> list[str]:
    """Describe the features: how they were made, and how their stability was measured."""
    about, extractor = run.about, _extractor(run)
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
            f"{_joined(titles)}. They follow the definitions of PyRadiomics [@pyradiomics].",
            *([INVARIANT] if extractor.get("invariant") else []),
            *_settings(params),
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
    return f"each mask and its copies {_joined(masks[1:])} by one pixel in plane"


def clear_tables(run: RunFolder, columns: Collection[str], *, compared: bool) -> list[Table]:
    """List the items of CLEAR that a run answers, if it is radiomics.

    Args:
        run: The run.
        columns: Those of its prediction table.
        compared: Whether the report compares the model with anything.
    """
    if run.about.inputs != "features":
        return []
    first = run.trainings[0]
    answers = {
        "": True,
        "acquisition": any(name in columns for name in ACQUISITION),
        "settings": bool(_extractor(run)),
        "count": bool(run.about.feature_count),
        "icc": (first / ICC).is_file(),
        "comparators": compared,
        "importances": (first / IMPORTANCES).is_file(),
        "model": run.about.kind in ("fit", "crossval"),
    }
    caption = (
        "The items of CLEAR, a checklist for radiomics, that this report answers. Only the authors "
        "can answer the others of its 58, which include who drew the masks and how. See Kocak et "
        "al., Insights Imaging 2023;14:75."
    )
    rows = [item[:3] for item in CLEAR if answers[item[3]]]
    return [Table("clear", caption, ["Item", "Topic", "Where"], rows, 3)]


def _extractor(run: RunFolder) -> Mapping[str, Any] | None:
    """Find the features' settings. Older runs record none, and had the paper's by default."""
    data = run.config.data
    if (
        run.about.feature_count
        or not isinstance(data, FeatureSettings)
        or data.features
        or data.params
    ):
        return run.about.extractor
    from thoraxnet.data.radiomics.extraction import read_extractor  # Numba is slow to import

    return vars(read_extractor(None, "builtin"))


def _settings(params: Mapping[str, Any]) -> list[str]:
    """Put a parameter file into sentences. Settings with no sentence are given as they stand."""
    setting = {name: v for name, v in (params.get("setting") or {}).items() if v is not None}
    setting.pop("additionalInfo", None)
    spacing = setting.pop("resampledPixelSpacing", None)
    interpolator = setting.pop("interpolator", "sitkBSpline")
    grid = "The images were not resampled."
    if spacing:
        size = " × ".join(f"{side:g} mm" if side else "their own" for side in spacing)
        how = INTERPOLATORS.get(interpolator, interpolator)
        grid = f"The images were resampled to voxels of {size} by {how} interpolation."
    width, count = setting.pop("binWidth", 25), setting.pop("binCount", None)
    bins = f"{count} bins" if count else f"bins of width {width:g}"
    normalised = "normalised" if setting.pop("normalize", False) else "not normalised"
    image_types = [
        f"{name} ({_as_written(own)})" if own else name
        for name, own in (params.get("imageType") or {"Original": {}}).items()
    ]
    others = (
        f"Further settings were {_as_written(setting)}. All others"
        if setting
        else "All other settings"
    )
    return [
        grid,
        f"Intensities were {normalised}, and were discretised into {bins}.",
        f"The image types were {_joined(image_types)}.",
        f"{others} were PyRadiomics' defaults.",
    ]


def _as_written(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} {json.dumps(value)}".replace('"', "") for name, value in settings.items()
    )


def _joined(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)
