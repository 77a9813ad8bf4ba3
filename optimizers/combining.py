"""Schedules that are made of others."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from kaiten.guards.arguments import integer

from .base import Optimizer
from .phases import SWALR, MultiplicativeLR
from .schedules import LRScheduler, ReduceLROnPlateau


class _Combined(LRScheduler):
    _unsaved = "optimizer", "schedulers"

    def _hold(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer) -> None:
        op, self.schedulers = type(self).__name__, list(schedulers)
        for each in self.schedulers:
            if not isinstance(each, LRScheduler) or isinstance(each, ReduceLROnPlateau):
                raise ValueError(f"{op}: needs schedules that step by themselves, got {type(each).__name__}")
            if each.optimizer is not optimizer:
                raise ValueError(f"{op}: the {type(each).__name__} was made for another optimizer")
        self.per_batch = any(each.per_batch for each in self.schedulers)

    def _saved_part(self, each: LRScheduler) -> dict[str, Any]:
        return each.state_dict() | {"group_lrs": []}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"schedulers": [*map(self._saved_part, self.schedulers)]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        saved = state_dict.get("schedulers", ())
        pairs: Any = itertools.zip_longest(saved, self.state_dict()["schedulers"], fillvalue={})
        if any(set(theirs) != set(mine) for theirs, mine in pairs):
            raise ValueError(f"{type(self).__name__}.load_state_dict: it was saved with other kinds of schedule")
        schedulers = self.schedulers
        super().load_state_dict(state_dict)
        self.schedulers = schedulers
        for each, state in zip(schedulers, saved):
            each.load_state_dict(state)


class SequentialLR(_Combined):
    """Follows each of `schedulers` in turn. At each of `milestones` the next starts, from the optimizer's first rates.

    As in PyTorch, `SWALR` and `MultiplicativeLR` set out from the present ones.

    >>> sgd = optimizers.SGD([nn.Parameter(0.0)], lr=1.0)
    >>> warm_up, decay = optimizers.LinearLR(sgd, 0.25, total_iters=3), optimizers.ExponentialLR(sgd, 0.5)
    >>> schedule = optimizers.SequentialLR(sgd, [warm_up, decay], [3])
    >>> [schedule.step() or schedule.get_last_lr()[0] for _ in range(5)]
    [0.5, 0.75, 1.0, 0.5, 0.25]
    """

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        self.milestones = [integer("SequentialLR", "each milestone", step, 0) for step in milestones]
        self._hold(schedulers, optimizer)
        if len(self.milestones) != len(self.schedulers) - 1 or self.milestones != sorted(self.milestones):
            raise ValueError(
                f"SequentialLR: {len(self.schedulers)} schedules need {len(self.schedulers) - 1} rising milestones, "
                f"got {self.milestones}"
            )
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        phase = bisect.bisect_right(self.milestones, self.last_epoch)
        present, steps = self.schedulers[phase], self.last_epoch - [0, *self.milestones][phase]
        present.last_epoch = max(steps - 1, 0)
        if steps:
            present.step()
        else:
            present._adopt_groups()
            if phase and isinstance(present, MultiplicativeLR):
                self._set([rate * factor(0) for rate, factor in zip(self.get_last_lr(), present.lr_lambdas)])
            elif not (phase and isinstance(present, SWALR)):
                self._set(self.base_lrs)
            present._set(present.get_lr())
        return self.get_last_lr()

    def _saved_part(self, each: LRScheduler) -> dict[str, Any]:
        """Its own position gives that of each schedule, so only their settings are saved."""
        return super()._saved_part(each) | {"last_epoch": 0}


class ChainedScheduler(_Combined):
    """Steps all of `schedulers` at every step, so that their factors multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        if not schedulers:
            raise ValueError("ChainedScheduler: needs at least one schedule")
        owner: Any = optimizer or getattr(schedulers[0], "optimizer", None)
        self._hold(schedulers, owner)
        self._followed = 0  # how many of its steps they have taken
        super().__init__(owner)

    def get_lr(self) -> list[float]:
        if self._followed != self.last_epoch:
            self._followed = self.last_epoch
            for each in self.schedulers:
                each.step()
        return self.get_last_lr()
