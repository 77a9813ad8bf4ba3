"""Keeps a NaN in a value that was never used out of the gradient.

In `np.where(x > 0, np.sqrt(x), 0)`, a negative `x` has a NaN for a root and a gradient of zero arriving at it, and zero
times NaN is NaN. Calling every such product zero would be silently wrong elsewhere: in `np.sqrt(x) ** 2` at 0, a zero
meets an infinite slope and the true derivative is 1. The difference is that the first element is not used at all.

So when a rule returns a NaN, we work out which elements the result really depends on, with a second walk that runs each
op's `usage` in place of its `backward`. It runs only then, and only as far as it must.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..core.array import NdArray, plain
from ..core.interpreter import Interpreter, install
from ..core.kinds import AlongAxis, Bilinear, Local, Routing, Selective
from ..core.mode import for_rules
from ..core.saved import Unavailable
from ..core.sums import Part
from ..core.tape import Call, RunRule, Seeds, opened, walk
from ..support.trees import leaves, map_leaves
from ..support.types import Value


class Usage:
    """Which elements of each call's result the seeds depend on. It must be asked about newer calls first."""

    def __init__(self, seeds: Seeds, oldest: int = 0) -> None:
        # A zero in the starting gradient leaves its element unused, unless the zero is itself being differentiated.
        self.seeds = [
            (call, np.ones(call.shape) if isinstance(seed, NdArray) and seed.requires_grad else plain(seed))
            for call, seed in seeds
        ]
        self.oldest = oldest
        self.reached: Any = None  # the call at which the walk stands, with its usage

    @functools.cached_property
    def steps(self) -> Iterator[tuple[Call, Value, bool]]:
        return walk([(call, np.asarray(seed != 0)) for call, seed in self.seeds], _run_usage_rule, self.open)

    def open(self, call: Call, owned: bool) -> Call:
        try:
            return opened(call, owned) if call.order >= self.oldest else Call(None, ())
        except Unavailable:  # if the first walk needs this call too, it will say so
            return Call(None, ())

    def of(self, call: Call) -> Value:
        """Booleans in the shape of the result of `call`."""

        def catch_up() -> None:
            while self.reached is None or (self.reached and self.reached[0].order > call.order):
                self.reached = next(self.steps, ())

        for_rules(catch_up, record=False)
        if self.reached and self.reached[0].order == call.order:
            return map_leaves(lambda used: np.asarray(used != 0), self.reached[1])
        return _each_output(call, lambda shape: np.zeros(shape, bool))


def _each_output(call: Any, make: Any) -> Any:
    has_several = call.shape and type(call.shape[0]) is tuple
    return tuple(map(make, call.shape)) if has_several else make(call.shape)


def _usage(call: Call, used: Value) -> Sequence[Value]:
    if not isinstance(call.function, Local):
        return (np.asarray(any(part.any() for part in leaves(used))),) * len(call.parents)
    parts = call.function.usage(call, used)
    return parts if type(parts) is tuple else (parts,)


def _run_usage_rule(call: Call, copy: Call, used: Value) -> Sequence[Value]:
    if not copy.parents:
        return ()
    if not isinstance(call.function, Routing):  # counts would grow without bound
        used = map_leaves(lambda part: np.asarray(part != 0, np.promote_types(part.real.dtype, np.float32)), used)
    return [
        part
        if parent is None or part is None or isinstance(part, Part) or part.shape == parent.shape
        else np.broadcast_to(plain(part), np.broadcast_shapes(part.shape, parent.shape))
        for parent, part in zip(copy.parents, _usage(copy, used))
    ]


_present: ContextVar[Usage | None] = ContextVar("usage", default=None)  # of the backward pass that is running


def used(call: Call) -> Value:
    """For a rule that must know: which elements of its output the result of the whole pass depends on."""
    usage = _present.get()
    return _each_output(call, lambda shape: np.ones(shape, bool)) if usage is None else usage.of(call)


def _is_suspect(call: Call, grads: Sequence[Value]) -> bool:
    """Whether a rule may have made a NaN."""
    witnesses = list(grads)
    if isinstance(call.function, Bilinear):  # a factor's gradient is finite if the other is, which may be smaller
        pairs = zip(grads, call.inputs[1::-1])
        witnesses = [other if g is not None and other is not None and other.size < g.size else g for g, other in pairs]
    for witness in witnesses:
        if witness is not None:
            total = np.add.reduce(plain(witness), None)
            if total - total != 0:
                return True
    return False


def mended(call: Call, grad: Value, grads: Sequence[Value]) -> Sequence[Value]:
    """The `grads` that a rule made of `grad`, without what came from the unused elements of its output."""
    output = used(call)
    if all(part.all() for part in leaves(output)):
        return grads
    inputs, weights = call.inputs, map_leaves(lambda part: part.astype(np.float32), output)
    call.inputs = map_leaves(plain, inputs)
    masks = [u if u is None else plain(u) != 0 for u in for_rules(lambda: _usage(call, weights), record=False)]
    call.inputs = inputs
    if isinstance(call.function, Bilinear | AlongAxis):  # they add many elements up, so a NaN has to go before that
        clean = [x if x is None or mask is None else np.where(mask, x, 0) for x, mask in zip(inputs, masks)]
        call.inputs = *clean, *inputs[len(clean) :]
        again = call.function.backward(call, grad)
        grads = again if type(again) is tuple else (again,)
    return tuple(g if g is None or mask is None else np.where(mask, g, 0) for g, mask in zip(grads, masks))


@install
class UnusedGuard(Interpreter):
    def rules(self, run_rule: RunRule, used: Seeds) -> RunRule:
        run, usage = self.below.rules(run_rule, used), Usage(used)
        _present.set(usage)
        any_unused = not all(seed.all() if seed.ndim else seed for _, seed in usage.seeds)

        def guarded(call: Call, copy: Call, grad: Value) -> Sequence[Value]:
            nonlocal any_unused
            op = call.function
            if not any_unused:
                any_unused = isinstance(op, Selective)
                return run(call, copy, grad)
            grads = run(call, copy, grad)
            if not isinstance(op, Local) or isinstance(op, Routing) or not copy.parents:
                return grads
            # A rule that reads nothing can make no NaN.
            return mended(copy, grad, grads) if any(call.saved or ()) and _is_suspect(copy, grads) else grads

        return guarded
