"""Operands that mean more than their numbers: pandas' labels, xarray's dimensions, pint's units, `np.matrix`'s product.

A type that is known to hold an NdArray as it would a plain array is left to do the operation. Any other that NumPy
would have given way to is taken for its numbers, with a warning. SciPy's sparse matrices have rules of their own.
"""

from __future__ import annotations

import functools
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from types import FrameType
from typing import Any

import numpy as np

from ..core.array import NdArray, asarray
from ..core.table import METHODS

# Each library whose arrays can hold an NdArray, with the attribute in which they keep it.
_HOLDERS = {"xarray": "data", "pint": "magnitude"}


def _has_meaning(kind: type) -> bool:
    """Whether a plain array, meeting an operand of this type, would let it decide the result."""
    if issubclass(kind, NdArray) or kind in (np.ndarray, np.memmap):
        return False
    priority = getattr(kind, "__array_priority__", 0)
    return hasattr(kind, "__array_ufunc__") or (isinstance(priority, int | float) and priority > 0)


has_meaning: Callable[[type], bool] = functools.lru_cache(maxsize=256)(_has_meaning)


def _holder(kind: type) -> str | None:
    libraries = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((library for library in libraries if library in _HOLDERS), None)


def held(x: Any) -> Any:
    """The NdArray inside `x`, if there is one, or else `x`."""
    inner = x
    while has_meaning(type(inner)) and (library := _holder(type(inner))):
        inner = getattr(inner, _HOLDERS[library], None)
    return inner if isinstance(inner, NdArray) else x


def ufunc_result(ufunc: np.ufunc, inputs: Sequence[Any], **kwargs: Any) -> Any:
    """What another type makes of this call, or None if it is for kaiten to make."""
    others = [x for x in inputs if has_meaning(type(x))]
    for x in others:
        if getattr(x, "__array_ufunc__", True) is None:  # NumPy's way to ask that an operator be left to this type
            return NotImplemented
        if not kwargs and is_sparse(x):
            return METHODS["sparse operator"](ufunc, inputs)
        library = _holder(type(x))
        if library and "out" not in kwargs and not (library == "xarray" and ufunc.signature):  # xarray has no matmul
            return x.__array_ufunc__(ufunc, "__call__", *inputs, **kwargs)
    for x in others:
        numbers_of(x)
    return None


def takes_function(types: Iterable[Any]) -> bool:
    """Whether one of the `types` that `__array_function__` is given will carry out the function."""
    others = [kind for kind in types if has_meaning(kind)]
    if any(map(_holder, others)):
        return True
    for kind in others:
        _warn(kind)
    return False


def numbers_of(x: Any) -> NdArray:
    """`asarray`, where the code that follows might count on what `x` means."""
    numbers = asarray(x)
    if has_meaning(type(x)):
        _warn(type(x))
    return numbers


def is_pandas_writing() -> bool:
    """Whether this is `series += x`, in which pandas would fail obscurely if it were asked to give way."""
    return any(frame.f_code.co_name == "_inplace_method" for frame, _ in traceback.walk_stack(sys._getframe()))


def is_sparse(x: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x)


def is_sparse_operator(frame: FrameType, x: object) -> bool:
    """Whether `frame`, which converts `x`, is part of a sparse matrix's operator, as in `matrix @ x`.

    SciPy heeds no priority there. It leaves the operator to the other side only if that converts to a single object.
    """
    names = []
    while frame.f_globals.get("__name__", "").startswith("scipy.sparse._") and frame.f_back:
        names += [frame.f_code.co_name] * (frame.f_locals.get("other") is x)
        frame = frame.f_back
    return not {"__matmul__", "__mul__", "__truediv__"}.isdisjoint(names)


def _warn(kind: type) -> None:
    if issubclass(kind, np.ma.MaskedArray):  # `asarray` refuses it
        return
    library = kind.__module__.partition(".")[0]
    lost, spelling = {
        "pandas": ("labels, alignment and methods", "a.to_numpy()"),
        "xarray": ("dimensions and coordinates", "a.data"),
        "pint": ("units", "a.m_as(unit)"),
    }.get(library, ("own rules of arithmetic", "np.asarray(a)"))
    if issubclass(kind, np.matrix):
        lost, spelling = "matrix meaning of * and **", "np.asarray(a), with @ for the product"
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("kaiten", "numpy", "pandas"):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"kaiten takes this {kind.__name__} as plain numbers, without its {lost}, so the result may differ from "
        f"NumPy's. If the numbers are all that you mean, write {spelling}",
        stacklevel=level,
    )
