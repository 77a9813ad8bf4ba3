"""The ways to make an array that NumPy cannot dispatch. Each is NumPy's own until an NdArray takes part."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.access import as_scalar, is_scalar, unwrap
from ..core.array import NdArray, asarray, wrap
from ..core.interpreter import mode
from ..core.peeking import rarely
from ..functions.operators.conversion import fillable
from ..guards.arguments import choice
from ..guards.conversion import is_anything_tracked
from ..support.types import ArrayLike
from ._callbacks import apply_along_axis, piecewise
from ._mirror import has_ndarray, numbers, taking_lists

STAND_INS: dict[str, Any] = {"apply_along_axis": apply_along_axis, "piecewise": piecewise}


def _blank(function: Callable[..., Any]) -> Callable[..., Any]:
    """An array is made before the values that it will hold, so it is an NdArray whenever those might be tracked."""

    @functools.wraps(function)
    def blank(*args: Any, **kwargs: Any) -> Any:
        made = function(*args, **kwargs)
        values = unwrap(made) if isinstance(made, NdArray) else made
        if type(values) is not np.ndarray or not values.dtype.isnative:
            return made
        if mode.get().follows_values:
            return fillable(made) if values.dtype.kind in "biufc" else made
        return wrap(made) if made is values and values.dtype.kind in "fc" and is_anything_tracked() else made

    return blank


STAND_INS.update({name: _blank(getattr(np, name)) for name in ("zeros", "ones", "empty", "eye", "identity")})
STAND_INS.update({f.__name__: _blank(taking_lists(f)) for f in (np.zeros_like, np.ones_like, np.empty_like)})


def _filled(blank: Any, value: ArrayLike) -> NdArray:
    x = asarray(blank)
    x[...] = value
    return x


@functools.wraps(np.full)
def _full(shape: Any, fill_value: ArrayLike, dtype: DTypeLike | None = None, *args: Any, **kwargs: Any) -> Any:
    if not has_ndarray(fill_value):
        return np.full(shape, fill_value, dtype, *args, **kwargs)
    value = asarray(fill_value, dtype)
    return _filled(fillable(np.zeros(shape, value.dtype, *args, **kwargs)), value)


@functools.wraps(np.full_like)
def _full_like(a: ArrayLike, fill_value: ArrayLike, *args: Any, **kwargs: Any) -> Any:
    if not (has_ndarray(a) or has_ndarray(fill_value)):
        return np.full_like(a, fill_value, *args, **kwargs)
    return _filled(fillable(np.zeros_like(unwrap(asarray(a)), *args, **kwargs)), fill_value)


STAND_INS.update(full=_blank(_full), full_like=_blank(_full_like))


def _converts(function: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Stand in for `function` where its first argument has an NdArray, and the result is to hold numbers."""

    def register(convert: Callable[..., Any]) -> Callable[..., Any]:
        first = "object" if function is np.array else "a"

        @functools.wraps(function)
        def converting(*args: Any, **kwargs: Any) -> Any:
            if not args and first in kwargs:
                args = (kwargs.pop(first),)
            if args and has_ndarray(args[0]):
                dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
                if dtype is None or np.dtype(dtype).kind in "biufc":
                    return convert(*args, **kwargs)
            return function(*args, **kwargs)

        STAND_INS[function.__name__] = converting
        return convert

    return register


@_converts(np.array)
def array(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> NdArray:
    x, order = asarray(a, dtype), choice("array", "order", (order or "K").upper(), ("K", "A", "C", "F"))
    if order in "CF" and not unwrap(x).flags[order]:
        x = x.copy(order)
    if x is not a and copy is False:
        raise ValueError("array: copy=False, but this list, dtype or order needs a copy")
    if x is a and copy:
        x = x.copy(order)
    if is_scalar(x):
        x = as_scalar(x.copy(), False)
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape) if x.ndim < ndmin else x


@_converts(np.asarray)
@_converts(np.asanyarray)
def as_array(a: ArrayLike, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=order).to_device(device or "cpu")


@_converts(np.asarray_chkfinite)
def _as_finite_array(a: ArrayLike, dtype: DTypeLike | None = None, order: Any = None) -> Any:
    if rarely(~np.isfinite(x := as_array(a, dtype, order))):
        raise ValueError("array must not contain infs or NaNs")
    return x


_converts(np.ascontiguousarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1))
_converts(np.asfortranarray)(lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1))
STAND_INS["isscalar"] = functools.wraps(np.isscalar)(
    lambda element: is_scalar(element) if isinstance(element, NdArray) else np.isscalar(element)
)


@functools.wraps(np.fromiter)
def _from_iterable(iter: Any, dtype: DTypeLike, count: int = -1, **kwargs: Any) -> Any:
    if not is_anything_tracked():
        return np.fromiter(iter, dtype, count, **kwargs)
    items = [*itertools.islice(iter, count if count >= 0 else None)]
    checked = np.fromiter(numbers(items), dtype, count, **kwargs)
    return asarray(items, checked.dtype).reshape(checked.shape) if has_ndarray(items) else checked


class vectorize(np.vectorize):
    """NumPy's class, which given an NdArray calls the function on each of its elements, and stacks the results."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        if self.signature is not None or not any(map(has_ndarray, given.values())):
            return super().__call__(*args, **kwargs)
        keys = [key for key in given if key not in self.excluded]
        arrays = [asarray(given[key]) if has_ndarray(given[key]) else np.asarray(given[key]) for key in keys]
        shape = np.broadcast_shapes(*[x.shape for x in arrays])
        arrays, results = [np.broadcast_to(x, shape) for x in arrays], []
        for index in np.ndindex(shape):
            each = given | {key: x[index] for key, x in zip(keys, arrays)}
            results.append(self.pyfunc(*[each.pop(i) for i in range(len(args))], **each))
        is_several = bool(results) and isinstance(results[0], tuple)
        columns = [*zip(*results)] if is_several else [results]
        dtypes = self.otypes or [None] * len(columns)
        ys = [asarray([*column], dtype).reshape(shape) for column, dtype in zip(columns, dtypes, strict=True)]
        return tuple(ys) if is_several else ys[0]


class Joiner:
    """`r_` or `c_`. NumPy's own lays out the elements' numbers, and the elements are then put in their places."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __getitem__(self, key: Any) -> Any:
        join, items = getattr(np, self.name), key if isinstance(key, tuple) else (key,)
        if not has_ndarray(items):
            return join[key]
        directives = items[:1] if isinstance(items[0], str) else ()
        if directives in (("r",), ("c",)):
            raise ValueError(f"{self.name}: {items[0]!r} makes an np.matrix, which cannot hold an NdArray")
        parts = [np.r_[x] if isinstance(x, slice) else x for x in items[len(directives) :]]
        dtype = np.result_type(*[x if type(x) in (int, float, complex) else asarray(x).dtype for x in parts])
        arrays = [asarray(x, dtype) for x in parts]
        starts = np.cumsum([0, *[x.size for x in arrays]])
        places = [np.arange(start, start + x.size).reshape(x.shape) for start, x in zip(starts, arrays)]
        return np.concatenate([x.ravel() for x in arrays])[join[*directives, *places]]


STAND_INS.update(fromiter=_from_iterable, vectorize=vectorize, r_=Joiner("r_"), c_=Joiner("c_"))
