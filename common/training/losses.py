"""Losses that any paper may use."""

import torch
from torch import Tensor
from torch.nn import functional as F


def complement_cross_entropy(logits: Tensor, target: Tensor, gamma: float = -1.0) -> Tensor:
    """Kim, Lee and Jeon's (2021), for each case. It also evens out the wrong classes' shares.

    With two classes there is one wrong class, whose entropy is 0. It is then the cross-entropy.
    """
    classes = logits.shape[1]
    wrong = logits.masked_fill(F.one_hot(target, classes).bool(), torch.finfo(logits.dtype).min)
    entropy = -(wrong.softmax(dim=1) * wrong.log_softmax(dim=1).clamp(min=-1e4)).sum(dim=1)
    return F.cross_entropy(logits, target, reduction="none") + gamma / (classes - 1) * entropy
