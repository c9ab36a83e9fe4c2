"""The functions that `import thoraxnet` offers. The commands call the same ones."""

import contextlib
import io
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from thoraxnet.common.formats.config import RunConfig, plain
from thoraxnet.common.formats.config_files import Config, find_config, read_config
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.roles import Settings
from thoraxnet.common.formats.run_folder import (
    COHORT,
    COMPARISON,
    CONFIG,
    METRICS,
    PART,
    PREDICTIONS,
    SHARE,
    STUDY,
    Metrics,
    RunFolder,
)
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.inference.starters import starter_path
from thoraxnet.common.loading.cohorts import open_cohort
from thoraxnet.common.runs.evaluate import Command, evaluate
from thoraxnet.common.runs.scoring_settings import open_predictor, scoring_config
from thoraxnet.data.cluster import connected
from thoraxnet.data.cohort.cases import Cohort
from thoraxnet.data.cohort.columns import layout_of
from thoraxnet.data.errors import InputError
from thoraxnet.data.storage.files import cache_root
from thoraxnet.data.tables.table import as_number, read_table, write_table

if TYPE_CHECKING:
    from thoraxnet.common.runs.detect import Detected
    from thoraxnet.common.runs.parser import CommandLine

PathName = str | PathLike[str]
Rows = list[dict[str, Any]]
"""A table, which `pandas.DataFrame` takes as it is."""
Options = Mapping[str, object]
"""Options by their names, such as `{"folds": 3, "data.image_size": 128}`. They may be nested."""
NUMBERS: tuple[str, ...] = ("score", "threshold", "dice", "pixel_accuracy", "pixel_auc")
NUMBERS += ("diameter_mm", "volume_mm3", "long_axis_mm", "short_axis_mm", "mean_hu")


@dataclass(frozen=True)
class Run:
    """A run's folder. It is read when asked, and serves wherever a path does."""

    folder: Path

    @cached_property
    def settings(self) -> RunConfig:
        return RunFolder(self.folder).config

    @cached_property
    def config(self) -> dict[str, Any]:
        """The content of `config.yaml`."""
        return read_config(self.folder / CONFIG)

    @cached_property
    def metrics(self) -> Metrics:
        """The content of `metrics.json`, or of a study's `comparison.json`."""
        path = self.folder / (COMPARISON if (self.folder / STUDY).is_file() else METRICS)
        if not path.is_file():
            raise InputError(f"{self.folder} is no finished run: it lacks {path.name}")
        return json.loads(path.read_bytes())

    @cached_property
    def predictions(self) -> Rows:
        return _rows(self.folder / PREDICTIONS)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"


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
        **data: object,
    ) -> Rows:
        """Score an image, a folder or a cohort, and print nothing.

        `data` holds any `--data.*` options, such as `mask` or `columns`. Files are kept only in
        `out`, which a segmenter needs for its masks.
        """
        settings = {f"data.{name}": value for name, value in data.items() if value is not None}
        settings["allow_synthetic"] = allow_synthetic
        with tempfile.TemporaryDirectory() as temporary, contextlib.redirect_stdout(io.StringIO()):
            if isinstance(source, Cohort):
                source = _as_table(source, Path(temporary, COHORT))
            folder = Path(out or Path(temporary, "out"))
            self.evaluate("predict", source, out=folder, settings=settings)
            if (folder / PREDICTIONS).is_file():
                return _rows(folder / PREDICTIONS)
            if out is None:
                raise InputError("a segmenter writes masks; give `out`, the folder for them")
            return _masked_rows(folder)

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
        options = _named({"data.cohort": cohort, "out": out, "ckpt_path": self.path}, settings)
        free = ("threshold", "calibrate") if command == "calibrate" else ()
        config = scoring_config(self.predictor, self.configs, options, free)
        if command != "calibrate":
            return Run(evaluate(command, self.predictor, config).path)
        from thoraxnet.common.runs.calibrate import calibrate

        return Run(calibrate(self.predictor, config).path)


