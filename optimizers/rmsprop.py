"""RMSprop (Tieleman and Hinton), with Graves's centring."""

import numpy as np

from kaiten.support.types import Plain

from .base import Group, Optimizer, Parameters, State, decayed, slot


class RMSprop(Optimizer):
    """`p -= lr * grad / (sqrt(v) + eps)`, where `v` is the running mean square or, if `centered`, variance."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        super().__init__(
            params, dict(lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum, centered=centered)
        )

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        grad, v, rate = decayed(grad, p, group), slot(state, "square_avg", p), 1 - group["alpha"]
        v += rate * (grad * grad - v)
        if group["centered"]:
            mean = slot(state, "grad_avg", p)
            mean += rate * (grad - mean)
            v = np.maximum(v - mean * mean, 0)  # rounding can take the variance of a steady gradient below 0
        step = grad / (np.sqrt(v) + group["eps"])
        if group["momentum"]:
            velocity = slot(state, "momentum_buffer", p)
            step = np.add(group["momentum"] * velocity, step, out=velocity)
        p -= group["lr"] * step
