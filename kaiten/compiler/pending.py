"""`Pending` stands in for a plain array in an op's own `forward` and `backward`, and turns them into launches.

An op that asks for a kernel gets it, whatever the size. What else it does in NumPy becomes launches too, if it is among
the few things here. All the rest is refused, and that op then runs its ordinary code.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..core.backend import BACKENDS
from ..runtime import buffers, gemm, kernels
from ..runtime.backend import kernel_of
from ..runtime.elementwise import apply_loop, assign, converted, copy, reduce_loop, typed, zeros
from ..runtime.layout import contiguous
from ..runtime.listing import Listing
from ..runtime.planning import Declined, constant, empty, empty_like, in_place_of, launch, listing
from ..support import trees
from ..support.types import Plain
from .instructions import Refused


class PendingListing(Listing):
    def __init__(self) -> None:
        super().__init__()
        self.is_inside = False  # of a planned function, where arrays are bare stand-ins
        self.cost = 0.0  # the highest for which a kernel was asked

    def bare(self, x: Any) -> Any:
        if type(x) is Pending:
            return x.stand_in
        return self.constant(x.copy("K")) if type(x) is np.ndarray and not self.buffer_of(x) else x

    def include(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        if self.is_inside:
            return function(*args)
        start, self.is_inside = len(self.launches), True
        try:
            return trees.map_leaves(Pending, function(*map(self.bare, args)))
        except Declined:
            del self.launches[start:]
            raise
        finally:
            self.is_inside = False


def _find(reference: Callable[..., Any], like: Pending, cost: float, dtypes: str | None) -> Any:
    if not cost or (dtypes is not None and like.dtype.char not in dtypes):
        return None
    listing.get().cost = max(listing.get().cost, cost)
    return kernel_of(reference)


def _listed(function: Callable[..., Any]) -> Any:
    """A function of stand-ins, as one of Pendings."""
    return lambda *args: listing.get().include(function, args)


def _view(method: Any) -> Any:
    return lambda self, *args, **kwargs: Pending(method(self.stand_in, *args, **kwargs))


def _refuse(*_: Any, **__: Any) -> Any:
    raise Refused


def _strictly(function: Callable[..., Any]) -> Any:
    """It refuses the options of NumPy's that it does not have."""

    def checked(*args: Any, **kwargs: Any) -> Any:
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError:
            raise Refused from None
        return function(*args, **kwargs)

    return checked


def _basic(key: Any) -> tuple[Any, ...]:
    """An index that gives a view, and never a scalar."""
    parts = key if type(key) is tuple else (key,)
    if not all(part is None or part is ... or type(part) in (int, slice) for part in parts):
        raise Refused
    return parts if ... in parts else (*parts, ...)


