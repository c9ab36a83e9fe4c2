"""`calibrate`: the same model, with its calibration and threshold set on another site's cases."""

import copy
from dataclasses import replace

import numpy as np

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.run_folder import BEST, RunFolder
from thoraxnet.common.inference.checkpoint_predictor import CheckpointPredictor
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.loading.seen import record_seen
from thoraxnet.common.runs.evaluate import conclude_scoring, select_cases
from thoraxnet.common.training.checkpoints import load_checkpoint, save_checkpoint, write_info
from thoraxnet.common.training.frozen_weights import FrozenFiles
from thoraxnet.data.console import say
from thoraxnet.data.errors import require


def calibrate(predictor: Predictor, config: RunConfig) -> RunFolder:
    """Write a run folder whose models count these patients as their validation patients."""
    require(bool(config.data.table), "data.cohort", None, "the cases to calibrate on")
    require(predictor.task.truth.labelled, "the model", config.ckpt_path, "a classifier")
    chosen = select_cases("calibrate", predictor, replace(config, steadied=True))
    assert isinstance(predictor, CheckpointPredictor)
    files = predictor.files  # the caller's model stays as it is
    modules, cache = [*map(copy.copy, predictor.modules)], config.data.cache
    predictor = CheckpointPredictor(modules, predictor.device, cache)
    tables, places, task = chosen.tables, chosen.places, predictor.task
    splits = {tables.inputs.cases[place].patient: "val" for place in places}
    seen = record_seen(tables.inputs, splits, signature="calibrated")
    for number, (module, path) in enumerate(zip(predictor.modules, files, strict=True)):
        folder = tables.folder if len(files) == 1 else tables.folder.fold(number)
        folder.path.mkdir(exist_ok=True)
        alone = CheckpointPredictor([module], predictor.device, cache)
        info = task.calibrated(alone, replace(tables, folder=folder), np.zeros(0, int), places)
        rule = replace(
            info.config, threshold=config.threshold, calibrate=config.calibrate, steadied=True
        )
        clinical = module.info.clinical
        clinical = clinical and clinical.recalibrated(module.info.point, info.point)
        module.info = replace(info, config=rule, seen=seen.after(info.seen), clinical=clinical)
        checkpoint = load_checkpoint(path)
        checkpoint.pop("optimizer_states", None)  # its cohort is no longer the one to resume on
        write_info(checkpoint, module.info)
        frozen = FrozenFiles(module, tables.folder.path if len(files) > 1 else None)
        save_checkpoint(frozen.left_out_of(checkpoint), folder / BEST)
    metrics = task.write_predictions(predictor, tables, places, measured=True)
    conclude_scoring(predictor, tables, "calibrate", metrics)
    say(f"The calibrated model is {tables.folder}. Test it on other patients than these.")
    return tables.folder
