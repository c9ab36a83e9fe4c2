"""Score an image mirrored and turned too. All the views pass through the network as one batch."""

from itertools import product

import torch
from torch import Tensor

View = tuple[tuple[int, ...], bool]
"""The axes that a view flips, and whether it then swaps them."""
FLIPS: tuple[tuple[int, ...], ...] = ((), (-1,), (-2,), (-2, -1))
VIEWS: dict[str, list[View]] = {
    "one": [((), False)],
    "mirror": [((), False), ((-1,), False)],
    "turns": list(product(FLIPS, (False, True))),
}


def in_view(pixels: Tensor, view: View) -> Tensor:
    axes, swap = view
    flipped = pixels.flip(axes) if axes else pixels
    return flipped.mT if swap else flipped


def in_views(pixels: Tensor, views: str) -> Tensor:
    if views == "one":
        return pixels
    return torch.cat([in_view(pixels, view) for view in VIEWS[views]])


def mean_score(scores: Tensor, views: str) -> Tensor:
    return scores if views == "one" else scores.unflatten(0, (len(VIEWS[views]), -1)).mean(dim=0)


def mean_map(maps: Tensor, views: str) -> Tensor:
    """Turn each view's map back, and average them."""
    each = zip(maps.unflatten(0, (len(VIEWS[views]), -1)).unbind(), VIEWS[views], strict=True)
    swapped = ((view.mT if swap else view, axes) for view, (axes, swap) in each)
    return torch.stack([view.flip(axes) if axes else view for view, axes in swapped]).mean(dim=0)
