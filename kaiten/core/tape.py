"""`Call`, one entry on the tape, and `walk`, the backward pass over such entries."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy import ndarray  # `np.ndarray` is a slow look-up, and this is the hot path

from ..support.types import Shape, Value
from .interpreter import mode
from .recording import paused
from .saved import Released
from .sums import accumulate, is_ours

if TYPE_CHECKING:
    from .saved import Saved

__all__ = ["Call", "OpenCall", "RunRule", "Seeds", "clock", "opened", "run_rule", "walk"]

Seeds: TypeAlias = "Sequence[tuple[Call, Value]]"
RunRule: TypeAlias = "Callable[[Call, Call, Value], Sequence[Value]]"
OpenCall: TypeAlias = "Callable[[Call, bool], Call]"

# Numbers the calls. A call is newer than those that made its inputs, so newest first is a valid backward order.
clock = itertools.count().__next__
_blank = object.__new__


class Call:
    """One application of a Function.

    There is no list of calls anywhere. An NdArray points to the call that made it, and each call to the calls that made
    its inputs. All links point backwards, so the tape is freed as soon as its last result is dropped.

    A Function's `forward` and `backward` use:

    - `stack`: a list on which `forward` pushes the constants that `backward` needs.
    - `needs`: for each input, whether its gradient is wanted.
    - `inputs` and `output`, in `backward` only.
    """

    __slots__ = (
        "__weakref__", "dtype", "function", "holder", "hooks", "inputs", "label", "notes", "order", "output",
        "owns_grad", "parents", "saved", "shape", "stack",
    )  # fmt: skip

    function: Any  # None for a leaf, which stands for an array that the user asked to track
    parents: Sequence[Call | None]  # the call that made each input, or None for a constant
    stack: list[Any]
    saved: Sequence[Saved | None] | None  # each input and then the output, if it was kept; None once released
    order: int
    shape: Shape  # of the output
    dtype: Any  # if there are several outputs, this and the shape are tuples
    holder: Any  # a weak reference to the array whose `.grad` this call fills, or None
    label: str | None  # the name that the user gave that array, if any
    notes: Any  # this and the next are for interpreters' own use
    hooks: Any

    # Only in the copy that `opened` makes:
    inputs: tuple[Value, ...]
    output: Value
    owns_grad: bool  # true if nothing else can see the gradient that arrives, so that the rule may write over it

    def __init__(self, function: Any, parents: Sequence[Call | None]) -> None:
        self.function = function
        self.parents = parents
        self.stack = []

    @property
    def needs(self) -> list[bool]:
        """For each input, whether its gradient is wanted. `backward` may return None for the others."""
        return [parent is not None for parent in self.parents]

    @property
    def is_recorded(self) -> bool:
        """In `backward`: whether the gradient is itself going on the tape. If not, a rule may take a fused shortcut."""
        return not paused.get() or mode.get().follows_values

    def input_shape(self, position: int = 0) -> Shape:
        """The shape of an input whose gradient is wanted, which is known even if the input was not kept."""
        return self.parents[position].shape  # type: ignore[union-attr]

    def __repr__(self) -> str:
        return f"<call of {self.function.name}>" if self.parents else "<leaf>"


def opened(call: Call, owns_grad: bool) -> Call:
    """The copy of `call` that its rule sees. The entry on the tape stays as it is, for any other walk that needs it."""
    if not call.parents:
        return call
    if call.saved is None:
        raise Released(call.function.name)
    copy, values = _blank(Call), []
    copy.function, copy.parents, copy.stack = call.function, call.parents, [*call.stack]
    copy.order, copy.shape, copy.owns_grad = call.order, call.shape, owns_grad
    for kept in call.saved:
        values.append(kept and kept.load(call))
    copy.output, copy.inputs = values.pop(), tuple(values)
    return copy


def run_rule(call: Call, copy: Call, grad: Value) -> Sequence[Value]:
    """One gradient, or None, for each input."""
    grads = call.function.backward(copy, grad) if copy.parents else ()
    return grads if type(grads) is tuple else (grads,)


def walk(
    seeds: Seeds, run_rule: RunRule, open_call: OpenCall = opened, sums: Callable[[], dict[int, Any]] = dict
) -> Iterator[tuple[Call, Value, bool]]:
    """Send each seed back from its call. Yields every call that is reached, with its gradient, before its rule runs.

    With each comes whether the walk *owns* the gradient: that is, whether nothing else can see its memory. Only then
    may it be written to, or be handed to the user without a copy.

    Complex gradients travel conjugated, so a holomorphic function's rule is `grad * derivative`, as for reals.
    """
    waiting: dict[int, tuple[Call, Value, bool]] = sums()  # the sum of what each call has been sent so far
    newest_first: list[int] = []  # a heap of their numbers, negated

    def send(call: Call, part: Value, owned: bool) -> None:
        so_far = waiting.get(call.order)
        if so_far is None:
            heappush(newest_first, -call.order)
        if so_far is None and type(part) is ndarray and part.shape == call.shape and part.dtype is call.dtype:
            waiting[call.order] = call, part, owned
        else:  # `accumulate` also undoes broadcasting and fixes the dtype, so that no rule has to
            waiting[call.order] = accumulate(call, so_far, part, owned, seeds[0][1])

    for call, seed in seeds:
        send(call, seed, False)
    while newest_first:
        call, grad, owned = entry = waiting.pop(-heappop(newest_first))
        yield entry
        copy = open_call(call, owned)
        grads = run_rule(call, copy, grad)
        inherited = owned and len(grads) == 1  # `grad`, or a view of it, is still ours if only one input gets it
        for parent, part in zip(copy.parents, grads):
            if parent is None or part is None:
                continue
            if part is grad:
                send(parent, part, inherited)
            else:
                send(parent, part, (type(part) is ndarray and part.base is None) or is_ours(part, grad, inherited))
