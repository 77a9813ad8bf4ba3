"""What the rules for matrices and signals share: checks that a replay repeats, and SciPy's functions over stacks."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kaiten.core.array import asarray
from kaiten.core.kinds import Elementwise
from kaiten.core.tape import Call
from kaiten.support.types import ArrayLike, Plain, Value


class Validate(Elementwise):
    """A copy, made only if `check` does not raise. As an op it sees every example of a batch, and every replay."""

    def __init__(self, check: Callable[[Plain], object]) -> None:
        self.check = check

    def forward(self, call: Call, x: Plain) -> Any:
        self.check(x)
        return x.copy("K")

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g"""
        return grad


def floats(*xs: ArrayLike, check_finite: bool = False) -> list[Any]:
    """Arrays in their common dtype, which is one of LAPACK's four."""
    arrays = [asarray(x) for x in xs]
    dtype = np.result_type(*[x.dtype for x in arrays], np.float32)
    arrays = [x.astype(dtype, copy=False) for x in arrays]
    return [Validate(np.asarray_chkfinite)(x) for x in arrays] if check_finite else arrays


def doubled(x: Value) -> Value:
    """`x` in double precision, in which SciPy computes some things whatever it is given."""
    return x.astype(np.promote_types(x.dtype, float), copy=False)


def over_stack(function: Callable[..., Any], arrays: Sequence[Plain], *cores: tuple[int, ...], ndim: int = 2) -> Any:
    """`function` of the last `ndim` axes of the arrays, for each place in the others, which broadcast.

    Its results have the shapes `cores`. An empty one is not computed, and has the arrays' dtype.
    """
    arrays = [np.asarray(x) for x in arrays]
    stack = np.broadcast_shapes(*[x.shape[: x.ndim - ndim] for x in arrays])
    if 0 in (*stack, *cores[0]):
        results = [np.zeros(stack + core, np.result_type(*arrays)) for core in cores]
    elif not stack:
        return function(*arrays)
    else:
        arrays = [np.broadcast_to(x, stack + x.shape[x.ndim - ndim :]) for x in arrays]
        found = [function(*[x[place] for x in arrays]) for place in np.ndindex(stack)]
        columns = zip(*found) if len(cores) > 1 else [found]
        results = [np.stack(column).reshape(stack + core) for column, core in zip(columns, cores)]
    return tuple(results) if len(cores) > 1 else results[0]


def as_more_columns(op: Any, a: Any, b: Any) -> Any:
    """`op(a, each)` for each matrix of the stack `b`, in one application."""
    columns = np.moveaxis(b, -2, 0)
    y = op(a, columns.reshape(len(columns), math.prod(columns.shape[1:])))
    return np.moveaxis(y.reshape(len(y), *columns.shape[1:]), 0, -2)


def padded(x: Value, before: int, after: int, axis: int = -1, **how: Any) -> Value:
    """`np.pad` along one axis."""
    return np.pad(x, [(before, after) if k == axis % x.ndim else (0, 0) for k in range(x.ndim)], **how)


def picked(values: Value, tickets: Plain) -> Value:
    """The elements of `values` that `tickets` name along its last axis, counted from 1. Ticket 0 stands for a zero.

    A function that only arranges its input can be run on tickets, and so tell where each element goes.
    """
    return padded(values, 1, 0)[..., tickets.astype(np.intp)]
