"""`reduce`, `accumulate`, `reduceat` and `at` of any ufunc that has a rule, as repeated calls of that ufunc."""

import functools
import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kaiten.core.array import NdArray, asarray
from kaiten.core.peeking import constant
from kaiten.guards.arguments import axes_of, axis_of
from kaiten.support.types import ArrayLike, Axes

from ..operators.dispatch import UFUNC_METHODS, fixed
from ..operators.indexing import Index
from .picking import numbered
from .shapes import moveaxis

# These may be grouped in any way, so n elements take log(n) calls on whole arrays.
ASSOCIATIVE = {np.logaddexp, np.logaddexp2, np.hypot, np.maximum, np.minimum, np.fmax, np.fmin}


def _operand(ufunc: np.ufunc, array: ArrayLike, dtype: DTypeLike | None) -> Any:
    x = asarray(array, dtype)
    return asarray(x, ufunc.resolve_dtypes((x.dtype, x.dtype, None))[-1])


def reduce(
    ufunc: np.ufunc,
    array: ArrayLike,
    axis: Axes = 0,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = True,
) -> Any:
    x, name = _operand(ufunc, array, dtype), f"{ufunc.__name__}.reduce"
    axes, start = axes_of(name, axis, x.shape), ufunc.identity if initial is None else initial
    kept, count = [n for k, n in enumerate(x.shape) if k not in axes], math.prod(x.shape[k] for k in axes)
    if len(axes) > 1 and ufunc not in ASSOCIATIVE:
        raise ValueError(f"{name}: the order matters, so it takes one axis, not {axes}")
    if start is None and (where is not True or not count):
        raise ValueError(f"{name}: it has no identity, so `where` and an empty axis need `initial`")

    def lined_up(a: Any) -> Any:
        return moveaxis(asarray(np.broadcast_to(a, x.shape)), axes, range(len(axes))).reshape(count, *kept)

    rows = lined_up(x)
    first = [] if start is None else [np.broadcast_to(asarray(start, x.dtype), kept)]
    if ufunc in ASSOCIATIVE:
        if where is not True:  # an extreme has no identity, but is not changed by more copies of its start
            rows = np.where(
                lined_up(constant(where)),
                rows,
                x.dtype.type(ufunc.identity) if ufunc.identity is not None else first[0],
            )
        y = _in_pairs(ufunc, np.concatenate([*[row[None] for row in first], rows]))
    elif where is True:
        y = functools.reduce(ufunc, [*first, *rows])
    else:
        y = first[0]
        for row, counts in zip(rows, lined_up(constant(where))):
            y = np.where(counts, ufunc(y, row), y)
    y = asarray(y).copy()
    return y.reshape([1 if k in axes else n for k, n in enumerate(x.shape)]) if keepdims else y[()]


def _in_pairs(ufunc: np.ufunc, rows: Any) -> Any:
    if ufunc.identity is None:  # an extreme, whose equal winners must share equally
        least = ufunc in (np.minimum, np.fmin)
        is_void = np.isnan(rows).all(0)
        best = (np.nanmin if least else np.nanmax)(np.where(is_void, rows.dtype.type(0), rows), 0)
        return np.where(is_void, rows[0], best)
    while (half := len(rows) // 2) > 0:
        rows = np.concatenate([ufunc(rows[:half], rows[half : 2 * half]), rows[2 * half :]])
    return rows[0]


def accumulate(ufunc: np.ufunc, array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None) -> Any:
    x = _operand(ufunc, array, dtype)
    rows: Any = moveaxis(x, axis_of(f"{ufunc.__name__}.accumulate", axis, x.shape), 0)
    if ufunc in ASSOCIATIVE:
        for reach in (1 << k for k in range(max(len(rows) - 1, 0).bit_length())):
            rows = np.concatenate([rows[:reach], ufunc(rows[:-reach], rows[reach:])])
    elif len(rows):
        rows = np.stack([*itertools.accumulate(rows, ufunc)])
    return moveaxis(rows, 0, axis).copy()


def reduceat(ufunc: np.ufunc, array: ArrayLike, indices: ArrayLike, axis: int = 0, dtype: Any = None) -> Any:
    x, name = asarray(array, dtype), f"{ufunc.__name__}.reduceat"
    rows, starts = moveaxis(x, axis_of(name, axis, x.shape), 0), fixed("indices", indices)
    # A segment that would be empty is its first element, as in NumPy, which also checks the indices here.
    lengths = np.add.reduceat(np.ones(len(rows), np.intp), starts)
    if ufunc is np.add or not lengths.size:
        y: Any = np.zeros_like(
            rows, ufunc.reduceat(np.ones(1, x.dtype), [0], 0, dtype).dtype, shape=(len(lengths), *rows.shape[1:])
        )
        shifts = np.repeat(np.asarray(starts, np.intp) - (lengths.cumsum() - lengths), lengths)
        np.add.at(y, np.repeat(np.arange(len(lengths)), lengths), rows[np.arange(len(shifts)) + shifts])
    else:  # no identity takes part: `np.hypot.reduceat` leaves a lone element negative
        parts = [rows[start : start + length] for start, length in zip(starts, lengths)]
        y = np.stack([ufunc.reduce(part, dtype=dtype) if len(part) > 1 else part[0] for part in parts])
    return moveaxis(y, 0, axis)


def at(ufunc: np.ufunc, a: NdArray, indices: Any, *operand: ArrayLike) -> None:
    """An element that is named k times is changed in each of k rounds."""
    places = numbered(a)[Index(indices).key]
    values = [np.broadcast_to(asarray(b), places.shape).ravel() for b in operand]
    order = np.argsort(places := np.ravel(places), stable=True)
    turns = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    for turn in range(turns.max(initial=-1) + 1):
        due = order[turns == turn]
        key = np.unravel_index(places[due], a.shape) if a.ndim else None
        a[key] = ufunc(a[key], *[b[due] for b in values])


UFUNC_METHODS.update(reduce=reduce, accumulate=accumulate, reduceat=reduceat, at=at)
