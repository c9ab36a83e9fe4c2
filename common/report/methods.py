"""The methods of a paper, written from what one run did."""

from collections.abc import Sequence
from dataclasses import replace

from thoraxnet import __version__
from thoraxnet.common.formats.augmentation import Balance
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.run_folder import CASES, FRAMES_USED, MISSING_MODES, RunFolder
from thoraxnet.common.report.analysis import operating_point
from thoraxnet.common.report.page import Section
from thoraxnet.common.report.radiomics import feature_sentences
from thoraxnet.common.report.references import PAPERS
from thoraxnet.common.report.wording import joined
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.data.cohort.cases import UNNAMED_MODE
from thoraxnet.data.cohort.labels import has_several_diagnoses
from thoraxnet.data.errors import counted

OUTLINES = (
    "A pixel was taken as lesion if its probability was above 0.5 or, in an image with no such "
    "pixel, above half of the highest probability."
)
OUTLINES_IN_CT = (
    "Each test lesion was outlined in 3D, starting from its given position or else from the centre "
    "of its reference mask. The axial, coronal and sagittal predictions were combined by vote, and "
    "the connected region at that position was kept. Dice was measured in 3D, and the pixel "
    "metrics in a box around both masks."
)
VIEWS = {
    "one": [],
    "mirror": ["Each image was also scored mirrored, and the two results were averaged."],
    "turns": ["Each image was scored in eight flips and rotations, and the results were averaged."],
}
AUGMENTATIONS = {
    "horizontal_flip": "horizontal flips",
    "vertical_flip": "vertical flips",
    "rotation": "rotations of up to {:g}°",
    "shift": "shifts of up to {:g}%",
    "zoom": "changes in scale of up to {:g}%",
    "gain": "changes in brightness of up to {:g}%",
    "contrast": "changes in contrast of up to {:g}%",
    "smear": "vertical Gaussian blur (σ up to {:g}% of the side)",
    "noise": "Gaussian noise (σ up to {:g}% of the intensity range)",
}
SOFT_LABELS = (
    "The training target was the mean of the readers' malignancy ratings, with 1 to 5 counted as "
    "0, 0.125, 0.25, 0.875 and 1. All the results are measured against the binary labels."
)
SOFTWARE = {"thoraxnet": "thoraxnet", "torch": "PyTorch", "lightning": "Lightning"}


def methods_section(
    table: Predictions, run: RunFolder | None, analysis: Sequence[str], *, segments: bool = False
) -> Section:
    """Describe the design and the model of any run, and end with the paragraphs of `analysis`."""
    *earlier, last = filter(None, analysis)
    if run is None:
        return Section("Methods", [*earlier, f"{last} The analysis used thoraxnet {__version__}."])
    config, about = run.config, run.about
    data = config.data
    if not isinstance(data, ImageSettings):
        predictors = feature_sentences(run)
    elif about.inputs == "ct":
        predictors = [_squares(data, segments=segments)]
    else:
        cropped = replace(data, roi=about.roi or data.roi is True)
        predictors = _images(cropped, run, segments=segments)
    model = [about.model]
    if about.paper in PAPERS:
        model.insert(0, f"The model was based on a published method [@{about.paper}].")
    if about.soft_labels:
        model.append(SOFT_LABELS)
    if about.extra_targets:
        model.append(f"In training it also learned the ranks of {', '.join(about.extra_targets)}.")
    if about.in_epochs and isinstance(data, ImageSettings):
        model += _training(run, data, "Dice" if segments else "AUC")
    model.append(OUTLINES if segments else operating_point(config))
    design = [_design(table, run, stratified=not segments), *_target(run), *predictors]
    versions = run.versions
    software = ", ".join(f"{title} {versions[name]}" for name, title in SOFTWARE.items())
    paragraphs = [" ".join(design), " ".join(model), *earlier, f"{last} Software: {software}."]
    return Section("Methods", paragraphs)


def _design(table: Predictions, run: RunFolder, *, stratified: bool) -> str:
    kind, config = run.about.kind, run.config
    data = config.data
    by = "by patient, stratified by class" if stratified else "by patient"
    drawn = f"at random ({by}; seed {config.split_seed})"
    if kind == "fit":
        models = len(set(table.repeat))
        by_each = f" by each of {models} models, trained from different seeds" if models > 1 else ""
        return (
            f"The cohort was split into training, validation and test sets {_split(run, drawn)}. "
            f"No patient was in more than one set. The test set was scored once{by_each}."
        )
    if kind == "crossval":
        repeats = len(set(table.repeat))
        folds = counted(len(set(table.fold)), "fold")
        how = f"by the column {data.fold_column!r}" if data.fold_column else drawn
        how += f", and this was done {repeats} times" if repeats > 1 else ""
        if table.folds_share_cases:
            return (
                f"A test set of patients was held out, and the others were split into {folds} "
                f"{how}. Each fold was the validation set of one model, which was trained on the "
                "other folds. Every model scored the test set, and their results were averaged."
            )
        return (
            f"For cross-validation, the cohort was split into {folds} {how}. Each fold was scored "
            f"by a model developed on the other folds, of which {data.val_fraction:.0%} were set "
            "aside as validation cases."
        )
    applied = (
        "The model was" if run.about.models == 1 else f"The mean of {run.about.models} models was"
    )
    if kind == "calibrate":
        return f"{applied} kept as trained. Its calibration and threshold were set on these cases."
    cases = {
        "validate": "its own validation cases",
        "test": "patients who had no part in its development",
    }
    whom = cases.get(kind, "another cohort")
    return f"{applied} applied to {whom}, with no change to its weights or its threshold."


