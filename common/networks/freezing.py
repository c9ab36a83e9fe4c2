"""Turn scikit-learn's and XGBoost's fitted regressors and binary classifiers into their tensors."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from thoraxnet.common.networks.fitted import (
    Chain,
    Fitted,
    Kernels,
    Linear,
    Logistic,
    Mean,
    Neighbours,
    Trees,
)

LEAF = -1


def freeze(model: Any, rows: np.ndarray, targets: np.ndarray) -> Fitted:
    """Return a module that scores as a model does, given the cases on which that was fitted."""
    rows = np.ascontiguousarray(rows, float)
    match model:
        case LinearDiscriminantAnalysis():
            return Logistic(weights=model.coef_[0], bias=model.intercept_[0])
        case Ridge():
            return Linear(weights=model.coef_, bias=model.intercept_)
        case KernelRidge():  # a radial one
            return Chain(
                Kernels(points=model.X_fit_, gamma=np.float64(model.gamma)),
                Linear(weights=model.dual_coef_, bias=np.float64(0)),
            )
        case KNeighborsClassifier() | KNeighborsRegressor():
            shares = np.full(model.n_neighbors, 1 / model.n_neighbors)
            return Neighbours(points=rows, labels=targets.astype(float), shares=shares)
        case CalibratedClassifierCV():  # one radial SVM, with Platt's map
            (pair,) = model.calibrated_classifiers_
            svm, (platt,) = pair.estimator, pair.calibrators
            bias = -platt.a_ * svm.intercept_[0] - platt.b_
            return Chain(
                Kernels(points=svm.support_vectors_, gamma=_gamma(svm.gamma, rows)),
                Logistic(weights=-platt.a_ * svm.dual_coef_[0], bias=bias),
            )
        case RandomForestClassifier() | ExtraTreesClassifier() | ExtraTreesRegressor():
            return Chain(_trees([_grown(tree.tree_) for tree in model.estimators_]), Mean())
        case _ if type(model).__name__ in ("XGBClassifier", "XGBRegressor"):  # with no import
            learner = json.loads(model.get_booster().save_raw("json"))["learner"]
            trees = [_boosted(tree) for tree in learner["gradient_booster"]["model"]["trees"]]
            start, ones = np.float64(model.intercept_[0]), np.ones(len(trees))
            if is_regressor(model):
                return Chain(_trees(trees), Linear(weights=ones, bias=start))
            return Chain(_trees(trees), Logistic(weights=ones, bias=logit(start)))
    raise TypeError(f"{type(model).__name__} cannot be stored without pickle")


def _gamma(setting: str | float, rows: np.ndarray) -> np.float64:
    """Return the coefficient of an SVM's kernel, as scikit-learn documents its `gamma`."""
    if setting == "scale":
        return np.float64(1 / (rows.shape[1] * rows.var()) if rows.var() else 1)
    return np.float64(1 / rows.shape[1] if setting == "auto" else setting)


def _grown(tree: Any) -> tuple[np.ndarray, ...]:
    """Return the nodes of a scikit-learn tree, with thresholds rounded down to its float32."""
    near = tree.threshold.astype(np.float32)
    threshold = np.where(near > tree.threshold, np.nextafter(near, -np.inf), near)
    return tree.children_left, tree.children_right, tree.feature, threshold, tree.value[:, 0, -1]


def _boosted(tree: dict[str, Any]) -> tuple[np.ndarray, ...]:
    """Return the nodes of an XGBoost tree.

    XGBoost goes left below a threshold, and keeps a leaf's value in the threshold's place.
    """
    limits = np.array(tree["split_conditions"], np.float32)
    links = (np.array(tree[name]) for name in ("left_children", "right_children", "split_indices"))
    return *links, np.nextafter(limits, -np.inf), limits.astype(float)


def _trees(trees: Sequence[tuple[np.ndarray, ...]]) -> Trees:
    sizes = np.array([len(tree[0]) for tree in trees])
    roots = sizes.cumsum() - sizes
    left, right, column, threshold, value = map(np.concatenate, zip(*trees, strict=True))
    leaf, node, first = left == LEAF, np.arange(len(left)), np.repeat(roots, sizes)
    left, right = (np.where(leaf, node, child + first).astype(np.int32) for child in (left, right))
    depth, level = 0, roots
    while len(level := level[~leaf[level]]):
        depth, level = depth + 1, np.concatenate([left[level], right[level]])
    column = np.where(leaf, 0, column).astype(np.int32)
    arrays = {"left": left, "right": right, "column": column, "threshold": threshold}
    return Trees(**arrays, value=value, roots=roots, steps=np.arange(depth))
