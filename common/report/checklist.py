"""The items that a run answers of two reporting checklists: TRIPOD+AI, and CLEAR for radiomics."""

from collections.abc import Collection, Sequence

from thoraxnet.common.formats.run_folder import ICC, IMPORTANCES, RunFolder
from thoraxnet.common.report.page import Section, Table
from thoraxnet.common.report.radiomics import extractor_of
from thoraxnet.data.cohort.cases import ACQUISITION

TRIPOD = (
    ("7", "Data preparation", "Methods"),
    ("9b", "Predictors, and how they were measured", "Methods"),
    ("11", "Missing data", "Patients; Methods"),
    ("12a", "How the data were partitioned", "Methods"),
    ("12c", "The model, its building and its internal validation", "Methods"),
    ("12e", "Measures and plots of performance", "Methods"),
    ("13", "Class imbalance, and recalibration", "Methods"),
    ("15", "The model's output, and its threshold", "Methods"),
    ("20a", "The flow of participants", "Patients, from the cohort table onward"),
    ("20b", "Their characteristics", "Patients"),
    ("21", "Participants and outcomes in each analysis", "Patients"),
    ("22", "The full model", "Each model's best.ckpt, and config.yaml"),
    ("23a", "Performance, with intervals and subgroups", "Diagnostic performance; Subgroups"),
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
LEFT_TO_AUTHORS = (
    "Many journals ask for the TRIPOD+AI checklist [@tripod]. The table says where this report "
    "answers its items. Only the authors can answer the others, which include the source and the "
    "dates of the data, eligibility, the reference standard, blinding, the sample size, fairness "
    "and ethical approval."
)


def checklist_section(others: Sequence[Table] = ()) -> Section:
    """Make the supplement's section on TRIPOD+AI, with the tables of any `others`."""
    caption = "The items of TRIPOD+AI that this report answers."
    table = Table("tripod_ai", caption, ["Item", "Topic", "Where"], TRIPOD, 3)
    return Section("Reporting checklist", [LEFT_TO_AUTHORS], tables=[table, *others], folded=True)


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
        "settings": bool(extractor_of(run)),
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
