"""NAdam (Dozat), RAdam (Liu and others) and Adamax (Kingma and Ba)."""

import math

import numpy as np

from kaiten.support.types import Plain

from .adam import WithMoments
from .base import Group, Parameters, State, count_step, decayed, slot


def _moments(p: Plain, grad: Plain, state: State, group: Group) -> tuple[Plain, Plain, Plain]:
    """Decay the weights. Returns the gradient, and the running means of it and of its square."""
    if group["decoupled_weight_decay"]:
        p *= 1 - group["lr"] * group["weight_decay"]
    else:
        grad = decayed(grad, p, group)
    m, v, (beta1, beta2) = slot(state, "exp_avg", p), slot(state, "exp_avg_sq", p), group["betas"]
    m += (1 - beta1) * (grad - m)
    v += (1 - beta2) * (grad * grad - v)
    return grad, m, v


class NAdam(WithMoments):
    """Adam with Nesterov's look ahead, and a momentum that rises to `betas[0]` at the rate `momentum_decay`."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
    ) -> None:
        decays = dict(momentum_decay=momentum_decay, decoupled_weight_decay=decoupled_weight_decay)
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, **decays))

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        (grad, m, v), t, (beta1, beta2) = _moments(p, grad, state, group), count_step(state), group["betas"]
        mu, next_mu = (beta1 * (1 - 0.96 ** (step * group["momentum_decay"]) / 2) for step in (t, t + 1))
        product = state["mu_product"] = float(state.get("mu_product", 1)) * mu
        ahead = next_mu / (1 - product * next_mu) * m + (1 - mu) / (1 - product) * grad
        p -= group["lr"] * ahead / (np.sqrt(v / (1 - beta2**t)) + group["eps"])


class RAdam(WithMoments):
    """Adam that needs no warm-up: it is SGD with momentum until the mean square rests on enough gradients."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
    ) -> None:
        decay = dict(weight_decay=weight_decay, decoupled_weight_decay=decoupled_weight_decay)
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, **decay))

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        (_, m, v), t, (beta1, beta2) = _moments(p, grad, state, group), count_step(state), group["betas"]
        rate, limit = group["lr"] / (1 - beta1**t), 2 / (1 - beta2) - 1
        rho = limit - 2 * t * beta2**t / (1 - beta2**t)  # how many gradients `v` is in effect the mean of
        if rho > 5:
            rate *= math.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho) * (1 - beta2**t))
            m = m / (np.sqrt(v) + group["eps"])
        p -= rate * m


class Adamax(WithMoments):
    """Adam that divides by a decaying maximum of the gradient's size, in place of its root mean square."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay))

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        grad, (beta1, beta2) = decayed(grad, p, group), group["betas"]
        m, u = slot(state, "exp_avg", p), slot(state, "exp_inf", p)
        m += (1 - beta1) * (grad - m)
        np.maximum(beta2 * u, abs(grad) + group["eps"], out=u)
        p -= group["lr"] / (1 - beta1 ** count_step(state)) * m / u
