"""Resilient backpropagation (Riedmiller and Braun)."""

import numpy as np

from kaiten.guards.arguments import number
from kaiten.support.types import Plain

from .base import Group, Optimizer, Parameters, State, slot


class Rprop(Optimizer):
    """Each element has a step of its own, which grows while its gradient keeps its sign, and shrinks when that turns.

    `etas` are the factors of shrinking and growth, and `step_sizes` the bounds. `lr` is only the first step.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 0.01,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
    ) -> None:
        super().__init__(params, dict(lr=lr, etas=etas, step_sizes=step_sizes))

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        (shrink, grow), (least, most) = group["etas"], group["step_sizes"]
        if not 0 < shrink < 1 < grow:
            raise ValueError(f"Rprop: etas must be a factor between 0 and 1 and one above 1, got {group['etas']}")
        number("Rprop", "the least of step_sizes", least, 0, most)

    def update(self, p: Plain, grad: Plain, state: State, group: Group) -> None:
        if "step_size" not in state:
            state["step_size"] = np.full_like(p, group["lr"])
        before, size, (shrink, grow) = slot(state, "prev", p), state["step_size"], group["etas"]
        agreement = grad * before
        size *= np.where(agreement > 0, grow, np.where(agreement < 0, shrink, 1))
        np.clip(size, *group["step_sizes"], out=size)
        before[...] = np.where(agreement < 0, 0, grad)  # an element that has overshot rests for a step
        p -= np.sign(before) * size
