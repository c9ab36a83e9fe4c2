"""The task of giving each case a probability."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.formats.run_folder import (
    CALL,
    EXPLANATIONS,
    FEATURES,
    MARKS,
    PART,
    PREDICTIONS,
    SCORE_RANGE,
    SHAPE_SCORE,
    SHARE,
    SHORTCUT,
    TRAINING,
    UNFAMILIAR,
    VALIDATION,
    Metrics,
    RunFolder,
)
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.measures import outline_shapes, unfamiliar_cases
from thoraxnet.common.loading.truth import LABELS
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.wording import MAIN_METRICS, TITLES, of_unfamiliar
from thoraxnet.common.stats.clinical import ClinicalModel
from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.common.stats.froc import marks_of
from thoraxnet.common.stats.logistic import expit
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.reading import read_predictions
from thoraxnet.common.tasks.explaining import write_outcomes, write_slides
from thoraxnet.common.tasks.scores import Scores, class_counts
from thoraxnet.common.tasks.tables import CaseTables
from thoraxnet.common.tasks.task import Task, Tested, TrainedModels
from thoraxnet.data.console import say
from thoraxnet.data.errors import MAX_LISTED
from thoraxnet.data.importers.luna16.tables import PROBABILITY
from thoraxnet.data.tables.table import write_table

SINGLE_DRAW = "auc_single_draw"


class Classification(Task):
    name = "classify"
    truth = LABELS
    headline = {name: TITLES[name] for name in MAIN_METRICS}  # noqa: RUF012
    logged = tuple(TITLES)
    outputs = ("probability", "logits")

    def calibrated(
        self, model: TrainedModels, tables: CaseTables, train: np.ndarray, val: np.ndarray
    ) -> ModelInfo:
        (scores,) = model.scores(tables, val, features=False)
        labels, covariates = tables.inputs.targets, Options.of(tables.config).covariates
        point = tables.config.policy.choose(
            scores.labels, scores.logits, class_counts(labels[train])
        )
        probabilities = point.probabilities(scores.logits)
        tables.write(VALIDATION, val, score=probabilities, threshold=point.threshold, **tables.fold)
        (tables.folder / TRAINING).unlink(missing_ok=True)  # of the model before it trained on
        if tables.config.training_roc and len(train):
            fitted = point.probabilities(model.scores(tables, train, features=False)[0].logits)
            tables.write(TRAINING, train, score=fitted, threshold=point.threshold, **tables.fold)
        clinical = None
        if covariates and len(train):
            image = np.zeros(len(labels))
            image[val] = probabilities
            clinical = ClinicalModel.fit(tables.columns, covariates, labels, image, train, val)
        return replace(model.infos[0], point=point, clinical=clinical)

    def write_predictions(
        self, model: TrainedModels, tables: CaseTables, places: np.ndarray, *, measured: bool
    ) -> Metrics:
        """Write the mean of the models' probabilities, with the mean of their thresholds."""
        in_detail = measured and len(model.infos) == 1
        each = model.scores(tables, places, features=in_detail)
        probabilities = [
            info.point.probabilities(np.column_stack([scores.logits, scores.parts]))
            for info, scores in zip(model.infos, each, strict=True)
        ]
        score, *parts = np.mean(probabilities, axis=0).T
        threshold = _threshold(model.infos)
        more: dict[str, object] = {"threshold": threshold, **tables.fold}
        more |= _calls(model.infos, tables, places, score >= threshold)
        if len(each) > 1:
            of_models = np.array(probabilities)[..., 0]
            more |= zip(SCORE_RANGE, (of_models.min(axis=0), of_models.max(axis=0)), strict=True)
        more |= {PART + name: part for name, part in zip(model.parts(), parts, strict=True)}
        if tables.config.explain:
            more |= {SHARE + name: share for name, share in model.shares(tables, places).items()}
        if measured and Options.of(tables.config).covariates:
            columns = {name: cells[places] for name, cells in tables.columns.items()}
            pairs = zip(model.infos, probabilities, strict=True)
            found = [info.clinical.apply(columns, p[:, 0]) for info, p in pairs if info.clinical]
            more |= {name: np.mean([one[name] for one in found], axis=0) for name in found[0]}
        if tables.shortcut_scores is not None:
            more[SHORTCUT] = tables.shortcut_scores[places]
        if measured:
            more |= _shape_alone(model.infos, tables.inputs, places)
        tables.write_scores(places, score, more)
        if tables.config.explain and tables.inputs.spec.kind != "features":
            if measured:
                write_outcomes(model, tables, places, score, threshold)
            else:
                write_slides(model, tables, places)
        return _in_detail(each[0], tables.folder) if in_detail else {}

    def gather(self, folder: RunFolder) -> None:
        if marks := marks_of(self.read(folder / PREDICTIONS, "")):
            marks.write(folder / MARKS, PROBABILITY)

    def output(self, infos: Sequence[ModelInfo]) -> tuple[str, dict[str, object]]:
        (negative, positive), threshold = infos[0].classes, _threshold(infos)
        call = f"A case is called {positive} at {threshold:.4f} or above"
        entries = {"threshold": threshold, "classes": infos[0].classes}
        return f"the probability of {positive}, against {negative}. {call}", entries

    def summary(self, folder: RunFolder) -> list[str]:
        """Show a few cases too, since whoever predicts on one image wants to see its score."""
        rows = folder.rows(PREDICTIONS, "case")
        lines = [*map(_in_words, rows)] if len(rows) <= MAX_LISTED else []
        if (folder / EXPLANATIONS).is_file():
            lines.append(f"Explanations: {folder / EXPLANATIONS}")
        return [*lines, f"Predictions: {folder / PREDICTIONS}"]

    def read(self, path: Path, name: str) -> Predictions:
        return read_predictions(path, name)[0]

    def measure(self, table: Predictions) -> Metrics:
        from thoraxnet.common.stats.summary import summarise  # SciPy is slow to import

        return summarise(table) | {"threshold": {"value": float(table.threshold[0])}}

    def report(self, run: RunFolder, options: Options, out: Path) -> Metrics:
        from thoraxnet.common.report.single import write_report  # Matplotlib is slow to import

        table = self.read(run / PREDICTIONS, "Model")
        return write_report(table, run.about.classes, options, out, run)

    def compare(
        self,
        tables: Sequence[Predictions],
        run: RunFolder,
        out: Path,
        title: str,
        tested: Tested,
        notes: Sequence[str],
    ) -> Metrics:
        from thoraxnet.common.report.comparison import write_comparison

        runs = [RunFolder(out).variant(table.name) for table in tables]
        return write_comparison(tables, run.about.classes, out, title, tested, run, notes, runs)


