"""Forward and backward as one list of launches, with no tape, where a step calls `backward` on its loss."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from ..core.access import maker, set_grad
from ..core.array import NdArray, link
from ..core.tape import Call
from ..program.steps import Step
from ..support.interrupts import finish
from ..support.types import Plain
from .entries import Entry
from .launching import Launches
from .updates import Update

_RELEASED = Entry(None, None)


class RoundTrip:
    """It stands in for the launches, and keeps the gradients until its `Delivery`, which stands in for `backward`."""

    def __init__(self, launches: Launches) -> None:
        self.launches, self.inputs = launches, launches.inputs
        self.tracked = [x for x in launches.given if x.tracked]

    def run(self, arrays: dict[Any, Any]) -> None:
        calls: list[Any] = [maker(x.held if x.held is not None else arrays[x]) for x in self.tracked]
        are_leaves = all(call and not call.parents for call in calls)
        if not are_leaves or (grads := self.launches.run_both_ways(arrays)) is None:
            return self.launches.run(arrays)
        loss, call = arrays[self.launches.tracked[0]], Call(_RELEASED, calls)
        link(loss, call).saved = None
        arrays[self] = [(leaf.holder(), grads[x]) for x, leaf in zip(self.tracked, calls) if x in grads]
        return None


@dataclasses.dataclass(eq=False)
class Delivery(Update):
    trip: Any = None

    def run(self, arrays: dict[Any, Any]) -> None:
        if (arrived := arrays.pop(self.trip, None)) is None:
            return super().run(arrays)
        loss = arrays[self.args[0]]
        totals: dict[NdArray, Plain] = {loss: np.ones(loss.shape, loss.dtype)}
        for x, grad in arrived:
            if x is not None:
                if (so_far := totals.get(x, x.grad)) is not None:
                    grad += so_far
                totals[x] = grad
        return finish(lambda: [*map(set_grad, totals, totals.values())])


def join(parts: list[Any]) -> None:
    """Replace the launches whose one tracked result goes straight to a plain `backward`."""
    for end, step in enumerate(parts):
        if not isinstance(step, Update) or step.name != "backward" or len(step.args) > 1 or step.kwargs:
            continue
        start = next((i for i in reversed(range(end)) if not _is_aside(parts[i])), 0)
        if isinstance(parts[start], Launches) and parts[start].tracked == list(step.args):
            parts[start] = RoundTrip(parts[start])
            parts[end] = Delivery(step.op, step.args, {}, None, True, step.scope, step.line, trip=parts[start])


def _is_aside(part: Any) -> bool:
    """Whether it only clears gradients or moves statistics."""
    if isinstance(part, Update):
        return not part.commits
    return isinstance(part, Step) and not (part.outputs or part.checks or any(x.tracked for x in part.inputs))
