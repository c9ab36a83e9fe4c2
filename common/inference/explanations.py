"""`--explain`: each case's shares for its prediction table, and a gallery for the report."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from thoraxnet.common.formats.run_folder import SHARE
from thoraxnet.common.inference import attribution
from thoraxnet.common.loading.batch import Batch, FrameStore
from thoraxnet.common.loading.sampling import evaluation_batches
from thoraxnet.common.report.gallery import OUTCOMES, SHOWN, Exhibit, shrunk, write_gallery
from thoraxnet.common.tasks import CaseTables
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.data.errors import MAX_LISTED


def explain(
    models: Sequence[Classifier],
    tables: CaseTables,
    places: np.ndarray,
    scores: np.ndarray,
    threshold: float,
) -> dict[str, np.ndarray]:
    """Write the gallery and give the shares: the models' mean, on each case's first frames."""
    inputs, first = tables.inputs, models[0]
    store = FrameStore(inputs, torch.device("cpu"))

    def batches(cases: np.ndarray, size: int) -> list[Batch]:
        return [store[pick] for pick in evaluation_batches(inputs.index, cases, 1, size)]

    def mean(measure: Callable[[Classifier, Batch], Tensor], batch: Batch) -> np.ndarray:
        on_device = move_data_to_device(batch, first.device)
        return np.mean([measure(model.eval(), on_device).cpu().numpy() for model in models], axis=0)

    measures = {}
    if 1 < len(inputs.frames) <= attribution.MOST_MODES:
        measures[attribution.mode_contributions] = [*inputs.frames]
    if weights := first.part_weights():
        measures[attribution.part_contributions] = [*weights]
    columns: dict[str, np.ndarray] = {}
    for measure, names in measures.items():
        parts = np.concatenate(
            [mean(measure, batch) for batch in batches(places, tables.config.data.batch_size)]
        )
        shares = parts / np.abs(parts).sum(axis=1, keepdims=True).clip(1e-12)
        columns |= {
            SHARE + name: share.round(4) for name, share in zip(names, shares.T, strict=True)
        }

    exhibits, labels, called = [], inputs.targets[places], scores >= threshold
    wrong = (labels >= 0) & (labels != called)
    groups = zip(OUTCOMES, (wrong & called, wrong & ~called, ~wrong), strict=True)
    doubt = np.where(called, 1 - scores, scores)
    for group, members in groups:
        most = SHOWN if (labels >= 0).any() else MAX_LISTED
        for n in [n for n in np.argsort(doubt, kind="stable") if members[n]][:most]:
            (batch,) = batches(places[[n]], 1)
            maps = mean(attribution.activation_maps, batch)[0] * (1 if called[n] else -1)
            truth = f", truly {first.info.classes[labels[n]]}" if labels[n] >= 0 else ""
            caption = f"Called {first.info.classes[int(called[n])]} at {scores[n]:.2f}{truth}"
            name = inputs.cases[places[n]].name
            exhibits.append(Exhibit(name, group, doubt[n], caption, _painted(batch, maps)))
    write_gallery(tables.folder.path, exhibits)
    return columns


def _painted(batch: Batch, maps: np.ndarray) -> np.ndarray:
    """Draw a row for each mode: its image, and the same under its map, all on one scale."""
    heat = (255 * maps.clip(0) / (maps.max() if maps.max() > 0 else 1)).astype(np.uint8)
    rows = []
    for pixels, warmth, present in zip(batch.images.values(), heat, batch.present[0], strict=True):
        if present:
            picture = shrunk(pixels[0].permute(1, 2, 0).contiguous().numpy())
            colours = cv2.applyColorMap(shrunk(warmth), cv2.COLORMAP_INFERNO)[..., ::-1]
            rows.append(np.hstack([picture, (0.45 * picture + 0.55 * colours).astype(np.uint8)]))
    return np.vstack(rows)