def _threshold(infos: Sequence[ModelInfo]) -> float:
    return float(np.mean([info.point.threshold for info in infos]))


def _calls(
    infos: Sequence[ModelInfo], tables: CaseTables, places: np.ndarray, positive: np.ndarray
) -> dict[str, object]:
    """Give each case's call and whether it is unfamiliar, which an older model cannot tell."""
    calls = np.array(infos[0].classes)[positive.astype(int)]
    if not (summaries := [info.familiar for info in infos if info.familiar]):
        say("This model has no summary of its training cases, so it cannot tell unfamiliar ones.")
        return {CALL: calls, UNFAMILIAR: ""}
    unfamiliar = unfamiliar_cases(tables.inputs, places, summaries)
    if not tables.fold:  # a cross-validation's report counts them for all folds
        say(*of_unfamiliar(int(unfamiliar.sum()), len(places)))
    return {
        CALL: np.where(unfamiliar, "", calls),
        UNFAMILIAR: np.where(unfamiliar, "true", "false"),
    }


def _shape_alone(
    infos: Sequence[ModelInfo], inputs: Inputs, places: np.ndarray
) -> dict[str, object]:
    """Score the cases that have an outline by its shape, as the training cases taught."""
    if not (baselines := [info.shape_model for info in infos if info.shape_model]):
        return {}
    shapes = outline_shapes(inputs, places)
    scores = np.mean([expit(baseline.log_odds(shapes)) for baseline in baselines], axis=0)
    return {SHAPE_SCORE: np.where(np.isfinite(shapes).any(axis=1), scores.round(6).astype(str), "")}


def _in_words(row: Mapping[str, str]) -> str:
    """Give a row of the prediction table as a line for the terminal."""
    score = f"{float(row['score']):.3f}"
    if ends := [f"{float(row[name]):.3f}" for name in SCORE_RANGE if name in row]:
        score += f" (the models range from {' to '.join(ends)})"
    call = f"called {row[CALL]} at a threshold of {float(row['threshold']):.3f}"
    return f"  {row['case']}: {score}, {call if row[CALL] else 'unfamiliar, so no call'}"


def _in_detail(scores: Scores, folder: RunFolder) -> Metrics:
    """Write the AUC of each learned feature. Return EBUSNet's mean AUC of single draws."""
    areas = [plain_auc(scores.labels, column) for column in scores.features.T]
    if rows := [{"feature": n, "auc": area} for n, area in enumerate(areas) if area is not None]:
        write_table(folder / FEATURES, list(rows[0]), rows)
    draws = [
        area for draw in scores.draws.T if (area := plain_auc(scores.labels, draw)) is not None
    ]
    return {SINGLE_DRAW: {"value": float(np.mean(draws))}} if len(draws) > 1 else {}


CLASSIFICATION = Classification()
