"""Cyclical learning rates (Smith)."""

from collections.abc import Callable, Sequence

from kaiten.guards.arguments import choice, number

from .base import Optimizer
from .schedules import LRScheduler, check_has_momentum, for_each_group, set_momenta


class CyclicLR(LRScheduler):
    """Up from `base_lr` to `max_lr` and down again, over and over, stepped after each batch. Momentum does the reverse.

    The height of the triangles stays, halves with each cycle (`"triangular2"`), shrinks by `gamma` with each step
    (`"exp_range"`), or is `scale_fn` of the number of the cycle or of the step, as `scale_mode` says.
    """

    per_batch = True
    _per_group = "rates", "momenta"
    _unsaved = "optimizer", "scale_fn"

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        op = "CyclicLR"

        def pairs(**ends: float | Sequence[float]) -> list[tuple[float, ...]]:
            return list(zip(*[for_each_group(op, name, end, optimizer) for name, end in ends.items()]))

        self.rise = number(op, "step_size_up", step_size_up, 1)
        self.fall = self.rise if step_size_down is None else number(op, "step_size_down", step_size_down, 0)
        self.mode = mode if scale_fn else choice(op, "mode", mode, ("triangular", "triangular2", "exp_range"))
        self.scale_fn, self.scale_mode = scale_fn, choice(op, "scale_mode", scale_mode, ("cycle", "iterations"))
        self.gamma, self.rates = number(op, "gamma", gamma, 0), pairs(base_lr=base_lr, max_lr=max_lr)
        self.momenta = pairs(max_momentum=max_momentum, base_momentum=base_momentum) if cycle_momentum else []
        if cycle_momentum:
            check_has_momentum(op, optimizer)
        for group, (low, _) in zip(optimizer.param_groups, self.rates) if last_epoch == -1 else ():
            group["lr"] = low
        super().__init__(optimizer, last_epoch)

    def _between(self, ends: tuple[float, ...]) -> float:
        cycle, step = divmod(self.last_epoch, self.rise + self.fall)
        height = step / self.rise if step <= self.rise else 1 - (step - self.rise) / self.fall
        if self.scale_fn:
            height *= self.scale_fn(int(cycle) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode != "triangular":
            height *= 0.5**cycle if self.mode == "triangular2" else self.gamma**self.last_epoch
        return ends[0] + (ends[1] - ends[0]) * height

    def get_lr(self) -> list[float]:
        return [*map(self._between, self.rates)]

    def _set(self, rates: list[float]) -> None:
        super()._set(rates)
        set_momenta(self.optimizer, map(self._between, self.momenta))
