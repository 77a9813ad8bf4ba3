"""Averaged stochastic gradient descent (Polyak and Juditsky)."""

from kaiten.guards.arguments import number
from kaiten.support.types import Plain

from .base import Group, Optimizer, Parameters, State, decayed, slot


class ASGD(Optimizer):
    """Descends at the rate `lr / (1 + lambd * lr * t) ** alpha`, and keeps as `ax` the mean of the steps after `t0`."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 0.01,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, dict(lr=lr, lambd=lambd, alpha=alpha, t0=t0, weight_decay=weight_decay))

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        for name in "lambd", "alpha", "t0":
            group[name] = number("ASGD", name, group[name], 0)

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        lr, lambd, mean = group["lr"], group["lambd"], slot(state, "ax", p)
        t = state["step"] = state.get("step", 0) + 1
        p -= state.get("eta", lr) * (decayed(grad, p, group) + lambd * p)
        mean += state.get("mu", 1) * (p - mean)
        state["eta"], state["mu"] = lr / (1 + lambd * lr * t) ** group["alpha"], 1 / max(1, t - group["t0"])
