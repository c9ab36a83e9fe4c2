"""Metrics and scorers in the words that a reader sees."""

from collections.abc import Mapping
from typing import Any

from thoraxnet.common.formats.run_folder import SHAPE_SCORE, SHORTCUT
from thoraxnet.common.stats.clinical import CLINICAL, COMBINED
from thoraxnet.data.cohort.sizes import SIZE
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
    "brier": "Brier score",
}
AT_SPECIFICITY = "sensitivity_at_specificity"
MAIN_FIGURES = ("auc", "accuracy", "sensitivity", "specificity", "ppv", "npv", "f1")
SCORERS = {
    SIZE: "Lesion size alone",
    SHAPE_SCORE: "Outline shape alone",
    SHORTCUT: "Shortcuts alone",
    CLINICAL: "Clinical",
    COMBINED: "Clinical plus image",
}
PHRASES = {
    "Model": "the model",
    "Score": "the score",
    SIZE: "lesion size alone",
    SHAPE_SCORE: "the outline's shape alone",
    SHORTCUT: "the shortcut baseline",
    CLINICAL: "the clinical model",
    COMBINED: "the clinical-plus-image model",
}


def scorer(name: str) -> str:
    return SCORERS.get(name, name)


def in_sentence(name: str) -> str:
    return PHRASES.get(name, name)


def number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}".replace("-0.000", "0.000")


def with_interval(figure: Mapping[str, Any], key: str = "value", lead: str = "") -> str:
    """Write a metric as `0.812 (0.740 to 0.870)`, or say why a part of that is undefined."""
    if figure[key] is None:
        return f"undefined: {figure['undefined']}"
    if figure.get("low") is None:
        why = f" (no interval: {figure['undefined']})" if "undefined" in figure else ""
        return number(figure[key]) + why
    value, low, high = (number(figure[name]).replace("-", "−") for name in (key, "low", "high"))
    return f"{value} ({lead}{low} to {high})"


def p_value(value: float | None) -> str:
    return "–" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def p_equals(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def sample(figures: Mapping[str, Any], noun: str = "case") -> str:
    cases, patients = figures["cases"]["value"], figures["patients"]["value"]
    return f"{counted(cases, noun)} from {counted(patients, 'patient')}"


def of_detection(figures: Mapping[str, Any]) -> list[str]:
    found = [f"The CPM is {with_interval(figures['cpm'])}."] if "cpm" in figures else []
    if point := figures.get(AT_SPECIFICITY):
        share = f"{100 * point['specificity']:g}%"
        found.append(
            f"On the ROC curve, sensitivity at {share} specificity is {with_interval(point)}."
        )
    return found


KINDS = {
    "fit": ("held-out test", "On"),
    "test": ("held-out test", "On"),
    "validate": ("validation", "On"),
    "calibrate": ("calibration", "On"),
    "crossval": ("cross-validation", "In cross-validation on"),
    "external": ("external validation", "In external validation on"),
}


def of_unfamiliar(count: int, cases: int) -> list[str]:
    """Say how many of the cases are unfamiliar, if any are."""
    if not count:
        return []
    return [
        f"Unfamiliar: {count:,} of {counted(cases, 'case')}. Such a case is unlike those that the "
        "model was trained on, so it keeps its score but gets no call."
    ]
