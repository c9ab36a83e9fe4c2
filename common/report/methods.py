"""A methods paragraph from the run's config, and the TRIPOD+AI items that it answers."""

from dataclasses import replace

from thoraxnet.common.formats.data_settings import (
    Balance,
    DataSettings,
    FeatureSettings,
    ImageSettings,
)
from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.common.report.analysis import operating_point, statistics
from thoraxnet.common.report.page import Section, Table
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.data.cohort.cases import UNNAMED_MODE
from thoraxnet.data.errors import counted

OUTLINES = "A pixel was inside above a probability of 0.5, or if none was, above half the highest."
OUTLINES_IN_CT = (
    "A test lesion was outlined in 3D from its position, or else from the middle of its true "
    "mask's box. The axial, coronal and sagittal planes voted, and the connected part there was "
    "kept. Dice was measured in 3D, and the pixel metrics in a box around both masks."
)
VIEWS = {
    "one": [],
    "mirror": ["Each image was also scored mirrored, and the two results were averaged."],
    "turns": ["Each image was scored in its eight flips and turns, which were averaged."],
}
SOFT_LABELS = (
    "Training aimed at the mean of the readers' malignancy ratings, with 1 to 5 worth 0, 0.125, "
    "0.25, 0.875 and 1. All metrics are against the labels."
)
TRIPOD = (
    ("7", "Data preparation", "Methods"),
    ("9b", "Predictors, and how they were measured", "Methods"),
    ("11", "Missing data", "Cohort; Methods"),
    ("12a", "How the data were partitioned", "Methods"),
    ("12c", "The model, its building and its internal validation", "Methods; Training"),
    ("12e", "Measures and plots of performance", "Methods"),
    ("13", "Class imbalance, and recalibration", "Methods"),
    ("15", "The model's output, and its threshold", "Methods"),
    ("20a", "The flow of participants", "Cohort, from the table onward"),
    ("20b", "Their characteristics", "Cohort"),
    ("21", "Participants and outcomes in each analysis", "Cohort"),
    ("22", "The full model", "best.ckpt and config.yaml"),
    ("23a", "Performance, with intervals and subgroups", "Performance; Subgroups"),
)
YOURS = (
    "The other items are the authors' to answer: among them the source and dates of the data, "
    "eligibility, the reference standard, blinding, the sample size, fairness and ethics."
)


def methods_section(
    table: Predictions, run: RunFolder | None, extra: list[str], *, segments: bool = False
) -> Section:
    if run is None:
        return Section("Methods", [" ".join([statistics([table]), *extra])])
    config, about = run.config, run.about
    data = config.data
    versions = ", ".join(f"{n} {run.versions[n]}" for n in ("thoraxnet", "torch", "lightning"))
    if not isinstance(data, ImageSettings):
        predictors = [_features(data)]
    elif about.inputs == "ct":
        predictors = [_squares(data, segments=segments)]
    else:
        cropped = replace(data, roi=about.roi or data.roi is True)
        predictors = _images(cropped, about.modes, segments=segments)
    model = [about.model]
    if about.soft_labels:
        model.append(SOFT_LABELS)
    if about.extra_targets:
        model.append(f"In training it also learned the ranks of {', '.join(about.extra_targets)}.")
    if about.in_epochs and isinstance(data, ImageSettings):
        model += _training(run, data, "Dice" if segments else "AUC")
    paragraphs = [
        [
            _design(table, run, stratified=not segments),
            *_target(run),
            *predictors,
        ],
        [*model, OUTLINES if segments else operating_point(config)],
        [statistics([table], segments=segments), *extra, f"Software: {versions}."],
        [YOURS],
    ]
    header = ["Item", "Topic", "Where"]
    checklist = Table(
        "tripod_ai", "The items of TRIPOD+AI that this run answers.", header, TRIPOD, 3
    )
    return Section("Methods", [" ".join(sentences) for sentences in paragraphs], tables=[checklist])


def _design(table: Predictions, run: RunFolder, *, stratified: bool) -> str:
    kind, config = run.about.kind, run.config
    data = config.data
    by = "by patient and stratified by class" if stratified else "by patient"
    drawn = f"{by}, with seed {config.split_seed}"
    if kind == "fit":
        models = len(set(table.repeat))
        by_each = f" by each of {models} models, trained from different seeds" if models > 1 else ""
        return (
            f"The cohort was split into training, validation and test cases {drawn}, except where "
            f"its table fixed the split. The test cases were scored once{by_each}."
        )
    if kind == "crossval":
        repeats = len(set(table.repeat))
        folds = counted(len(set(table.fold)), "fold") + (
            f", {repeats} times" if repeats > 1 else ""
        )
        how = f"by its column {data.fold_column!r}" if data.fold_column else drawn
        if table.folds_share_cases:
            return (
                f"A test set of patients was held out, and the rest were divided into {folds} "
                f"{how}. Each fold validated one model, and every model scored the test set."
            )
        return (
            f"The cohort was divided into {folds} {how}. Each fold was scored by a model trained "
            f"on the others, of which {data.val_fraction:.0%} was set aside for validation."
        )
    applied = (
        "The model was" if run.about.models == 1 else f"The mean of {run.about.models} models was"
    )
    if kind == "calibrate":
        return f"{applied} kept as trained. Its calibration and threshold were set on these cases."
    cases = {
        "validate": "its own validation cases",
        "test": "patients that it was not trained or chosen on",
    }
    whom = cases.get(kind, "another cohort")
    return f"{applied} applied unchanged, at its stored threshold, to {whom}."


