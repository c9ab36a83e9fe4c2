"""The sentences of the methods on calibration, thresholds, confidence intervals and tests."""

from collections.abc import Mapping, Sequence
from typing import Any

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.resampling import RESAMPLES

SHARED_TRAINING = (
    "The folds share training cases, which makes the usual intervals too narrow. The variances of "
    "a cross-validated model were therefore multiplied by a factor that was set by simulation, "
    "from 2.2 at an AUC of up to 0.65 to 1.14 at 0.85 or more."
)
COPIES = "Patients who shared a copy of an image were counted as one in every interval and test."
CALIBRATION = (
    "Calibration was assessed by its intercept, its slope and a smooth logistic curve "
    "[@van_calster], and clinical usefulness by decision curve analysis [@vickers]."
)
SEVERAL_CASES = (
    "Some patients had several cases, so all CIs and tests allowed for clustering by patient "
    "[@obuchowski,korn]. In the analysis by patient, a patient was positive if any of their cases "
    "was positive, and was given the highest score of their cases."
)


def statistics(
    tables: Sequence[Predictions], tests: Sequence[Mapping[str, Any]] = (), *, banded: bool = False
) -> str:
    """Describe the intervals of these tables, and the tests that were made between them."""
    band = f", and that of the curve from {RESAMPLES:,} bootstrap samples of the patients"
    sentences = [
        "The 95% confidence interval (CI) of the area under the ROC curve (AUC) was calculated by "
        f"DeLong's method [@delong] on the logit scale{band if banded else ''}."
    ]
    if any(table.pooled for table in tables):
        sentences.append("The scores of all the folds were pooled for the AUC.")
    elif any(len(set(table.fold)) > 1 for table in tables):
        sentences.append("The AUC was calculated for each fold, and then averaged.")
    if any(table.has_threshold for table in tables):
        sentences.append(
            "CIs were calculated by Wilson's method for proportions [@wilson], and on the log "
            "scale for likelihood ratios [@simel]."
        )
    if any(table.has_several_cases_a_patient for table in tables):
        sentences.append(SEVERAL_CASES)
    if any(len(set(table.repeat)) > 1 and not table.borrowed_folds for table in tables):
        sentences.append("Repeats were averaged, and did not add to the sample size.")
    if any(table.cross_validated for table in tables):
        sentences.append(SHARED_TRAINING)
    if any(any(table.copy_group) for table in tables):
        sentences.append(COPIES)
    if any(table.probabilities for table in tables):
        sentences.append(CALIBRATION)
    if tests:
        holm = ", with Holm's adjustment for multiple comparisons [@holm]" if len(tests) > 1 else ""
        sentences.append(
            f"AUCs were compared by DeLong's paired test [@delong]{holm}. A two-sided p-value "
            "below 0.05 was taken as significant."
        )
    if any("p_wilcoxon" in test for test in tests):
        sentences.append(
            "As a secondary analysis, the folds' AUCs were compared by the corrected t-test "
            "[@nadeau] and by Wilcoxon's signed-rank test."
        )
    return " ".join(sentences)


def overlap_statistics(tables: Sequence[Predictions]) -> str:
    """Describe the metrics and the intervals of segmenters."""
    sentences = [
        "The Dice coefficient [@dice], the pixel accuracy and the pixel AUC were measured at the "
        "original resolution, and averaged within each case and then over the cases. Their 95% "
        "confidence intervals (CI) are t intervals, with the patient as the unit."
    ]
    if any(any(table.copy_group) for table in tables):
        sentences.append(COPIES)
    return " ".join(sentences)


def operating_point(config: RunConfig) -> str:
    """Describe how the model's calibration and threshold were chosen."""
    calibrated = "were not calibrated"
    if config.calibrate:
        prior = ", with a weak prior on the slope" if config.steadied else ""
        calibrated = f"were calibrated on the validation cases by Platt's method [@platt]{prior}"
    aim, amount = config.policy.goal
    if aim:
        rule = f"was chosen on the validation cases, for a {aim} of at least {amount}."
    elif amount == "youden":
        rule = "was chosen on the validation cases by Youden's index [@youden]."
        if config.steadied:
            rule += (
                " To keep it stable in a small sample, the best observed cut-off was averaged with "
                "that of a logistic fit, which had more weight the fewer the cases were."
            )
    else:
        rule = f"was fixed in advance at {amount}."
    return (
        f"The predicted probabilities {calibrated}. The threshold for classifying a case as "
        f"positive {rule}"
    )
