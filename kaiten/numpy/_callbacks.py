"""Functions that call the user's on a plain array, which may return tracked values, as in a piecewise fit to data.

NumPy runs them first, and is shown only numbers. If any was an NdArray's, the same results go through kaiten's rule.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.array import asarray
from ._mirror import has_ndarray, numbers

# `wraps` cannot be checked against NumPy's overloads.
# mypy: disable-error-code="arg-type"


def _noting(function: Callable[..., Any], results: list[Any], args: Any, kwargs: Any) -> Callable[[Any], Any]:
    def noting(x: Any) -> Any:
        results.append(function(x, *args, **kwargs))
        return numbers(results[-1])

    return noting


def _replaying(results: list[Any]) -> Callable[[Any], Any]:
    remaining = iter(results)
    return lambda _: next(remaining)


@functools.wraps(np.apply_along_axis)
def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    if has_ndarray(arr):
        return np.apply_along_axis(func1d, axis, asarray(arr), *args, **kwargs)
    results: list[Any] = []
    y = np.apply_along_axis(_noting(func1d, results, args, kwargs), axis, arr)
    return np.apply_along_axis(_replaying(results), axis, asarray(arr)) if has_ndarray(results) else y


@functools.wraps(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    if has_ndarray([x, condlist]):
        return np.piecewise(asarray(x), condlist, funclist, *args, **kw)
    results: list[Any] = []
    y = np.piecewise(x, condlist, [_noting(f, results, args, kw) if callable(f) else numbers(f) for f in funclist])
    if not has_ndarray([results, funclist]):
        return y
    replay = _replaying(results)
    return np.piecewise(asarray(x), condlist, [replay if callable(f) else f for f in funclist])
