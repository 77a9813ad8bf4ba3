"""Adadelta (Zeiler)."""

import numpy as np

from kaiten.guards.arguments import number
from kaiten.support.types import Plain

from .base import Group, Optimizer, Parameters, State, decayed, slot


class Adadelta(Optimizer):
    """Scales the gradient by the root mean square of the recent steps over that of the recent gradients."""

    def __init__(
        self, params: Parameters, lr: float = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0
    ) -> None:
        super().__init__(params, dict(lr=lr, rho=rho, eps=eps, weight_decay=weight_decay))

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        group["rho"] = number("Adadelta", "rho", group["rho"], 0, 1)

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        grad, rho, eps = decayed(grad, p, group), group["rho"], group["eps"]
        v, u = slot(state, "square_avg", p), slot(state, "acc_delta", p)
        v += (1 - rho) * (grad * grad - v)
        delta = np.sqrt((u + eps) / (v + eps)) * grad
        u += (1 - rho) * (delta * delta - u)
        p -= group["lr"] * delta
