"""An exported model in words: its inputs, for the metadata, and its model card."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet import __version__
from thoraxnet.common.inference.onnx_predictor import KEY, MASK, PRESENT, Description
from thoraxnet.common.report.record import METRICS, Record
from thoraxnet.common.report.single import KINDS
from thoraxnet.common.report.wording import headline, of_detection, sample, with_interval
from thoraxnet.data.errors import counted
from thoraxnet.data.phantom import SYNTHETIC

SQUARES = {
    "centre": "cut to its central square",
    "whole": "widened to a square around its middle, with black beyond the picture",
    "stretched": "stretched to a square",
}
CROPS = {
    "scan": "the scan, with the scanner's text and borders blanked",
    "none": "the whole picture",
}
PLANES = {
    "axial": "the axial slice",
    "adjacent": "the axial slice and its two neighbours, lowest first",
    "orthogonal": "the axial, coronal and sagittal planes",
}


def inputs_of(about: Description, example: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "type": str(own.dtype),
            "shape": ["cases", *own.shape[1:]],
            "holds": _holds(about, name, own),
        }
        for name, own in example.items()
    ]


def _holds(about: Description, name: str, example: np.ndarray) -> str:
    card = about.cards[0]
    if about.recipe is None:
        return "the features in the order of `feature_names`, with NaN for a missing one"
    if name == PRESENT:
        return f"whether each case has {', '.join(card.channels)}; if not, any pixels do"
    if name.startswith(MASK):
        lacking = "it is required" if card.all_masked else "all 0 if there is no mask"
        return f"1 inside the lesion, on the same square; {lacking}"
    geometry = about.recipe.geometry
    if card.inputs["kind"] == "ct":
        low, high = geometry.window
        return (
            f"{PLANES[geometry.planes]} through the lesion's centre, {geometry.field_of_view:g} mm "
            f"across, with DICOM's axes; round(255 × clip((HU − ({low:g})) / {high - low:g}, 0, 1))"
        )
    crop = CROPS.get(str(geometry.crop), f"the box {geometry.crop} (left, top, right, bottom)")
    if geometry.roi:
        crop = f"the box around the mask, grown by {geometry.roi_margin:.0%} on each side"
    colour = "grey" if example.shape[-1] == 1 else "RGB"
    return f"{colour} from 0 to 255: {crop}, {SQUARES[geometry.square]}, and resized by area"


def metadata_of(about: Description, example: Mapping[str, np.ndarray]) -> dict[str, str]:
    card = about.cards[0]
    own = {"inputs": inputs_of(about, example), "synthetic": card.synthetic}
    own |= (
        {"threshold": about.threshold, "classes": card.classes}
        if about.task == "classify"
        else {"threshold": 0.5}
    )
    own |= {"feature_names": card.inputs["names"]} if about.recipe is None else {}
    return {name: json.dumps(value) for name, value in own.items()} | {KEY: about.as_json()}


def model_card(
    about: Description,
    example: Mapping[str, np.ndarray],
    model: str,
    record: Record | None,
    checked: str,
    file: Path,
) -> str:
    card = about.cards[0]
    output = "each pixel's probability of being inside the lesion. A pixel is inside above 0.5"
    if about.task == "classify":
        output = (
            f"the probability of {card.classes[1]}, against {card.classes[0]}. A case is called "
            f"{card.classes[1]} at {about.threshold:.4f} or above"
        )
    ensemble = f" It is the mean of {counted(len(about.cards), 'model')}, one for each fold."
    private = "It holds no patient's name or picture."
    if about.recipe is None:
        private += " Its SVM and KNN keep training cases' standardised features."
    lines = [
        f"# {about.paper} model",
        f"For research only. It is not a medical device. {SYNTHETIC * card.synthetic}".strip(),
        model + ensemble * (len(about.cards) > 1),
        "## Data and results",
        *(_results(record) if record else ["The run's folder was not beside the checkpoint."]),
        "## Inputs and output",
        _table(
            ["Input", "Type", "Shape", "Holds"],
            [
                [i["name"], i["type"], " × ".join(map(str, i["shape"])), i["holds"]]
                for i in inputs_of(about, example)
            ],
        ),
        f"`probability` is {output}.",
        f"`thoraxnet predict IMAGE --ckpt_path {file.name}` prepares the input itself. "
        "A model that reads masks also needs `--data.mask FILE`.",
        "## Limits",
        f"It has not been tested on other hospitals or scanners than those above. {private}",
        f"Exported by thoraxnet {__version__}. {checked}",
    ]
    return "\n\n".join(lines) + "\n"


def _results(record: Record) -> list[str]:
    figures = json.loads((record.folder / METRICS).read_bytes())
    cases = record.rows("cases.csv", "case")
    counts = [
        f"{sum(row.get('label') == str(n) for row in cases):,} {name}"
        for n, name in enumerate(record.about.classes)
    ]
    patients = counted(len({row["patient"] for row in cases}), "patient")
    cohort = f"The cohort had {counted(len(cases), 'case')} from {patients}"
    cohort += f" ({', '.join(counts)})" * (record.about.task == "classify")
    rows = [[title, with_interval(figures[name])] for name, title in headline(figures).items()]
    kind = KINDS[record.about.kind][0]
    caveat = " Each case was scored by its own fold's model, and not by their mean." * (
        record.about.kind == "crossval"
    )
    return [
        f"{cohort}, split by patient. This is the {kind}, on {sample(figures)}.{caveat}",
        _table(["Figure", "Value (95% CI)"], rows),
        *of_detection(figures),
    ]


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )
