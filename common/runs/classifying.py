"""The task of giving each case a probability."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch import Trainer

from thoraxnet.common.inference.explanations import explain
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.splits import require_both_classes
from thoraxnet.common.report.record import IMPORTANCES, PREDICTIONS
from thoraxnet.common.runs.console import is_first_process
from thoraxnet.common.runs.tasks import Figures, Job, Task
from thoraxnet.common.stats.clinical import encode, stacked
from thoraxnet.common.stats.operating_point import Policy
from thoraxnet.common.tasks.tables import part_columns, single_draw_auc, write_feature_aucs
from thoraxnet.common.training.callbacks.metrics import Scoring
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.data.cohort import Case, unlabelled
from thoraxnet.data.errors import Problem
from thoraxnet.data.table import write_table


class Classifying(Task):
    def lacking(self, cases: Iterable[Case]) -> list[Problem]:
        return unlabelled(cases)

    def require_trainable(self, inputs: Inputs, splits: Mapping[str, str], fold: str) -> None:
        require_both_classes(inputs.cohort, inputs.cases, splits, fold)

    def watcher(self, policy: Policy) -> Scoring:
        return Scoring(policy)

    def finish(
        self,
        job: Job,
        trainer: Trainer,
        model: Classifier,
        watcher: Scoring,
        folder: Path,
        fold: Mapping[str, object],
    ) -> Figures:
        """The calibration is fitted on scores that are made as the test's are."""
        trainer.validate(model, datamodule=job.data, verbose=False)
        val = watcher.scores
        point = model.card.point = watcher.policy.choose(val.labels, val.logits)
        trainer.test(model, datamodule=job.data, verbose=False)
        test, results, targets = watcher.scores, job.results, job.data.inputs.targets
        if not is_first_process():
            return {}

        image = np.full(len(targets), 0.5)
        for scores in (val, test):
            image[scores.cases] = point.probabilities(scores.logits)
        more = part_columns(model.parts(), point.probabilities(test.parts))
        if job.explain:
            scored = (test.cases, image[test.cases], point.threshold)
            more |= explain([model.to(trainer.strategy.root_device)], job.data, *scored, folder)
        if covariates := job.options.covariates:
            features = encode(results.columns, covariates)
            both = stacked(features, targets, image, job.data.parts["train"], val.cases)
            more |= {name: values[test.cases] for name, values in both.items()}
        shared = {"threshold": point.threshold, **fold}
        results.write(folder / "validation.csv", val.cases, score=image[val.cases], **shared)
        results.write(folder / PREDICTIONS, test.cases, score=image[test.cases], **shared, **more)
        if importances := model.importances():
            write_table(folder / IMPORTANCES, list(importances[0]), importances)
        write_feature_aucs(folder, test.labels, test.features)
        return single_draw_auc(test.labels, test.draws)

    def score(
        self,
        job: Job,
        command: str,
        trainer: Trainer,
        watcher: Scoring,
        models: Iterable[Classifier],
        folder: Path,
    ) -> Figures:
        """An ensemble's score is the mean of its models' probabilities, and so is its threshold."""
        each, thresholds, kept = [], [], []
        for model in models:
            getattr(trainer, command)(model, datamodule=job.data)
            scores, point = watcher.scores, model.card.point
            each.append(point.probabilities(np.column_stack([scores.logits, scores.parts])))
            thresholds.append(point.threshold)
            kept += [model] * job.explain
        if not is_first_process():
            return {}
        mean = np.mean(each, axis=0)
        more: dict[str, Any] = {
            "threshold": np.mean(thresholds),
            **part_columns(model.parts(), mean[:, 1:]),
        }
        if job.explain:
            kept = [own.to(trainer.strategy.root_device) for own in kept]
            more |= explain(kept, job.data, scores.cases, mean[:, 0], more["threshold"], folder)
        job.results.write_scores(folder, scores.cases, mean[:, 0], more)
        if command == "predict" or len(each) > 1:
            return {}
        write_feature_aucs(folder, scores.labels, scores.features)
        return single_draw_auc(scores.labels, scores.draws)