@dataclass(frozen=True)
class FeatureTable:
    cases: list[str]
    names: list[str]
    values: np.ndarray
    """(cases, names)."""
    problems: list[str]
    """One for each row that has no features."""


def fit(
    *configs: PathName,
    cohort: PathName | None = None,
    out: PathName | None = None,
    settings: "Options | CommandLine | None" = None,
) -> Run:
    """Train a paper's model on one split, and score its test cases.

    Each of `configs` is a paper's name or a file. `settings` overrides them.
    """
    from thoraxnet.common.runs.fit import fit
    from thoraxnet.common.runs.isolation import isolated
    from thoraxnet.common.runs.training_settings import training_config

    with isolated():
        config = training_config(*_layers(configs, cohort, out, settings), crossval=False)
        return Run(fit(config).path)


def crossval(
    *configs: PathName,
    cohort: PathName | None = None,
    out: PathName | None = None,
    settings: "Options | CommandLine | None" = None,
) -> Run:
    """Cross-validate a paper's model by patient. The same call with the same `out` resumes it."""
    from thoraxnet.common.runs.crossval import crossval
    from thoraxnet.common.runs.isolation import isolated
    from thoraxnet.common.runs.training_settings import training_config

    with isolated():
        config = training_config(*_layers(configs, cohort, out, settings), crossval=True)
        return Run(crossval(config).path)


def study(
    name: PathName,
    *configs: PathName,
    cohort: PathName | None = None,
    out: PathName | None = None,
    settings: "Options | CommandLine | None" = None,
) -> Run:
    """Cross-validate the variants of a study, given as a file or such as `ebusnet/modes`."""
    from thoraxnet.common.runs.isolation import isolated
    from thoraxnet.common.runs.study import study
    from thoraxnet.common.runs.study_file import read_study

    with isolated():
        return Run(
            study(read_study(os.fspath(name)), *_layers(configs, cohort, out, settings)).path
        )


def load_run(folder: PathName) -> Run:
    """Open a finished run of `fit`, `crossval`, `study` or `test`."""
    run = Run(Path(folder))
    _ = run.metrics
    return run


def load_model(
    model: PathName, *configs: PathName, settings: Options | None = None
) -> TrainedModel:
    """Load a run, a cross-validation's ensemble, a checkpoint or an export.

    `configs` and `settings` may name the model's class, if it is from outside thoraxnet, and the
    device, as `trainer.accelerator`.
    """
    files = [find_config(os.fspath(name)) for name in configs]
    return TrainedModel(
        open_predictor(Path(model), files, _named({}, settings)), Path(model), files
    )


def predict(
    model: TrainedModel | PathName,
    source: Cohort | PathName,
    *,
    out: PathName | None = None,
    allow_synthetic: bool = False,
    **data: object,
) -> Rows:
    """Load a model, and score an image, a folder or a cohort. See `TrainedModel.predict`."""
    return _loaded(model).predict(source, out=out, allow_synthetic=allow_synthetic, **data)


def calibrate(
    model: TrainedModel | PathName,
    cohort: PathName,
    *,
    out: PathName | None = None,
    settings: Options | None = None,
) -> Run:
    """Copy a model, with its calibration and threshold set anew on these cases."""
    return _loaded(model).evaluate("calibrate", cohort, out=out, settings=settings)


def export(model: TrainedModel | PathName, out: PathName, *, wandb: bool | str = False) -> Path:
    """Write a model as the ONNX file `out`, with its weights and a model card beside it."""
    from thoraxnet.common.runs.export import export

    loaded = _loaded(model)
    config = scoring_config(loaded.predictor, [], {"ckpt_path": str(loaded.path), "wandb": wandb})
    export(loaded.predictor, config, Path(out))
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
    options = _named({"data.cohort": table, "out": out, "ckpt_path": loaded.path}, settings)
    config = scoring_config(loaded.predictor, loaded.configs, options)
    return _masked_rows(outline(loaded.predictor, config).path)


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


