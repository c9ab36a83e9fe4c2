"""The sentences of a methods paragraph on calibration, thresholds, intervals and tests."""

from collections.abc import Sequence

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.stats.predictions import Predictions

STATISTICS = (
    "The AUC's interval is DeLong's, on the logit scale. Across folds, the AUC is the mean within "
    "folds. Intervals for proportions are Wilson's. All intervals take the patient as the unit, so "
    "neither several cases of one patient nor repeats count as independent. AUCs are compared by "
    "DeLong's paired test, with Holm's correction for several pairs."
)
OVERLAP = (
    "Dice, pixel accuracy and pixel AUC were measured on each whole image at its own size, and "
    "averaged within each case and then over cases. Intervals are t intervals with the patient as "
    "the unit."
)
SHARED_TRAINING = (
    "Because folds train on each other's cases, a cross-validated model's variances were "
    "multiplied by a factor set by simulation, from 2.2 at an AUC of up to 0.65 to 1.14 at 0.85 or "
    "more, and the paired test was widened to match."
)
COPIES = "Patients who share a copy of an image count as one in every interval and test."


def statistics(tables: Sequence[Predictions], segments: bool = False) -> str:
    """Describe the intervals and tests of these tables."""
    sentences = [OVERLAP if segments else STATISTICS]
    if not segments and any(table.has_folds for table in tables):
        sentences.append(SHARED_TRAINING)
    if any(any(table.copy_group) for table in tables):
        sentences.append(COPIES)
    return " ".join(sentences)


def operating_point(config: RunConfig) -> str:
    """Describe how the model's calibration and threshold were chosen."""
    steadied = config.steadied
    calibrated = "not calibrated"
    if config.calibrate:
        calibrated = "calibrated on the validation cases by Platt's method"
        if steadied:
            calibrated += " with a weak prior on the slope"
    aim, _, amount = str(config.threshold).lower().replace(" ", "").rpartition("=")
    if aim:
        rule = f"was chosen on the validation cases for a {aim} of at least {amount}"
    elif amount == "youden":
        rule = "was chosen on the validation cases by Youden's index"
        if steadied:
            rule += (
                ", as a weighted mean of the empirical cut and that of a logistic fit, which "
                "weighs more when cases are few"
            )
    else:
        rule = f"was fixed at {amount}"
    return (
        f"When the model was developed, its probabilities were {calibrated}, and its "
        f"threshold {rule}."
    )
