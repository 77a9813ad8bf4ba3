"""Kaiten's schedules, with what PyTorch's base class adds: `step(epoch)`, `verbose`, and its form of `state_dict`."""

from __future__ import annotations

import inspect
import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from ... import optimizers
from ...core.interpreter import composite
from ...optimizers.schedules import half_cosine
from .._paths import missing
from .._tensor import unbox


class LRScheduler(optimizers.LRScheduler):
    """The constructor takes the first `step`, which a subclass may have replaced."""

    verbose = False
    _step_count = 0
    _get_lr_called_within_step = True  # subclasses warn if it is not

    def __init__(self, optimizer: Any, last_epoch: int = -1, verbose: Any = None) -> None:
        if verbose is not None:
            self.verbose = verbose is True
        super().__init__(optimizer, last_epoch)

    def _initial_step(self) -> None:
        self.last_epoch -= 1
        self.step()

    @composite
    def step(self, epoch: Any = None) -> None:
        self._step_count += 1
        if epoch is None:
            super().step()
        else:
            self.last_epoch = epoch
            self._set(getattr(self, "_get_closed_form_lr", self.get_lr)())

    def _set(self, rates: list[float]) -> None:
        before = [group["lr"] for group in self.optimizer.param_groups]
        super()._set(rates)
        self._last_lr = [group["lr"] for group in self.optimizer.param_groups]
        for i, (old, new) in enumerate(zip(before, self._last_lr)):
            if self.verbose is True and new != old:
                print(f"Step {self.last_epoch}: the learning rate of group {i} is now {new:.4e}.")

    def state_dict(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._unsaved}
        if "schedulers" in self._unsaved:
            state["_schedulers"] = [each.state_dict() for each in vars(self)["schedulers"]]
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The rates themselves come with the optimizer's state."""
        state = {name: value for name, value in state_dict.items() if name not in self._unsaved}
        if "schedulers" in self._unsaved:
            for each, own in zip(vars(self)["schedulers"], state.pop("_schedulers"), strict=True):
                each.load_state_dict(own)
        if isinstance(self, optimizers.MultiStepLR):
            state["milestones"] = [*Counter(state["milestones"]).elements()]
        vars(self).update(state)


_CLOSED_FORMS: dict[str, Callable[[Any, float], float]] = {  # the rate at `last_epoch`, from the first rate
    "StepLR": lambda s, base: base * s.gamma ** (s.last_epoch // s.step_size),
    "MultiStepLR": lambda s, base: base * s.gamma ** sum(step <= s.last_epoch for step in s.milestones),
    "ExponentialLR": lambda s, base: base * s.gamma**s.last_epoch,
    "CosineAnnealingLR": lambda s, base: s.eta_min + (base - s.eta_min) * half_cosine(s.last_epoch / s.T_max),
    **dict.fromkeys(["ConstantLR", "LinearLR", "PolynomialLR"], lambda s, base: base * s._factor(s.last_epoch)),
}
_COUNTS = {"step_size", "T_max", "total_iters", "total_steps", "milestones"}  # which PyTorch lets be floats


def mirrored(name: str, module: str = __name__, **members: Any) -> Any:
    kind = getattr(optimizers, name)
    signature = inspect.signature(kind.__init__)

    def __init__(self: Any, *args: Any, verbose: Any = False, **kwargs: Any) -> None:
        given = signature.bind(self, *args, **kwargs).arguments
        counts: Any = {key: list(given[key]) if key == "milestones" else given[key] for key in _COUNTS & given.keys()}
        counts = {key: count for key, count in counts.items() if count is not None}
        whole = {key: [*map(math.ceil, n)] if key == "milestones" else math.ceil(n) for key, n in counts.items()}
        self.verbose = verbose is True
        kind.__init__(**{key: unbox(value) for key, value in given.items()} | whole)
        vars(self).update({key: count for key, count in counts.items() if count != whole[key]})

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    members |= dict(__init__=__init__, __module__=module, __doc__=f"See `kaiten.optimizers.{name}`.")
    members |= dict(state_dict=LRScheduler.state_dict, load_state_dict=LRScheduler.load_state_dict)
    if form := _CLOSED_FORMS.get(name):
        members["_get_closed_form_lr"] = lambda self: [form(self, base) for base in self.base_lrs]
    return type(name, (kind, LRScheduler), members)


def _step_on_plateau(self: Any, metrics: Any, epoch: int | None = None) -> None:
    if epoch is not None:
        self.last_epoch = epoch - 1
    optimizers.ReduceLROnPlateau.step(self, unbox(metrics.reshape(()) if hasattr(metrics, "reshape") else metrics))


_LRScheduler = LRScheduler
ReduceLROnPlateau = mirrored(
    "ReduceLROnPlateau", step=_step_on_plateau, _initial_step=optimizers.LRScheduler._initial_step
)
_OTHERS = (
    *_CLOSED_FORMS,
    *("LambdaLR", "MultiplicativeLR", "CosineAnnealingWarmRestarts", "CyclicLR", "OneCycleLR"),
    *("SequentialLR", "ChainedScheduler"),
)
globals().update({name: mirrored(name) for name in _OTHERS})

__all__ = ["LRScheduler", "ReduceLROnPlateau", *_OTHERS]
__getattr__ = missing(__name__)
