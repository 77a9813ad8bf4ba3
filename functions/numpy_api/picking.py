"""Functions that pick, repeat or reorder elements. NumPy itself works out which, and indexing does the rest."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray, plain, wrap
from kaiten.core.kinds import Selecting
from kaiten.core.peeking import constant
from kaiten.core.tape import Call
from kaiten.core.views import Viewing
from kaiten.guards.arguments import axis_of, choice
from kaiten.support.types import ArrayLike, Plain, Value
from kaiten.transforms.batching import batch_rule

from ..operators.dispatch import NoRuleError, implements
from ..operators.indexing import Index, Patch
from .joining import along
from .shapes import moveaxis, outline


def numbered(x: NdArray) -> Plain:
    """The position of each element in `x.ravel()`."""
    return np.arange(x.size).reshape(x.shape)


def _with_axis(op: str, a: ArrayLike, axis: int | None) -> tuple[NdArray, int]:
    """With no axis, these functions work on the flattened array."""
    x = asarray(a)
    x = x.ravel() if (axis is None and x.ndim > 1) or not x.ndim else x
    return x, axis_of(op, axis or 0, x.shape)


def _rearranging(function: Callable[..., Plain]) -> Callable[..., NdArray]:
    def rearrange(a: ArrayLike, *args: Any, **kwargs: Any) -> NdArray:
        x = asarray(a)
        return x.ravel()[function(numbered(x), *map(plain, args), **{k: plain(v) for k, v in kwargs.items()})]

    return rearrange


_function: Any
for _function in (np.repeat, np.tile, np.roll, np.delete, np.resize, np.fft.fftshift, np.fft.ifftshift):
    implements(_function)(_rearranging(_function))


@implements(np.take)
def take(a: ArrayLike, indices: ArrayLike, axis: int | None = None, *, mode: str = "raise") -> NdArray:
    x, axis = _with_axis("take", a, axis)
    given = constant(asarray(indices))
    if given.size and not np.can_cast(given.dtype, np.intp, "same_kind"):
        raise TypeError(f"take: the indices must be integers, got {given.dtype}")
    picks = given.astype(np.intp)
    if choice("take", "mode", mode, ("raise", "wrap", "clip")) != "raise":
        picks = picks % x.shape[axis] if mode == "wrap" else picks.clip(0, x.shape[axis] - 1)
    return x[along(axis, picks if isinstance(picks, NdArray) else np.asarray(picks))]


@implements(np.take_along_axis)
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> NdArray:
    x, axis = _with_axis("take_along_axis", arr, axis)
    return x[along_axis_key(x, indices, axis)]


def along_axis_key(x: NdArray, indices: ArrayLike, axis: int) -> tuple[Any, ...]:
    picks = constant(asarray(indices))
    if picks.ndim != x.ndim or picks.dtype.kind not in "iu":
        raise ValueError(
            f"an array of shape {x.shape} needs integer indices with as many axes, got {picks.dtype} {picks.shape}"
        )
    return tuple(picks if k == axis else grid for k, grid in enumerate(np.indices(x.shape, sparse=True)))


@implements(np.compress)
def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> NdArray:
    return take(a, np.flatnonzero(condition), axis)


@implements(np.sort)
def sort(
    a: NdArray, axis: int | None = -1, kind: str | None = None, *, stable: Any = None, descending: Any = None
) -> NdArray:
    direction: Any = {"descending": True} if descending else {}  # which NumPy has since 2.5
    return take_along_axis(a, np.argsort(a, axis, stable=True, **direction), axis)


@implements(np.sort_complex)
def sort_complex(a: NdArray) -> NdArray:
    return asarray(sort(a), np.sort_complex(np.empty(0, a.dtype)).dtype)


@implements(np.partition)
def partition(a: NdArray, kth: ArrayLike, axis: int | None = -1, *args: Any, **kwargs: Any) -> NdArray:
    # `argpartition` may choose another order than `partition` does, so match the two by rank.
    ranks = np.argsort(np.argsort(np.partition(a.data, plain(kth), axis, *args, **kwargs), axis, stable=True), axis)
    return take_along_axis(sort(a, axis), ranks, axis)


@implements(np.insert)
def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Any:
    x = asarray(arr)
    new = wrap(np.empty(asarray(values).shape, x.dtype))
    new[...] = values  # cast as NumPy would, except that a tracked value is never truncated to an integer
    pool: Any = np.concatenate([x.ravel(), new.ravel()])
    return pool[np.insert(numbered(x), plain(obj), numbered(new) + x.size, axis)]


class Diagonal(Viewing, Selecting):
    """A diagonal of the last two axes, as a read-only view."""

    def __init__(self, offset: int) -> None:
        self.offset = offset

    def forward(self, call: Call, x: Plain) -> Plain:
        return x.diagonal(self.offset, -2, -1)

    def backward(self, call: Call, grad: Value) -> Any:
        return (Patch(Index(_diagonal_key(grad.shape[-1], self.offset)), grad),)


def _diagonal_key(length: int, offset: int) -> tuple[Any, ...]:
    return ..., np.arange(length) + max(-offset, 0), np.arange(length) + max(offset, 0)


class SlidingWindows(Viewing, Selecting):
    """Every run of `size` elements along the last axis, as a read-only view."""

    def __init__(self, size: int) -> None:
        self.size = size

    def forward(self, call: Call, x: Plain) -> Plain:
        return np.lib.stride_tricks.sliding_window_view(x, self.size, -1)

    def backward(self, call: Call, grad: Value) -> Any:
        """each element of x gets the sum of g over the windows that hold it"""
        return (Patch(Index((..., np.add.outer(np.arange(grad.shape[-2]), np.arange(self.size)))), grad),)


batch_rule.register(SlidingWindows, lambda op, batch: op(*batch.xs))


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    if writeable:
        raise NoRuleError("kaiten has no derivative with writeable=True")
    np.lib.stride_tricks.sliding_window_view(outline(x), window_shape, axis)  # NumPy checks the arguments
    axes = range(x.ndim) if axis is None else [k % x.ndim for k in np.ravel(axis).tolist()]
    for size, k in zip(np.ravel(window_shape).tolist(), axes):
        x = moveaxis(SlidingWindows(size)(moveaxis(x, k, -1)), -2, k)
    return x


@implements(np.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> NdArray:
    return Diagonal(offset)(np.moveaxis(a, (axis1, axis2), (-2, -1)))


@implements(np.linalg.diagonal)
def matrix_diagonal(x: NdArray, *, offset: int = 0) -> NdArray:
    return diagonal(x, offset, -2, -1)


@implements(np.trace)
def trace(a: NdArray, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> NdArray:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@implements(np.linalg.trace)
def matrix_trace(x: NdArray, *, offset: int = 0, dtype: Any = None) -> NdArray:
    return trace(x, offset, -2, -1, dtype)


@implements(np.diag)
def diag(v: NdArray, k: int = 0) -> NdArray:
    if v.ndim not in (1, 2):
        raise ValueError(f"np.diag: needs a vector or a matrix, got shape {v.shape}")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    matrix = np.zeros_like(v, shape=(v.size + abs(k),) * 2)
    matrix[_diagonal_key(v.size, k)] = v.ravel()
    return matrix


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Any:
    return np.where(np.tril(np.ones(m.shape[-2:], bool), k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Any:
    return np.where(np.triu(np.ones(m.shape[-2:], bool), k), m, m.dtype.type(0))


@implements(np.meshgrid)
def meshgrid(*xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> tuple[NdArray, ...]:
    vectors = [asarray(x).ravel() for x in xi]
    grids = np.meshgrid(*map(numbered, vectors), copy=False, sparse=sparse, indexing=indexing)
    return tuple(x[grid] for x, grid in zip(vectors, grids))
