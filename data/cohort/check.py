"""Say what is wrong with a cohort's files, and what its cases lack."""

from collections import Counter

from thoraxnet.data.cohort.cases import Case, Cohort, unlabelled
from thoraxnet.data.cohort.survey import Survey, survey
from thoraxnet.data.errors import Problem, counted, listing


def check_cohort(cohort: Cohort, surveyed: Survey | None = None) -> list[Problem]:
    """Return the faults in the files, and the gaps. Those in the table come from `parse_cohort`."""
    rows = cohort.rows
    problems = [*(surveyed or survey(cohort, None, open_volumes=True)).problems]
    no_label = unlabelled(cohort.cases)
    if no_label and len(no_label) == len(cohort.cases):
        no_label = [
            Problem(0, "no case has a label, so only `predict` or a segmenter can use it", False)
        ]
    if any(row.mask for row in rows):
        message = "no mask, so radiomics or --data.roi true would stop here"
        problems += [Problem(row.number, message, False) for row in rows if not row.mask]
    modes = set(cohort.modes)
    for case in cohort.cases:
        if lacking := sorted(modes - {row.mode for row in case.rows}):
            message = f"case {case.name!r} lacks {listing(lacking)}; its other modes will serve"
            problems.append(Problem(case.rows[0].number, message, False))
    return problems + no_label


def describe(cases: list[Case], classes: tuple[str, str]) -> str:
    """Count the cases in words, such as `30 cases of 28 patients (18 benign, 12 malignant)`."""
    labels = Counter(case.label for case in cases)
    names = {0: classes[0], 1: classes[1], None: "with no label"}
    counts = ", ".join(
        f"{labels[label]} {'of class ' * name[:1].isdigit()}{name}"
        for label, name in names.items()
        if labels[label]
    )
    whole = (
        f"{counted(len(cases), 'case')} of {counted(len({c.patient for c in cases}), 'patient')}"
    )
    return whole if labels[None] == len(cases) else f"{whole} ({counts})"
