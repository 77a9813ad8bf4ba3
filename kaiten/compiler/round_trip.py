"""Forward and backward as one list of launches, with no tape, where a step calls `backward` on its loss."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from ..core.access import maker, set_grad
from ..core.array import NdArray, link
from ..core.tape import Call
from ..program.steps import Step, Value
from ..support.interrupts import finish
from ..support.types import Plain
from .entries import Entry
from .launching import Launches
from .updates import Update

_RELEASED = Entry(None, None)


class RoundTrip:
    """It keeps the gradients until its `Delivery`, which stands in for `backward`.

    Each tracked one of the `outputs` leads to the `loss`, so eager code would leave it with a gradient, and spent.
    """

    def __init__(self, steps: Sequence[Step], outputs: Sequence[Value], loss: Value) -> None:
        self.launches = Launches(steps, outputs, spent=[y for y in outputs if y.tracked and y is not loss])
        self.inputs = self.launches.inputs
        self.tracked = [x for x in self.launches.given if x.tracked]

    def run(self, arrays: dict[Any, Any]) -> None:
        launches, calls = self.launches, [maker(x.held if x.held is not None else arrays[x]) for x in self.tracked]
        are_leaves = all(call and not call.parents for call in calls)
        if not are_leaves or (grads := launches.run_both_ways(arrays)) is None:
            return launches.run(arrays)
        arrays[self] = [(call.holder(), grads[x]) for x, call in zip(self.tracked, calls) if call and x in grads]
        for y in *launches.tracked, *launches.spent:
            link(arrays[y], Call(_RELEASED, calls)).saved = None
            arrays[self].append((arrays[y], grads[y]))
        return None


@dataclasses.dataclass(eq=False)
class Delivery(Update):
    trip: Any = None

    def run(self, arrays: dict[Any, Any]) -> None:
        if (arrived := arrays.pop(self.trip, None)) is None:
            return super().run(arrays)
        totals: dict[NdArray, Plain] = {}
        for x, grad in arrived:
            if x is not None:
                if (so_far := totals.get(x, x.grad)) is not None:
                    grad += so_far
                totals[x] = grad
        return finish(lambda: [*map(set_grad, totals, totals.values())])
