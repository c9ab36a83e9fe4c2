"""Turn a cohort's images or CT scans into a network's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.model_info import InputKind, InputSpec
from thoraxnet.common.loading.annotations import (
    annotation_of,
    refuse_rectangles,
    with_rectangles_noted,
)
from thoraxnet.common.loading.inputs import Inputs, gather_inputs
from thoraxnet.data.cohort.cases import UNNAMED_MODE, Cohort, Row, mode_name
from thoraxnet.data.cohort.dual_screens import listed_in_several_modes, undivided
from thoraxnet.data.errors import InputError, Problem, listing, require, stop_on
from thoraxnet.data.images.cache import UnreadableRows, cached_frames
from thoraxnet.data.images.geometry import channels_of
from thoraxnet.data.images.reading import cohort_bit_depth
from thoraxnet.data.images.source_sizes import refuse_unlike_sizes, summarise_sizes
from thoraxnet.data.storage.files import is_volume

KIND_NAMES = {"pictures": "an 8-bit image", "ct": "a CT volume in Hounsfield units"}


@dataclass(frozen=True)
class Mode:
    """One of a model's inputs, and the mode in the cohort that feeds it."""

    name: str
    in_cohort: str
    channels: int


def read_images(
    cohort: Cohort, settings: ImageSettings, trained: InputSpec | None, *, to_outline: bool = False
) -> Inputs:
    """Crop each image through the cache: for a new model, or as a trained one expects them.

    A new model that is `to_outline` lesions in CT gets all their slices.
    """
    kind = kind_of(cohort, trained.kind if trained else None)
    modes = choose_modes(cohort, settings.mode_names, trained.channels if trained else None)
    rows = {mode: [row for row in cohort.rows if row.mode == mode.in_cohort] for mode in modes}
    spec = trained or new_spec(kind, rows, settings)
    if kind == "ct" and to_outline:
        require(settings.planes == "axial", "data.planes", settings.planes, "axial, to segment")
        spec = replace(spec, every_slice=True)
    require(kind != "ct" or not spec.roi, "data.roi", True, "false for CT; set field_of_view")
    fits = kind == "ct" or settings.planes == "axial"
    require(fits, "data.planes", settings.planes, "axial for images, which have one plane")

    # Each mode has a cache of its own, so runs on different sets of modes share them.
    recipe, frames = settings.recipe(roi=spec.roi, bit_depth=spec.bit_depth), {}
    recipe = replace(recipe, ct=kind == "ct", every_slice=spec.every_slice)
    recipe = replace(recipe, boxes=spec.annotation != "outlines")
    problems: list[Problem] = []
    for mode, of_mode in rows.items():
        try:
            recipe = replace(recipe, channels=spec.channels[mode.name])
            frames[mode.name] = cached_frames(of_mode, recipe, settings.cache)
        except UnreadableRows as error:
            problems += error.problems
    stop_on(problems, cohort.path)
    # A crop to the lesion stays in its pane, which is wrong only if it must serve two modes.
    twice = listed_in_several_modes(cohort.rows)
    noticed = [row for of_mode in frames.values() for row in of_mode.undivided_rows()]
    stop_on([undivided(row) for row in noticed if row.image in twice or not spec.roi], cohort.path)
    if trained:
        refuse_unlike_sizes(frames.values(), trained.source_sizes, cohort.path)
        if trained.refuses_rectangles:
            refuse_rectangles(frames.values(), cohort.path)
    else:
        spec = replace(spec, source_sizes=summarise_sizes(frames.values()))
        spec = spec if to_outline else with_rectangles_noted(spec, frames.values())
    return gather_inputs(cohort, frames, spec)


def choose_modes(
    cohort: Cohort, wanted: Sequence[str] | None, trained_on: Mapping[str, int] | None
) -> list[Mode]:
    """Pick the modes for a new model, or for one whose modes and channels are `trained_on`."""
    found = cohort.modes
    chosen = sorted({mode_name(name) for name in wanted}) if wanted else found
    if absent := [name for name in chosen if name not in found]:
        raise InputError(
            f"--data.modes names {listing(absent)}, but {cohort.path} has {listing(found)}"
        )
    if trained_on is None:
        return [Mode(name, name, channels_of(name)) for name in chosen]
    if len(chosen) == len(trained_on) == 1 and UNNAMED_MODE in (*chosen, *trained_on):
        return [Mode(name, chosen[0], channels) for name, channels in trained_on.items()]
    if not set(chosen) & set(trained_on):
        advice = (
            "name them in its `mode` column, for loose images with --data.modes, or for "
            "dual-screen frames with --data.panes"
        )
        if UNNAMED_MODE in trained_on:
            advice = "choose one with --data.modes"
        raise InputError(
            f"the model reads {listing([*trained_on])}, but {cohort.path} gives "
            f"{listing(chosen)}; {advice}"
        )
    return [Mode(name, name if name in chosen else "", n) for name, n in trained_on.items()]


def new_spec(kind: InputKind, rows: Mapping[Mode, list[Row]], settings: ImageSettings) -> InputSpec:
    """Decide what a new model reads, from the rows of each of its modes."""
    used = [row for of_mode in rows.values() for row in of_mode]
    annotation = "outlines" if kind == "ct" else annotation_of(used)
    has_mask = [bool(row.mask or (row.box and annotation != "outlines")) for row in used]
    of_ct = 1 if settings.planes == "axial" else 3
    spec = InputSpec(
        channels={mode.name: of_ct if kind == "ct" else mode.channels for mode in rows},
        kind=kind,
        size=settings.image_size,
        roi=kind != "ct" and all(has_mask) if settings.roi == "auto" else settings.roi,
    )
    if spec.roi or settings.masks:
        spec = replace(spec, annotation=annotation)
    if settings.reading == "displayed":
        images = {row.image for row in used}
        spec = replace(spec, bit_depth=cohort_bit_depth(images))
    if settings.masks:
        return replace(spec, masked="all" if all(has_mask) else "some" if any(has_mask) else "none")
    return spec


def kind_of(cohort: Cohort, trained_on: InputKind | None) -> InputKind:
    """Tell whether the cohort holds images or CT scans. It may not mix them."""
    firsts = {row.image: row for row in reversed(cohort.rows)}
    kinds = {"ct" if is_volume(p) else "pictures": row for p, row in firsts.items() if p.exists()}
    expected: InputKind = trained_on or ("ct" if "ct" in kinds else "pictures")
    for kind, row in kinds.items():
        if kind != expected:
            rule = "the model reads" if trained_on else f"row {kinds[expected].number} has"
            raise InputError(
                f"{cohort.path}, row {row.number}: {row.image.name} is {KIND_NAMES[kind]}, but "
                f"{rule} {KIND_NAMES[expected]}"
            )
    return expected