class Pending(NDArrayOperatorsMixin):
    def __init__(self, stand_in: Plain) -> None:
        assert type(stand_in) is np.ndarray
        self.stand_in = stand_in

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype", "ndim", "size", "strides", "itemsize", "nbytes"):
            return getattr(self.stand_in, name)
        raise Refused if hasattr(np.ndarray, name) and not name.startswith("_") else AttributeError(name)

    __bool__ = __float__ = __int__ = __index__ = __complex__ = __array__ = _refuse
    transpose, swapaxes, squeeze = map(_view, (np.ndarray.transpose, np.ndarray.swapaxes, np.ndarray.squeeze))
    T, mT = property(transpose), property(_view(np.matrix_transpose))

    def __len__(self) -> int:
        return len(self.stand_in)

    def __getitem__(self, key: Any) -> Pending:
        return Pending(self.stand_in[_basic(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        _listed(assign)(self[key], _listed(copy)(np.asarray(value) if np.isscalar(value) else value))

    def reshape(self, *shape: Any) -> Pending:
        try:
            return Pending(self.stand_in.reshape(*shape, copy=False))
        except ValueError:
            return Pending(_listed(contiguous)(self).stand_in.reshape(*shape))

    @_strictly
    def ravel(self) -> Pending:
        return self.reshape(-1)

    @_strictly
    def astype(self, dtype: Any, order: str = "K") -> Any:
        if order not in "KC":
            raise Refused
        return _listed(lambda a: assign(empty_like(a, dtype) if order == "K" else empty(a.shape, dtype), a))(self)

    def copy(self, order: str = "C") -> Any:
        return self.astype(self.dtype, order)

    def conj(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    @property
    def real(self) -> Any:
        return _refuse() if self.dtype.kind == "c" else self

    def reduce(self, ufunc: np.ufunc, axis: Any, keepdims: bool, dtype: Any = None) -> Any:
        if self.dtype.char == "e":  # NumPy adds these up in a wider type
            raise Refused
        x: Any = self if dtype is None else _listed(converted)(self, np.dtype(dtype))
        return reduce_loop(ufunc, 0, x, normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim), keepdims)

    @_strictly
    def sum(self, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        return self.reduce(np.add, axis, keepdims, dtype or np.zeros(0, self.dtype).sum().dtype)

    @_strictly
    def mean(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        total = self.sum(axis, self.dtype if self.dtype.kind in "fc" else float, keepdims=keepdims)
        return total / (self.size // total.size)

    @_strictly
    def max(self, axis: Any = None, *, keepdims: bool = False, initial: float = -math.inf) -> Any:
        return self.reduce(np.maximum, axis, keepdims) if initial == -math.inf else _refuse()

    @_strictly
    def min(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self.reduce(np.minimum, axis, keepdims)

    def any(self, *args: Any, **kwargs: Any) -> Any:
        """The ops ask this to take their usual way. The launches stop where the answer would be yes."""
        if args or kwargs:
            return np.any(self, *args, **kwargs)
        _listed(_look_for)(kernels.holds_anywhere, _listed(converted)(self, np.dtype(bool)))
        return False

    def all(self, *args: Any, **kwargs: Any) -> Any:
        return np.all(self, *args, **kwargs) if args or kwargs else not np.logical_not(self).any()

    def check(self) -> None:
        """Stop the launches unless every element is finite."""
        if self.dtype.char not in "fd":
            raise Refused
        _listed(_look_for)(kernels.is_not_finite, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *xs: Any, out: Any = None, **options: Any) -> Any:
        if method == "at" and ufunc is np.add and xs[0] is self and type(xs[2]) is Pending:
            if listing.get().buffer_of(self.stand_in) == listing.get().buffer_of(xs[2].stand_in):
                raise Refused
            return _listed(lambda part, values: apply_loop(np.add, 0, part, part, values))(self[xs[1]], xs[2])
        if method == "reduce" and ufunc is np.add:
            return self.sum(**{"axis": 0} | options)
        if method != "__call__" or options or (ufunc is np.matmul and min(map(np.ndim, xs)) < 2):
            raise Refused
        y = gemm.matmul(*xs) if ufunc is np.matmul else apply_loop(ufunc, 0, None, *typed(ufunc, xs))
        return y if out is None else _listed(assign)(out[0], y) if type(out[0]) is Pending else _refuse()

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.shape, np.ndim, np.size, np.result_type, np.may_share_memory, np.iscomplexobj):
            return function(*[x.stand_in if type(x) is Pending else x for x in args], **kwargs)
        if function in (np.broadcast_to, np.transpose, np.moveaxis, np.swapaxes, np.expand_dims, np.squeeze):
            return _view(function)(*args, **kwargs)
        if function in (np.sum, np.mean, np.max, np.min) and args[0] is self:
            return getattr(self, function.__name__)(*args[1:], **kwargs)
        return _strictly(_FUNCTIONS.get(function, _refuse))(*args, **kwargs)


BACKENDS[Pending] = _find


def _look_for(kernel: Any, x: Plain) -> None:
    flat = contiguous(x.transpose(buffers.memory_order(x))).reshape(-1)
    launch(kernel, flat.size, flat.size / 4, flat)


def _chosen(condition: Plain, a: Any, b: Any) -> Plain:
    dtype, shape = np.result_type(a, b), np.broadcast_shapes(*map(np.shape, (condition, a, b)))
    if dtype.char not in "fd?l":
        raise Refused
    order = buffers.memory_order(condition) if condition.shape == shape else list(range(len(shape)))

    def flat(x: Plain) -> Plain:
        return contiguous(np.broadcast_to(x, shape).transpose(order)).reshape(-1)

    choices = [converted(x, dtype) if type(x) is np.ndarray else constant(x, dtype) for x in (a, b)]
    choices, y = [x.reshape(1) if x.size == 1 else flat(x) for x in choices], empty([math.prod(shape)], dtype)
    launch(kernels.choose, y.size, y.size / 2, y, flat(converted(condition, np.dtype(bool))), *choices)
    return buffers.undo_order(in_place_of(y, *choices).reshape([shape[axis] for axis in order]), order)


def _where(condition: Any, a: Any, b: Any) -> Any:
    return _listed(_chosen)(condition if type(condition) is Pending else np.asarray(condition), a, b)


def _joined(axis: int, *arrays: Plain) -> Plain:
    """In the layout of the largest."""
    shape, at = list(arrays[0].shape), 0
    shape[axis] = sum(a.shape[axis] for a in arrays)
    order = buffers.memory_order(max(arrays, key=np.size))
    y = buffers.undo_order(empty([shape[axis] for axis in order], np.result_type(*arrays)), order)
    for a in arrays:
        assign(y.swapaxes(0, axis)[at : (at := at + a.shape[axis])].swapaxes(0, axis), a)
    return y


def _concatenate(arrays: Sequence[Any], axis: int = 0) -> Any:
    return _refuse() if axis is None else _listed(_joined)(axis, *arrays)


def _stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return _concatenate([np.expand_dims(a, axis) for a in arrays], axis)


def _zeros_like(a: Pending, dtype: Any = None, *, shape: Any = None) -> Any:
    return _listed(zeros)(a.shape if shape is None else shape, dtype or a.dtype)


def _truth(ufunc: np.ufunc, x: Pending, axis: Any = None, *, keepdims: bool = False) -> Any:
    return x.reduce(ufunc, axis, keepdims, bool)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.zeros_like: _zeros_like,
    np.any: functools.partial(_truth, np.logical_or),
    np.all: functools.partial(_truth, np.logical_and),
}
