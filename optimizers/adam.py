"""Adam (Kingma and Ba) and AdamW (Loshchilov and Hutter)."""

import math

import numpy as np

from kaiten.support.types import Plain

from .base import Group, Optimizer, Parameters, State, count_step, slot


class WithMoments(Optimizer):
    """An optimizer whose `betas` are the decays of two running means."""

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        if np.shape(group["betas"]) != (2,) or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ValueError(f"{self._name}: betas must be two numbers in [0, 1), got {group['betas']}")
        group["betas"] = tuple(map(float, group["betas"]))


class Adam(WithMoments):
    """`p -= lr * m / (sqrt(v) + eps)`, where `m` and `v` are unbiased running means of the gradient and of its square.

    With `amsgrad`, `v` is the largest so far.
    """

    _decoupled = False

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad))

    def _factors(self, group: Group, t: int) -> tuple[float, ...]:
        """The numbers in update number `t`. Both bias corrections are folded into the rate and eps."""
        (beta1, beta2), lr = group["betas"], group["lr"]
        is_decoupled = self._decoupled or group.get("decoupled_weight_decay")  # as a group of PyTorch's may say
        shrink, penalty = (1 - lr * group["weight_decay"], 0) if is_decoupled else (1, group["weight_decay"])
        correction = math.sqrt(1 - beta2**t)
        return beta1, beta2, lr * correction / (1 - beta1**t), group["eps"] * correction, shrink, penalty

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        m, v = slot(state, "exp_avg", p), slot(state, "exp_avg_sq", p)
        beta1, beta2, rate, eps, shrink, penalty = self._factors(group, count_step(state))
        if penalty:
            grad = grad + penalty * p
        if shrink != 1:
            p *= shrink
        m += (1 - beta1) * (grad - m)
        v += (1 - beta2) * (grad * grad - v)
        if group["amsgrad"]:
            largest = slot(state, "max_exp_avg_sq", p)
            v = np.maximum(largest, v, out=largest)
        p -= rate * m / (np.sqrt(v) + eps)


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly, and does not pass through the running means."""

    _decoupled = True

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)
