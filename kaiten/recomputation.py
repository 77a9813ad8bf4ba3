"""`recompute`: trade time for memory."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import trees
from .core.array import NdArray, asarray, wrap
from .core.call import Call, clock
from .core.foreign import numbers_of
from .core.gradients import Pullback, history, maker
from .core.joining import joined, parted
from .core.mode import is_grad_enabled, recomputing, recording, replaying
from .core.primitive import Primitive
from .core.random import get_rng_state, set_rng_state
from .core.saved import SMALL_BYTES, sample
from .core.tracing import tracer
from .core.types import Plain, Value
from .interrupts import Finally, Setting


def recompute(f: Callable[..., Any], *xs: Any) -> Any:
    """`f(*xs)`, without keeping anything that `f` computes on the way. Backward runs `f` again to get it back.

    Parameters that `f` closes over get their gradients too, and its arguments are read-only. The second run repeats the
    first one's draws from kaiten's generator and leaves running statistics alone. If it still gives another result,
    backward raises.

    >>> x = kt.array(2.0, requires_grad=True)
    >>> kt.recompute(lambda x: x * x * x, x).backward()
    >>> x.grad
    array(12.)
    """
    if not is_grad_enabled() or tracer.get() is not None:
        return f(*xs)
    function = Recompute(f, xs)
    arrays = [numbers_of(x) for x in trees.leaves(xs) if _is_array(x)]
    run = function.run(arrays)
    if run.joined is None:
        return run.result
    function.first, function.fingerprint = run.joined.data, run.fingerprint
    # The call's inputs are the arguments, and then whatever else on the tape `f` turned out to use.
    whole = function(*arrays, *map(_placeholder, run.outside))
    parts = iter(parted(whole, run.tracked))
    return trees.map_leaves(lambda y: next(parts) if isinstance(y, NdArray) and y.requires_grad else y, run.result)


def _is_array(x: Any) -> bool:
    return isinstance(x, NdArray | np.ndarray)


def _placeholder(call: Call) -> NdArray:
    x = wrap(np.empty(0))
    x._call = call
    return x


class _Run:
    """One run of `f`: its tracked results as one vector, and the calls from outside it that they depend on."""

    def __init__(self, f: Callable[..., Any], xs: Sequence[Any], arrays: Sequence[NdArray]) -> None:
        with recording():
            copies = [x.copy("K") for x in arrays]  # each with a call of its own, even if two are the same array
            for x in copies:
                x.data.flags.writeable = False  # a write would be lost on the caller, or made twice
            self.arguments = [maker(x) for x in copies]
            self.start, remaining = clock(), iter(copies)
            with Setting(recomputing, True):
                self.result = f(*trees.map_leaves(lambda x: next(remaining) if _is_array(x) else x, tuple(xs)))
            self.tracked = [y for y in trees.leaves(self.result) if isinstance(y, NdArray) and y.requires_grad]
            self.joined = joined(self.tracked) if self.tracked else None
        calls = history([None if self.joined is None else self.joined._call], self.start)
        self.fingerprint = _fingerprint(self.joined, [call for call in calls if call.order >= self.start])
        self.outside = [call for call in calls if call.order < self.start and call not in self.arguments]


class Recompute(Primitive):
    def __init__(self, f: Callable[..., Any], xs: Sequence[Any]) -> None:
        self.f, self.random_state = f, get_rng_state()
        self.xs = trees.map_leaves(lambda x: _ARRAY if _is_array(x) else x, tuple(xs))  # the call keeps the arrays
        self.count = sum(map(_is_array, trees.leaves(self.xs)))
        self.fingerprint = 0
        self.first: Plain | None = None  # the result of the first run, until `forward` hands it over

    def run(self, arrays: Sequence[NdArray]) -> _Run:
        return _Run(self.f, self.xs, arrays)

    def _keeps(self, call: Call) -> range:
        return range(self.count)

    def forward(self, call: Call, *_: Plain) -> Any:
        y, self.first = self.first, None
        call.stack.append(call.parents)
        return y

    def backward(self, call: Call, grad: Value) -> Any:
        parents = call.stack.pop()
        arrays = [x if isinstance(x, NdArray) else wrap(x) for x in call.inputs[: self.count]]
        for x, parent in zip(arrays, parents):
            x._call = parent
        present = get_rng_state()
        with Finally(lambda: set_rng_state(present)), Setting(replaying, True):
            set_rng_state(self.random_state)
            again = self.run(arrays)
        if again.joined is None or again.fingerprint != self.fingerprint or again.outside != parents[self.count :]:
            raise RuntimeError(
                "recompute: the function did something else the second time. A parameter, a variable or a mode that "
                "it uses was "
                "changed before backward, or it draws from a generator of its own"
            )
        targets = [target for target, need in zip([*again.arguments, *again.outside], call.needs) if need and target]
        # A walk takes and returns true gradients, while a rule deals in their conjugates.
        pullback = Pullback(again.joined, targets, oldest=again.start)
        grads = iter(pullback(asarray(grad.conj()), call.is_recorded))
        return tuple(next(grads).conj() if need else None for need in call.needs)


_ARRAY = np.empty(0)


def _fingerprint(result: NdArray | None, calls: Sequence[Call]) -> int:
    """A checksum of the result and of all that the calls saved. Of large saved arrays it takes a sample."""
    checksum = 0 if result is None else zlib.crc32(np.ascontiguousarray(result.data).data)
    for call in calls:
        for saved in (call.saved or {}).values():
            array = np.asarray(saved.array)
            checksum = zlib.crc32(array.tobytes() if array.nbytes <= SMALL_BYTES else sample(array), checksum)
    return checksum
