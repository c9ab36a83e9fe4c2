"""Use a trained model from Python."""

import contextlib
import io
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from thoraxnet.common.api.arguments import Options, PathName, as_settings
from thoraxnet.common.api.results import Rows, Run, masked_rows, read_rows
from thoraxnet.common.formats.config_files import Config, find_config
from thoraxnet.common.formats.run_folder import COHORT, PREDICTIONS
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.inference.starters import starter_path
from thoraxnet.common.inference.with_segmenter import with_segmenter
from thoraxnet.common.runs.evaluate import Command, evaluate
from thoraxnet.common.runs.scoring_settings import open_predictor, scoring_config
from thoraxnet.data.cohort.cases import Cohort
from thoraxnet.data.cohort.columns import layout_of
from thoraxnet.data.errors import InputError
from thoraxnet.data.tables.table import write_table

if TYPE_CHECKING:
    from thoraxnet.common.runs.detect import Detected


@dataclass(frozen=True)
class TrainedModel:
    """A model that is loaded once, and then scores any number of images or cohorts."""

    predictor: Predictor
    path: Path
    configs: Sequence[Config] = ()

    def predict(
        self,
        source: Cohort | PathName,
        *,
        out: PathName | None = None,
        allow_synthetic: bool = False,
        explain: bool = False,
        **data: object,
    ) -> Rows:
        """Score an image, a folder or a cohort, and print nothing.

        `data` holds any `--data.*` options, such as `mask` or `columns`. Files are kept only in
        `out`, which a segmenter needs for its masks, and `explain` for `explanations.html`.
        """
        settings = {f"data.{name}": value for name, value in data.items() if value is not None}
        settings |= {"allow_synthetic": allow_synthetic, "explain": explain}
        if explain and out is None:
            raise InputError("`explain` writes a page; give `out`, the folder for it")
        with tempfile.TemporaryDirectory() as temporary, contextlib.redirect_stdout(io.StringIO()):
            if isinstance(source, Cohort):
                source = _as_table(source, Path(temporary, COHORT))
            folder = Path(out or Path(temporary, "out"))
            self.evaluate("predict", source, out=folder, settings=settings)
            if (folder / PREDICTIONS).is_file():
                return read_rows(folder / PREDICTIONS)
            if out is None:
                raise InputError("a segmenter writes masks; give `out`, the folder for them")
            return masked_rows(folder)

    def test(
        self,
        cohort: PathName | None = None,
        *,
        out: PathName | None = None,
        settings: Options | None = None,
    ) -> Run:
        """Score the patients that the model was not trained or chosen on, and write a report."""
        return self.evaluate("test", cohort, out=out, settings=settings)

    def evaluate(
        self,
        command: Command,
        cohort: PathName | None = None,
        *,
        out: PathName | None = None,
        settings: Options | None = None,
    ) -> Run:
        """Do what the command of this name does."""
        options = as_settings({"data.cohort": cohort, "out": out, "ckpt_path": self.path}, settings)
        calibrating = command == "calibrate"
        config = scoring_config(self.predictor, self.configs, options, calibrating=calibrating)
        if not calibrating:
            return Run(evaluate(command, self.predictor, config).path)
        from thoraxnet.common.runs.calibrate import calibrate

        return Run(calibrate(self.predictor, config).path)


def load_model(
    model: PathName,
    *configs: PathName,
    segmenter: PathName | None = None,
    settings: Options | None = None,
) -> TrainedModel:
    """Load a run, a cross-validation's ensemble, a checkpoint or an export.

    With a `segmenter`, a classifier needs no masks or boxes. `configs` and `settings` may name the
    model's class, if it is from outside thoraxnet, and the device, as `trainer.accelerator`.
    """
    files = [find_config(os.fspath(name)) for name in configs]
    options = as_settings({}, settings)
    predictor = open_predictor(Path(model), files, options)
    if segmenter:
        finder = open_predictor(Path(segmenter), files, options)
        predictor = with_segmenter(predictor, finder, Path(segmenter))
    return TrainedModel(predictor, Path(model), files)


