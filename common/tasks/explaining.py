"""`--explain`: the gallery of a report, and the page of `predict`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from thoraxnet.common.formats.run_folder import (
    CALL,
    EXPLANATIONS,
    IMAGE_AND_OUTLINE,
    PREDICTIONS,
    SCORE_RANGE,
    SHARE,
)
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.sampling import BatchIndices, evaluation_batches
from thoraxnet.common.report.gallery import (
    OUTCOMES,
    SHOWN,
    Exhibit,
    full_strength,
    shrunk,
    under_map,
    write_gallery,
)
from thoraxnet.common.report.wording import of_unfamiliar
from thoraxnet.common.tasks.tables import CaseTables
from thoraxnet.common.tasks.task import TrainedModels
from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.console import RESEARCH
from thoraxnet.data.images.frames import Frames
from thoraxnet.data.images.geometry import Geometry, square_box, undo_geometry
from thoraxnet.data.images.pixels import Mask
from thoraxnet.data.images.scale import pixel_spacing
from thoraxnet.data.parallel import with_progress
from thoraxnet.data.phantoms.lesions import SYNTHETIC

if TYPE_CHECKING:
    from thoraxnet.common.report.slides import Panel, Result

MOST_SLIDES = 300
PRIVATE = "These are whole frames, with any names that the scanner wrote on them."


def write_outcomes(
    model: TrainedModels,
    tables: CaseTables,
    places: np.ndarray,
    scores: np.ndarray,
    threshold: float,
) -> None:
    """Write a report's gallery: the most confident errors and right calls, under their maps."""
    inputs, classes = tables.inputs, model.infos[0].classes
    labels, called = inputs.targets[places], scores >= threshold
    wrong, doubt = labels != called, np.where(called, 1 - scores, scores)
    order = np.argsort(doubt, kind="stable")
    groups = zip(OUTCOMES, (wrong & called, wrong & ~called, ~wrong), strict=True)
    chosen = [(group, n) for group, members in groups for n in order[members[order]][:SHOWN]]
    exhibits = []
    for group, n in with_progress(chosen, "Explaining", len(chosen)):
        case = _first_draw(inputs, places[n])
        pixels = _squares_under_maps(inputs, case, model.maps(inputs, case))
        caption = f"Called {classes[int(called[n])]} at {scores[n]:.2f}, truly {classes[labels[n]]}"
        exhibits.append(Exhibit(inputs.cases[places[n]].name, group, doubt[n], caption, pixels))
    write_gallery(tables.folder.path, exhibits)


def write_slides(model: TrainedModels, tables: CaseTables, places: np.ndarray) -> None:
    """Draw the cases of the prediction table on one page, and each as a file in the gallery."""
    from thoraxnet.common.report import slides  # Matplotlib is slow to import

    inputs, classes = tables.inputs, model.infos[0].classes
    rows = tables.folder.rows(PREDICTIONS, "case")
    results = [_result(row, classes, [*inputs.frames]) for row in rows]
    drawn = [*zip(places[:MOST_SLIDES], results, strict=False)]
    footnote, jpegs = f"{'Synthetic. ' if tables.synthetic else ''}{RESEARCH}", []

    def exhibits() -> Iterator[Exhibit]:
        for place, result in with_progress(drawn, "Explaining", len(drawn)):
            case = _first_draw(inputs, place)
            modes = zip(inputs.frames.items(), case.slots[0], model.maps(inputs, case), strict=True)
            panels = [panel_of(*mode, slot, found) for mode, slot, found in modes if slot]
            slide = slides.draw_slide(result, panels, footnote)
            jpegs.append(slides.as_jpeg(slide))
            yield Exhibit(result.case, "predicted", len(jpegs), result.verdict, slide)

    write_gallery(tables.folder.path, exhibits())
    notes = [f"{RESEARCH} {PRIVATE}" if inputs.spec.kind == "pictures" else RESEARCH]
    notes += [SYNTHETIC] if tables.synthetic else []
    notes += of_unfamiliar(sum(not result.call for result in results), len(results))
    if len(results) > MOST_SLIDES:
        notes.append(f"The first {MOST_SLIDES} cases are drawn. {PREDICTIONS} has all the scores.")
    slides.write_slides_page(tables.folder / EXPLANATIONS, results, jpegs, notes, model.map_method)


def _first_draw(inputs: Inputs, place: int) -> BatchIndices:
    return evaluation_batches(inputs.index, np.array([place]), 1, 1)[0]


def _square(frames: Frames, slot: int) -> np.ndarray:
    """Give a square as a person should see it. Of CT's three planes, that is the axial one."""
    square, recipe = np.asarray(frames.pixels()[slot]), frames.recipe
    if recipe and recipe.ct:
        return square[..., int(recipe.geometry.planes == "adjacent")].copy()
    return square[..., : frames.channels].squeeze().copy()


def _squares_under_maps(inputs: Inputs, case: BatchIndices, maps: np.ndarray) -> np.ndarray:
    """Draw a row for each mode: its square, and the same under its map, all on one scale."""
    rows = []
    scaled = maps / full_strength(maps)
    for frames, slot, evidence in zip(inputs.frames.values(), case.slots[0], scaled, strict=True):
        if slot:
            square = shrunk(_square(frames, slot))
            rows.append(np.hstack([square, under_map(square, shrunk(evidence)[..., 0])]))
    return np.vstack(rows)


def _result(row: Mapping[str, str], classes: Classes, modes: Sequence[str]) -> Result:
    from thoraxnet.common.report.slides import Result

    names = IMAGE_AND_OUTLINE if SHARE + IMAGE_AND_OUTLINE[1] in row else modes
    return Result(
        case=row["case"],
        classes=classes,
        score=float(row["score"]),
        threshold=float(row["threshold"]),
        call=row[CALL],
        score_range=[float(row[name]) for name in SCORE_RANGE if name in row],
        shares={name: share for name in names if (share := float(row.get(SHARE + name, 0)))},
    )


def panel_of(mode: str, frames: Frames, slot: int, evidence: np.ndarray) -> Panel:
    """Put a square's map back on the frame that it was cut from. For CT, show the square."""
    from thoraxnet.common.report.slides import Panel

    assert frames.recipe
    row, geometry, size = frames.rows[slot - 1], frames.recipe.geometry, frames.size
    if frames.recipe.ct:
        inside, width = _on_ct_square(row, geometry)
        return Panel(
            mode, _square(frames, slot), inside, evidence, (0, 0, size, size), width / size
        )
    # The outline or the box is drawn even if the model reads neither.
    recipe = replace(frames.recipe, masks=True, boxes=frames.recipe.boxes or not row.mask)
    frame, mask = recipe.views_of(row)[frames.numbers[slot - 1]]
    on_frame = undo_geometry(evidence, frame, geometry, mask)
    width_mm, _ = pixel_spacing(row, mask) or (None, None)
    return Panel(mode, frame, mask, on_frame, square_box(frame, mask, geometry), width_mm)


def _on_ct_square(row: Row, geometry: Geometry) -> tuple[Mask, float]:
    """Cut a row's outline on its axial square, and give that square's width in millimetres."""
    from thoraxnet.data.volumes.planes import Scan, scans_for  # SimpleITK is slow to import

    ((_, volume),) = scans_for([row], geometry)
    assert not isinstance(volume, str), "it was read for scoring"
    scan = Scan(volume, geometry)
    (place,) = scan.places([row])
    assert not isinstance(place, str)
    scan = scan.widened_for(place[1])
    return scan.mask(*place), scan.geometry.field_of_view
