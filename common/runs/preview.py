"""`preview`: show a few cases of each mode and class as a network would get them in training."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from thoraxnet.common.formats.augmentation import Augment
from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.model_info import InputSpec
from thoraxnet.common.inference.checkpoint_predictor import model_class
from thoraxnet.common.loading.annotations import annotation_notices
from thoraxnet.common.loading.augment import augmented
from thoraxnet.common.loading.batch import Batch, FrameStore
from thoraxnet.common.loading.images import choose_modes, kind_of, new_spec, read_images
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.pipeline import Pipeline
from thoraxnet.common.loading.sampling import evaluation_batches
from thoraxnet.common.report.contact_sheet import Group, Strip, Tile, write_contact_sheet
from thoraxnet.data.cohort.cases import UNNAMED_MODE, Case, Cohort
from thoraxnet.data.cohort.check import describe
from thoraxnet.data.cohort.dual_screens import describe_panes, undivided
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.frames import Frames
from thoraxnet.data.images.geometry import square_box
from thoraxnet.data.images.pixels import spread
from thoraxnet.data.phantoms.lesions import SYNTHETIC
from thoraxnet.data.storage.outputs import staged

PAGE, FOLDER = "preview.html", "runs/preview"
CASES, COPIES = 8, 4
"""How many cases of each mode and class are shown, and how many augmented copies of each."""

Groups = dict[tuple[str, int | None], list[Case]]
"""The cases of each mode and label."""


def preview(config: RunConfig) -> Path:
    """Write the page, and return its path. Only the images that it shows are cropped."""
    if not isinstance(config.data, ImageSettings):
        raise InputError("this model reads radiomic features, so it has no images to preview")
    truth = model_class(config.model.class_path).task.truth
    settings = truth.settings(config.data)
    cohort = truth.cohort(settings, None)
    kind, modes = kind_of(cohort, None), choose_modes(cohort, settings.mode_names, None)
    rows = {mode: [row for row in cohort.rows if row.mode == mode.name] for mode in modes}
    spec = new_spec(kind, rows, settings)

    groups = _groups(cohort, [*spec.channels])
    shown = {key: _examples(cases) for key, cases in groups.items()}
    names = {case.name for cases in shown.values() for case in cases}
    sample = replace(cohort, cases=[case for case in cohort.cases if case.name in names])
    # Outlines are drawn even for a network that is not given them.
    outlined = replace(settings, masks=any(row.is_annotated for row in cohort.rows))
    inputs = read_images(sample, outlined, new_spec(kind, rows, outlined))
    strips = dict(_strips(inputs, settings, config.seed_everything))
    sheet = [
        Group(
            _title(mode, label, cohort),
            len(groups[mode, label]),
            [strips[mode, case.name] for case in cases],
        )
        for (mode, label), cases in shown.items()
    ]
    used = [row for of_mode in rows.values() for row in of_mode]
    summary = [f"{describe(cohort.cases, cohort.classes)}."]
    summary += _summary(spec, settings, inputs, to_outline=not truth.labelled)
    summary += describe_panes(used)
    notices = annotation_notices(used, spec, settings, to_outline=not truth.labelled)
    warnings = _warnings(inputs, notices)

    out = Path(config.out or FOLDER)
    with staged(out, "preview", [PAGE]) as stage:
        write_contact_sheet(stage / PAGE, summary, warnings, sheet)
    say(*summary, *warnings, f"Preview: {out / PAGE}")
    return out / PAGE


def _groups(cohort: Cohort, modes: Sequence[str]) -> Groups:
    groups: Groups = defaultdict(list)
    in_label_order = sorted(cohort.cases, key=lambda case: (case.label is None, case.label))
    for mode in modes:
        for case in in_label_order:
            if any(row.mode == mode for row in case.rows):
                groups[mode, case.label].append(case)
    return groups


def _examples(cases: list[Case]) -> list[Case]:
    """Pick cases from all over the cohort, but none of a fixed test set if there are others."""
    cases = [case for case in cases if case.split != "test"] or cases
    return [cases[place] for place in spread(len(cases), CASES)]


def _title(mode: str, label: int | None, cohort: Cohort) -> str:
    parts = [] if mode == UNNAMED_MODE else [mode]
    if label is not None:
        parts.append(cohort.classes[label])
    elif any(case.label is not None for case in cohort.cases):
        parts.append("no label")
    title = ", ".join(parts) or "images"
    return title[0].upper() + title[1:]


def _strips(
    inputs: Inputs, settings: ImageSettings, seed: int
) -> Iterator[tuple[tuple[str, str], Strip]]:
    """Yield a row of tiles for each mode and case, through the code that makes training batches."""
    everyone = np.arange(len(inputs.cases))
    (indices,) = evaluation_batches(inputs.index, everyone, 1, len(everyone))
    store = FrameStore(inputs, torch.device("cpu"))
    plain, copies = store[indices], []
    if settings.albumentations:
        store = replace(store, pipeline=Pipeline(settings.albumentations))
        copies = [store[replace(indices, seed=(seed, copy))] for copy in range(COPIES)]
    elif settings.augment != Augment():
        torch.manual_seed(seed)
        copies = [augmented(plain, settings.augment) for _ in range(COPIES)]

    for (mode, frames), slots in zip(inputs.frames.items(), indices.slots.T, strict=True):
        for place in np.flatnonzero(slots).tolist():
            row = frames.rows[slots[place] - 1]
            seen = _tile("Network input", plain, mode, place)
            tiles = _source(frames, slots[place] - 1)
            if inputs.spec.kind == "ct" and frames.channels > 1:
                planes = enumerate(np.moveaxis(seen.pixels, 2, 0), start=1)
                tiles += [Tile(f"Input, plane {number}", plane) for number, plane in planes]
            else:
                tiles.append(replace(seen, mask=None))
            more = [replace(seen, title="With the lesion marked")] if frames.masks else []
            for copy in copies:
                tile = _tile("Augmented", copy, mode, place)
                more.append(tile if settings.masks else replace(tile, mask=None))
            if inputs.spec.kind == "ct":  # a mask lies in the first plane, or between the others
                plane = 1 if settings.planes == "adjacent" else 0
                more = [replace(tile, pixels=tile.pixels[..., plane]) for tile in more]
            file = "" if row.image.name in row.case else f", {row.image.name}"
            caption = f"Row {row.number}: {row.case}{file}"
            yield (mode, row.case), Strip(caption, tiles + more)


def _tile(title: str, batch: Batch, mode: str, place: int) -> Tile:
    pixels = batch.images[mode][place].permute(1, 2, 0).float().round().byte().numpy()
    return Tile(title, pixels, batch.masks[mode][place, 0].numpy() if batch.masks else None)


def _source(frames: Frames, place: int) -> list[Tile]:
    """Show the file's frame, with the lesion and the part that is kept. A CT scan has none."""
    recipe, row = frames.recipe, frames.rows[place]
    assert recipe
    if recipe.ct:
        return []
    frame = recipe.frames_of(row.image)[frames.numbers[place]]
    mask = recipe.lesion_of(row, frame.shape)
    left, top, right, bottom = square_box(row.view(frame), mask, recipe.geometry)
    if row.pane:
        x, y, x_end, y_end = row.pane.box
        left, right = max(left, 0) + x, min(right + x, x_end)
        top, bottom = max(top, 0) + y, min(bottom + y, y_end)
        mask = None if mask is None else row.pane.paste(mask)
    return [Tile("Original image", frame, mask, (left, top, right, bottom))]