def compare(*runs: PathName, out: PathName | None = None, **options: Any) -> Metrics:
    """Test runs or prediction tables against each other. `out` keeps the report."""
    from thoraxnet.common.tasks.reporting import compare

    with tempfile.TemporaryDirectory() as temporary:
        return compare(runs, out or temporary, **options)


def read_cohort(
    path: PathName,
    *,
    positive: str | None = None,
    columns: Mapping[str, str] | None = None,
    image_dir: PathName | None = None,
    filter: Sequence[str] | str | None = None,
) -> Cohort:
    """Read and check a cohort's table. The options are those of `--data.*`. It opens no image."""
    given = {"cohort": path, "positive": positive, "columns": columns, "image_dir": image_dir}
    return open_cohort(ImageSettings(**given, filter=filter))  # type: ignore[arg-type]


def extract_features(
    cohort: Cohort | PathName,
    *,
    params: PathName | None = None,
    engine: Literal["builtin", "pyradiomics"] = "builtin",
    cache_dir: PathName | None = None,
    scheduler: str | None = None,
) -> FeatureTable:
    """Compute the radiomic features of each row. By default they are the paper's 1,051."""
    from thoraxnet.data.radiomics.extraction import extract, read_extractor

    if not isinstance(cohort, Cohort):
        cohort = open_cohort(ImageSettings(cohort=os.fspath(cohort)), labelled=False)
    extractor = read_extractor(Path(params) if params else None, engine)
    rows = sorted(cohort.rows, key=lambda row: row.number)
    with connected(scheduler):
        found = extract(rows, extractor, cache_root(str(cache_dir or "")))
    problems = [problem.describe(cohort.path) for problem in found.problems]
    return FeatureTable([row.case for row in found.rows], found.names, found.values, problems)


def _loaded(model: TrainedModel | PathName) -> TrainedModel:
    return model if isinstance(model, TrainedModel) else load_model(model)


def _named(given: Options, settings: Options | None) -> Settings:
    """Join the keywords that were given and the settings, as plain values."""
    if isinstance(cohort := given.get("data.cohort"), Cohort):
        raise InputError(
            f"`cohort` is the path of a table, such as {str(cohort.path)!r}. "
            "Give any columns or filter in `settings`, such as `data.filter`"
        )
    named = {name: value for name, value in given.items() if value is not None}
    return {name: plain(value) for name, value in {**(settings or {}), **named}.items()}


def _layers(
    configs: Sequence[PathName],
    cohort: PathName | None,
    out: PathName | None,
    settings: "Options | CommandLine | None",
) -> "tuple[list[Path], list[Settings | CommandLine]]":
    files, given = [find_config(os.fspath(c)) for c in configs], {"data.cohort": cohort, "out": out}
    if settings is None or isinstance(settings, Mapping):
        return files, [_named(given, settings)]
    return files, [_named(given, None), settings]


def _as_table(cohort: Cohort, path: Path) -> Path:
    """Write a cohort as its own names, folder and filter made it."""
    rows: Rows = [
        row.cells | {"case": row.case, "image": row.image, "mask": row.mask, "label": row.label}
        for row in cohort.rows
    ]
    write_table(path, list(rows[0]), rows)
    return path


def _masked_rows(folder: Path) -> Rows:
    return [row | {"mask": str(folder / row["mask"])} for row in _rows(folder / COHORT)]


def _rows(path: Path) -> Rows:
    def typed(name: str, cell: str) -> object:
        if name == "label" and path.name == PREDICTIONS:
            return int(cell) if cell else None
        return as_number(cell) if name in NUMBERS or name.startswith((PART, SHARE)) else cell

    rows = read_table(path, ["case"]).rows.values()
    return [{name: typed(name, cell) for name, cell in row.items()} for row in rows]
