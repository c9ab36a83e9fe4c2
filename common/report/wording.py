"""Metrics and scorers in the words that a reader sees."""

from collections.abc import Mapping, Sequence
from typing import Any

from thoraxnet.common.formats.run_folder import MISSING_MODES, SHAPE_SCORE, SHORTCUT
from thoraxnet.common.report.baselines import REVERSED
from thoraxnet.common.stats.clinical import CLINICAL, COMBINED
from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.cohort.sizes import SHORT_AXIS, SIZE, SIZE_UNIT
from thoraxnet.data.errors import counted

TITLES = {
    "auc": "AUC",
    "auc_pooled": "AUC, folds pooled",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "lr_positive": "LR+",
    "lr_negative": "LR−",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
    "brier": "Brier score",
}
LONG_TITLES = TITLES | {
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "f1": "F1 score",
    "lr_positive": "Positive likelihood ratio",
    "lr_negative": "Negative likelihood ratio",
}
TWO_DECIMALS = {"lr_positive", "lr_negative", "calibration_intercept", "calibration_slope"}
AT_SPECIFICITY, BY_PATIENT = "sensitivity_at_specificity", "by_patient"
CPM = "which is the mean sensitivity at ⅛ to 8 false positives a scan"
COLUMNS = {
    "pixel_spacing": "Pixel spacing (mm)",
    "slice_spacing": "Slice spacing (mm)",
    "slice_thickness": "Slice thickness (mm)",
    "diameter_mm": "Diameter (mm)",
    "long_axis_mm": "Long axis (mm)",
    "short_axis_mm": "Short axis (mm)",
    "volume_mm3": "Volume (mm³)",
    "mean_hu": "Mean density (HU)",
    SIZE: "Lesion size",
    SHORT_AXIS: "Short axis",
    MISSING_MODES: "Missing modes",
}
MAIN_METRICS = ("auc", "accuracy", "sensitivity", "specificity", "ppv", "npv", "f1")
SCORERS = {
    SIZE: "Lesion size alone",
    SHORT_AXIS: "Short axis alone",
    SHAPE_SCORE: "Outline shape alone",
    SHORTCUT: "Shortcuts alone",
    CLINICAL: "Clinical model",
    COMBINED: "Clinical plus image",
}
PHRASES = {
    "Model": "the model",
    "Score": "the score",
    SIZE: "lesion size alone",
    SHORT_AXIS: "the short axis alone",
    SHAPE_SCORE: "the outline's shape alone",
    SHORTCUT: "a shortcut model that cannot see the lesion",
    CLINICAL: "the clinical model",
    COMBINED: "the clinical-plus-image model",
}
KINDS = {
    "fit": ("held-out test", "On"),
    "test": ("held-out test", "On"),
    "validate": ("validation", "On"),
    "calibrate": ("calibration", "On"),
    "crossval": ("cross-validation", "In cross-validation on"),
    "external": ("external validation", "In external validation on"),
}
"""For each kind of run: its name in a title, and how the sentence on its result begins."""


def scorer(name: str) -> str:
    plain = name.removesuffix(REVERSED)
    return SCORERS.get(plain, plain) + name[len(plain) :]


def in_sentence(name: str) -> str:
    plain = name.removesuffix(REVERSED)
    return PHRASES.get(plain, plain) + (" with its direction reversed" if plain != name else "")


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def joined(words: Sequence[str]) -> str:
    """Write a list as `a, b and c`."""
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def column_title(name: str) -> str:
    """Write a cohort's column for a reader: `smoking_status` as `Smoking status`."""
    return COLUMNS.get(name) or sentence_case(name.replace("_", " "))


def title_with_unit(name: str, columns: Mapping[str, Any]) -> str:
    """Title one of a table's columns, with the unit of lesion size if the table records one."""
    units = set(columns.get(SIZE_UNIT, ())) - {""}
    return column_title(name) + (f" ({units.pop()})" if name == SIZE and len(units) == 1 else "")


def class_names(classes: Classes) -> Classes:
    """Name the classes, also those that a table only numbers, or has no case of."""
    if tuple(classes) == ("0", "1"):
        return "negative", "positive"
    return classes[0] or "negative", classes[1] or "positive"


def number(value: float | None, decimals: int = 3) -> str:
    return "undefined" if value is None else f"{value:z.{decimals}f}"


def with_interval(
    estimate: Mapping[str, Any], key: str = "value", lead: str = "", decimals: int = 3
) -> str:
    """Write a metric as `0.812 (0.740 to 0.870)`, or say why a part of that is undefined."""
    if estimate[key] is None:
        return f"undefined: {estimate['undefined']}"
    value, low, high = (
        number(estimate.get(name), decimals).replace("-", "−") for name in (key, "low", "high")
    )
    if estimate.get("low") is None:
        why = estimate.get("undefined")
        return f"{value} (no interval: {why})" if why else value
    return f"{value} ({lead}{low} to {high})"


def metric(metrics: Mapping[str, Any], name: str) -> str:
    """Write one of a scorer's metrics, with as many decimals as suit it."""
    return with_interval(metrics[name], decimals=2 if name in TWO_DECIMALS else 3)


def p_value(value: float | None) -> str:
    if value is None:
        return "–"
    return "<0.001" if value < 0.001 else ">0.999" if value > 0.999 else f"{value:.3f}"


def p_equals(value: float) -> str:
    text = p_value(value)
    return f"p {text[0]} {text[1:]}" if text[0] in "<>" else f"p = {text}"


def sample(metrics: Mapping[str, Any], noun: str = "case") -> str:
    cases, patients = metrics["cases"]["value"], metrics["patients"]["value"]
    return f"{counted(cases, noun)} from {counted(patients, 'patient')}"


def sensitivity_and_specificity(metrics: Mapping[str, Any]) -> list[str]:
    both = [metrics[name] for name in ("sensitivity", "specificity")]
    if any(estimate["value"] is None for estimate in both):
        return []
    return ["The sensitivity was {}, and the specificity {}.".format(*map(with_interval, both))]


def of_patients(metrics: Mapping[str, Any]) -> list[str]:
    """Sum up the results by patient, where some patients have several cases."""
    found = metrics.get(BY_PATIENT)
    if not found or found["auc"]["value"] is None:
        return []
    rule = "By patient, where any positive case makes a patient positive"
    area = f"{rule}, the AUC was {with_interval(found['auc'])}."
    return [" ".join([area, *sensitivity_and_specificity(found)])]


def of_detection(metrics: Mapping[str, Any]) -> list[str]:
    found = []
    if "cpm" in metrics:
        found.append(f"The CPM, {CPM}, was {with_interval(metrics['cpm'])}.")
    if point := metrics.get(AT_SPECIFICITY):
        share = f"{100 * point['specificity']:g}%"
        found.append(
            f"On the ROC curve, the sensitivity at {share} specificity was {with_interval(point)}."
        )
    return found


def of_unfamiliar(
    count: int, cases: int, consequence: str = "it keeps its score but gets no predicted class"
) -> list[str]:
    """Say how many of the cases are unfamiliar, if any are."""
    if not count:
        return []
    return [
        f"Unfamiliar: {count:,} of {counted(cases, 'case')}. Such a case is unlike those that the "
        f"model was trained on, so {consequence}."
    ]
