"""Fitted classical models as tensors, so that a checkpoint holds no pickle and exports as usual.

Each maps float64 rows to new columns, or to the positive class's probability.
"""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from thoraxnet.data.errors import InputError


class Fitted(nn.Module):
    """A step of a fitted model. Its `layout` makes it again, since the data set its sizes.

    An export traces one fold for all. So read a size as `.shape[0]`: `len` gives a constant there,
    which is the largest size of any fold.
    """

    def __init__(self, *parts: Fitted, **arrays: Any) -> None:
        super().__init__()
        self.parts: Any = nn.ModuleList(parts)
        for name, array in arrays.items():
            self.register_buffer(name, torch.as_tensor(array).clone())

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name)

    def layout(self) -> list[Any]:
        return [type(self).__name__, [*self._buffers], [part.layout() for part in self.parts]]


class FittedHolder(nn.Module):
    """Holds a fitted model, or none yet. Loading a state fills it."""

    def __init__(self) -> None:
        super().__init__()
        self.fitted: Fitted | None = None

    def forward(self, rows: Tensor) -> Tensor:
        assert self.fitted is not None
        return self.fitted(rows.double())

    def fill(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self.register_buffer("layout", torch.tensor([*json.dumps(fitted.layout()).encode()]).byte())

    def _load_from_state_dict(self, state: Any, prefix: str, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        layout = json.loads(bytes(state[f"{prefix}layout"].tolist()))
        self.fill(_rebuilt(layout, state, f"{prefix}fitted."))
        super()._load_from_state_dict(state, prefix, *args, **kwargs)


def _rebuilt(layout: list[Any], state: Mapping[str, Tensor], prefix: str) -> Fitted:
    name, arrays, parts = layout
    kinds = {kind.__name__: kind for kind in Fitted.__subclasses__()}
    if name not in kinds:
        raise InputError(f"the checkpoint holds a {name!r}, which is unknown; upgrade thoraxnet")
    below = (_rebuilt(part, state, f"{prefix}parts.{n}.") for n, part in enumerate(parts))
    return kinds[name](*below, **{array: state[prefix + array] for array in arrays})


class Chain(Fitted):
    def forward(self, rows: Tensor) -> Tensor:
        for part in self.parts:
            rows = part(rows)
        return rows


class Scaled(Fitted):
    """The z-scores of some `columns`. A missing value is taken as the mean."""

    def forward(self, rows: Tensor) -> Tensor:
        scores = (rows[:, self.columns] - self.mean) / self.scale
        return torch.where(scores.isnan(), 0, scores)


class Logistic(Fitted):
    def forward(self, rows: Tensor) -> Tensor:
        return ((rows * self.weights).sum(dim=1) + self.bias).sigmoid()


class Linear(Fitted):
    def forward(self, rows: Tensor) -> Tensor:
        return (rows * self.weights).sum(dim=1) + self.bias


class Clamped(Fitted):
    def forward(self, rows: Tensor) -> Tensor:
        return rows.clamp(self.limits[0], self.limits[1])


class Kernels(Fitted):
    """A radial basis function around each of the `points`."""

    def forward(self, rows: Tensor) -> Tensor:
        return (-self.gamma * _squared_distances(rows, self.points)).exp()


class Neighbours(Fitted):
    """The mean of the nearest points' labels, by as many `shares`."""

    def forward(self, rows: Tensor) -> Tensor:
        distances = _squared_distances(rows, self.points)
        nearest = distances.topk(self.shares.shape[0], largest=False).indices
        return (self.labels[nearest] * self.shares).sum(dim=1)


class Trees(Fitted):
    """Each tree's value. A leaf is its own child, so all trees take the deepest one's `steps`."""

    def forward(self, rows: Tensor) -> Tensor:
        rows, nodes = rows.float(), self.roots.long().expand(rows.shape[0], -1)
        for _ in range(len(self.steps)):
            left = rows.gather(1, self.column[nodes].long()) <= self.threshold[nodes]
            nodes = torch.where(left, self.left[nodes], self.right[nodes]).long()
        return self.value[nodes]


class Mean(Fitted):
    def forward(self, rows: Tensor) -> Tensor:
        return rows.mean(dim=-1)


class Beside(Fitted):
    """Its parts' results, along a new last axis."""

    def forward(self, rows: Tensor) -> Tensor:
        return torch.stack([part(rows) for part in self.parts], dim=-1)


def _squared_distances(rows: Tensor, points: Tensor) -> Tensor:
    return (rows * rows).sum(1, keepdim=True) - 2 * rows @ points.T + (points * points).sum(1)
