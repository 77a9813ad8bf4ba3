"""Recording a whole training step: `zero_grad`, `backward`, clipping, and the `step` of an optimizer or a schedule.

A replay calls each of these again, in its place. So rates, state and ranks are whatever they are by then. Once one has
changed something, the function can no longer be started afresh, and so nothing after it may count on a check.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import functions as F
from ..core.access import unwrap
from ..core.array import NdArray, wrap
from ..core.interpreter import mode
from ..core.peeking import constant, rarely
from ..optimizers import LRScheduler, Optimizer
from ..program.steps import Step, Value, expanded, fill, unexpected
from ..program.tracer import Tracer
from ..support.interrupts import errstate
from ..support.lines import users_line
from ..support.scope import current_scope
from ..support.trees import leaves
from .arguments import Arguments

_COUNTING = F.cross_entropy, F.nll_loss, F.softmax_loss


class Update(Step):
    @property
    def commits(self) -> bool:
        """Whether doing it twice differs from doing it once."""
        return self.name != "zero_grad"

    def run(self, arrays: dict[Value, Any]) -> None:
        if len(self.args) == 1 and not self.kwargs and type(self.args[0]) is not Value:  # the usual case, with no trees
            result = self.op(*self.args)
        else:
            result = self.op(*fill(self.args, arrays), **fill(self.kwargs, arrays))
        if self.result is not None:
            with errstate(over="ignore"):
                arrays[self.result] = wrap(self.result.dtype.type(result))


def takes_care(step: Step) -> bool:
    """Whether this is a library function whose checks matter only to its parts. Whole, it takes any numbers."""
    return step.checks and bool(step.parts) and all(x.op is unexpected for x in expanded([step]) if x.checks)


def commitment(steps: Sequence[Any]) -> int:
    """How many of the steps could be taken again."""
    return next((i for i, step in enumerate(steps) if isinstance(step, Update) and step.commits), len(steps))


class StepTracer(Tracer):
    """`change` names anything else that the function has changed so far, which an update might read."""

    def __init__(self, change: Callable[[], str | None], arguments: Arguments) -> None:
        super().__init__()
        self.change, self.arguments = change, arguments
        self.changed: str | None = None  # it may have been put back by the end
        self.updates: list[Update] = []
        self.stepped = 0  # how many values there were at the last step of an optimizer
        self.moved: set[Value] = set()  # the arguments that one has changed

    def call(self, function: Any, run: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A library function's usual way is recorded, with a check, even where it has looked at the numbers."""
        if function is constant or (function is rarely and not unwrap(args[0]).any()):
            return self.peek(function, args[0])
        result = super().call(function, run, args, kwargs)
        steps = self.frames[-1].steps
        if function in _COUNTING and F._ops.reports.listener.get() and steps and steps[-1].op is function:
            # Ranks listen for how many labels count, so a replay must call the loss as it is.
            steps[-1].op, steps[-1].parts, steps[-1].checks = _disguised(function), None, False
        return result

    def update(self, function: Any, run: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        optimizer = args[0] if args and isinstance(args[0], Optimizer) else None
        has_closure = optimizer is not None and any(map(callable, (*args, *kwargs.values())))
        is_plain = not has_closure and len(self.frames) == 1 and mode.get() is self
        self.arguments.give_gradients()
        result = (self.record_update if is_plain else super().update)(function, run, args, kwargs)
        self.arguments.take_gradients()
        if optimizer is not None and function.__name__ == "step":
            moved = self.arguments.take_numbers(leaves([group["params"] for group in optimizer.param_groups]))
            self.moved.update(entry.owner.value for entry in map(self.known, moved) if entry)
            self.stepped = self.made
        return result

    def record_update(self, function: Any, run: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args, kwargs = tuple(map(_listed, args)), {name: _listed(x) for name, x in kwargs.items()}
        step = Update(function, self.values(args), self.values(kwargs), None, True, current_scope.get(), users_line())
        step.checks = True
        self.changed = self.changed or self.change()
        self.updates.append(step)
        with self.noting_errors():
            result = self.pass_down(self.below.call, function, run, args, kwargs)
        if step.name != "backward" and any(
            (entry := self.known(x)) and entry.owner.origin == "step" for x in leaves((args, kwargs))
        ):
            self.obstruct(f"{step.name} is given an array that the function has computed")
        if result is not None:  # the norm that was clipped, in the dtype that a Python float would take beside them
            dtype = np.result_type(np.float32, *[np.finfo(x.dtype).dtype for x in step.inputs if x.tracked])
            with errstate(over="ignore"):
                step.result = self.enter(result := wrap(dtype.type(result)), "step").value
        self.frames[0].steps.append(step)
        return result

    def entry(self, x: NdArray) -> Any:
        value, owner = entry = super().entry(x)
        is_parameter = (
            owner.origin == "held" or owner.value in self.moved or (owner.origin == "input" and value.tracked)
        )
        if value.number < self.stepped and is_parameter and value is not owner.value:
            self.obstruct("a view of a parameter is used after the optimizer has changed that")
        return entry

    def objection(self, reads_settings: bool) -> str | None:
        """Why the recorded updates cannot be replayed."""
        if reads_settings and any(isinstance(x, LRScheduler) for step in self.updates for x in step.args):
            return "it both steps a schedule and uses the optimizer's settings; do one of those outside it"
        steps = self.frames[0].steps
        for step in steps[commitment(steps) :]:
            if step.checks and not (isinstance(step, Update) or takes_care(step)):
                return f"what follows backward or the optimizer depends on a value, at {step.line}"
        return None


def _disguised(function: Any) -> Any:
    return functools.update_wrapper(functools.partial(function), function)


def _listed(x: Any) -> Any:
    return list(x) if isinstance(x, Iterator) else x
