"""Adagrad (Duchi, Hazan and Singer)."""

import numpy as np

from kaiten.support.types import Plain

from .base import Group, Optimizer, Parameters, State, count_step, decayed, slot


class Adagrad(Optimizer):
    """`p -= lr * grad / (sqrt(s) + eps)`, where `s` is the sum of the squares of all gradients so far."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
    ) -> None:
        settings = dict(lr=lr, lr_decay=lr_decay, weight_decay=weight_decay, eps=eps)
        super().__init__(params, settings | dict(initial_accumulator_value=initial_accumulator_value))

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        grad, s = decayed(grad, p, group), slot(state, "sum", p, group["initial_accumulator_value"])
        s += grad * grad
        lr = group["lr"] / (1 + (count_step(state) - 1) * group["lr_decay"])
        p -= lr * grad / (np.sqrt(s) + group["eps"])
