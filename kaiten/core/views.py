"""Views and in-place writes, with NumPy's values and the right gradients.

The tape describes values, and a write makes a new value in old memory. Three things keep the two in step:

- Before a write, every value in that memory that a call has saved is swapped for a copy (`protect`).
- A write is a call like any other, with the old array and the new elements as its inputs. It is always recorded on the
  *base*, the array that owns the memory, even if it came through a view (`write`).
- A view remembers how it was made from its base. When it is next used after a write, it is made again on the tape from
  the base's new call (`View.refresh`).
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from .array import NdArray, asarray, wrap
from .call import Call
from .function import Function
from .mode import paused, recording
from .primitive import Routing
from .saved import Saved
from .tracing import tracer
from .types import ArrayLike, Plain


class Memory:
    """What a base and its views share."""

    __slots__ = ("base", "call", "data", "numbering", "saved")

    def __init__(self, base: NdArray) -> None:
        self.base = weakref.ref(base)
        self.data = base._array
        self.call = base._call  # the call that made what the memory holds now
        self.saved: set[weakref.ref[Saved]] = set()
        self.numbering: Plain | None = None
        if base._saved is not None and (saved := base._saved()) is not None:
            self.watch(saved)

    def watch(self, saved: Saved) -> None:
        self.saved.add(weakref.ref(saved, self.saved.discard))


class View:
    """How an array relates to a Memory: as its base (no `source`), or as `function` of another view.

    A view with a source and no function is *detached*: it sees the same numbers, but its gradient goes elsewhere.
    """

    __slots__ = ("attached", "function", "memory", "seen", "source")

    def __init__(self, memory: Memory, source: View | None = None, function: Function | None = None) -> None:
        self.memory, self.source, self.function = memory, source, function
        self.attached: bool = source is None or (source.attached and function is not None)
        self.seen = memory.call

    def steps(self) -> list[Function]:
        """The functions that make this view from its base, in order."""
        view, steps = self, []
        while view.source is not None and view.function is not None:
            steps.append(view.function)
            view = view.source
        return steps[::-1]

    def refresh(self, x: NdArray) -> None:
        """Bring the tape link of `x`, the array that has this view, up to date with writes to its memory."""
        memory = self.memory
        if self.seen is memory.call or not self.attached:
            return
        latest = _stand_in(memory)
        with recording():
            for step in self.steps():
                latest = Function.__call__(step, latest)
        if self.source is not None:
            if x._call is not None:
                x._call.holder = None
            if latest._call is not None:
                latest._call.holder = weakref.ref(x)
        x._call, self.seen = latest._call, memory.call
        x.name = x.name  # for its new call


class Viewing(Routing):
    """An operation whose result, as in NumPy, may be a view of its one input."""

    whole_elements = True  # false for a view of part of each element, such as `.real`

    def __call__(self, *inputs: ArrayLike) -> NdArray:
        x = asarray(inputs[0])
        y = Function.__call__(self, x)
        if not y._scalar and (y._array is x._array or np.may_share_memory(y._array, x._array)):
            if x._scalar:  # NumPy has no views of a scalar
                y = y.copy()
                y._scalar = not y.ndim
                return y
            share(y, x, self if y._call is not None or x._call is None else None)
        return y


def view_of(x: NdArray) -> View:
    if x._view is None:
        x._view = View(Memory(x))
    return x._view


def share(y: NdArray, x: NdArray, function: Function | None) -> None:
    """Note that `y` is `function` of `x` in the same memory or, with no function, a detached view of it."""
    source = view_of(x)
    y._view = View(source.memory, source, function)
    y._borrowed = x._borrowed


def relink(x: NdArray, call: Call | None) -> None:
    """Give `x` another place on the tape. Its views follow it; if it is a view itself, it parts from its base."""
    x._call = call
    view = x._view
    if view is not None:
        if view.source is None:
            view.memory.call = view.seen = call
        else:
            x._view = View(view.memory, view)


def saved_values(x: NdArray) -> Iterator[Saved]:
    """Every value that a live call has saved from the memory of `x`, once."""
    references = [x._saved] if x._view is None else list(x._view.memory.saved)
    for reference in references:
        if reference is not None and (saved := reference()) is not None:
            yield saved
    if x._view is not None:  # only now, so that Ctrl-C leaves none both unprotected and forgotten
        x._view.memory.saved.clear()


def protect(x: NdArray) -> Plain:
    """Prepare for a write to `x`, and return the array to write to."""
    if not x._array.flags.writeable:
        raise ValueError("assignment destination is read-only; write to a .copy() of it")
    if (active := tracer.get()) is not None:
        active.update(x)
    if x._saved is not None or x._view is not None:
        for saved in saved_values(x):
            saved.make_private()
    return x._array


def must_record(x: NdArray, *values: Any) -> bool:
    """Whether a write of `values` to `x` belongs on the tape."""
    return not paused.get() and any(isinstance(a, NdArray) and a.requires_grad for a in (x, *values))


def write(x: NdArray, writer: Any, value: ArrayLike) -> None:
    """Apply `writer`, a `Write` from `indexing`, to `x` in place."""
    if not must_record(x, value):
        writer.apply(protect(x), value._array if isinstance(value, NdArray) else value)
        return
    protect(x)
    view = view_of(x)
    memory = view.memory
    base = memory.base()
    if base is not None:
        base._check_recorded_write()
    if x.dtype.kind not in "fc":
        raise TypeError(f"a tracked value cannot be stored in an array of {x.dtype}; make that array with dtype=float")
    if not view.attached:
        raise ValueError(
            "cannot record a write to a view that was detached from its base, made under no_grad, or tracked by "
            "itself; write to a .copy() of it"
        )
    if view.source is not None:
        writer = writer.through(view.steps(), memory)
    before, key = memory.call, writer.where.key
    overwritten, holder = np.array(memory.data[key]), None if before is None else before.holder
    try:
        _advance(memory, writer(_stand_in(memory), value)._call)
    except BaseException:  # the numbers must not change unless the tape does
        memory.data[key], memory.call = overwritten, before
        if before is not None:
            before.holder = holder
        raise


def _advance(memory: Memory, after: Call | None) -> None:
    before = memory.call
    assert after is not None
    # `.grad` belongs to an array's latest value, except that a leaf's stays with the value that it started from.
    if before is None:
        after.holder = memory.base
    elif before.parents:
        after.holder, before.holder = before.holder, None
    else:
        after.holder = None
    memory.call = after


def positions(memory: Memory, steps: list[Function], key: Any) -> Any:
    """The index into the base that picks what `key` picks from the view that `steps` make."""
    if memory.numbering is None:
        memory.numbering = np.empty_like(memory.data, np.intp)  # in the same layout, so that each step is a view again
        memory.numbering[...] = np.arange(memory.data.size).reshape(memory.data.shape)
    numbers = memory.numbering
    for step in steps:
        numbers = step.forward(Call(step, ()), numbers)
    picked = numbers[key]
    if not memory.data.ndim and picked.size > 1:
        raise ValueError("cannot record several writes at once through a view of a 0-d array; write to a .copy() of it")
    return np.unravel_index(picked, memory.data.shape) if memory.data.ndim else bool(picked.size)


def _stand_in(memory: Memory) -> NdArray:
    """The base as it is now. The user's own base array may be gone while views of it live on."""
    base = wrap(memory.data)
    base._call = memory.call
    return base
