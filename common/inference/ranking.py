"""Rank a scan's candidates by a network's score and by their shape in 3D."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy.special import expit, logit

from thoraxnet.common.inference.positions import score_positions
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.data.volumes.candidates import Candidates

TYPICAL_SHAPE, SHAPE_WEIGHT = 35, 2
"""The odds of a nodule are multiplied by this power of its shape score over the typical one."""
SUREST = 1e-12
"""How near to 0 and 1 a probability may be, so that the shape still breaks ties."""


@dataclass(frozen=True)
class Ranking:
    scores: np.ndarray
    """Each candidate's `nodule_score`, from 0 to 1, in the candidates' own order."""
    threshold: float
    """The least score of a finding: the ranker's own threshold."""


def rank_candidates(ranker: Predictor, scan: sitk.Image, candidates: Candidates) -> Ranking:
    """Score candidates with any classifier of CT positions, and weigh in their shape scores.

    Candidates from a table have none, and keep the ranker's own probability.
    """
    threshold = float(np.mean([info.point.threshold for info in ranker.infos]))
    if not len(candidates):
        return Ranking(np.zeros(0), threshold)
    scores = score_positions(ranker, scan, candidates.positions)
    if candidates.shape_scores is not None:
        evidence = SHAPE_WEIGHT * np.log(candidates.shape_scores / TYPICAL_SHAPE)
        scores = expit(logit(scores.clip(SUREST, 1 - SUREST)) + evidence)
    return Ranking(scores, threshold)
