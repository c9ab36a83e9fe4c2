"""Whether a model learns from outlines or from boxes, and the refusal of the other kind."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.model_info import Annotation, InputSpec
from thoraxnet.data.cohort.cases import Cohort, Row
from thoraxnet.data.errors import Problem, counted, stop_on
from thoraxnet.data.images.frames import Frames

GIVE_MASK = "name its outline in the `mask` column, or for a single image with --data.mask FILE"
GIVE_BOX = (
    "fill in the columns left, top, right and bottom, or for a single image give "
    "--data.box LEFT,TOP,RIGHT,BOTTOM"
)
READS_OUTLINES = "the model was trained on outlines, and scores boxes wrongly"
WAY_OUT: dict[Annotation, str] = {"outlines": GIVE_MASK, "boxes": GIVE_BOX, "mixed": GIVE_BOX}
OUTLINED_BY, BY_HAND, BY_SEGMENTER = "outlined_by", "hand", "segmenter"
TRAINED_SEGMENTER = "trained_segmenter"
"""The column in which `outline` marks the patients that its segmenter learned from."""


def annotated_part(cohort: Cohort) -> Cohort:
    """Keep the images that have a mask or a box, if any has. A segmenter learns from those."""
    if not any(row.is_annotated for row in cohort.rows):
        return cohort
    bare = [case for case in cohort.cases if not any(row.is_annotated for row in case.rows)]
    cohort = cohort.without(bare, "they have no mask or box")
    cases = [
        replace(case, rows=tuple(row for row in case.rows if row.is_annotated))
        for case in cohort.cases
    ]
    return replace(cohort, cases=cases)


def is_by_hand(row: Row) -> bool:
    return row.is_annotated and row.cells.get(OUTLINED_BY, "").lower() != BY_SEGMENTER


def mark_segmenters_patients(cohort: Cohort, patients: Collection[str]) -> Cohort:
    """Mark these patients in the column that `segmenters_patients` reads."""

    def with_mark(row: Row) -> Row:
        mark = "true" if row.patient in patients else "false"
        return replace(row, cells=row.cells | {TRAINED_SEGMENTER: mark})

    return cohort.with_each_row(with_mark)


def segmenters_patients(cohort: Cohort) -> dict[str, str]:
    """Give the split `train` to the patients who trained the segmenter that outlined a cohort."""
    marked = (row for row in cohort.rows if row.cells.get(TRAINED_SEGMENTER, "").lower() == "true")
    groups = {cohort.group_of(row.patient) for row in marked}
    return {c.patient: "train" for c in cohort.cases if cohort.group_of(c.patient) in groups}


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
        return f"it has a box, but {READS_OUTLINES}"
    if spec.annotation == "boxes" and row.mask and not row.box:
        return "it has a mask, but the model was trained on boxes"
    if not (row.mask or row.box) and (spec.roi or spec.masked == "all"):
        lacking = "mask" if spec.annotation == "outlines" else "box"
        return f"it has no {lacking}, and the model was trained with one for every image"
    return ""


def with_rectangles_noted(spec: InputSpec, modes: Iterable[Frames]) -> InputSpec:
    """Record whether a new classifier's masks are true outlines. If all are boxes, it learns so."""
    masks, rectangles = _masks_read(modes)
    if spec.annotation != "outlines" or spec.kind != "pictures" or not masks:
        return spec
    if len(rectangles) == len(masks):
        return replace(spec, annotation="mixed")
    return replace(spec, refuses_rectangles=2 * len(rectangles) < len(masks))


def refuse_rectangles(modes: Iterable[Frames], table: Path) -> None:
    """Stop if most masks are boxes. A few rectangles among outlines may be small lesions."""
    masks, rectangles = _masks_read(modes)
    if 2 * len(rectangles) > len(masks):
        fault = f"its mask is a rectangle, but {READS_OUTLINES}; {GIVE_MASK}"
        stop_on([Problem(row.number, fault) for row in rectangles], table)


def _masks_read(modes: Iterable[Frames]) -> tuple[list[Row], list[Row]]:
    """List the row of each frame whose mask was read, and of each where a person drew a box."""
    pairs = [
        (row, is_rectangle and is_by_hand(row))
        for frames in modes
        if frames.recipe and frames.recipe.reads_masks()
        for row, is_rectangle in zip(frames.rows, frames.rectangles, strict=True)
        if row.mask
    ]
    return [row for row, _ in pairs], [row for row, is_box in pairs if is_box]


def annotation_notices(
    rows: Sequence[Row], spec: InputSpec, settings: ImageSettings, *, to_outline: bool
) -> list[str]:
    """Tell the user what a new model makes of the masks and boxes in its cohort."""
    if to_outline:
        finds_boxes = "The segmenter learns from boxes, so it gives boxes in place of masks."
        return [] if spec.annotation == "outlines" else [finds_boxes]
    bare = [row for row in rows if not row.is_annotated]
    if settings.roi == "auto" and bare and spec.kind == "pictures":
        uncropped = (
            f"With no mask or box for {counted(len(bare), 'image')} (first in row "
            f"{bare[0].number}), none is cropped to its lesion. Whole scans may need a larger "
            "--data.image_size."
        )
        return [uncropped, *_box_notices(rows, spec)]
    return _box_notices(rows, spec)


def _box_notices(rows: Sequence[Row], spec: InputSpec) -> list[str]:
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
