"""Functions that rearrange one array. Where NumPy returns a view, so do these."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kaiten.core.access import as_scalar, unwrap
from kaiten.core.array import NdArray, asarray
from kaiten.guards.arguments import axes_of, axis_of
from kaiten.runtime.buffers import memory_order
from kaiten.support.types import ArrayLike, Axes, Plain

from ..operators.dispatch import implements
from ..operators.shapes import BroadcastTo, Reshape, Transpose


def outline(a: NdArray) -> Plain:
    """An array of `a`'s shape that takes no memory, on which NumPy can work out and check the shape of a result."""
    return np.broadcast_to(False, a.shape)


def _as_shape(shape: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if isinstance(shape, tuple | list) or np.ndim(shape) else [shape]))


@implements(np.reshape)
def reshape(a: NdArray, shape: Any = None, order: Any = "C", *, copy: bool | None = None) -> NdArray:
    if order not in ("C", "F"):
        outline(a).reshape(a.shape, order=order)  # NumPy checks the order
        order = "F" if order == "f" or (order in ("A", "a") and unwrap(a).flags.fnc) else "C"
    if copy is False:
        unwrap(a).reshape(_as_shape(shape), order=order, copy=False)  # NumPy refuses if there can be no view
    y = Reshape(_as_shape(shape))(a) if order == "C" else Reshape(_as_shape(shape)[::-1])(a.T).T
    return y.copy("K") if copy else y


@implements(np.ravel)
def ravel(a: NdArray, order: str = "C") -> NdArray:
    if order == "K":
        return ravel(a.transpose(memory_order(unwrap(a))))
    y = reshape(a, -1, order)
    return y if unwrap(y).flags.c_contiguous else y.copy()


@implements(np.transpose)
def transpose(a: NdArray, axes: Sequence[int] | None = None) -> NdArray:
    order = range(a.ndim)[::-1] if axes is None else axes_of("transpose", axes, a.shape)
    if len(order) != a.ndim:
        hint = f"; to exchange two axes, write x.swapaxes({order[0]}, {order[1]})" if len(order) == 2 else ""
        raise ValueError(f"transpose: axes {axes} do not fit shape {a.shape}{hint}")
    return Transpose(order)(a)


@implements(np.swapaxes)
def swapaxes(a: NdArray, axis1: int, axis2: int) -> NdArray:
    order = list(range(a.ndim))
    i, j = axis_of("swapaxes", axis1, a.shape), axis_of("swapaxes", axis2, a.shape)
    order[i], order[j] = j, i
    return Transpose(order)(a)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: NdArray) -> NdArray:
    return swapaxes(x, -1, -2)


def _permuting(function: Callable[..., Plain]) -> Callable[..., NdArray]:
    def permute(a: NdArray, *args: Any, **kwargs: Any) -> NdArray:
        # In an array whose axis k has length k, the new shape spells the permutation.
        return Transpose(function(np.empty(range(a.ndim)), *args, **kwargs).shape)(a)

    return permute


def _reshaping(function: Callable[..., Plain]) -> Callable[..., NdArray]:
    return lambda a, *args, **kwargs: Reshape(function(outline(a), *args, **kwargs).shape)(a)


def _for_each(function: Callable[[NdArray], NdArray]) -> Callable[..., Any]:
    return lambda *arys: function(asarray(arys[0])) if len(arys) == 1 else tuple(function(asarray(a)) for a in arys)


moveaxis = implements(np.moveaxis)(_permuting(np.moveaxis))
implements(np.rollaxis)(_permuting(np.rollaxis))
_function: Any
for _function in (np.squeeze, np.expand_dims):
    implements(_function)(_reshaping(_function))
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    implements(_function)(_for_each(_reshaping(_function)))


@implements(np.broadcast_to)
def broadcast_to(array: ArrayLike, shape: Any, subok: bool = False) -> NdArray:
    return BroadcastTo(_as_shape(shape))(array)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[NdArray, ...]:
    arrays = [asarray(a) for a in args]
    shape = np.broadcast_shapes(*[a.shape for a in arrays])
    return tuple(a if a.shape == shape else broadcast_to(a, shape) for a in arrays)


@implements(np.flip)
def flip(m: NdArray, axis: Axes = None) -> NdArray:
    axes = axes_of("flip", axis, m.shape)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


@implements(np.fliplr)
def fliplr(m: NdArray) -> NdArray:
    return flip(m, 1)


@implements(np.flipud)
def flipud(m: NdArray) -> NdArray:
    return flip(m, 0)


@implements(np.rot90)
def rot90(m: NdArray, k: int = 1, axes: Sequence[int] = (0, 1)) -> NdArray:
    first, second = axes_of("rot90", axes, m.shape)
    flipped = flip(m, [(), (second,), (first, second), (first,)][k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


@implements(np.copy)
def copy(a: NdArray, order: str = "K", subok: bool = False) -> NdArray:
    return as_scalar(a.copy(order), False)  # np.copy of a scalar is a 0-d array


@implements(np.astype)
def astype(x: NdArray, dtype: DTypeLike, *, copy: bool = True, device: str | None = None) -> NdArray:
    return x.to_device(device or "cpu").astype(dtype, copy=copy)
