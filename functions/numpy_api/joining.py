"""Joining arrays and splitting them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.kinds import Routing
from kaiten.core.tape import Call
from kaiten.guards.arguments import axis_of
from kaiten.support.types import ArrayLike, Plain, Value

from ..operators.dispatch import implements


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The key that applies `index` to one axis."""
    return *[slice(None)] * axis, index


class Concatenate(Routing):
    pushes = ("where the parts start",)

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def forward(self, call: Call, *xs: Plain) -> Any:
        if len({(x.ndim, x.shape[: self.axis], x.shape[self.axis + 1 :]) for x in xs}) > 1:
            raise ValueError(f"concatenate: shapes {[x.shape for x in xs]} differ in more than axis {self.axis}")
        call.stack.append([0, *itertools.accumulate(x.shape[self.axis] for x in xs)])
        return np.concatenate(xs, self.axis)

    def backward(self, call: Call, grad: Value) -> Any:
        """each input gets its own part of g"""
        edges = itertools.pairwise(call.stack.pop())
        return tuple(parent and grad[along(self.axis, slice(*edge))] for parent, edge in zip(call.parents, edges))


def _cast(arrays: Sequence[ArrayLike], dtype: DTypeLike | None, casting: Any) -> list[NdArray]:
    xs = [asarray(x) for x in arrays]
    if dtype is None and casting in ("same_kind", "safe", "unsafe"):
        return xs
    target = np.result_type(*[x.dtype for x in xs]) if dtype is None else dtype
    return [x.astype(target, casting=casting, copy=False) for x in xs]


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[ArrayLike], axis: int | None = 0, *, dtype: DTypeLike | None = None, casting: str = "same_kind"
) -> NdArray:
    xs = [x.ravel() if axis is None else x for x in _cast(arrays, dtype, casting)]
    return Concatenate(axis_of("concatenate", axis or 0, xs[0].shape))(*xs)


@implements(np.stack)
def stack(
    arrays: Sequence[ArrayLike], axis: int = 0, *, dtype: DTypeLike | None = None, casting: str = "same_kind"
) -> Any:
    joined: Any = asarray(_cast(arrays, dtype, casting))
    return np.moveaxis(joined, 0, axis_of("stack", axis, joined.shape)).copy() if axis else joined


def _at_least(function: Any, arrays: Sequence[ArrayLike]) -> list[NdArray]:
    return [function(asarray(x)) for x in arrays]


@implements(np.hstack)
def hstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> NdArray:
    xs = _at_least(np.atleast_1d, tup)
    return concatenate(xs, min(xs[0].ndim - 1, 1), dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> NdArray:
    return concatenate(_at_least(np.atleast_2d, tup), 0, dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Sequence[ArrayLike]) -> NdArray:
    return concatenate(_at_least(np.atleast_3d, tup), 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[ArrayLike]) -> NdArray:
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in map(asarray, tup)], 1)


@implements(np.append)
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> NdArray:
    return concatenate([arr, values], axis)


@implements(np.block)
def block(arrays: Any) -> NdArray:
    def depth(item: Any) -> int:
        if isinstance(item, tuple):
            raise TypeError("np.block: only lists arrange blocks, not tuples")
        depths = {depth(part) + 1 for part in item} if isinstance(item, list) else {0}
        if len(depths) != 1:
            raise ValueError("np.block: the lists must be non-empty and nested equally deep")
        return depths.pop()

    def most_axes(item: Any) -> int:
        return max(map(most_axes, item)) if isinstance(item, list) else np.ndim(item)

    def join(item: Any, level: int) -> NdArray:
        if level:
            return concatenate([join(part, level - 1) for part in item], -level)
        return asarray(item)[(None,) * (ndim - np.ndim(item))]

    ndim = max(depth(arrays), most_axes(arrays))
    return join(arrays, depth(arrays)).copy()


@implements(np.array_split)
def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[NdArray]:
    x = asarray(ary)
    axis = axis_of("split", axis, x.shape)
    pieces = np.array_split(np.arange(x.shape[axis]), plain(indices_or_sections))
    return [x[along(axis, slice(p[0], p[-1] + 1) if p.size else slice(0))] for p in pieces]


@implements(np.split)
def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[NdArray]:
    pieces = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and pieces[0].shape != pieces[-1].shape:
        raise ValueError(
            f"split: axis {axis} of shape {ary.shape} does not divide into {indices_or_sections} equal parts"
        )
    return pieces


@implements(np.hsplit)
def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[NdArray]:
    return split(ary, indices_or_sections, int(np.ndim(ary) > 1))


@implements(np.vsplit)
def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[NdArray]:
    if np.ndim(ary) < 2:
        raise ValueError(f"vsplit: needs at least 2 axes, got shape {np.shape(ary)}")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: ArrayLike, indices_or_sections: Any) -> list[NdArray]:
    return split(ary, indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: Any, *, axis: int = 0) -> tuple[NdArray, ...]:
    return tuple(np.moveaxis(x, axis, 0))
