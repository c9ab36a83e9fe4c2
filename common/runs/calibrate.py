"""`calibrate`: the same model, with its calibration and threshold set on another site's cases."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.run_folder import BEST, RunFolder
from thoraxnet.common.inference.checkpoint_predictor import CheckpointPredictor
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.loading.seen import record_seen
from thoraxnet.common.runs.evaluate import conclude_scoring, select_cases
from thoraxnet.common.tasks import CaseTables, Scores
from thoraxnet.common.training.checkpoints import load_checkpoint, save_checkpoint, write_info
from thoraxnet.common.training.frozen_weights import FrozenFiles
from thoraxnet.common.training.model import Model
from thoraxnet.data.console import say
from thoraxnet.data.errors import require


class AlreadyScored(CheckpointPredictor):
    """Models whose logits for the cases are known. Calibrating does not change those."""

    def __init__(self, modules: Sequence[Model], device: torch.device, known: list[Scores]) -> None:
        super().__init__(modules, device)
        self.known = known

    def scores(self, tables: CaseTables, places: np.ndarray, *, features: bool) -> list[Scores]:
        return self.known


def calibrate(predictor: Predictor, config: RunConfig) -> RunFolder:
    """Write a run folder whose models count these patients as their validation patients."""
    require(bool(config.data.table), "data.cohort", None, "the cases to calibrate on")
    require(predictor.task.truth.labelled, "the model", config.ckpt_path, "a classifier")
    chosen = select_cases("calibrate", predictor, replace(config, steadied=True))
    assert isinstance(predictor, CheckpointPredictor)
    tables, places, task = chosen.tables, chosen.places, predictor.task
    files, device = predictor.files, predictor.device
    modules = [*map(copy.copy, predictor.modules)]  # the caller's model stays as it is
    scorer = CheckpointPredictor(modules, device, config.data.cache)
    scores = scorer.scores(tables, places, features=len(files) == 1)
    splits = {tables.inputs.cases[place].patient: "val" for place in places}
    seen = record_seen(tables.inputs, splits, signature="calibrated")
    for number, (module, path) in enumerate(zip(modules, files, strict=True)):
        folder = tables.folder if len(files) == 1 else tables.folder.fold(number)
        folder.path.mkdir(exist_ok=True)
        alone = AlreadyScored([module], device, [scores[number]])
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
    calibrated = AlreadyScored(modules, device, scores)
    metrics = task.write_predictions(calibrated, tables, places, measured=True)
    conclude_scoring(calibrated, tables, "calibrate", metrics)
    say(f"The calibrated model is {tables.folder}. Test it on other patients than these.")
    return tables.folder
