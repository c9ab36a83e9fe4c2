"""One trace serves fitted estimators whose sizes differ from fold to fold."""

from types import SimpleNamespace

import numpy as np
import onnxruntime
import torch
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import KNeighborsRegressor

from thoraxnet.common.inference.onnx_graph import Scorer, traced
from thoraxnet.common.networks.fitted import Beside, Chain, Mean, Scaled
from thoraxnet.common.networks.freezing import freeze


class Fold(torch.nn.Module):
    """Reads `size` features, with as many neighbours, trees and levels of a tree."""

    reads_masks, traces = False, 0
    info = SimpleNamespace(point=SimpleNamespace(slope=1, intercept=0))

    def __init__(self, size):
        super().__init__()
        rows = np.random.default_rng(size).normal(size=(10 * size, size))
        learners = (
            KNeighborsRegressor(size),
            ExtraTreesRegressor(size, max_depth=size, random_state=0),
        )
        data = rows, rows.sum(axis=1)
        self.learners = [learner.fit(*data) for learner in learners]
        scaled = Scaled(columns=np.arange(size), mean=np.zeros(size), scale=np.ones(size))
        self.fitted = Chain(scaled, Beside(*(freeze(one, *data) for one in learners)), Mean())

    def frozen_passes(self):
        return []

    def frozen_outputs(self, images):
        return []

    def forward(self, images, present):
        Fold.traces += 1
        return self.fitted(images[0])


def test_each_fold_scores_as_scikit_learn_does():
    sizes, rows = (2, 3, 1), np.random.default_rng(0).normal(size=(7, 3))
    folds = [*map(Fold, sizes)]
    proto = traced(Scorer(folds, {"features": rows}), ["probability", "logits"])
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    (found,) = session.run(["logits"], {"features": rows})
    expected = [
        np.mean([learner.predict(rows[:, :size]) for learner in fold.learners], axis=0)
        for fold, size in zip(folds, sizes, strict=True)
    ]
    np.testing.assert_allclose(found.T, expected, atol=1e-6)
    assert Fold.traces == 1
