"""The two classical baselines of the paper's table 2, on a frozen backbone's features."""

from typing import Literal

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import log_loss
from torch import Tensor, nn

from thoraxnet.common.formats.roles import StartingWeights, Stored
from thoraxnet.common.networks.backbone import Backbone
from thoraxnet.common.networks.boosting import import_xgboost
from thoraxnet.common.networks.fitted import Beside, Chain, Fitted, Mean
from thoraxnet.common.networks.freezing import freeze
from thoraxnet.common.stats.splitting import stratified_group_split
from thoraxnet.common.training.estimator import EstimatorModule, Sample
from thoraxnet.data.errors import require
from thoraxnet.papers.dcef.module import load_from_folder

FORESTS = (RandomForestClassifier, ExtraTreesClassifier)
FOLDS, MOST_LAYERS = 3, 5
NAMES = {"xgboost": "XGBoost", "deep_forest": "A cascade of random forests and extra trees"}


class Cascade(Fitted):
    """Each layer reads the features, and the votes of the layer before."""

    def forward(self, rows: Tensor) -> Tensor:
        votes = rows[:, :0]
        for layer in self.parts:
            votes = layer(torch.cat([rows, votes], dim=1))
        return votes.mean(dim=1)


def deep_forest(train: Sample, validation: Sample, seed: int) -> Fitted:
    """Fit Zhou and Feng's cascade, which grows while the validation loss falls.

    A training case's votes come from forests that did not see its patient.
    """
    assigned = stratified_group_split(train.patients, train.labels, [1] * FOLDS, seed)
    folds = np.array([assigned[patient] for patient in train.patients])
    few = min(len(set(train.patients[train.labels == label])) for label in (0, 1))
    require(few >= FOLDS, "the training patients of a class", few, f"{FOLDS} or more")
    layers: list[Fitted] = []
    rows, least = train.rows, np.inf
    while len(layers) < MOST_LAYERS:
        votes, kinds = np.zeros((len(rows), len(FORESTS))), []
        for column, kind in enumerate(FORESTS):
            forests = []
            for held in (folds == fold for fold in range(FOLDS)):
                forest = kind(class_weight="balanced", random_state=seed)
                fitted_on = rows[~held], train.labels[~held]
                forests.append(freeze(forest.fit(*fitted_on), *fitted_on))
                votes[held, column] = forest.predict_proba(rows[held])[:, 1]
            kinds.append(Chain(Beside(*forests), Mean()))
        grown = Cascade(*layers, Beside(*kinds))
        loss = log_loss(validation.labels, grown(torch.from_numpy(validation.rows)).numpy())
        if loss >= least:
            break
        layers, rows, least = list(grown.parts), np.hstack([train.rows, votes]), loss
    return Cascade(*layers)


class FrozenFeatures(EstimatorModule):
    """A classical model on the pooled features of a network that is not trained.

    Args:
        estimator: The model.
        backbone: A timm name.
        pretrained: Use ImageNet weights, which are downloaded.
        weights_file: Use this file of weights instead.
        weights_dir: Or use the file `NAME.safetensors` in this folder, as DCEF does.
    """

    network: Backbone

    def __init__(
        self,
        estimator: Literal["xgboost", "deep_forest"] = "xgboost",
        backbone: Stored[str] = "resnet50.a1_in1k",
        pretrained: bool = True,
        weights_file: StartingWeights[str | None] = None,
        weights_dir: StartingWeights[str | None] = None,
    ) -> None:
        super().__init__()
        self.estimator, self.backbone = estimator, backbone
        self.weights_dir = weights_dir
        self.start_from(backbone, pretrained or bool(weights_dir), weights_file)

    def load_pretrained(self) -> None:
        if self.pretrained and not self.weights_file:
            load_from_folder(self.network, self.weights_dir)
        else:
            super().load_pretrained()

    def build_network(self, channels: dict[str, int]) -> nn.Module:
        require(len(channels) == 1, "data.modes", list(channels), "one mode, for this baseline")
        return Backbone(self.backbone, 0).freeze()

    def fit_estimator(self, train: Sample, validation: Sample, seed: int) -> Fitted:
        if self.estimator == "deep_forest":
            return deep_forest(train, validation, seed)
        odds = (1 - train.labels.mean()) / train.labels.mean()
        boosted = import_xgboost().XGBClassifier(scale_pos_weight=odds, random_state=seed)
        return freeze(boosted.fit(train.rows, train.labels), train.rows, train.labels)

    def describe(self) -> str:
        start = "pretrained" if self.pretrained else "with random weights"
        return (
            f"{NAMES[self.estimator]}, with balanced class weights, was fitted on the pooled "
            f"features of a frozen {self.backbone}, {start}."
        )
