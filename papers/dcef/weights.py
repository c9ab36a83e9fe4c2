"""Section 2.7: the update of the networks' weights π, corrected so that it reaches the simplex."""

from typing import Any

import torch
from torch import Tensor


def floor_of(pi: Tensor) -> float:
    return 0.1 / len(pi)


def on_simplex(raw: Tensor) -> Tensor:
    """Bring the weights back onto the simplex, which the early iterates leave."""
    clamped = raw.clamp(min=floor_of(raw))
    return clamped / clamped.sum()


class Lagrangian(torch.optim.Optimizer):
    """It minimises π·ℓ + (τ/2)‖π‖² with Σπ = 1 and π ≥ ε, where ℓ is `pi.grad`.

    The gradient of the fused loss with respect to π is each network's own loss.
    """

    def __init__(self, pi: Tensor, tau: float = 1.0) -> None:
        super().__init__([pi], {"tau": tau})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            (pi,), tau = group["params"], group["tau"]
            state = self.state[pi]
            eta = state.setdefault("eta", pi.new_zeros(()))
            xi = state.setdefault("xi", torch.zeros_like(pi))
            r = -pi.grad - eta - xi + tau
            new_pi = (r - r.sum() / (len(pi) + 1)) / tau  # equation 12
            new_eta = eta + tau * (new_pi.sum() - 1)  # equation 13
            new_xi = (xi + tau * (new_pi - floor_of(pi))).clamp(max=0)  # equation 14, projected
            finite = pi.grad.isfinite().all()  # a step that overflowed in fp16 changes nothing
            for old, new in ((pi, new_pi), (eta, new_eta), (xi, new_xi)):
                old.copy_(torch.where(finite, new, old))