def predict(
    model: TrainedModel | PathName,
    source: Cohort | PathName,
    *,
    out: PathName | None = None,
    allow_synthetic: bool = False,
    explain: bool = False,
    **data: object,
) -> Rows:
    """Load a model, and score an image, a folder or a cohort. See `TrainedModel.predict`."""
    return _loaded(model).predict(
        source, out=out, allow_synthetic=allow_synthetic, explain=explain, **data
    )


def calibrate(
    model: TrainedModel | PathName,
    cohort: PathName,
    *,
    out: PathName | None = None,
    settings: Options | None = None,
) -> Run:
    """Copy a model, with its calibration and threshold set anew on these cases."""
    return _loaded(model).evaluate("calibrate", cohort, out=out, settings=settings)


def export(
    model: TrainedModel | PathName,
    out: PathName,
    *,
    segmenter: TrainedModel | PathName | None = None,
    wandb: bool | str = False,
) -> Path:
    """Write a model as the ONNX file `out`, with its weights and a model card beside it.

    A `segmenter` goes into the same file, which then scores images that have no mask or box.
    """
    from thoraxnet.common.runs.export import export

    loaded = _loaded(model)
    config = scoring_config(loaded.predictor, [], {"ckpt_path": str(loaded.path), "wandb": wandb})
    predictor = loaded.predictor
    if segmenter:
        finder = _loaded(segmenter)
        predictor = with_segmenter(predictor, finder.predictor, finder.path)
    export(predictor, config, Path(out))
    return Path(out)


def outline(
    table: PathName | None,
    *,
    out: PathName | None = None,
    model: TrainedModel | PathName | None = None,
    settings: Options | None = None,
) -> Rows:
    """Give each row of a table a mask, and return the rows of `out/cohort.csv`.

    Positions in CT need no `model`, since they have a starter. Images need your own segmenter.
    """
    from thoraxnet.common.runs.outline import outline

    loaded = _loaded(model or starter_path("outliner"))
    options = as_settings({"data.cohort": table, "out": out, "ckpt_path": loaded.path}, settings)
    config = scoring_config(loaded.predictor, loaded.configs, options)
    return masked_rows(outline(loaded.predictor, config).path)


def detect(
    source: PathName,
    *,
    out: PathName,
    candidates: PathName | None = None,
    ranker: TrainedModel | PathName | None = None,
    segmenter: TrainedModel | PathName | None = None,
    classifier: TrainedModel | PathName | None = None,
    threshold: float | None = None,
    allow_synthetic: bool = False,
    columns: Mapping[str, str] | None = None,
    image_dir: PathName | None = None,
    filter: Sequence[str] | str | None = None,
) -> "Detected":
    """Find, outline and score the lung nodules in a CT scan, a folder of scans or a table.

    A stage with no model has its starter. The same call with the same `out` resumes.
    """
    from thoraxnet.common.runs.detect import DetectSettings, detect
    from thoraxnet.common.runs.detect_scan import ModelFile

    def file_of(model: TrainedModel | PathName | None) -> ModelFile | None:
        if isinstance(model, TrainedModel):
            return ModelFile.at(model.path, tuple(c for c in model.configs if isinstance(c, Path)))
        return None if model is None else ModelFile.at(Path(model))

    settings = DetectSettings(
        source=Path(source),
        out=Path(out),
        candidates=None if candidates is None else Path(candidates),
        ranker=file_of(ranker),
        segmenter=file_of(segmenter),
        classifier=file_of(classifier),
        threshold=threshold,
        allow_synthetic=allow_synthetic,
        layout=layout_of(columns, os.fspath(image_dir or ""), filter),
    )
    return detect(settings)


def _loaded(model: TrainedModel | PathName) -> TrainedModel:
    return model if isinstance(model, TrainedModel) else load_model(model)


def _as_table(cohort: Cohort, path: Path) -> Path:
    """Write a cohort as a table that needs no `columns`, `image_dir` or `filter` to be read."""
    rows: Rows = [
        row.cells | {"case": row.case, "image": row.image, "mask": row.mask, "label": row.label}
        for row in cohort.rows
    ]
    write_table(path, list(rows[0]), rows)
    return path
