"""Whether a model learns from outlines or from boxes, and the refusal of the other kind."""

from collections.abc import Sequence

from thoraxnet.common.formats.model_info import Annotation, InputSpec
from thoraxnet.data.cohort.cases import Cohort, Row
from thoraxnet.data.errors import Problem, counted, stop_on

GIVE_MASK = "name its outline in the `mask` column, or for a single image with --data.mask FILE"
GIVE_BOX = (
    "fill in the columns left, top, right and bottom, or for a single image give "
    "--data.box LEFT,TOP,RIGHT,BOTTOM"
)
WAY_OUT: dict[Annotation, str] = {"outlines": GIVE_MASK, "boxes": GIVE_BOX, "mixed": GIVE_BOX}


def annotation_of(rows: Sequence[Row]) -> Annotation:
    """Choose outlines for a new model, unless some lesion has only a box."""
    if not any(row.box and not row.mask for row in rows):
        return "outlines"
    return "mixed" if any(row.mask and not row.box for row in rows) else "boxes"


def require_annotation(cohort: Cohort, spec: InputSpec) -> None:
    """Refuse rows that lack the kind of annotation that a trained model reads."""
    if not (spec.roi or spec.masked in ("all", "some")):
        return
    modes = {*spec.channels, *(cohort.modes if len(cohort.modes) == 1 else ())}
    problems = [
        Problem(row.number, f"{fault}; {WAY_OUT[spec.annotation]}")
        for row in cohort.rows
        if row.mode in modes and (fault := _fault(row, spec))
    ]
    stop_on(problems, cohort.path)


def _fault(row: Row, spec: InputSpec) -> str:
    if spec.annotation == "outlines" and row.box and not row.mask:
        return "it has a box, but the model was trained on outlines, and scores boxes wrongly"
    if spec.annotation == "boxes" and row.mask and not row.box:
        return "it has a mask, but the model was trained on boxes"
    if not (row.mask or row.box) and (spec.roi or spec.masked == "all"):
        lacking = "mask" if spec.annotation == "outlines" else "box"
        return f"it has no {lacking}, and the model was trained with one for every image"
    return ""


def annotation_notices(rows: Sequence[Row], spec: InputSpec) -> list[str]:
    """Tell the user what a new model makes of the boxes in its cohort."""
    if not (spec.roi or spec.masked):
        unused = "The boxes are not used. To crop each image to its box, give --data.roi true."
        return [unused] if spec.kind == "pictures" and all(row.box for row in rows) else []
    if spec.annotation == "outlines":
        return []
    notice = "The model learns from boxes, so each image that it scores will need a box."
    if spec.annotation == "mixed":
        outlined = counted(sum(bool(row.mask and not row.box) for row in rows), "image")
        notice += f" For {outlined} with only a mask, it takes the box around the mask."
    return [notice]
