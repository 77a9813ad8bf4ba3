"""`recompute`: trade time for memory."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Generator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..core.access import is_scalar, maker, on_tape, unwrap
from ..core.array import NdArray
from ..core.function import Op
from ..core.gradients import Pullback, history
from ..core.interpreter import EAGER, Interpreter, mode, running, under
from ..core.random import generator, get_rng_state
from ..core.recording import is_grad_enabled, recording
from ..core.saved import SMALL_BYTES, sample
from ..core.tape import Call, clock
from ..core.views import protect
from ..guards.foreign import numbers_of
from ..support import trees
from ..support.interrupts import Finally, Setting, guarded
from ..support.types import Plain, Value

_second_run = ContextVar("second_run", default=False)


def update_statistic(x: NdArray, values: Plain) -> None:
    """Overwrite a running statistic, unless it has moved already, in the first run of a function that is repeated."""
    if not _second_run.get():
        protect(x)[...] = values


@guarded
def repeating(random_state: dict[str, Any]) -> Generator[None, None, None]:
    """For a second run of a function: it gets the first one's draws, and leaves running statistics alone."""
    state = under(EAGER, generator).bit_generator
    present = state.state
    with Finally(lambda: setattr(state, "state", present)), Setting(_second_run, True):
        state.state = random_state
        yield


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
    if not is_grad_enabled() or mode.get().follows_values:
        return f(*xs)
    function = Recompute(f, xs)
    arrays = [numbers_of(x) for x in trees.leaves(xs) if _is_array(x)]
    run = function.run(arrays)
    if not run.tracked:
        return run.result
    function.fingerprint = run.fingerprint
    function.first = tuple(y.data[()] if is_scalar(y) else y.data.copy("K") for y in run.tracked)
    # The call's inputs are the arguments, and then whatever else on the tape `f` turned out to use.
    parts = iter(function(*arrays, *[on_tape(_ARRAY, call) for call in run.outside]))
    return trees.map_leaves(lambda y: next(parts) if isinstance(y, NdArray) and y.requires_grad else y, run.result)


def _is_array(x: Any) -> bool:
    return isinstance(x, NdArray | np.ndarray)


class _Run:
    """One run of `f`: its tracked results, and the calls from outside it that they depend on."""

    def __init__(self, f: Callable[..., Any], xs: Sequence[Any], arrays: Sequence[NdArray]) -> None:
        with recording():
            copies = [x.copy("K") for x in arrays]  # each with a call of its own, even if two are the same array
            for x in copies:
                x.data.flags.writeable = False  # a write would be lost on the caller, or made twice
            self.arguments = [maker(x) for x in copies]
            self.start, remaining = clock(), iter(copies)
            with running(Interpreter()):  # under any interpreter, a compiled function takes its ordinary steps
                self.result = f(*trees.map_leaves(lambda x: next(remaining) if _is_array(x) else x, tuple(xs)))
            self.tracked = [y for y in trees.leaves(self.result) if isinstance(y, NdArray) and y.requires_grad]
        calls = history(map(maker, self.tracked), self.start)
        self.fingerprint = _fingerprint(self.tracked, [call for call in calls if call.order >= self.start])
        self.outside = [call for call in calls if call.order < self.start and call not in self.arguments]


class Recompute(Op):
    def __init__(self, f: Callable[..., Any], xs: Sequence[Any]) -> None:
        self.f, self.random_state = f, get_rng_state()
        self.xs = trees.map_leaves(lambda x: _ARRAY if _is_array(x) else x, tuple(xs))  # the call keeps the arrays
        self.count = sum(map(_is_array, trees.leaves(self.xs)))
        self.fingerprint = 0
        self.first: Any = None  # the results of the first run, until `forward` hands it over

    def run(self, arrays: Sequence[NdArray]) -> _Run:
        return _Run(self.f, self.xs, arrays)

    def keeps(self, call: Call) -> range:
        return range(self.count)

    def forward(self, call: Call, *_: Plain) -> Any:
        y, self.first = self.first, None
        call.stack.append(call.parents)
        return y

    def backward(self, call: Call, grad: Value) -> Any:
        """the function runs again, and g goes back through that"""
        parents = call.stack.pop()
        arrays = [
            x if call.is_recorded else on_tape(x, parent) for x, parent in zip(call.inputs[: self.count], parents)
        ]
        with repeating(self.random_state):
            # As in the first run, no interpreter follows the values: they are older than any that does now.
            again = under(EAGER if mode.get().follows_values else mode.get(), self.run, arrays)
        if again.fingerprint != self.fingerprint or again.outside != parents[self.count :]:
            raise RuntimeError(
                "recompute: the function did something else the second time. A parameter, a variable or a mode that "
                "it uses was changed before backward, or it draws from a generator of its own"
            )
        targets = [target for target, need in zip([*again.arguments, *again.outside], call.needs) if need and target]
        grads = iter(Pullback(again.tracked, targets, again.start).travelling(grad, is_grad_enabled()))
        return tuple(next(grads) if need else None for need in call.needs)


_ARRAY = np.empty(0)


def _fingerprint(results: Sequence[NdArray], calls: Sequence[Call]) -> int:
    """A checksum of the results and of all that the calls saved. Of large saved arrays it takes a sample."""
    checksum = 0
    for y in results:
        checksum = zlib.crc32(np.ascontiguousarray(unwrap(y)).data, checksum)
    for call in calls:
        for saved in filter(None, call.saved or ()):
            array = np.asarray(saved.array)
            checksum = zlib.crc32(array.tobytes() if array.nbytes <= SMALL_BYTES else sample(array), checksum)
    return checksum
