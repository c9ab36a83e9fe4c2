"""Score places in a CT scan that is in memory, as `predict` would score them from a cohort."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.model_info import InputSpec, ModelInfo
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.loading.inputs import Inputs, gather_inputs
from thoraxnet.common.loading.sampling import evaluation_batches
from thoraxnet.common.tasks.scores import not_finite
from thoraxnet.data.cohort.cases import Case, Cohort, Row
from thoraxnet.data.images.frames import Frames
from thoraxnet.data.masks.volume_masks import Outline
from thoraxnet.data.volumes.planes import Scan
from thoraxnet.data.volumes.volume import locate

AT_ONCE, BATCH = 512, 32
"""How many positions are cut out at a time, and how many of them a model is given."""


def score_positions(
    predictor: Predictor,
    image: sitk.Image,
    worlds: np.ndarray,
    outlines: Sequence[Outline] | None = None,
) -> np.ndarray:
    """Give each position's calibrated probability: the mean over an ensemble's members."""
    members = zip(predictor.infos, position_logits(predictor, image, worlds, outlines), strict=True)
    return np.mean([info.point.probabilities(logits) for info, logits in members], axis=0)


def position_logits(
    predictor: Predictor,
    image: sitk.Image,
    worlds: np.ndarray,
    outlines: Sequence[Outline] | None = None,
) -> np.ndarray:
    """Give the logits (models, positions) at world positions (positions, 3).

    A network's `outlines` lie on the voxels of the upright scan. Those of a model of radiomic
    features lie on `image` as it is given, since features depend on how a scan is stored.
    """
    info = predictor.infos[0]
    logits = np.empty((len(predictor.infos), len(worlds)))
    for start in range(0, len(worlds), AT_ONCE):
        some = slice(start, start + AT_ONCE)
        if info.inputs.kind == "features":
            assert outlines is not None
            values = _features(info.inputs, image, outlines[some])
        else:
            values = _squares(info, image, worlds[some], outlines[some] if outlines else None)
        inputs = _as_inputs(values, info.inputs)
        batches = evaluation_batches(inputs.index, np.arange(len(values)), 1, BATCH)
        for member, outputs in enumerate(predictor.outputs(inputs, batches, features=False)):
            logits[member, some] = outputs.reshape(len(values), -1)[:, 0]
    if not np.isfinite(logits).all():
        raise not_finite("scores are")
    return logits


def _squares(
    info: ModelInfo, image: sitk.Image, worlds: np.ndarray, outlines: Sequence[Outline] | None
) -> np.ndarray:
    settings = info.config.data
    assert isinstance(settings, ImageSettings)
    scan = Scan(image, settings.recipe(roi=False).geometry)
    centres = (locate(scan.image, tuple(w), settings.field_of_view / 2) for w in worlds.tolist())
    places = zip_longest(centres, outlines or ())
    return np.stack([scan.cut(*place, with_mask=settings.masks) for place in places])


def _features(spec: InputSpec, image: sitk.Image, outlines: Sequence[Outline]) -> np.ndarray:
    from thoraxnet.data.radiomics.extractor import Extractor, features_of  # Numba is slow

    assert spec.extractor
    extractor = Extractor(**spec.extractor)
    measured = (features_of(extractor, image, outline) for outline in outlines)
    named = ({name.lower(): value for name, value in one.items()} for one in measured)
    return np.array([[one[name.lower()] for name in spec.names] for one in named])[:, None, None]


def _as_inputs(values: np.ndarray, spec: InputSpec) -> Inputs:
    """Make a case of each square or row of features, (cases, size, size, channels)."""
    ((mode, channels),) = spec.channels.items()
    rows = [Row(n, "", str(n), mode, Path(), None, None, "", {}) for n in range(len(values))]
    cases = [Case(row.case, "", None, "", (row,)) for row in rows]
    frames = Frames(
        stored=np.concatenate([np.zeros_like(values[:1]), values]),
        size=values.shape[1],
        channels=channels,
        masks=values.shape[-1] > channels,
        rows=rows,
        digests=np.zeros(len(rows), "S1"),
        print_rows=[],
        prints=np.empty(0),
    )
    return gather_inputs(Cohort(Path(), cases, ("", ""), []), {mode: frames}, spec)