def _target(run: RunFolder) -> list[str]:
    task, (negative, positive) = (
        run.config.data.task,
        run.about.classes,
    )
    if task in (None, "label"):
        return []
    return [f"The target was {positive} against {negative}, from the ratings."]


def _features(data: DataSettings) -> str:
    assert isinstance(data, FeatureSettings)
    if data.features:
        return "The only predictors were the features in a ready table."
    how = "on voxels resampled to 1 mm, in bins of 25 HU, from the original, LoG and wavelet images"
    return (
        "The only predictors were radiomic features inside each mask, by PyRadiomics' definitions, "
        f"{'with the settings of a parameter file' if data.params else how}."
    )


def _squares(data: ImageSettings, *, segments: bool) -> str:
    planes = {"axial": "axial slice", "adjacent": "three adjacent axial slices"}
    low, high = data.window
    wider = ", or wider for a large lesion" if segments or data.grow_view else ""
    view = (
        f"{data.field_of_view:g} mm across{wider}, resampled to {data.image_size} pixels, in 256 "
        f"levels from {low:g} to {high:g} HU."
    )
    if segments:
        return f"The network learned from axial slices through each lesion: {view} {OUTLINES_IN_CT}"
    return (
        f"The only predictor was the {planes.get(data.planes, 'three orthogonal planes')} "
        f"through each case's centre: {view}"
    )


def _balance(shares: Balance) -> list[str]:
    done = []
    if shares.undersample < 1:
        done.append(f"kept {shares.undersample:.0%} of the larger class")
    for share, what in ((shares.oversample, "repeats"), (shares.smote, "SMOTE's blends")):
        if share:
            done.append(f"filled {share:.0%} of the gap between the classes with {what}")
    if hard := shares.hard:
        done.append(f"drew {hard:.0%} of the larger class by their recent training losses")
    return [f"Of the training cases alone, each epoch {', and '.join(done)}."] if done else []


def _images(data: ImageSettings, modes: list[str], *, segments: bool) -> list[str]:
    crops = {
        "scan": "cropped to the scan, without the scanner's text and borders",
        "none": "taken whole",
    }
    crop = crops.get(str(data.crop), f"cropped to the fixed box {[*data.crop]}")
    if data.roi:
        crop = "cropped to the box around its mask"
        if data.roi_margin:
            crop += f", with a margin of {data.roi_margin:.0%}"
    size = data.image_size
    named = "" if modes == [UNNAMED_MODE] else f" ({', '.join(modes)})"
    squared = {
        "centre": f"scaled to {size} pixels on its short side, and cut to the central square",
        "whole": f"widened to a square, and scaled to {size}×{size} pixels",
        "stretched": f"and stretched to {size}×{size} pixels",
    }[data.square]
    if data.masks and not segments:
        named += " and any masks"
    sentences = [f"The only predictors were the images{named}. Each was {crop}, {squared}."]
    how = "sharp, steady and distinct" if data.frame_choice == "best" else "evenly spaced"
    sentences.append(f"Any clip gave up to {data.frames_per_clip} {how} frames.")
    if segments:
        return sentences
    sentences.append(
        f"Where a case had several frames, its logit was the mean of {data.test_draws} draws."
    )
    if len(modes) > 1:
        sentences.append("A case that lacked a mode was scored from its other modes.")
    return sentences


def _training(run: RunFolder, data: ImageSettings, merit: str) -> list[str]:
    if run.about.kind not in ("fit", "crossval"):
        return ["The report of the run that trained it describes the training."]
    # A cross-validation's own config may leave the epochs to the model; a fold's has the number.
    limit = int(str(run.trainings[0].config.trainer["max_epochs"] or -1))
    amounts, length = (
        vars(data.augment),
        f"for up to {counted(limit, 'epoch')} " if limit > 0 else "",
    )
    changes = [
        f"{name.replace('_', ' ')}s"
        for name, on in amounts.items()
        if on is True and "flip" in name
    ]
    if data.augment.rotation:
        changes.append(f"rotation up to {data.augment.rotation:g}°")
    shares = ("shift", "zoom", "gain", "contrast", "smear", "noise")
    changes += [f"{name} up to {amounts[name]:.0%}" for name in shares if amounts.get(name)]
    decay, cycles = run.config.ema, run.config.snapshots
    cosine = run.config.cosine
    augmentation = "an albumentations pipeline" if data.albumentations else ", ".join(changes)
    sentences = [
        f"Training ran {length}in batches of "
        f"{data.batch_size}, on one random frame of each case and mode an epoch.",
        *_balance(data.balance),
        f"Augmentation: {augmentation or 'none'}.",
    ]
    if decay:
        sentences.append(f"The weights were a moving average, with a decay of {decay}.")
    if cycles > 1:
        sentences.append(
            f"{cycles} cosine cycles each gave a model, and their scores were averaged."
        )
    if cosine:
        sentences.append("The rate followed a cosine, and the last epoch was kept.")
    elif cycles == 1:
        sentences.append(f"The epoch with the highest validation {merit} was kept.")
    return sentences + VIEWS[run.config.views]
