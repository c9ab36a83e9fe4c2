"""Measure cases for the two things that a model keeps beside its weights.

One is the summary by which it knows an unfamiliar case. The other is the baseline of shape alone.
"""

from collections.abc import Sequence

import numpy as np

from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.stats.clinical import Regression
from thoraxnet.common.stats.familiarity import Familiar, Summaries
from thoraxnet.data.images.frames import Frames
from thoraxnet.data.images.pixels import spread
from thoraxnet.data.images.texture import TEXTURE, texture_of
from thoraxnet.data.masks.shape import SHAPE, shape_of
from thoraxnet.data.parallel import with_progress

LINEAR_BELOW = 0.01
"""Radiomic features span many powers of ten, so they are compared by their ratios above this."""
MOST_FRAMES = 1000
"""A summary is made of at most this many frames of each mode."""
SHAPE_FEATURES = ("sphericity", "elongation", "flatness")
"""The radiomic shape features that do not grow with a lesion. The others restate sphericity."""


def summarise_training(inputs: Inputs, training: np.ndarray) -> dict[str, Familiar]:
    """Summarise each mode of the cases at the places `training`."""
    allowances = [] if inputs.spec.kind == "features" else [*TEXTURE.values()]
    summaries = {}
    for column, (mode, frames) in enumerate(inputs.frames.items()):
        slots = np.concatenate([inputs.index.all_slots(case, column) for case in training])
        if len(slots):
            measures = _measures(inputs, frames, slots[spread(len(slots), MOST_FRAMES)])
            summaries[mode] = Familiar.fit(measures, allowances)
    return summaries


def unfamiliar_cases(inputs: Inputs, places: np.ndarray, models: Sequence[Summaries]) -> np.ndarray:
    """Tell which cases are unlike the training cases of at least half of the models.

    A case is unfamiliar to a model if, in any mode, at least half of its frames are.
    """
    votes = np.zeros((len(models), len(places)), bool)
    for column, (mode, frames) in enumerate(inputs.frames.items()):
        slots = [inputs.index.all_slots(case, column) for case in places]
        counts = np.array([*map(len, slots)])
        if not counts.any():
            continue
        measures = _measures(inputs, frames, np.concatenate(slots))
        owners = np.repeat(np.arange(len(places)), counts)
        for vote, summaries in zip(votes, models, strict=True):
            if summary := summaries.get(mode):
                far = np.bincount(owners, summary.distances(measures) > summary.limit, len(places))
                vote |= (far > 0) & (2 * far >= counts)
    return votes.mean(axis=0) >= 0.5


def fit_shape_model(inputs: Inputs, training: np.ndarray) -> Regression | None:
    """Fit the label to the outline's shape, if the model is given outlines and has two classes."""
    spec = inputs.spec
    is_given = spec.roi or spec.masked in ("all", "some") or spec.kind == "features"
    if not is_given or spec.annotation != "outlines" or spec.every_slice:
        return None
    shapes, labels = outline_shapes(inputs, training), inputs.targets[training]
    known = np.isfinite(shapes).any(axis=1) & (labels >= 0)
    return Regression.fit(shapes[known], labels[known]) if len({*labels[known]}) == 2 else None


def outline_shapes(inputs: Inputs, places: np.ndarray) -> np.ndarray:
    """Give (cases, measures): the mean shape of each case's outlines, or NaN if it has none."""
    if inputs.spec.kind == "features":
        (frames,) = inputs.frames.values()
        wanted = tuple(f"shape_{name}" for name in SHAPE_FEATURES)
        chosen = [name.lower().endswith(wanted) for name in inputs.spec.names]
        return frames.pixels()[inputs.index.slots[inputs.index.starts[places, 0]], 0, 0][:, chosen]
    means = np.full((len(places), len(SHAPE)), np.nan)
    for mean, case in zip(means, places, strict=True):
        shapes = [
            _shape(inputs, frames, slot)
            for column, frames in enumerate(inputs.frames.values())
            for slot in inputs.index.all_slots(case, column)
        ]
        if known := [shape for shape in shapes if np.isfinite(shape).all()]:
            mean[:] = np.mean(known, axis=0)
    return means


def _measures(inputs: Inputs, frames: Frames, slots: np.ndarray) -> np.ndarray:
    """Give (slots, measures): the logarithms of features, or the texture of an image."""
    if inputs.spec.kind == "pictures":
        return frames.textures[slots - 1]
    pixels = frames.pixels()
    if inputs.spec.kind == "features":
        return np.arcsinh(pixels[slots, 0, 0] / LINEAR_BELOW)
    squares = with_progress(slots, "Measuring textures", len(slots))
    return np.array([texture_of(pixels[slot, ..., 0]) for slot in squares])


def _shape(inputs: Inputs, frames: Frames, slot: int) -> np.ndarray:
    """Give an outline's shape. In 2D it comes from the frame, since a square may be stretched."""
    if inputs.spec.kind == "pictures":
        return frames.shapes[slot - 1]
    return shape_of(frames.pixels()[slot, ..., -1] > 0)
