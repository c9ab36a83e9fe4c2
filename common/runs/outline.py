"""`outline`: turn a cohort's positions in CT, or its images, into masks."""

from pathlib import Path

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.inference.starters import starter_path
from thoraxnet.common.loading.cohorts import open_cohort
from thoraxnet.common.runs.evaluate import evaluate
from thoraxnet.common.tasks import SEGMENTATION
from thoraxnet.data.errors import InputError, Problem, stop_on
from thoraxnet.data.storage.files import is_volume


def outline(predictor: Predictor, config: RunConfig) -> RunFolder:
    """Write a mask for each row, and the cohort that names them."""
    if predictor.task is not SEGMENTATION:
        raise InputError(f"--ckpt_path {config.ckpt_path} is a classifier; give a segmenter")
    if not config.data.table:
        raise InputError("outline needs a table, with `patient`, `image`, `x`, `y` and `z`")
    if Path(config.ckpt_path or "") == starter_path("outliner"):
        cohort = open_cohort(config.data, labelled=False, predicting=True)
        message = (
            "it is a 2D image, and the starter model outlines only CT. Train a segmenter with "
            "`thoraxnet fit --config ebusnet/segment.yaml`, and give it as --ckpt_path"
        )
        flat = [row for row in cohort.rows if row.image.exists() and not is_volume(row.image)]
        stop_on([Problem(row.number, message) for row in flat], cohort.path)
    return evaluate("predict", predictor, config)
