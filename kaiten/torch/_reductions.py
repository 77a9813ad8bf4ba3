"""Sums, statistics and norms, over whole axes or running along one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import functions as F
from ..core.access import unwrap
from ..core.array import NdArray, asarray
from ..core.table import FUNCTIONS
from ..support.types import Value
from . import return_types
from ._dtypes import as_float, promoted
from ._pointwise import tensor_only
from ._tables import enter, mirror, offer

_average = FUNCTIONS[np.mean]  # the rule itself, as going by way of NumPy takes longer than a small mean


def axes(x: Value, dim: Any) -> Any:
    """`dim` as NumPy takes it. An empty list means all, and a tensor with no axes may be treated as having one."""
    if dim is None or (type(dim) is int and x.ndim):
        return dim
    dims = tuple(map(int, dim)) if isinstance(dim, list | tuple | range) else (int(dim),)
    if not x.ndim and dims not in ((), (0,), (-1,)):
        raise IndexError(f"dimension {dim} is out of range for a tensor with no axes")
    return dims if dims and x.ndim else None


def along(function: Callable[[Value, int], Any], x: Value, dim: int) -> Any:
    """`function(x, dim)`, whose results have as many axes as `x`, even if that is none."""
    if x.ndim:
        return function(x, int(dim))
    result = function(x.reshape(1), int(dim))
    return tuple(y.reshape(()) for y in result) if isinstance(result, tuple) else result.reshape(())


def inexact(name: str, x: Value, dtype: Any = None) -> Any:
    x = tensor_only(name, x) if dtype is None else asarray(x, dtype)
    if unwrap(x).dtype.kind not in "fc":
        raise RuntimeError(f"{name}: needs a floating-point or complex tensor, got one of {x.dtype}; use .float()")
    return x


def _total_type(name: str, x: Value, dtype: Any) -> Any:
    return dtype if dtype is not None or unwrap(tensor_only(name, x)).dtype.kind in "fc" else np.int64


def _total(name: str) -> None:
    reduce = FUNCTIONS[getattr(np, name)]

    def function(input: Value, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        dtype = _total_type(name, input, dtype)
        if dtype is None and unwrap(input).itemsize == 2:  # a sum of halves would soon stop growing
            return reduce(input, axes(input, dim), np.float32, keepdims=keepdim).astype(np.float16)
        return reduce(input, axes(input, dim), dtype, keepdims=keepdim)

    enter(mirror(function, name), name)


def _running(name: str) -> None:
    def function(input: Value, dim: int, *, dtype: Any = None) -> Any:
        return along(lambda x, axis: getattr(np, name)(x, axis, _total_type(name, x, dtype)), input, dim)

    enter(mirror(function, name), name, in_place=True)


def _plain(name: str, reduce: Callable[..., Any]) -> None:
    def function(input: Value, dim: Any = None, keepdim: bool = False) -> Any:
        return reduce(tensor_only(name, input), axes(input, dim), keepdims=keepdim)

    enter(mirror(function, name), name)


def _truth(name: str) -> None:
    def function(input: Value, dim: Any = None, keepdim: bool = False) -> Any:
        over = () if isinstance(dim, list | tuple) and not dim else axes(tensor_only(name, input), dim)
        result = getattr(np, name)(input, over, keepdims=keepdim)
        return result.astype(np.uint8) if input.dtype == np.uint8 else result

    enter(mirror(function, name), name)


for _name in "sum", "prod", "nansum":
    _total(_name)
for _name in "cumsum", "cumprod":
    _running(_name)
for _name in "all", "any":
    _truth(_name)
_plain("amax", np.max)
_plain("amin", np.min)
_plain("logsumexp", lambda x, axis, keepdims: F.logsumexp(as_float(x), axis, keepdims))
_plain("count_nonzero", lambda x, axis, keepdims: np.sum(x != 0, axis, np.int64, keepdims=keepdims))


@offer()
def _aminmax(input: Value, *, dim: int | None = None, keepdim: bool = False) -> Any:
    return return_types.aminmax(*(f(input, axes(input, dim), keepdims=keepdim) for f in (np.min, np.max)))


@offer()
def _mean(input: Value, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    x = inexact("mean", input, dtype)
    if not unwrap(x).size:
        return x.sum(axes(x, dim), keepdims=keepdim) * math.nan
    return _average(x, axes(x, dim), keepdims=keepdim)


@offer()
def _nanmean(input: Value, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    x, over = inexact("nanmean", input, dtype), axes(input, dim)
    return np.nansum(x, over, keepdims=keepdim) / np.sum(x == x, over, keepdims=keepdim).astype(x.dtype)


def _spread(name: str, with_mean: bool) -> None:
    def function(
        input: Value, dim: Any = None, unbiased: bool | None = None, keepdim: bool = False, *, correction: Any = None
    ) -> Any:
        if isinstance(dim, bool):  # var(input, unbiased)
            dim, unbiased = None, dim
        if unbiased is not None and correction is not None:
            raise TypeError(f"{name}: takes `unbiased` or `correction`, not both")
        x, over = inexact(name, input), axes(input, dim)
        ddof = int(unbiased is None or unbiased) if correction is None else correction
        y = getattr(np, name)(x, over, ddof=ddof, keepdims=keepdim)
        return (y, _mean(x, dim, keepdim)) if with_mean else y

    enter(mirror(function, full := name + "_mean" * with_mean), full, method=not with_mean)


for _name in "var", "std":
    _spread(_name, False)
    _spread(_name, True)


def _normalising(name: str) -> None:
    def function(input: Value, dim: int, dtype: Any = None) -> Any:
        return along(getattr(F, name), inexact(name, input, dtype), dim)

    enter(mirror(function, name), name)


for _name in "softmax", "log_softmax":
    _normalising(_name)


@offer()
def _logcumsumexp(input: Value, dim: int) -> Any:
    return along(np.logaddexp.accumulate, as_float(input), dim)


def vector_norm(x: Value, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return np.linalg.vector_norm(inexact("norm", x, dtype), axis=axes(x, dim), keepdims=keepdim, ord=ord)


@offer()
def _norm(input: Value, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    if p == "nuc":
        return np.linalg.norm(inexact("norm", input, dtype), p, axes(input, dim), keepdim)
    return vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


@offer()
def _dist(input: Value, other: Value, p: float = 2) -> Any:
    return vector_norm(np.subtract(*promoted(input, other)), p)


@offer(in_place=True)
def _renorm(input: Value, p: float, dim: int, maxnorm: float) -> Any:
    if input.ndim < 2 or p <= 0 or maxnorm < 0:
        raise ValueError(f"renorm: needs two axes or more, p > 0 and maxnorm >= 0; got {input.shape}, {p}, {maxnorm}")
    norms = vector_norm(input, p, np.delete(np.arange(input.ndim), dim).tolist(), True)
    return input * np.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)


@offer()
def _trace(input: Value) -> Any:
    if input.ndim != 2:
        raise ValueError(f"trace: needs a matrix, got shape {input.shape}")
    return np.trace(input, dtype=_total_type("trace", input, None))


@offer()
def _diff(input: Value, n: int = 1, dim: int = -1, prepend: Value = None, append: Value = None) -> Any:
    parts = promoted(*[part for part in (prepend, input, append) if part is not None])
    return np.diff(np.concatenate(parts, dim), n, dim) if n else input.copy()


def _trapezia(y: Value, x: Value, dx: float | None, dim: int) -> Any:
    """The area over each interval, along the last axis."""
    if x is not None and dx is not None:
        raise TypeError("trapezoid: takes `x` or `dx`, not both")
    if x is None:
        y = as_float(y)
        y, widths = np.moveaxis(y, dim, -1), 1 if dx is None else dx
    else:
        y, x = promoted(y, x, floating=True)
        x = x if x.ndim == 1 else np.moveaxis(x[(None,) * (y.ndim - x.ndim)], dim, -1)
        y, widths = np.moveaxis(y, dim, -1), np.diff(x)
        if x.shape[-1] != y.shape[-1]:
            raise ValueError(f"trapezoid: got {x.shape[-1]} points for {y.shape[-1]} values")
    return (y[..., 1:] + y[..., :-1]) * widths / 2


@offer("trapz", method=False)
def _trapezoid(y: Value, x: Value = None, *, dx: float | None = None, dim: int = -1) -> Any:
    return _trapezia(y, x, dx, dim).sum(-1)


@offer(method=False)
def _cumulative_trapezoid(y: Value, x: Value = None, *, dx: float | None = None, dim: int = -1) -> Any:
    return np.moveaxis(_trapezia(y, x, dx, dim).cumsum(-1), -1, dim)


@offer(method=False)
def _gradient(input: Value, *, spacing: Any = None, dim: Any = None, edge_order: int = 1) -> Any:
    x, steps = as_float(input), spacing if isinstance(spacing, list | tuple) else [1 if spacing is None else spacing]
    slopes = np.gradient(x, *steps, axis=axes(x, dim), edge_order=edge_order)  # type: ignore[call-overload]
    return tuple(asarray(y, x.dtype) for y in ([slopes] if isinstance(slopes, NdArray) else slopes))


@offer()
def _cov(input: Value, *, correction: int = 1, fweights: Value = None, aweights: Value = None) -> Any:
    x = as_float(input)
    return asarray(np.cov(x, ddof=correction, fweights=fweights, aweights=aweights), x.dtype)


@offer()
def _corrcoef(input: Value) -> Any:
    return asarray(np.corrcoef(x := as_float(input)), x.dtype)
