"""The five models that vote: the paper's classifiers, or their counterparts in regression."""

from typing import Any, Literal

import numpy as np
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC

from thoraxnet.common.networks.boosting import import_xgboost
from thoraxnet.papers.radiomics_ensemble.selection import Folds

COLUMNS = ("svm", "knn", "lda", "rf", "xgb")
TITLES = {
    "classifiers": ("SVM", "KNN", "LDA", "Random forest", "XGBoost"),
    "regressors": ("Least-squares SVM", "KNN", "Ridge regression", "Extra trees", "XGBoost"),
}

Learners = Literal["classifiers", "regressors"]


def new_learners(kind: Learners, shape: tuple[int, ...], folds: Folds, seed: int) -> list[Any]:
    """Make the learners, in the order of `COLUMNS`. Threads would not pay on so few cases."""
    cases, features = shape
    if kind == "classifiers":
        return [
            CalibratedClassifierCV(SVC(), cv=folds, ensemble=False),
            KNeighborsClassifier(min(5, cases)),
            LinearDiscriminantAnalysis("lsqr", shrinkage="auto"),
            RandomForestClassifier(random_state=seed),
            import_xgboost().XGBClassifier(n_jobs=1, random_state=seed),
        ]
    slow = {"n_estimators": 150, "learning_rate": 0.04, "max_depth": 3, "max_bin": 32}
    return [
        KernelRidge(kernel="rbf", gamma=0.5 / features),
        KNeighborsRegressor(min(15, max(1, cases // 4))),
        Ridge(alpha=0.7 * features),
        ExtraTreesRegressor(max_features=0.3, min_samples_leaf=3, random_state=seed),
        import_xgboost().XGBRegressor(
            **slow, subsample=0.7, colsample_bytree=0.3, n_jobs=1, random_state=seed
        ),
    ]


def vote(model: Any, scores: np.ndarray) -> np.ndarray:
    """Give a learner's vote for the positive class, from 0 to 1."""
    if is_classifier(model):
        return model.predict_proba(scores)[:, 1]
    return model.predict(scores).clip(0, 1)
