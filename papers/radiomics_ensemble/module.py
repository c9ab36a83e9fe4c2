"""The ensemble inside a LightningModule. One fit scores M2, M1 and each classifier alone."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from thoraxnet.common.networks.fitted import Beside, Chain, Clamped, Fitted, Scaled
from thoraxnet.common.networks.freezing import freeze
from thoraxnet.common.training.estimator import EstimatorModule, Sample
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError, require
from thoraxnet.papers.radiomics_ensemble.ensemble import DiversityEnsemble, Member, Weighting
from thoraxnet.papers.radiomics_ensemble.importance import MEASURES, importances
from thoraxnet.papers.radiomics_ensemble.learners import COLUMNS, TITLES, Learners

METHODS = {"diversity": ("m2", "M2, diversity weights"), "equal": ("m1", "M1, equal weights")}
NO_ICC = (
    "No feature is dropped for its ICC, because none was measured. That takes --data.icc true, "
    "and for a ready table, one that `features --icc` wrote."
)


class Voting(Fitted):
    """From the classifiers' probabilities to a weighted mean for each row of `weights`."""

    def forward(self, votes: Tensor) -> Tensor:
        return votes @ self.weights.T


class OverSubsets(Fitted):
    """The mean of each score over the subsets, and then the first subset's main score."""

    def forward(self, scores: Tensor) -> Tensor:
        return torch.cat([scores.mean(dim=-1), scores[:, :1, 0]], dim=1)


class RadiomicsEnsembleModule(EstimatorModule):
    """Feature selection and five classifiers, on each balanced subset of the training cases.

    Args:
        weighting: `diversity` is the paper's M2, and `equal` its M1. The other is scored too.
        max_subsets: How many of the balanced subsets to train. The paper trains all: `null`.
        correlation: Of two features with a higher Spearman correlation, one is dropped.
        learners: `regressors` are the five classifiers' counterparts, and can learn soft labels.
        lasso: Whether the LASSO selects among the features that are left.
        balanced: Whether to train on balanced subsets, or once on all the cases.
        min_icc: Drop the features whose ICC among the training cases is lower, such as 0.75.
    """

    def __init__(
        self,
        weighting: Weighting = "diversity",
        max_subsets: int | None = 5,
        correlation: float = 0.9,
        learners: Learners = "classifiers",
        lasso: bool = True,
        balanced: bool = True,
        min_icc: float = 0.0,
    ) -> None:
        super().__init__()
        require(
            max_subsets is None or max_subsets > 0, "model.max_subsets", max_subsets, "1 or more"
        )
        require(0 < correlation <= 1, "model.correlation", correlation, "above 0, and at most 1")
        require(0 <= min_icc < 1, "model.min_icc", min_icc, "at least 0, and below 1")
        self.weighting, self.max_subsets, self.correlation = weighting, max_subsets, correlation
        self.learners, self.lasso, self.balanced = learners, lasso, balanced
        self.min_icc = min_icc
        self.takes_soft_labels = learners == "regressors"

    def build_network(self, channels: dict[str, int]) -> nn.Module:
        kind = self.info.inputs.kind
        require(kind == "features", "the kind of data", kind, "features, from FeatureData")
        # A buffer, so that a resumed run still has them.
        self.register_buffer("measures", torch.zeros(*channels.values(), len(MEASURES)))
        return super().build_network(channels)

    def fit_estimator(self, train: Sample, validation: Sample, seed: int) -> Fitted:
        ensemble = DiversityEnsemble(
            weighting="diversity",  # equal weights are scored from the same fit
            max_subsets=self.max_subsets,
            correlation=self.correlation,
            random_state=seed,
            learners=self.learners,
            lasso=self.lasso,
            balanced=self.balanced,
            min_icc=self.min_icc,
        )
        if self.min_icc and train.repeats is None:
            say(NO_ICC)
        try:
            ensemble.fit(
                train.rows,
                train.labels,
                train.patients,
                validation.rows,
                validation.labels,
                train.soft_labels,
                train.repeats,
            )
        except ValueError as error:
            raise InputError(f"the ensemble cannot be fitted: {error}") from error
        self.measures: Tensor
        scored = ensemble.members_
        if self.weighting == "equal":
            scored = [replace(m, weights=np.full(len(COLUMNS), 1 / len(COLUMNS))) for m in scored]
        self.measures[:] = torch.from_numpy(importances(scored, train, validation, seed))
        members = [*map(self._frozen, ensemble.members_)]
        return Chain(Beside(*members), OverSubsets()) if self.balanced else members[0]

    def _frozen(self, member: Member) -> Fitted:
        alone, chosen = np.eye(len(COLUMNS)), member.selection
        both = [member.weights, alone.mean(axis=0)][:: 1 if self.weighting == "diversity" else -1]
        return Chain(
            Scaled(columns=chosen.columns, mean=chosen.mean, scale=chosen.scale),
            Clamped(limits=np.array([-chosen.limit, chosen.limit])),
            Beside(*(freeze(model, *member.fitted_on) for model in member.classifiers)),
            Clamped(limits=np.array([0.0, 1.0])),
            Voting(weights=np.vstack([both, alone])),
        )

    def parts(self) -> dict[str, str]:
        other = [named for weighting, named in METHODS.items() if weighting != self.weighting]
        alone = dict(zip(COLUMNS, TITLES[self.learners], strict=True))
        return dict(other) | alone | ({"one_subset": "One subset alone"} if self.balanced else {})

    def importances(self) -> list[dict[str, str | float]]:
        return [
            {"feature": name}
            | {m: v for m, v in zip(MEASURES, values, strict=True) if self.lasso or m != "lasso"}
            for name, values in zip(self.info.inputs.names, self.measures.tolist(), strict=True)
            if any(values)
        ]

    def describe(self) -> str:
        limit = f", {self.max_subsets} at most," if self.max_subsets else ""
        weights = "by its diversity on the validation cases (M2)"
        cut = (
            "The larger class was cut into parts the size of the smaller. The balanced subsets"
            f"{limit} each trained a model, and these were averaged. In each, the"
        )
        last = "and by a cross-validated LASSO" if self.lasso else "and then clipped to ±4"
        stable = ""
        if self.min_icc and self.info.inputs.icc_masks:
            stable = (
                f"Features with an ICC below {self.min_icc:g} in the training cases were dropped. "
            )
        return (
            f"{stable}{cut if self.balanced else 'The'} features were "
            "z-scored (a missing value became the mean), selected by their variance and by a "
            f"Spearman correlation of at most {self.correlation:g}, {last}. The scores of five "
            f"{self.learners} ({', '.join(TITLES[self.learners])}) were averaged, each weighted "
            f"{weights if self.weighting == 'diversity' else 'equally (M1)'}."
        )
