"""Learning-rate schedules. Those that multiply the present rate can be combined on one optimizer."""

import copy
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from kaiten.core.array import plain
from kaiten.core.interpreter import composite
from kaiten.core.interpreter import mode as interpreter
from kaiten.guards.arguments import choice, integer, number

from .base import Optimizer


class LRScheduler:
    """The base of all schedules. A subclass defines `get_lr`, and keeps its settings in attributes.

    `last_epoch` goes on after that step, from the rates that the optimizer has loaded.
    """

    per_batch = False  # whether `kt.fit` steps it after each batch, and not after each epoch
    _per_group: tuple[str, ...] = ()  # the attributes that list a setting for each parameter group
    _unsaved: tuple[str, ...] = ("optimizer",)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(self).__name__}: needs an optimizer, got {type(optimizer).__name__}")
        if last_epoch != -1 and not all("initial_lr" in group for group in optimizer.param_groups):
            raise ValueError(f"{type(self).__name__}: with last_epoch, load the optimizer's state first")
        interpreter.get().effect("a schedule is made")
        self.optimizer = optimizer
        self.base_lrs: list[float] = []
        self._adopt_groups()
        self.last_epoch = integer(type(self).__name__, "last_epoch", last_epoch, -1) + 1  # the steps made so far
        self._initial_step()

    def _initial_step(self) -> None:
        self._set(self.get_lr())

    def get_lr(self) -> list[float]:
        """Each group's rate for step `last_epoch`, given that the groups still hold the rates of the step before."""
        raise NotImplementedError

    def get_last_lr(self) -> list[float]:
        """Each group's present rate."""
        return [group["lr"] for group in self.optimizer.param_groups]

    @composite
    def step(self) -> None:
        self._adopt_groups()
        self.last_epoch += 1
        rates, groups = list(self.get_lr()), len(self.optimizer.param_groups)
        if len(rates) != groups:
            warnings.warn(f"{type(self).__name__}: get_lr gave {len(rates)} rates for {groups} groups", stacklevel=4)
        self._set(rates)

    def _adopt_groups(self) -> None:
        """A group that the optimizer has gained gets the settings that the others have in common."""
        groups = self.optimizer.param_groups
        for name in self._per_group:
            if (values := getattr(self, name)) and len(values) < len(groups):
                if any(value != values[0] for value in values):
                    raise ValueError(
                        f"{type(self).__name__}: the optimizer has gained a parameter group, and the others differ in "
                        f"their {name}; append the new group's to the schedule's .{name}, or make a new schedule"
                    )
                setattr(self, name, values[:1] * len(groups))
        for group in groups[len(self.base_lrs) :]:
            group.setdefault("initial_lr", group["lr"])
            self.base_lrs.append(group["initial_lr"])

    def _set(self, rates: list[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = float(rate)

    def _scaled(self, factor: float) -> list[float]:
        return [rate * factor for rate in self.get_last_lr()]

    def state_dict(self) -> dict[str, Any]:
        """The settings, the position and each group's present rate."""
        self._adopt_groups()
        state = {name: value for name, value in vars(self).items() if name not in self._unsaved}
        return copy.deepcopy(state | {"group_lrs": self.get_last_lr()})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`, at its rates. One that has no "group_lrs" leaves them to the optimizer's own."""
        where, state = f"{type(self).__name__}.load_state_dict", copy.deepcopy(dict(state_dict))
        if different := (set(self.state_dict()) ^ set(state)) - {"group_lrs"}:
            raise ValueError(f"{where}: the keys {sorted(different)} are missing or unexpected")
        rates, groups = state.pop("group_lrs", []), len(self.optimizer.param_groups)
        if len(rates) > groups:
            raise ValueError(f"{where}: it was saved with {len(rates)} parameter groups, but there are {groups}")
        vars(self).update(state)
        if rates:
            self._set(rates)


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` at every `step_size` steps.

    >>> schedule = optimizers.StepLR(optimizers.SGD([nn.Parameter(0.0)], lr=1.0), step_size=1, gamma=0.5)
    >>> schedule.step()
    >>> schedule.get_last_lr()
    [0.5]
    """

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = integer("StepLR", "step_size", step_size, 1), number("StepLR", "gamma", gamma, 0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self.last_epoch and not self.last_epoch % self.step_size else 1)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones = [integer("MultiStepLR", "each milestone", step, 0) for step in milestones]
        self.gamma = number("MultiStepLR", "gamma", gamma, 0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** self.milestones.count(self.last_epoch))


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = number("ExponentialLR", "gamma", gamma, 0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self.last_epoch else 1)


def half_cosine(progress: float) -> float:
    """Falls from 1 to 0 as `progress` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine of `T_max` steps. After that it rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = (
            integer("CosineAnnealingLR", "T_max", T_max, 1),
            number("CosineAnnealingLR", "eta_min", eta_min, 0),
        )
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        now, before = (half_cosine(max(step, 0) / self.T_max) for step in (self.last_epoch, self.last_epoch - 1))
        if (
            self.last_epoch and (self.last_epoch - 1) % (2 * self.T_max) == self.T_max
        ):  # from the bottom no factor leads up
            return [rate + (base - self.eta_min) * now for rate, base in zip(self.get_last_lr(), self.base_lrs)]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in self.get_last_lr()]


class OneCycleLR(LRScheduler):
    """Smith's policy, stepped after each batch: up to `max_lr`, and then far down. Momentum moves the opposite way."""

    per_batch = True
    _per_group = "rates", "momenta"

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        op = "OneCycleLR"
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError(f"{op}: give total_steps, or both epochs and steps_per_epoch")
            total_steps = epochs * steps_per_epoch
        self.total_steps = integer(op, "total_steps", total_steps, 1)
        self.anneal_strategy = choice(op, "anneal_strategy", anneal_strategy, ("cos", "linear"))
        if cycle_momentum:
            check_has_momentum(op, optimizer)
        # The steps at which the phases meet, and each group's rate and momentum there.
        rise = number(op, "pct_start", pct_start, 0, 1) * total_steps - 1
        self.corners = [0, rise, *[2 * rise] * three_phase, total_steps - 1]
        self.rates = [
            [peak / div_factor, peak, *[peak / div_factor] * three_phase, peak / div_factor / final_div_factor]
            for peak in for_each_group(op, "max_lr", max_lr, optimizer)
        ]
        extremes = (
            for_each_group(op, "base_momentum", base_momentum, optimizer),
            for_each_group(op, "max_momentum", max_momentum, optimizer),
        )
        self.momenta = [[high, low, high, high] for low, high in zip(*extremes)] if cycle_momentum else []
        super().__init__(optimizer, last_epoch)

    def _between(self, values: list[float]) -> float:
        phase = next((i for i, end in enumerate(self.corners[1:-1]) if self.last_epoch <= end), len(self.corners) - 2)
        start, end = self.corners[phase : phase + 2]
        progress = (self.last_epoch - start) / (end - start) if end != start else 1
        left = half_cosine(progress) if self.anneal_strategy == "cos" else 1 - progress
        return values[phase + 1] + (values[phase] - values[phase + 1]) * left

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR: this is step {self.last_epoch}, but total_steps is {self.total_steps}")
        return [self._between(rates) for rates in self.rates]

    def _set(self, rates: list[float]) -> None:
        super()._set(rates)
        set_momenta(self.optimizer, map(self._between, self.momenta))


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once the metric given to `step` has not improved for over `patience` steps."""

    _per_group = ("min_lrs",)

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        op = "ReduceLROnPlateau"
        if not 0 <= factor < 1:
            raise ValueError(f"{op}: factor must be in [0, 1), got {factor}")
        self.mode = choice(op, "mode", mode, ("min", "max"))
        self.threshold_mode = choice(op, "threshold_mode", threshold_mode, ("rel", "abs"))
        self.factor, self.patience, self.threshold, self.cooldown, self.eps = factor, patience, threshold, cooldown, eps
        self.min_lrs = for_each_group(op, "min_lr", min_lr, optimizer)
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return self.get_last_lr()

    @composite
    def step(self, metrics: Any) -> None:  # type: ignore[override]
        value, sign = float(plain(metrics)), 1 if self.mode == "max" else -1
        self._adopt_groups()
        self.last_epoch += 1
        bar = (
            self.best * (1 + sign * self.threshold)
            if self.threshold_mode == "rel"
            else self.best + sign * self.threshold
        )
        if sign * value > sign * bar:
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            lowered = map(max, self._scaled(self.factor), self.min_lrs)
            self._set([new if old - new > self.eps else old for old, new in zip(self.get_last_lr(), lowered)])
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0


def for_each_group(op: str, name: str, value: Any, optimizer: Optimizer) -> list[float]:
    groups = len(optimizer.param_groups)
    values = list(value) if np.ndim(value) else [value] * groups
    if len(values) != groups:
        raise ValueError(f"{op}: {name} has {len(values)} values for {groups} parameter groups")
    return [number(op, name, each, 0) for each in values]


def check_has_momentum(op: str, optimizer: Optimizer) -> None:
    if not {"momentum", "betas"} & set(optimizer.defaults):
        raise ValueError(f"{op}: {type(optimizer).__name__} has no momentum to cycle; pass cycle_momentum=False")


def set_momenta(optimizer: Optimizer, momenta: Iterable[float]) -> None:
    for group, momentum in zip(optimizer.param_groups, momenta):
        group.update({"betas": (momentum, group["betas"][1])} if "betas" in group else {"momentum": momentum})
