"""Say what is wrong with a cohort's files, and what its cases lack."""

from collections import Counter

from thoraxnet.data.cohort.cases import Case, Cohort, unlabelled
from thoraxnet.data.cohort.labels import Classes, has_several_diagnoses, label_word
from thoraxnet.data.cohort.survey import Survey, survey
from thoraxnet.data.errors import InputError, Problem, counted, listing
from thoraxnet.data.images.boxes import BOX
from thoraxnet.data.images.scale import given_pixel_mm
from thoraxnet.data.storage.files import is_volume


def check_cohort(cohort: Cohort, surveyed: Survey | None = None) -> list[Problem]:
    """Return the faults in the files, and the gaps. Those in the table come from `parse_cohort`."""
    problems = [*(surveyed or survey(cohort, None, open_volumes=True)).problems]
    no_label = unlabelled(cohort.cases)
    if no_label and len(no_label) == len(cohort.cases):
        no_label = [
            Problem(
                0,
                "no case has a label, so only `predict` or a segmenter can use it",
                stops_run=False,
            )
        ]
    problems += _annotation_gaps(cohort)
    for row in cohort.rows:
        try:
            given_pixel_mm(row)
        except InputError as error:
            problems.append(Problem(row.number, str(error)))
    modes = set(cohort.modes)
    for case in cohort.cases:
        if lacking := sorted(modes - {row.mode for row in case.rows}):
            message = f"case {case.name!r} lacks {listing(lacking)}; its other modes will be used"
            problems.append(Problem(case.rows[0].number, message, stops_run=False))
    return problems + no_label


def _annotation_gaps(cohort: Cohort) -> list[Problem]:
    """Warn of rows that are marked otherwise than the rest, and of boxes that nothing reads."""
    rows, gaps = cohort.rows, []
    outlined, boxed = any(row.mask for row in rows), any(row.box for row in rows)
    for row in rows:
        if row.box and is_volume(row.image):
            gaps.append((row.number, "a box is not used in a CT volume; give x, y, z or a mask"))
        elif row.box and outlined and not row.mask:
            gaps.append((row.number, "only a box, so a model would learn from boxes in every row"))
        elif boxed and not (row.mask or row.box):
            gaps.append((row.number, "no mask or box, so --data.roi true would refuse this row"))
        elif outlined and not (row.mask or row.box):
            gaps.append(
                (row.number, "no mask, so radiomics or --data.roi true would refuse this row")
            )
    if not boxed and {"left", "top", "width", "height"} <= {*cohort.other_columns}:
        gaps.append((0, f"`left` and `top` are not used; a box has the columns {listing(BOX)}"))
    return [Problem(number, message, stops_run=False) for number, message in gaps]


def describe(cases: list[Case], classes: Classes) -> str:
    """Count the cases in words, such as `30 cases of 28 patients (18 benign, 12 malignant)`."""
    labelled = sorted(
        (case for case in cases if case.label is not None), key=lambda c: c.label or 0
    )
    names = Counter(diagnosis(case, classes) for case in labelled)
    counts = [f"{n} {'of class ' if name[:1].isdigit() else ''}{name}" for name, n in names.items()]
    if len(labelled) < len(cases):
        counts.append(f"{len(cases) - len(labelled)} with no label")
    whole = (
        f"{counted(len(cases), 'case')} of {counted(len({c.patient for c in cases}), 'patient')}"
    )
    return f"{whole} ({', '.join(counts)})" if labelled else whole


def describe_classes(cohort: Cohort) -> list[str]:
    """Say which diagnoses count as negative, and how many patients are positive, if not plain."""
    (negative, positive), lines = cohort.classes, []
    if has_several_diagnoses(cohort.classes):
        lines.append(f"Positive: {positive}. Negative: {negative}, each also reported separately.")
    patients = {case.patient for case in cohort.cases}
    if len(patients) < len(cohort.cases) and (ill := {c.patient for c in cohort.cases if c.label}):
        lines.append(f"Patients with at least one positive case: {len(ill)} of {len(patients)}.")
    return lines


def diagnosis(case: Case, classes: Classes) -> str:
    """Name a case's class or, where several diagnoses are negative, its own diagnosis."""
    if case.label is None:
        return ""
    if not has_several_diagnoses(classes):
        return classes[case.label]
    return label_word(next(row.cells["label"] for row in case.rows if row.label is not None))
