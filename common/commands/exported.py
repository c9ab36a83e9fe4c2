"""`predict` with an exported model. It imports no torch."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import yaml

from thoraxnet.common.formats import run_folder as folders
from thoraxnet.common.inference.onnx_predictor import Description, open_exported
from thoraxnet.common.loading.cohorts import CohortSource, add_layout_options
from thoraxnet.common.loading.pictures import PictureSource
from thoraxnet.common.runs.console import say, say_gaps, say_scores
from thoraxnet.common.runs.membership import as_trained, refuse_phantom_model
from thoraxnet.common.tasks.masks import write_masks
from thoraxnet.common.tasks.tables import Results
from thoraxnet.data.clips import FrameChoice
from thoraxnet.data.errors import InputError, require
from thoraxnet.data.files import cache_root
from thoraxnet.data.layout import layout_of
from thoraxnet.data.phantom import SYNTHETIC
from thoraxnet.data.tasks import find_task


def run(command: str, argv: list[str]) -> None:
    if command != "predict":
        raise InputError(
            f"`{command}` needs a checkpoint: an export does not know its own patients"
        )
    parser = argparse.ArgumentParser("thoraxnet predict", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("source", nargs="?", help="an image, a folder or a cohort")
    add("--ckpt_path", type=Path, required=True)
    add("--out", help="the folder to write; by default, a new one in runs/")
    add("--allow_synthetic", type=str.lower, choices=("true", "false"))
    add("--data.allow_padding", dest="allow_padding", type=str.lower, choices=("true", "false"))
    for name in ("cohort", "mask", "features", "modes", "positive", "crop", "cache_dir"):
        add(f"--data.{name}", dest=name, help="as for a checkpoint")
    add("--data.frames_per_clip", dest="frames_per_clip", type=int)
    add("--data.frame_choice", dest="frame_choice", choices=get_args(FrameChoice))
    add_layout_options(parser)
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        raise InputError(f"{unknown[0]} does not apply to an exported model; see predict --help")
    path = args.source or args.cohort or args.features
    require(bool(path), "--data.cohort", path, "an image, a folder or a cohort")
    folders.require_unused(args.out)

    model = open_exported(args.ckpt_path)
    about, card = model.about, model.about.cards[0]
    task = card.settings["data"]["init_args"].get("task")
    modes = args.modes.strip("[]").split(",") if args.modes else None
    cohorts = CohortSource(
        layout_of(args.columns, args.image_dir, args.filter, args.mask),
        args.positive,
        find_task(task) if task and task != "label" else None,
    ).in_mode(modes)
    cohorts = replace(cohorts, required=("case",)) if args.features else cohorts
    cohort = cohorts.read(Path(path), card.classes, True, about.task == "classify")
    refuse_phantom_model(card, cohort, args.allow_synthetic == "true")
    source = _source(about, args, modes)
    cohort = as_trained(cohort, card, about.task, predicting=True)
    inputs = source.read(cohort, card, cache_root(args.cache_dir))
    results = Results(inputs, card.synthetic or cohort.synthetic)
    if results.synthetic:
        say(SYNTHETIC)
    say_gaps(inputs)

    places = np.arange(len(inputs.cases))
    scores = model.probabilities(inputs) if about.task == "classify" else None
    folder = folders.new_folder(args.out, f"{Path(about.paper).name}-predict")
    if scores is None:
        write_masks(folder, results, places, source.recipe, model.outline, measured=False)
    else:
        results.write_scores(folder, places, scores, {"threshold": about.threshold})
    results.write_cases(folder, {case.patient: "test" for case in inputs.cases})
    folders.mark_synthetic(folder, results.synthetic)
    say_scores(folder, card.classes)


def _source(about: Description, args: argparse.Namespace, modes: list[str] | None) -> Any:
    if about.recipe is None:
        from thoraxnet.common.loading.feature_rows import FeatureSource

        return FeatureSource(Path(args.features) if args.features else None)
    require(not args.features, "--data.features", args.features, "left out: the model reads images")
    geometry = about.recipe.geometry
    if args.crop:
        crop = yaml.safe_load(args.crop)
        is_box = isinstance(crop, list) and [*map(type, crop)] == [int] * 4
        require(is_box or crop in ("scan", "none"), "--data.crop", args.crop, "scan, none or a box")
        geometry = replace(geometry, crop=tuple(crop) if is_box else crop)
    count = about.recipe.frames_per_clip if args.frames_per_clip is None else args.frames_per_clip
    require(count >= 1, "--data.frames_per_clip", count, "1 or more")
    choice = args.frame_choice or about.recipe.frame_choice
    recipe = replace(about.recipe, geometry=geometry, frames_per_clip=count, frame_choice=choice)
    return PictureSource(recipe, modes, allow_padding=args.allow_padding == "true")
