"""Outline positions in a CT scan that is in memory, with any trained segmenter."""

import numpy as np
import SimpleITK as sitk

from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.tasks import SEGMENTATION
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.geometry import Geometry
from thoraxnet.data.masks.volume_masks import Outline
from thoraxnet.data.volumes.outlining import ScanOutliner
from thoraxnet.data.volumes.volume import to_voxels


def require_ct_segmenter(predictor: Predictor) -> Geometry:
    """Refuse any model but a segmenter of CT. Give the geometry of its squares."""
    info = predictor.infos[0]
    if predictor.task is not SEGMENTATION or info.inputs.kind != "ct":
        raise InputError(
            f"this {info.config.model.paper} model cannot outline lesions in CT; give a segmenter "
            "that was trained on CT, as with --config ebusnet/outliner.yaml"
        )
    assert isinstance(info.config.data, ImageSettings)
    return info.config.data.recipe(roi=False).geometry


def outline_positions(
    predictor: Predictor,
    image: sitk.Image,
    worlds: np.ndarray,
) -> list[Outline]:
    """Outline the lesion at each position of an upright scan. No outline is empty.

    `worlds` is (n, 3), in millimetres.
    """
    outliner = ScanOutliner(image, require_ct_segmenter(predictor), predictor.outline)
    places = to_voxels(image, np.reshape(worlds, (-1, 3)))
    return [outliner.at(place).outline for place in places]
