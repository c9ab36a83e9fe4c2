"""Score a picture mirrored and turned too. All the views pass through the network as one batch."""

from itertools import product
from typing import Literal

import torch
from torch import Tensor

Views = Literal["one", "mirror", "turns"]
FLIPS: tuple[tuple[int, ...], ...] = ((), (-1,), (-2,), (-2, -1))
VIEWS: dict[str, list[tuple[tuple[int, ...], bool]]] = {
    "one": [((), False)],
    "mirror": [((), False), ((-1,), False)],
    "turns": list(product(FLIPS, (False, True))),
}
"""The axes that each view flips, and whether it then swaps them."""


def in_views(pixels: Tensor, views: str) -> Tensor:
    if views == "one":
        return pixels
    flipped = ((pixels.flip(axes) if axes else pixels, swap) for axes, swap in VIEWS[views])
    return torch.cat([own.mT if swap else own for own, swap in flipped])


def mean_score(scores: Tensor, views: str) -> Tensor:
    return scores if views == "one" else scores.unflatten(0, (len(VIEWS[views]), -1)).mean(dim=0)


def mean_map(maps: Tensor, views: str) -> Tensor:
    """Each view's map is turned back first."""
    each = zip(maps.unflatten(0, (len(VIEWS[views]), -1)).unbind(), VIEWS[views], strict=True)
    swapped = ((own.mT if swap else own, axes) for own, (axes, swap) in each)
    return torch.stack([own.flip(axes) if axes else own for own, axes in swapped]).mean(dim=0)
