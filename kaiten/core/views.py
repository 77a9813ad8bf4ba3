"""Views and in-place writes, with NumPy's values and the right gradients.

The tape describes values, and a write makes a new value in old memory. Three things keep the two in step:

- Before a write, every value in that memory that a call has saved is swapped for a copy (`protect`).
- A write is an op like any other, with the old array and the new elements as its inputs. It is always applied to the
  *base*, the array that owns the memory, even if it came through a view (`write`).
- A view remembers how it was made from its base. When it is next used after a write, it is made again from the base's
  new value (`View.refresh`).

Interpreters see those ops like any others, so none of them has to know about views.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..support.interrupts import finish
from ..support.types import ArrayLike, Plain
from .access import on_tape
from .array import NdArray, asarray, plain, wrap
from .interpreter import mode
from .kinds import Routing
from .recording import paused, recording
from .saved import Saved
from .table import provides
from .tape import Call

__all__ = [
    "Detach",
    "Identity",
    "Memory",
    "Viewing",
    "base_of",
    "identity",
    "is_detached",
    "must_record",
    "protect",
    "read_only",
    "share_data",
    "write",
]


class Identity:
    __slots__ = ("__weakref__",)


def identity(x: NdArray) -> Any:
    """An object that stands for the present value of `x`. Interpreters file under it what they know of that value."""
    if x._view is not None:
        x._view.refresh(x)
    if x._identity is None:
        x._identity = Identity()
        if x._saved is not None and (saved := x._saved()) is not None and saved.array is x._array:
            saved.identity = x._identity
    return x._identity


class Memory:
    """What a base and its views share."""

    __slots__ = ("base", "data", "numbering", "saved", "value")

    def __init__(self, base: NdArray) -> None:
        self.base = weakref.ref(base)
        self.data = base._array
        self.value = base._call, base._identity  # of what the memory holds now
        self.saved: set[weakref.ref[Saved]] = set()
        self.numbering: Plain | None = None
        if base._saved is not None and (saved := base._saved()) is not None:
            self.watch(saved)

    def watch(self, saved: Saved) -> None:
        self.saved.add(weakref.ref(saved, self.saved.discard))

    def whole(self) -> NdArray:
        """The base as it is now. The user's own base array may be gone while views of it live on."""
        base = self.base()
        return base if base is not None and base._array is self.data else on_tape(self.data, *self.value)

    def positions(self, steps: list[Viewing], key: Any) -> Any:
        """The index into the base that picks what `key` picks from the view that `steps` make."""
        if self.numbering is None:
            self.numbering = np.empty_like(self.data, np.intp)  # in the same layout, so that each step is a view again
            self.numbering[...] = np.arange(self.data.size).reshape(self.data.shape)
        numbers = self.numbering
        for step in steps:
            numbers = step.forward(Call(step, ()), numbers)
        picked = numbers[key]
        if not self.data.ndim and picked.size > 1:
            raise ValueError("cannot record several writes at once through a view of a 0-d array; write to a .copy()")
        return np.unravel_index(picked, self.data.shape) if self.data.ndim else bool(picked.size)


class View:
    """How an array relates to a Memory: as its base (no `source`), or as `op` of another view.

    One that is not `attached` sees the same numbers, but its gradient goes elsewhere.
    """

    __slots__ = ("attached", "memory", "op", "seen", "source")

    def __init__(self, memory: Memory, source: View | None = None, op: Viewing | None = None, attached: bool = True):
        self.memory, self.source, self.op, self.attached = memory, source, op, attached
        self.seen = memory.value

    def steps(self) -> list[Viewing]:
        """The ops that make this view from its base, in order."""
        view, steps = self, []
        while view.source is not None and view.op is not None:
            steps.append(view.op)
            view = view.source
        return steps[::-1]

    def refresh(self, x: NdArray) -> None:
        """Bring `x`, the array that has this view, up to date with the writes to its memory."""
        value = self.memory.value
        if self.seen is value:
            return
        call, x._identity = value
        if self.source is not None:
            latest = self.memory.whole()
            with recording(self.attached):
                for step in self.steps():
                    latest = step.made_from(latest)
            call, x._identity = latest._call, latest._identity
        if self.attached:
            if self.source is not None and x._call is not None:
                x._call.holder = None
            if self.source is not None and call is not None:
                call.holder = weakref.ref(x)
            x._call = call
            x.name = x.name  # for its new call
        self.seen = value

    def relink(self, x: NdArray) -> None:
        """`x` has a new place on the tape. Its views follow it; if it is a view, it parts from its base."""
        if self.source is None:
            self.seen = self.memory.value = x._call, x._identity
        else:
            x._view = View(self.memory, self, Detach(), attached=False)


class Viewing(Routing):
    """An op whose result, as in NumPy, may be a view of its one input."""

    whole_elements = True  # false for a view of part of each element, such as `.real`

    def made_from(self, x: NdArray) -> NdArray:
        return mode.get().apply(self, [x])  # type: ignore[no-any-return]

    def __call__(self, *inputs: ArrayLike) -> NdArray:
        y = self.made_from(x := asarray(inputs[0]))
        if not y._scalar and (y._array is x._array or np.may_share_memory(y._array, x._array)):
            if x._scalar:  # NumPy has no views of a scalar
                y = y.copy()
                y._scalar = not y.ndim
                return y
            _share(y, x, self, attached=y._call is not None or x._call is None)
        return y


