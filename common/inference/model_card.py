"""An exported model in words: its inputs, for the metadata, and its model card."""

import html
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from thoraxnet import __version__
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.migrations import EXPORT_FORMAT
from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.formats.run_folder import CASES, RunFolder
from thoraxnet.common.inference.checkpoint_predictor import CheckpointPredictor
from thoraxnet.common.inference.onnx_predictor import KEY, MASK, PRESENT
from thoraxnet.common.report.wording import KINDS, of_detection, sample, with_interval
from thoraxnet.common.tasks import Task
from thoraxnet.data.errors import counted
from thoraxnet.data.phantoms.lesions import SYNTHETIC

SQUARES = {
    "centre": "cut to its central square",
    "whole": "widened to a square around its middle, with black beyond the image",
    "stretched": "stretched to a square",
}
CROPS = {
    "scan": "the scan, with the scanner's text and borders blanked",
    "none": "the whole image",
}
PLANES = {
    "axial": "the axial slice",
    "adjacent": "the axial slice and its two neighbours, lowest first",
    "orthogonal": "the axial, coronal and sagittal planes",
}


def metadata_of(
    task: Task, infos: Sequence[ModelInfo], example: Mapping[str, np.ndarray]
) -> dict[str, str]:
    """Describe the file for a program, with each value in JSON."""
    first = infos[0]
    inputs = [
        {"name": name, "type": kind, "shape": shape, "holds": holds}
        for name, kind, shape, holds in _inputs(first, example)
    ]
    entries = {"inputs": inputs, "synthetic": first.synthetic, **task.output(infos)[1]}
    entries |= {"feature_names": first.inputs.names} if first.inputs.names else {}
    cards = [info.as_dict() for info in infos]
    entries[KEY] = {"format_version": EXPORT_FORMAT, "task": task.name, "cards": cards}
    return {name: json.dumps(value) for name, value in entries.items()}


def model_card(
    predictor: CheckpointPredictor,
    example: Mapping[str, np.ndarray],
    run: RunFolder | None,
    checked: str,
    file: Path,
) -> str:
    """Describe the file for a reader, in Markdown."""
    infos, task = predictor.infos, predictor.task
    first, about = infos[0], predictor.run_info("", {})
    method = about.model
    if len(infos) > 1:
        method += f" It is the mean of {counted(len(infos), 'model')}, one for each fold."
    private = "It holds no patient's name or image."
    if first.inputs.kind == "features":
        private += " Its SVM and KNN keep training cases' standardised features."
    inputs = [
        [_as_text(name), kind, " × ".join(map(str, shape)), _as_text(holds)]
        for name, kind, shape, holds in _inputs(first, example)
    ]
    reads_masks = task.truth.labelled and (first.inputs.roi or first.inputs.masked == "all")
    needs = "`--data.mask FILE`"
    if first.inputs.annotation != "outlines":
        needs = "`--data.box LEFT,TOP,RIGHT,BOTTOM`"
    given = f"It also needs {needs}." if reads_masks and not predictor.segmenter else ""
    lines = [
        f"# {about.paper} model",
        f"For research only. It is not a medical device. {SYNTHETIC if first.synthetic else ''}",
        method,
        "## Data and results",
        *(_results(task, run) if run else ["The run's folder was not beside the checkpoint."]),
        "## Inputs and output",
        _table(["Input", "Type", "Shape", "Holds"], inputs),
        f"`probability` is {_as_text(task.output(infos)[0])}.",
        f"`thoraxnet predict IMAGE --ckpt_path {file.name}` prepares the input itself. {given}",
        "## Limits",
        f"It has not been tested on other hospitals or scanners than those above. {private}",
        f"Exported by thoraxnet {__version__}. {checked}",
    ]
    return "\n\n".join(line.strip() for line in lines) + "\n"


def _inputs(
    info: ModelInfo, example: Mapping[str, np.ndarray]
) -> list[tuple[str, str, list[str | int], str]]:
    return [
        (name, str(array.dtype), ["cases", *array.shape[1:]], _holds(info, name, array))
        for name, array in example.items()
    ]


def _holds(info: ModelInfo, name: str, example: np.ndarray) -> str:
    spec, settings = info.inputs, info.config.data
    if not isinstance(settings, ImageSettings):
        return "the features in the order of feature_names, with NaN for a missing one"
    if name == PRESENT:
        return f"whether each case has {', '.join(spec.channels)}; if not, any pixels do"
    if name.startswith(MASK):
        lacking = "it is required" if spec.masked == "all" else "all 0 if there is no mask"
        inside = "the lesion" if spec.annotation == "outlines" else "the lesion's box"
        return f"1 inside {inside}, on the same square; {lacking}"
    if spec.kind == "ct":
        low, high = settings.window
        plane = f"{PLANES[settings.planes]} through the lesion's centre"
        if spec.every_slice:
            plane = "a slice with the lesion in its middle"
        wider = " or wider for a large lesion" if settings.grow_view or spec.every_slice else ""
        return (
            f"{plane}, {settings.field_of_view:g} mm across{wider}, "
            f"with DICOM's axes; round(255 × clip((HU − ({low:g})) / {high - low:g}, 0, 1))"
        )
    crop = CROPS.get(str(settings.crop), f"the box {settings.crop} (left, top, right, bottom)")
    if spec.roi:
        around = "mask" if spec.annotation == "outlines" else "lesion"
        crop = f"the box around the {around}, grown by {settings.roi_margin:.0%} on each side"
    if len(panes := settings.pane_names) > 1 and name in panes:
        crop = f"in pane {panes.index(name) + 1} from the left of a dual screen, {crop}"
    colour = "grey" if example.shape[-1] == 1 else "RGB"
    return f"{colour} from 0 to 255: {crop}, {SQUARES[settings.square]}, and resized by area"


def _results(task: Task, run: RunFolder) -> list[str]:
    metrics, about, cases = run.metrics, run.about, run.rows(CASES, "case")
    patients = counted(len({row["patient"] for row in cases}), "patient")
    cohort = f"The cohort had {counted(len(cases), 'case')} from {patients}"
    if task.truth.labelled:
        counts = (sum(row.get("label") == str(label) for row in cases) for label in (0, 1))
        named = (f"{n:,} {_as_text(name)}" for n, name in zip(counts, about.classes, strict=True))
        cohort += f" ({', '.join(named)})"
    design = f"This is the {KINDS[about.kind][0]}, on {sample(metrics)}."
    if about.kind == "crossval":
        design += " Each case was scored by its own fold's model, and not by their mean."
    if about.kind == "calibrate":
        design = (
            "The calibration and the threshold were set on these cases, so the results are "
            "optimistic. The network was trained on another cohort."
        )
    else:
        cohort += ", split by patient"
    rows = [[title, with_interval(metrics[name])] for name, title in task.headline.items()]
    table = _table(["Metric", "Value (95% CI)"], rows)
    return [f"{cohort}. {design}", table, *of_detection(metrics)]


def _as_text(words: str) -> str:
    """Escape what Markdown would take for a link, an image, HTML or formatting."""
    plain = html.escape(" ".join(words.split()), quote=False)
    return re.sub(r"([\\`*\[\]|~]|(?<!\w)_|_(?!\w))", r"\\\1", plain)


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
