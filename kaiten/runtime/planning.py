"""Plans. A `planned` function lays out its work once for each signature, and a call is then a look-up and a launch.

Such a function sees only stand-ins for its arrays (see `listing`). It may take views of them, ask for more with
`empty`, `launch` kernels, and call other planned functions. It must never compute on them with NumPy.
"""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy import ndarray  # `np.ndarray` is a slow look-up, and this is the hot path

from ..support.types import Plain
from . import buffers, threads
from .threads import setting

F = TypeVar("F", bound=Callable[..., Any])

MOST_PLANS = 512  # of one function

# The Listing that is being written. If there is one, a planned function adds to that and runs nothing.
listing: contextvars.ContextVar[Any] = contextvars.ContextVar("listing", default=None)


class Declined(Exception):
    """The kernels do not take these layouts or, if one has returned true, these numbers. The reference must run."""


def planned(function: F) -> F:
    """The arguments of `function` are positional. Those that are not arrays must be hashable, and are settings."""
    plans: dict[Any, Any] = {}

    def make(*args: Any) -> Any:
        from .listing import Listing, Plan

        listing.set(written := Listing())
        given = [written.stand_in(x) if type(x) is ndarray else x for x in args]
        try:
            if not all(x.dtype.isnative and x.flags.aligned for x in args if type(x) is ndarray):
                raise Declined
            return Plan(written, [x for x in given if type(x) is ndarray], function(*given))
        except Declined:
            return lambda _: NotImplemented

    @functools.wraps(function)
    def run(*args: Any) -> Any:
        if (written := listing.get()) is not None:
            return written.include(function, args)
        key: list[Any] = [setting.threads]
        arrays = []
        for x in args:
            if type(x) is ndarray:
                key += x.shape, x.strides, x.dtype
                arrays.append(x)
            else:
                key.append(x)
        if (plan := plans.get(signature := tuple(key))) is None:
            if len(plans) >= MOST_PLANS:
                plans.clear()
            plan = plans[signature] = contextvars.copy_context().run(make, *args)
        if (result := plan(arrays)) is NotImplemented:
            raise Declined
        return result

    return cast(F, run)


def empty(shape: Sequence[int], dtype: Any) -> Plain:
    return listing.get().empty(shape, dtype)  # type: ignore[no-any-return]


def empty_like(a: Plain, dtype: Any = None) -> Plain:
    """In the layout of `a`, unless that is broadcast."""
    order = list(range(a.ndim)) if a.flags.c_contiguous or 0 in a.strides else buffers.memory_order(a)
    return buffers.undo_order(empty([a.shape[axis] for axis in order], dtype or a.dtype), order)


def table(x: Any) -> Any:
    """An array, or the arrays in a tuple, as constants for a kernel. They must not change."""
    return tuple(map(table, x)) if type(x) is tuple else listing.get().table(x) if type(x) is ndarray else x


def constant(value: Any, dtype: Any) -> Plain:
    """A stand-in that holds `value`, which is known now."""
    return listing.get().constant(np.array(value, dtype, order="C"))  # type: ignore[no-any-return]


def in_place_of(y: Plain, *operands: Plain) -> Plain:
    """`y`, which the last launch made element by element. It may lie where an operand did that is not read again."""
    listing.get().offer(y, operands)
    return y


def address(a: Plain) -> Any:
    """An argument that the kernel gets as the address of the first element of `a`, which may have any strides."""
    return listing.get().place(a)


class PerPart:
    """An argument that is another blank array for each part. After the launch, `rows` has a row for each."""

    def __init__(self, shape: Sequence[int], dtype: Any) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)

    def allot(self, parts: int) -> Plain:
        lines = -(-int(np.prod(self.shape)) * self.dtype.itemsize // buffers.ALIGNMENT) + 1
        self.rows = empty((parts, lines * buffers.ALIGNMENT // self.dtype.itemsize), self.dtype)
        return self.rows


def launch(kernel: Any, count: int, cost: float, *args: Any) -> None:
    """Have `kernel(start, stop, *args)` called on ranges that cover `range(count)`, of `cost` elementwise operations.

    Arrays must be C-contiguous. A kernel that returns true declines its numbers, and no later launch runs.
    """
    from .calling import Block

    written, edges = listing.get(), threads.edges(count, cost)

    def placed(x: Any) -> Any:
        if type(x) is PerPart:
            return Block(written.place(x.allot(len(edges) - 1))._replace(step=x.rows.strides[0]), x.shape, x.dtype)
        if type(x) is ndarray:
            assert x.flags.c_contiguous
            return Block(written.place(x), x.shape, x.dtype)
        return tuple(map(placed, x)) if type(x) is tuple else x

    if count:
        written.launch(kernel, edges, placed(args))