class Detach(Viewing):
    def forward(self, call: Call, x: Plain) -> Plain:
        return x

    def __call__(self, *inputs: NdArray) -> NdArray:
        (x,) = inputs
        with recording(False):
            y: NdArray = mode.get().apply(self, inputs)
        y._scalar = x._scalar
        _share(y, x, self, attached=False)
        return y


provides("detach")(Detach())


def _view_of(x: NdArray) -> View:
    if x._view is None:
        x._view = View(Memory(x))
    return x._view


def _share(y: NdArray, x: NdArray, op: Viewing, attached: bool) -> None:
    source = _view_of(x)
    y._view = View(source.memory, source, op, attached and source.attached)
    y._borrowed = x._borrowed


def base_of(x: NdArray) -> NdArray | None:
    """The array that `x` is a view of, and to which its gradient goes, if there is one."""
    view = x._view
    return view.memory.whole() if view is not None and view.source is not None and view.attached else None


def read_only(array: Plain) -> Plain:
    view = array.view()
    view.flags.writeable = False
    return view


def _saved_values(x: NdArray) -> Iterator[Saved]:
    """Every value that a live call has saved from the memory of `x`, once."""
    references = [x._saved] if x._view is None else list(x._view.memory.saved)
    for reference in references:
        if reference is not None and (saved := reference()) is not None:
            yield saved
    if x._view is not None:  # only now, so that Ctrl-C leaves none both unprotected and forgotten
        x._view.memory.saved.clear()


def _protect(x: NdArray) -> Plain:
    if not x._array.flags.writeable:
        raise ValueError("assignment destination is read-only; write to a .copy() of it")
    if x._saved is not None or x._view is not None:
        for saved in _saved_values(x):
            saved.make_private()
    return x._array


def protect(x: NdArray) -> Plain:
    """Prepare for a write to `x` that is no op, such as an optimizer's, and return the array to write to."""
    mode.get().effect("an array is changed in place", x)
    return _protect(x)


def must_record(x: NdArray, *values: Any) -> bool:
    """Whether a write of `values` to `x` belongs on the tape."""
    return not paused.get() and any(isinstance(a, NdArray) and a.requires_grad for a in (x, *values))


def write(x: NdArray, writer: Any, value: ArrayLike) -> None:
    """Apply `writer`, an op that changes the elements `writer.where.key` of its first input, to `x` in place."""
    is_recorded = must_record(x, value)
    if not (is_recorded or (mode.get().follows_values and all(op.whole_elements for op in _view_of(x).steps()))):
        writer.change(protect(x), plain(value))
        return
    _protect(x)
    view = _view_of(x)
    memory, base = view.memory, view.memory.whole()
    if is_recorded:
        base._check_recorded_write()
        if x.dtype.kind not in "fc":
            raise TypeError(f"a tracked value cannot be stored in an array of {x.dtype}; make that with dtype=float")
        if not view.attached:
            raise ValueError(
                "cannot record a write to a view that was detached from its base, made under no_grad, or tracked by "
                "itself; write to a .copy() of it"
            )
    if view.source is not None:
        writer = writer.through(view.steps(), memory)
    old, key = memory.value, writer.where.key
    before = old[0]
    overwritten, holder = np.array(memory.data[key]), before and before.holder
    try:
        if not is_recorded:  # the numbers change, and the tape stays as it was
            with recording(not paused.get() and before is None):
                memory.value = before, writer(base, value)._identity
            return
        after = writer(base, value)
        # `.grad` belongs to an array's latest value, except that a leaf's stays with the value that it started from.
        after._call.holder = memory.base if before is None else holder if before.parents else None
        if before is not None and before.parents:
            before.holder = None
        memory.value = after._call, after._identity
    except BaseException:  # the numbers must not change unless the tape does
        memory.data[key], memory.value = overwritten, old
        if before is not None:
            before.holder = holder
        raise


@provides("set data")
def _set_data(x: NdArray, value: ArrayLike) -> None:
    mode.get().effect(".data is assigned")
    if value is x._array:  # the second half of `x.data -= step`: the old numbers are already gone
        for saved in _saved_values(x):
            saved.mark_lost()
        return
    _replace(x, wrap(asarray(value).data.copy("K")))  # a later write must not change both arrays


def share_data(x: NdArray, source: NdArray) -> None:
    """As `x.data = source`, but without the copy: from now on the two lie in the same memory."""
    mode.get().effect(".data is assigned")
    _replace(x, source.detach())


def is_detached(x: NdArray) -> bool:
    """Whether `x` is what `detach` returned, as opposed to a view of that or an array that owns its memory."""
    return x._view is not None and isinstance(x._view.op, Detach)


def _replace(x: NdArray, new: NdArray) -> None:
    data, is_tracked = new._array, x.requires_grad
    if is_tracked and data.dtype.kind not in "fc":
        raise TypeError(f"an array of {data.dtype} cannot have a gradient; make it with dtype=float")

    def replace() -> None:
        if (data.shape, data.dtype) != (x.shape, x.dtype):
            x._grad = x._leaf = None
        if x._call is not None and x._call.parents:
            x._call.holder = None
        # These numbers did not come from the old call, so a tracked array starts the tape afresh.
        x._array, x._borrowed, x._view = data, new._borrowed, new._view
        x._call = x._saved = x._identity = None
        x.requires_grad = is_tracked

    finish(replace)
