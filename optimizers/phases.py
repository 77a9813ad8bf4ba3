"""Schedules for a phase of training, such as a warm-up."""

from collections.abc import Callable, Sequence
from typing import Any

from kaiten.core.interpreter import composite
from kaiten.guards.arguments import choice, integer, number

from .base import Optimizer
from .schedules import LRScheduler, for_each_group, half_cosine


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(step)`. There may be a function for each group. `state_dict` leaves them out."""

    _per_group = ("lr_lambdas",)
    _unsaved = "optimizer", "lr_lambdas"

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        groups = len(optimizer.param_groups)
        self.lr_lambdas = list(lr_lambda) if isinstance(lr_lambda, Sequence) else [lr_lambda] * groups
        if len(self.lr_lambdas) != groups or not all(map(callable, self.lr_lambdas)):
            raise ValueError(
                f"{type(self).__name__}: needs a function, or one for each of the {groups} groups; got {lr_lambda!r}"
            )
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas)]


class MultiplicativeLR(LambdaLR):
    """Multiplies the rate by `lr_lambda(step)` at every step."""

    def get_lr(self) -> list[float]:
        factors = (factor(self.last_epoch) if self.last_epoch else 1 for factor in self.lr_lambdas)
        return [rate * factor for rate, factor in zip(self.get_last_lr(), factors)]


class _Scaling(LRScheduler):
    """Holds the rate at `_factor(step)` times what it would otherwise be."""

    def _factor(self, step: int) -> float:
        raise NotImplementedError

    def _adopt_groups(self) -> None:
        known = len(self.base_lrs)
        super()._adopt_groups()
        for group in self.optimizer.param_groups[known:] if known else ():
            group["lr"] *= self._factor(self.last_epoch)

    def get_lr(self) -> list[float]:
        now, before = self._factor(self.last_epoch), self._factor(self.last_epoch - 1) if self.last_epoch else 1
        return self._scaled(now / before) if before else [base * now for base in self.base_lrs]


class LinearLR(_Scaling):
    """Multiplies the rate by a factor that goes from `start_factor` to `end_factor` in `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 < number("LinearLR", "start_factor", start_factor) <= 1:
            raise ValueError(f"LinearLR: start_factor must be in (0, 1], got {start_factor}")
        self.start_factor, self.end_factor = float(start_factor), number("LinearLR", "end_factor", end_factor, 0, 1)
        self.total_iters = integer("LinearLR", "total_iters", total_iters, 0)
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        progress = min(step / self.total_iters, 1) if self.total_iters else 0
        return self.start_factor + (self.end_factor - self.start_factor) * progress


class ConstantLR(_Scaling):
    """Multiplies the rate by `factor` for the first `total_iters` steps."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        self.factor = number("ConstantLR", "factor", factor, 0, 1)
        self.total_iters = integer("ConstantLR", "total_iters", total_iters, 0)
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        return self.factor if step < self.total_iters else 1


class PolynomialLR(_Scaling):
    """Multiplies the rate by `(1 - step / total_iters) ** power`, which stays at 0 once it is there."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters = integer("PolynomialLR", "total_iters", total_iters, 1)
        self.power = number("PolynomialLR", "power", power, 0)
        super().__init__(optimizer, last_epoch)

    def _factor(self, step: int) -> float:
        return float(max(1 - step / self.total_iters, 0) ** self.power)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine down to `eta_min` in `T_0` steps, again and again, each `T_mult` times as long as the last."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        op = "CosineAnnealingWarmRestarts"
        self.T_0, self.T_mult = integer(op, "T_0", T_0, 1), integer(op, "T_mult", T_mult, 1)
        self.eta_min = number(op, "eta_min", eta_min, 0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        position, period = self.last_epoch % self.T_0 if self.T_mult == 1 else self.last_epoch, self.T_0
        while position >= period:
            position, period = position - period, period * self.T_mult
        return [self.eta_min + (base - self.eta_min) * half_cosine(position / period) for base in self.base_lrs]

    @composite
    def step(self, epoch: float | None = None) -> None:
        """One step on, or to `epoch`, which may be a fraction."""
        self._adopt_groups()
        position: Any = self.last_epoch + 1 if epoch is None else number(type(self).__name__, "epoch", epoch, 0)
        self.last_epoch = position
        self._set(self.get_lr())


class SWALR(LRScheduler):
    """Moves the rate to `swa_lr` in `anneal_epochs` steps and holds it there, for weight averaging."""

    _per_group = ("swa_lrs",)

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        self.swa_lrs = for_each_group("SWALR", "swa_lr", swa_lr, optimizer)
        self.anneal_epochs = integer("SWALR", "anneal_epochs", anneal_epochs, 0)
        self.anneal_strategy = choice("SWALR", "anneal_strategy", anneal_strategy, ("cos", "linear"))
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch >= self.anneal_epochs:
            return self.swa_lrs
        before, now = (
            half_cosine(step / self.anneal_epochs) if self.anneal_strategy == "cos" else 1 - step / self.anneal_epochs
            for step in (max(self.last_epoch - 1, 0), self.last_epoch)
        )
        return [goal + (rate - goal) * now / before for rate, goal in zip(self.get_last_lr(), self.swa_lrs)]