def _summary(
    spec: InputSpec, settings: ImageSettings, inputs: Inputs, *, to_outline: bool
) -> list[str]:
    """Say in words what the tiles show."""
    marks = "mask" if inputs.spec.annotation == "outlines" else "box"
    if spec.kind == "ct":
        crop = f"a square of {settings.field_of_view:g} mm around each lesion"
    elif spec.roi:
        crop = f"each image cropped to its {marks}, with a margin of {settings.roi_margin:.0%}"
    else:
        crops = {"scan": "the scanned area of each image", "none": "each whole image"}
        crop = crops.get(str(settings.crop), "the same box of each image")
    lines = [f"The network gets {crop}, at {spec.size}×{spec.size} pixels."]
    if spec.kind != "ct":
        lines.append("The blue rectangle is the part of the original image that it gets.")
    if inputs.spec.masked:
        given = "the model gets too" if settings.masks else "the network does not see"
        given = "the network learns to find" if to_outline else given
        lines.append(f"The yellow line is the lesion's {marks}, which {given}.")
    if not settings.albumentations and settings.augment == Augment():
        lines.append("These settings have no augmentation.")
    return [" ".join(lines)]


def _warnings(inputs: Inputs, notices: Sequence[str]) -> list[str]:
    lines = [SYNTHETIC] if inputs.cohort.synthetic else []
    lines += notices
    noticed = [row for frames in inputs.frames.values() for row in frames.undivided_rows()]
    return lines + [undivided(row).describe(inputs.cohort.path) for row in noticed[:1]]
