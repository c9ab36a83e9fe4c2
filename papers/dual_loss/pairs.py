"""Section 2.3: pairs of training images, and the contrastive loss on them.

Pairs are drawn within a batch. So they hold only training patients, each process under DDP has its
own, and an image passes through the network once however many pairs it is in.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Pairs:
    partners: Tensor
    """(2, images, pairs): the places of partners in the same class, and then in the other."""
    counted: Tensor
    """(images,): false where an image lacks a partner of either kind. So the kinds balance."""


def draw_pairs(labels: Tensor, cases: Tensor, each: int) -> Pairs:
    """Draw each case's partners, from torch's seeded generator on the batch's device."""
    same = labels[:, None] == labels
    allowed = torch.stack([same & (cases[:, None] != cases), ~same])
    luck = torch.rand(2, len(labels), each, len(labels), device=labels.device) + 1
    return Pairs((luck * allowed[:, :, None]).argmax(dim=-1), allowed.any(dim=-1).all(dim=0))


def contrastive_loss(embeddings: Tensor, pairs: Pairs, margin: float) -> Tensor:
    """Average (1 − y)·D² + y·max(0, m − D)², where y is 0 for a pair in one class."""
    # Plain indexing sums its gradient in the order that a CPU's threads arrive, so no run repeats.
    partners = F.embedding(pairs.partners, embeddings)
    same, other = (embeddings[:, None] - partners).square().sum(dim=-1)
    apart = (margin - (other + 1e-12).sqrt()).relu().square()
    losses = (same + apart).mean(dim=1) / 2
    return (losses * pairs.counted).sum() / pairs.counted.sum().clamp(min=1)
