"""Hooks on gradients: functions that a backward pass calls with the gradient of an array, and that may replace it.

A hook hangs on the call that made the array. A walk keeps its sums in a dict, and pops each when it is complete. While
any hook exists that dict is a `_Sums`, whose `pop` runs them. Otherwise it is a plain one, and nothing is paid.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from ..core.access import last_maker, leaf_of, maker
from ..core.array import NdArray, asarray, plain
from ..core.interpreter import Interpreter, install, mode
from ..core.kinds import Routing
from ..core.sums import conjugate
from ..core.table import METHODS, provides
from ..core.tape import Call, clock
from ..support.interrupts import uninterrupted
from ..support.trees import leaves, map_leaves
from ..support.types import ArrayLike, Plain, Value
from .batching import Batch, Batching, batch_rule
from .following import call_behind, outputs_of


class RemovableHandle:
    """What registering a hook returns. In a `with` statement, it removes the hook at the end."""

    def remove(self) -> None:
        """Stop calling the hook. A second `remove` does nothing."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


class GradientHook(RemovableHandle):
    """`function` of the gradient of `made`: an array, or the tuple of them that `Bundle` returned."""

    def __init__(self, made: Any, function: Callable[[Any], Any]) -> None:
        mode.get().effect("a hook is put on a gradient")
        self.function, self.ndim = function, outputs_of(made)[0].ndim
        self.calls: weakref.WeakSet[Call] = weakref.WeakSet()
        self.hang_on(call_behind(made))
        self.depth = 0  # how many vmaps it is mapped by
        for each in mode.get().stack():  # a backward pass from outside a vmap walks the tape of the shadows
            if isinstance(each, Batching) and each.shadow(outputs_of(made)[0]) is not None:
                made, self.depth = map_leaves(each.shadow, made), self.depth + 1
                self.hang_on(call_behind(made))
        _hooks.add(self)

    def hang_on(self, call: Call | None) -> None:
        if call is not None:
            call.hooks = (*getattr(call, "hooks", ()), self)
            self.calls.add(call)

    def remove(self) -> None:
        _hooks.discard(self)
        for call in self.calls:
            call.hooks = tuple(hook for hook in call.hooks if hook is not self)

    def __call__(self, grad: Any) -> Any:
        first = outputs_of(grad)[0]
        if first.ndim > self.ndim:  # that of a shadow, whose examples it is shown in turn
            each = [self(map_leaves(lambda g, i=i: g[i, ...], grad)) for i in range(len(first))]  # type: ignore[misc]
            stacked = [np.stack(examples) for examples in zip(*map(outputs_of, each))] or outputs_of(grad)
            return tuple(stacked) if type(grad) is tuple else stacked[0]
        shown = map_leaves(lambda g: conjugate(g).copy(), grad)  # it may keep this, or write to it
        result = self.function(shown)
        if result is None:
            result = shown
        return tuple(map(_fitted, result, grad)) if type(grad) is tuple else _fitted(result, grad)


def _fitted(given: Any, grad: Value) -> Value:
    """What a hook gave in place of `grad`, in the form in which that travels."""
    new = asarray(given)
    if new.shape != grad.shape:
        raise ValueError(f"a hook returned shape {new.shape} for a gradient of shape {grad.shape}")
    if not np.can_cast(new.dtype, grad.dtype, "same_kind"):
        raise TypeError(f"a hook returned {new.dtype} for a gradient of {grad.dtype}")
    return conjugate((new if isinstance(grad, NdArray) else plain(new)).astype(grad.dtype))


@provides("register hook")
def _register(x: NdArray, hook: Callable[[Any], Any]) -> RemovableHandle:
    if not callable(hook):
        raise TypeError(f"register_hook: needs a function of the gradient, got {hook!r}")
    if maker(x) is None:
        raise RuntimeError("register_hook: this array is not on the tape, so no gradient will reach it")
    return GradientHook(x, hook)


@provides("set data")
def _set_data(x: NdArray, value: ArrayLike, assign: Callable[..., None] = METHODS["set data"]) -> None:
    """Data of another shape or dtype starts a new tape, to which a leaf's hooks go along, even if it is frozen."""
    hooks = getattr(leaf := leaf_of(x), "hooks", ())
    if not hooks:
        assign(x, value)
        return

    def move() -> None:
        assign(x, value)
        if leaf_of(x) is not leaf and x.dtype.kind in "fc":
            was_tracked, x.requires_grad = x.requires_grad, True
            for hook in hooks:
                hook.ndim = x.ndim
                hook.hang_on(last_maker(x))
            x.requires_grad = was_tracked

    uninterrupted(move)


def any_hooked(calls: Iterable[Call]) -> bool:
    return bool(_hooks) and any(getattr(call, "hooks", ()) for call in calls)


class Bundle(Routing):
    """Copies of its inputs, made by one call, so that a hook can see all their gradients together."""

    def forward(self, call: Call, *xs: Plain) -> Any:
        return tuple(x.copy("K") for x in xs)

    def backward(self, call: Call, grad: Sequence[Value]) -> Any:
        """each input gets the gradient of its copy"""
        return tuple(g.copy("K") for g in grad)


@batch_rule.register
def _bundle(op: Bundle, batch: Batch) -> Any:
    return op(*batch.wholes())


_hooks: weakref.WeakSet[GradientHook] = weakref.WeakSet()  # each lives as long as its calls, or its handle
_running: ContextVar[_Sums | None] = ContextVar("running", default=None)  # its context ends with the backward pass


class _Sums(dict[int, Any]):
    def __init__(self, outer: _Sums | None) -> None:
        # A walk inside a rule ends at calls that the outer one has yet to reach, with only a part of their gradient.
        self.oldest = outer.start if outer is not None else 0
        self.start: float = clock()
        self.notes: dict[object, list[Any]] = {}

    def pop(self, order: int) -> Any:  # type: ignore[override]
        call, grad, _ = entry = super().pop(order)
        hooks = getattr(call, "hooks", ())
        if not hooks or order < self.oldest:
            return entry
        for hook in hooks:
            grad = hook(grad)
        return call, grad, not isinstance(leaves(grad)[0], NdArray)


def notes(key: object) -> list[Any]:
    """For a hook: a list that lasts as long as the present backward pass."""
    return _running.get().notes.setdefault(key, [])  # type: ignore[union-attr]


def silence() -> None:
    """Run no hooks in the walks that follow, whose sums are no gradients. The context must be one to throw away."""
    if _hooks:
        _running.set(sums := _Sums(None))
        sums.start = math.inf


@install
class _Hooking(Interpreter):
    def sums(self) -> dict[int, Any]:
        if not _hooks:
            return self.below.sums()
        _running.set(sums := _Sums(_running.get()))
        return sums