def _split(run: RunFolder, drawn: str) -> str:
    given = run.about.cohort.get("given_splits")
    if given is None:  # an earlier release did not record it
        return f"{drawn}, except where its table gave the split"
    if not given:
        return drawn
    if len(given) == 3:
        return "as given in its table"
    return f"as far as its table gave them, and otherwise {drawn}"


def _target(run: RunFolder) -> list[str]:
    negative, positive = run.about.classes
    if has_several_diagnoses(run.about.classes):
        return [f"A case was positive if its diagnosis was {positive}, and negative if {negative}."]
    if not run.config.data.rating_task:
        return []
    return [f"The classes came from the readers' ratings: {positive} against {negative}."]


def _squares(data: ImageSettings, *, segments: bool) -> str:
    planes = {"axial": "axial slice", "adjacent": "three adjacent axial slices"}
    low, high = data.window
    wider = " (wider for a large lesion)" if segments or data.grow_view else ""
    view = (
        f"The field of view was {data.field_of_view:g} mm{wider}, resampled to {data.image_size} "
        f"pixels, with a window from {low:g} to {high:g} HU."
    )
    if segments:
        return f"The network learned from axial CT slices of each lesion. {view} {OUTLINES_IN_CT}"
    return (
        f"The model's only input was the {planes.get(data.planes, 'three orthogonal planes')} "
        f"through the centre of each lesion on CT. {view}"
    )


def _balance(shares: Balance) -> list[str]:
    done = []
    if shares.undersample < 1:
        done.append(f"kept {shares.undersample:.0%} of the larger class")
    for share, what in ((shares.oversample, "repeated cases"), (shares.smote, "SMOTE images")):
        if share:
            done.append(f"made up {share:.0%} of the difference in class size with {what}")
    if hard := shares.hard:
        done.append(f"drew {hard:.0%} of the larger class from the cases that were hardest so far")
    return [f"To balance the training cases, each epoch {', and '.join(done)}."] if done else []


def _images(data: ImageSettings, run: RunFolder, *, segments: bool) -> list[str]:
    crops = {
        "scan": "cropped to the scanned area, without the scanner's text and borders",
        "none": "taken whole",
    }
    crop = crops.get(str(data.crop), f"cropped to the fixed box {[*data.crop]}")
    if data.roi:
        crop = "cropped to the box around the lesion's outline"
        if run.about.cohort.get("reads_boxes"):
            crop = "cropped to the box drawn around the lesion"
        if data.roi_margin:
            crop += f", with a margin of {data.roi_margin:.0%}"
    size, modes = data.image_size, run.about.modes
    named = "" if modes == [UNNAMED_MODE] else f" ({', '.join(modes)})"
    squared = {
        "centre": f"scaled to {size} pixels on its short side, and cut to the central square",
        "whole": f"widened to a square, and scaled to {size}×{size} pixels",
        "stretched": f"and stretched to {size}×{size} pixels",
    }[data.square]
    if data.masks and run.about.cohort.get("reads_boxes") and not segments:
        named += " and the boxes drawn around the lesions"
    elif data.masks and run.about.cohort.get("has_masks", True) and not segments:
        named += " and the lesions' masks"
    sentences = [f"The model's only inputs were the images{named}. Each was {crop}, {squared}."]
    columns = next(iter(run.rows(CASES, "case")), {})
    if run.about.cohort.get("has_panes"):
        sentences.append("Dual-screen frames were first divided into one image for each mode.")
    if FRAMES_USED in columns:
        how = "sharp, steady and distinct" if data.frame_choice == "best" else "evenly spaced"
        sentences.append(f"Up to {data.frames_per_clip} {how} frames were taken from each clip.")
    if run.about.cohort.get("several_frames") and not segments:
        sentences.append(
            f"A case with several frames was scored {data.test_draws} times, each time on another "
            "draw of its frames, and the log-odds were averaged."
        )
    if MISSING_MODES in columns and not segments:
        sentences.append("A case that lacked a mode was scored from its other modes.")
    return sentences


def _training(run: RunFolder, data: ImageSettings, merit: str) -> list[str]:
    if run.about.kind not in ("fit", "crossval"):
        return ["Its training is described in the report of the run that trained it."]
    # A cross-validation's own config may leave the epochs to the model; a fold's has the number.
    limit = int(str(run.trainings[0].config.trainer["max_epochs"] or -1))
    length = f"for up to {counted(limit, 'epoch')} " if limit > 0 else ""
    several = run.about.cohort.get("several_frames")
    frames = ", with one random frame of each case in an epoch" if several else ""
    sentences = [f"Training ran {length}in batches of {data.batch_size}{frames}."]
    sentences += [*_balance(data.balance), _augmentation(data)]
    decay, cycles = run.config.ema, run.config.snapshots
    if decay:
        sentences.append(f"The weights were a moving average, with a decay of {decay}.")
    if cycles > 1:
        sentences.append(f"Each of {cycles} cycles gave a model, and their scores were averaged.")
    if run.config.cosine:
        sentences.append("The model of the last epoch was kept.")
    elif cycles == 1:
        sentences.append(f"The model of the epoch with the highest validation {merit} was kept.")
    return sentences + VIEWS[run.config.views]


def _augmentation(data: ImageSettings) -> str:
    if data.albumentations:
        return "Training images were augmented by an Albumentations pipeline."
    changes = [
        words.format(amount if name == "rotation" else 100 * amount)
        for name, words in AUGMENTATIONS.items()
        if (amount := getattr(data.augment, name))
    ]
    if not changes:
        return "Training images were not augmented."
    return f"Training images were augmented by {joined(changes)}."
