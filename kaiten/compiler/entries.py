"""One entry on the tape that stands for many ordinary calls, and gives just the gradients that they would."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.access import is_scalar, is_shared, maker, on_tape, unwrap
from ..core.array import NdArray
from ..core.backend import private_copy
from ..core.gradients import pull
from ..core.kinds import Selecting
from ..core.peeking import maybe
from ..core.recording import is_grad_enabled, recording
from ..core.tape import Call, clock
from ..guards.unused import Usage, used
from ..program.steps import Step
from ..support.trees import leaves
from ..support.types import Plain, Value


class Entry(Selecting):
    """Its result is computed before it is applied. A subclass says how to get the calls that it stands for.

    It counts as a routing, so that it passes on which elements were used, and keeps an unused NaN out as they would.
    """

    name = "compiled"

    def __init__(self, result: Any, kept: Any) -> None:
        self.result, self.kept = result, kept

    def forward(self, call: Call, *_: Plain) -> Any:
        result, self.result = self.result, None
        call.stack += self.kept, call.parents  # there it is released with the call
        self.kept = None
        return result

    def inner_tape(self, call: Call) -> tuple[Sequence[Call | None], Sequence[Call | None], int]:
        """The call that made each result, the one for each input, and the number from which the inner calls start."""
        return call.stack[0]  # type: ignore[no-any-return]

    def backward(self, call: Call, grad: Value) -> Any:
        """g goes back through the calls that this one stands for"""
        roots, ends, start = self.inner_tape(call)
        grads = leaves(grad)
        usage = leaves(used(call)) if any(maybe(g == 0) for g in grads) else [np.ones(g.shape, bool) for g in grads]
        found = pull(_seeds(roots, grads), set(ends), is_grad_enabled(), start, used=_seeds(roots, usage))
        return tuple(found.get(end) if end else None for end in ends)

    def usage(self, call: Call, used: Value) -> Any:
        roots, ends, start = self.inner_tape(call)
        usage = Usage(_seeds(roots, leaves(used)), start)
        found = {end: usage.of(end) for end in sorted(filter(None, ends), key=lambda end: -end.order)}
        return tuple(end and found[end] for end in ends)


class Run:
    """Several steps, with the `run` of one. They are pure, so it can fall back on them, forward or backward."""

    def __init__(self, steps: Sequence[Step], inputs: list[Any], outputs: Sequence[Any]) -> None:
        self.steps, self.inputs, self.outputs = steps, inputs, outputs
        self.tracked = [y for y in outputs if y.tracked]

    def run_steps(self, arrays: dict[Any, Any]) -> None:
        for step in self.steps:
            step.run(arrays)

    def on_the_tape(self, inputs: Sequence[Plain], parents: Sequence[Call | None]) -> Any:
        """What `Entry.inner_tape` returns."""
        arrays = {}
        with recording():
            for value, x, parent in zip(self.inputs, inputs, parents):
                arrays[value] = on_tape(x, parent).astype(value.dtype)  # a call of its own, even if two are one array
            ends, start = [maker(arrays[value]) for value in self.inputs], clock()
            self.run_steps(arrays)
            return [maker(arrays[y]) for y in self.tracked], ends, start


def _seeds(roots: Sequence[Call | None], values: Sequence[Value]) -> list[tuple[Call, Value]]:
    return [(root, value) for root, value in zip(roots, values) if root is not None]


def as_one_entry(y: NdArray, inputs: Sequence[NdArray], start: int) -> Any:
    """`y`, as one entry on the tape in place of the calls from number `start` on, which read only `inputs`."""
    root: Any = maker(y)
    ends = {end: x for x in inputs if (end := maker(x)) is not None}
    # The inner calls may have saved the result, so the user gets memory of its own.
    result = private_copy(unwrap(y)) if is_shared(y) or root.order < start else unwrap(y)
    return Entry(result[()] if is_scalar(y) else result, ([root], list(ends), start))(*ends.values())
