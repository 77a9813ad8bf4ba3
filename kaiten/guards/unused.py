"""Keeps a NaN in a value that was never used out of the gradient.

In `np.where(x > 0, np.sqrt(x), 0)`, a negative `x` has a NaN for a root and a gradient of zero arriving at it, and zero
times NaN is NaN. Calling every such product zero would be silently wrong elsewhere: in `np.sqrt(x) ** 2` at 0, a zero
meets an infinite slope and the true derivative is 1. The difference is that the first element is not used at all.

So when a rule returns a NaN, we work out which elements the result really depends on, with a second walk that runs each
op's `usage` in place of its `backward`. It runs only then, and only as far as it must.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar, copy_context
from typing import Any

import numpy as np

from ..core.array import NdArray, asarray, plain
from ..core.gradients import opener
from ..core.interpreter import Interpreter, install, mode
from ..core.kinds import AlongAxis, Bilinear, Local, Routing, Selective
from ..core.peeking import maybe, not_finite
from ..core.recording import for_rules
from ..core.saved import Unavailable
from ..core.sums import Part
from ..core.tape import Call, RunRule, Seeds, walk
from ..support.interrupts import errstate
from ..support.trees import leaves, map_leaves
from ..support.types import Value


class Usage:
    """Which elements of each call's result the seeds depend on. It must be asked about newer calls first."""

    def __init__(self, seeds: Seeds, oldest: int = 0) -> None:
        # A zero in the starting gradient leaves its element unused, unless the zero is itself being differentiated.
        self.seeds = [
            (call, np.ones(call.shape) if getattr(seed, "requires_grad", 0) else seed) for call, seed in seeds
        ]
        self.oldest = oldest
        self.reached: Any = None  # the call at which the walk stands, with its usage

    @functools.cached_property
    def steps(self) -> Iterator[tuple[Call, Value, bool]]:
        seeds = [(call, _marks(seed, bool)) for call, seed in self.seeds]
        return walk(seeds, _run_usage_rule, functools.partial(_open_if_available, self.oldest))

    def of(self, call: Call) -> Value:
        """Booleans in the shape of the result of `call`."""

        def catch_up() -> Value:
            while self.reached is None or (self.reached and self.reached[0].order > call.order):
                self.reached = next(self.steps, ())
            if self.reached and self.reached[0].order == call.order:
                return map_leaves(lambda used: _marks(used, bool), self.reached[1])
            return _each_output(call, lambda shape: _marks(np.zeros(shape), bool))

        return for_rules(catch_up, record=False)


def _open_if_available(oldest: int, call: Call, owned: bool) -> Call:
    try:
        return opener(mode.get().follows_values, oldest)(call, owned)
    except Unavailable:  # if the first walk needs this call too, it will say so
        return Call(None, ())


def _marks(x: Value, dtype: Any) -> Value:
    """1 where `x` is not zero, in the type of array that the second walk runs on."""
    return asarray(x != 0, dtype) if mode.get().follows_values else np.asarray(x != 0, dtype)


def _each_output(call: Any, make: Any) -> Any:
    has_several = call.shape and type(call.shape[0]) is tuple
    return tuple(map(make, call.shape)) if has_several else make(call.shape)


def _usage(call: Call, used: Value) -> Sequence[Value]:
    if not isinstance(call.function, Local):
        return (_marks(sum(part.sum() for part in leaves(used)), np.float32),) * len(call.parents)
    parts = call.function.usage(call, used)
    return parts if type(parts) is tuple else (parts,)


def _run_usage_rule(call: Call, copy: Call, used: Value) -> Sequence[Value]:
    if not copy.parents:
        return ()
    if not isinstance(call.function, Routing):  # counts would grow without bound
        used = map_leaves(lambda part: _marks(part, np.promote_types(part.real.dtype, np.float32)), used)
    convert = asarray if mode.get().follows_values else plain
    return [
        part
        if parent is None or part is None or isinstance(part, Part)
        else np.broadcast_to(convert(part), np.broadcast_shapes(part.shape, parent.shape))
        for parent, part in zip(copy.parents, _usage(copy, used))
    ]


# These belong to the backward pass that is running, whose context is thrown away when it ends.
_usage_of: ContextVar[Callable[[Call], Value] | None] = ContextVar("usage_of", default=None)
_hoping = ContextVar("hoping", default=False)


def used(call: Call) -> Value:
    """For a rule that must know: which elements of its output the result of the whole pass depends on."""
    usage_of = _usage_of.get()
    return _each_output(call, lambda shape: _marks(np.ones(shape), bool)) if usage_of is None else usage_of(call)


def assume(usage: Value) -> None:
    """Give the answer of `used` for a rule that runs outside a walk. None stands for all elements."""
    _usage_of.set(usage if usage is None else lambda _: usage)


def hope() -> None:
    """Take no care in the walks that follow. The caller has to look for NaNs in the end."""
    _hoping.set(True)


def hopefully(walking: Callable[[], list[NdArray]]) -> list[NdArray]:
    """Run a backward pass whose rules all pass a NaN on, as a user's might not.

    Where each look for one would be an op for the interpreters, first try with one look at the end.
    """

    def in_hope() -> list[NdArray]:
        hope()
        return walking()

    if mode.get().follows_values and not _hoping.get():
        with contextlib.suppress(ValueError):  # which a NaN may have caused
            grads = copy_context().run(in_hope)
            if not has_nan(grads):
                return grads
    return walking()


def has_nan(arrays: Sequence[NdArray]) -> bool:
    """An infinity counts too."""
    with errstate(all="ignore"):
        return any(map(not_finite, arrays))


def _is_suspect(call: Call, grads: Sequence[Value]) -> bool:
    """Whether a rule may have made a NaN."""
    witnesses = list(grads)
    if isinstance(call.function, Bilinear):  # a factor's gradient is finite if the other is, which may be smaller
        pairs = zip(grads, call.inputs[1::-1])
        witnesses = [other if g is not None and other is not None and other.size < g.size else g for g, other in pairs]
    return any(witness is not None and not_finite(witness) for witness in witnesses)


def mended(call: Call, grad: Value, grads: Sequence[Value]) -> Sequence[Value]:
    """The `grads` that a rule made of `grad`, without what came from the unused elements of its output."""
    output = used(call)
    if not any(maybe(~part) for part in leaves(output)):
        return grads
    inputs = call.inputs
    call.inputs = inputs if mode.get().follows_values else map_leaves(plain, inputs)
    usage = for_rules(lambda: _usage(call, map_leaves(lambda part: part.astype(np.float32), output)), record=False)
    call.inputs, masks = inputs, [part if part is None else part != 0 for part in usage]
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
        _usage_of.set(usage.of if used else None)
        if _hoping.get():
            return run
        any_unused: bool | None = None  # until a rule that could make a NaN needs to know

        def guarded(call: Call, copy: Call, grad: Value) -> Sequence[Value]:
            nonlocal any_unused
            op = call.function
            if any_unused is None and copy.parents and not isinstance(op, Routing):
                any_unused = any(maybe(seed == 0) for _, seed in usage.seeds)
            if not any_unused:
                any_unused = isinstance(op, Selective) or any_unused
                return run(call, copy, grad)
            grads = run(call, copy, grad)
            if not isinstance(op, Local) or isinstance(op, Routing) or not copy.parents:
                return grads
            # A rule that reads nothing can make no NaN.
            return mended(copy, grad, grads) if any(call.saved or ()) and _is_suspect(copy, grads) else grads

        return guarded
