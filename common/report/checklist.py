"""The items of the TRIPOD+AI checklist that a run answers."""

from collections.abc import Sequence

from thoraxnet.common.report.page import Section, Table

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
