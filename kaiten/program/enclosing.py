"""One entry on the tape that stands for many ordinary calls, and gives just the gradients that they would."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.array import NdArray, asarray, plain
from ..core.backward import walk
from ..core.call import Call
from ..core.gradients import maker
from ..core.primitive import Primitive
from ..core.shapes import Copy
from ..core.types import Plain, Value
from ..core.unused import Unused
from ..runtime import buffers


class Enclosure(Primitive):
    """Its result is computed before it is applied. A subclass says how to get the calls that it stands for.

    It counts as a routing, so that it passes on which elements were used, and keeps an unused NaN out as they would.
    """

    name = "compiled"
    routes = _asks_usage = True

    def __init__(self, result: Plain, selects: bool, kept: Any) -> None:
        self.result: Any = result
        self.selects, self.kept = selects, kept

    def forward(self, call: Call, *_: Plain) -> Any:
        result, self.result = self.result, None
        call.stack += self.kept, call.parents  # there it is released with the call
        self.kept = None
        return result

    def inner_tape(self, call: Call) -> tuple[Call | None, Sequence[Call | None], int]:
        """The call that made the result, the one for each input, and the number from which the inner calls start."""
        raise NotImplementedError

    def walked(self, call: Call, grad: Value, used: Any) -> tuple[list[Value], Unused | None, Sequence[Call | None]]:
        root, ends, start = self.inner_tape(call)
        if root is None:
            return [None] * len(ends), None, ends
        unused = Unused(root, used, call.is_recorded)
        # A walk takes and returns true gradients, while a rule deals in their conjugates.
        found = walk(
            root, _conjugate(grad), targets={*filter(None, ends)}, oldest=start, record=call.is_recorded, unused=unused
        )
        return [_conjugate(found[end]) if end in found else None for end in ends], unused, ends

    def backward(self, call: Call, grad: Value) -> Any:
        grad = asarray(grad) if call.is_recorded else grad
        return tuple(self.walked(call, grad, np.broadcast_to(1.0, call.shape) if plain(grad).all() else call.used())[0])

    def usage(self, call: Call, used: Plain) -> Any:
        _, unused, ends = self.walked(call, used, used)
        return tuple(parent and end and unused and unused.catch_up(end) for parent, end in zip(call.parents, ends))


def _conjugate(grad: Value) -> Value:
    return grad.conj() if grad.dtype.kind == "c" else grad


class _Kept(Enclosure):
    """It holds on to the calls that it stands for."""

    _encloses = True

    def _way_in(self, call: Call, release: bool) -> Call:
        way = Call(Copy(), [call.stack[0][0]])
        way.order, way.shape, way.dtype, way.saved = call.order, call.shape, call.dtype, {}
        if release:
            call.saved, call.stack = None, []
        return way

    def inner_tape(self, call: Call) -> Any:
        return call.stack[0]


def enclose(y: NdArray, inputs: Sequence[NdArray], start: int, selects: bool) -> NdArray:
    """`y`, as one entry on the tape in place of the calls from number `start` on, which read only `inputs`."""
    root: Any = maker(y)
    ends = {end: x for x in inputs if (end := maker(x)) is not None}
    # The inner calls may have saved the result, so the user gets memory of its own.
    shared = y._saved is not None or y._view is not None or root.order < start
    result = _Kept(buffers.copy(y._array) if shared else y._array, selects, (root, list(ends), start))(*ends.values())
    result._scalar = y._scalar
    return result
