"""`export`: a trained model as one ONNX file, with its weights as safetensors and a model card."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.run_folder import LAST, RunFolder
from thoraxnet.common.inference.checkpoint_predictor import CheckpointPredictor
from thoraxnet.common.inference.export import CHECKED, files_of, write_export
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.inference.segmenter_export import ExportedSegmenter
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.truth import read_inputs
from thoraxnet.common.runs.dashboard import dashboard
from thoraxnet.common.runs.scoring_settings import scoring_config, with_own_cohort
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError, require
from thoraxnet.data.images.pixels import spread


def export(predictor: Predictor, config: RunConfig, out: Path) -> list[Path]:
    """Write the three files, which never replace others, and log them on request."""
    source = Path(config.ckpt_path or "")
    if not isinstance(predictor, CheckpointPredictor):
        raise InputError(f"{source} is an export already")
    require(out.suffix.lower() == ".onnx", "--out", str(out), "a name that ends in .onnx")
    if taken := next((path for path in files_of(out) if path.exists()), None):
        raise InputError(f"{taken} exists, and is not written over; choose another --out")
    segmenter = _exported_segmenter(predictor, out.name)
    say(write_export(predictor, _own_cases(predictor, config), _results(source), out, segmenter))
    say(f"Wrote {', '.join(map(str, files_of(out)))}.")
    synthetic = predictor.infos[0].synthetic
    with dashboard(config, RunFolder(out.parent), synthetic=synthetic, job_type="export") as board:
        board.log_files(files_of(out))
    return files_of(out)


def _results(source: Path) -> RunFolder | None:
    """Find the finished run whose results are those of this model."""
    run = RunFolder(source if source.is_dir() else source.parent)
    return run if source.name != LAST and run.is_finished and run.has_results else None


def _exported_segmenter(predictor: Predictor, name: str) -> ExportedSegmenter | None:
    """Export and check the model's segmenter, if it has one."""
    segmenter, source = predictor.segmenter, predictor.segmenter_path
    if not (segmenter and source):
        return None
    if not isinstance(segmenter, CheckpointPredictor):
        return ExportedSegmenter(source.read_bytes(), card="")
    inputs = _own_cases(segmenter, scoring_config(segmenter, [], {}))
    with tempfile.TemporaryDirectory() as temporary:
        model, _, card = files_of(Path(temporary, name))
        say(f"Segmenter: {write_export(segmenter, inputs, _results(source), model)}")
        return ExportedSegmenter(model.read_bytes(), card.read_text(encoding="utf-8"))


def _own_cases(predictor: Predictor, config: RunConfig) -> Inputs | None:
    """Read some of the run's own cases, to check the export on."""
    settings, info = with_own_cohort(config, predictor).data, predictor.infos[0]
    with suppress(InputError):  # the cohort may have moved, or be on another machine
        if settings.table:
            cohort = predictor.task.truth.cohort(settings, info, predicting=True)
            some = [cohort.cases[place] for place in spread(len(cohort.cases), CHECKED)]
            return read_inputs(replace(cohort, cases=some), settings, info.inputs)
    return None
