"""Picking elements by their order, and counting them. Every sort is stable."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.array import NdArray, asarray
from ..support.types import Value
from . import return_types
from ._dtypes import as_long, promoted
from ._pointwise import tensor_only
from ._reductions import along, axes, inexact
from ._tables import enter, mirror, offer

Finder = Callable[[Value, int], Any]  # gives indices along an axis


def _picked(name: str, find: Finder, input: Value, dim: int, keepdim: bool = True) -> Any:
    def pick(x: Value, axis: int) -> Any:
        indices = find(x.detach(), axis)
        values = np.take_along_axis(x, indices, axis)
        indices = indices.astype(np.int64)  # a copy, since the caller may write to it
        return (values, indices) if keepdim else (values.squeeze(axis), indices.squeeze(axis))

    return getattr(return_types, name)(*along(pick, tensor_only(name, input), dim))


def _extremes(name: str, pairwise: np.ufunc) -> None:
    whole, find = getattr(np, name), getattr(np, f"arg{name}")

    def extreme(input: Value, dim: Any = None, keepdim: bool = False, *, other: Value = None) -> Any:
        if other is not None or isinstance(dim, NdArray):
            return pairwise(*promoted(input, dim if other is None else other))
        if dim is None:
            return whole(tensor_only(name, input), keepdims=keepdim)
        if not isinstance(dim, int):
            raise TypeError(f"{name}: dim must be one integer, got {dim!r}; a{name} takes several, and clamp a bound")
        return _picked(name, lambda x, axis: find(x, axis, keepdims=True), input, dim, keepdim)

    def place(input: Value, dim: int | None = None, keepdim: bool = False) -> Any:
        return as_long(find(tensor_only(f"arg{name}", input), dim, keepdims=keepdim))

    def latest_record(x: Value, axis: int) -> Any:
        return _latest((x == pairwise.accumulate(x, axis)) | (x != x), axis)

    def running(input: Value, dim: int) -> Any:
        return _picked(f"cum{name}", latest_record, input, dim)

    for full, function in {name: extreme, f"arg{name}": place, f"cum{name}": running}.items():
        enter(mirror(function, full), full)


_extremes("max", np.maximum)
_extremes("min", np.minimum)


def _places(x: Value, axis: int) -> Any:
    return np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def _latest(mask: Value, axis: int) -> Any:
    """At each place, the last one so far at which `mask` holds."""
    return np.maximum.accumulate(np.where(mask, _places(mask, axis), 0), axis)


def _order(x: Value, axis: int, descending: bool = False) -> Any:
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(_order(np.flip(x, axis), axis), axis)


@offer()
def _sort(input: Value, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> Any:
    return _picked("sort", lambda x, axis: _order(x, axis, descending), input, dim)


@offer()
def _argsort(input: Value, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Any:
    return along(lambda x, axis: as_long(_order(x, axis, descending)), tensor_only("argsort", input), dim)


@offer()
def _msort(input: Value) -> Any:
    return _sort(input, 0).values


def _ranked(name: str, ranks: range, descending: bool = False) -> Finder:
    def find(x: Value, axis: int) -> Any:
        if not 0 <= ranks.start <= ranks.stop <= x.shape[axis]:
            raise ValueError(f"{name}: selected index k = {ranks.stop} is out of range for shape {x.shape}")
        length, count = x.shape[axis], ranks.stop
        if length > 256 and 0 < 4 * count < length:  # sort only those that are wanted
            places = np.arange(length - count, length) if descending else np.arange(count)
            best = np.sort(np.take(np.argpartition(x, places[[0, -1]], axis), places, axis), axis)
            order = np.take_along_axis(best, _order(np.take_along_axis(x, best, axis), axis, descending), axis)
        else:
            order = _order(x, axis, descending)
        return np.take(order, np.arange(ranks.start, count), axis)

    return find


@offer()
def _topk(input: Value, k: int, dim: int | None = -1, largest: bool = True, sorted: bool = True) -> Any:
    return _picked("topk", _ranked("topk", range(k), largest), input, -1 if dim is None else dim)


@offer()
def _kthvalue(input: Value, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return _picked("kthvalue", _ranked("kthvalue", range(k - 1, k)), input, dim, keepdim)


def _medians(name: str) -> None:
    def find(x: Value, axis: int) -> Any:
        """The lower of two middle elements. NaNs are sorted last."""
        numbers = np.sum(x == x, axis, keepdims=True)
        rank = np.maximum(numbers - 1, 0) // 2
        if name == "median":
            rank = np.where(numbers < x.shape[axis], numbers, rank)
        return np.take_along_axis(_order(x, axis), rank, axis)

    def median(input: Value, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is not None:
            return _picked(name, find, input, dim, keepdim)
        if not input.size:
            return input.sum() * np.nan
        y = _picked(name, find, input.ravel(), 0, False).values
        return np.where((input <= y) | (y != y), input, -np.inf).max() if y.dtype.kind == "f" else y  # ties share

    enter(mirror(median, name), name)


def _quantiles(name: str) -> None:
    def quantile(
        input: Value, q: Value, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
    ) -> Any:
        x, q = inexact(name, input), q.detach() if isinstance(q, NdArray) and interpolation != "linear" else q
        return asarray(getattr(np, name)(x, q, axes(x, dim), method=interpolation, keepdims=keepdim), x.dtype)

    enter(mirror(quantile, name), name)


for _prefix in "", "nan":
    _medians(f"{_prefix}median")
    _quantiles(f"{_prefix}quantile")


@offer()
def _mode(input: Value, dim: int = -1, keepdim: bool = False) -> Any:
    def find(x: Value, axis: int) -> Any:
        """The end of the first of the longest runs in the sorted elements."""
        ordered = np.take_along_axis(x, order := _order(x, axis), axis)
        lengths = _places(x, axis) - _latest(ordered != np.roll(ordered, 1, axis), axis)
        return np.take_along_axis(order, np.argmax(lengths, axis, keepdims=True), axis)

    return _picked("mode", find, input, dim, keepdim)


@offer(method=False)
def _searchsorted(
    sorted_sequence: Value,
    input: Value,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Value = None,
) -> Any:
    if right and side == "left":
        raise ValueError("searchsorted: side='left' contradicts right=True")
    rows: Value
    rows, x = map(asarray, promoted(sorted_sequence, input))
    rows = rows if sorter is None else np.take_along_axis(rows, sorter, -1)
    x = x if isinstance(input, NdArray) else x.astype(rows.dtype)  # a number has the precision of the tensor
    end: Any = side or ("right" if right else "left")
    if rows.ndim == 1:
        found: Value = np.searchsorted(rows, x, end)
    elif not rows.ndim or rows.shape[:-1] != x.shape[:-1]:
        raise ValueError(f"searchsorted: the shapes {rows.shape} and {x.shape} may differ only in their last axis")
    else:
        each = [np.searchsorted(rows[i], x[i], end) for i in np.ndindex(x.shape[:-1])]
        found = np.stack(each).reshape(x.shape) if each else np.zeros(x.shape)
    return asarray(found, np.int32 if out_int32 else np.int64)


@offer(method=False)
def _bucketize(input: Value, boundaries: Value, *, out_int32: bool = False, right: bool = False) -> Any:
    if boundaries.ndim != 1:
        raise ValueError(f"bucketize: the boundaries must have one axis, got shape {boundaries.shape}")
    return _searchsorted(boundaries, input, out_int32=out_int32, right=right)


@offer()
def _unique(
    input: Value, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    x = input.detach() if input.ndim else input.detach().reshape(1)
    values, inverse, counts = np.unique(x, False, True, True, dim, equal_nan=False)
    inverse = inverse.reshape(input.shape if dim is None else -1)
    return _asked(values, inverse, counts, return_inverse, return_counts)


def _asked(values: Value, inverse: Value, counts: Value, return_inverse: bool, return_counts: bool) -> Any:
    more = [as_long(inverse)] * return_inverse + [as_long(counts)] * return_counts
    return (values, *more) if more else values


@offer()
def _unique_consecutive(
    input: Value, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    x = input.detach().ravel() if dim is None else np.moveaxis(np.atleast_1d(input.detach()), dim, 0)
    is_new = np.concatenate([np.ones(min(len(x), 1), bool), np.any(x[1:] != x[:-1], tuple(range(1, x.ndim)))])
    inverse = (np.cumsum(is_new) - 1).reshape(input.shape if dim is None else -1)
    counts = np.diff(np.flatnonzero(is_new), append=len(x))
    return _asked(np.moveaxis(x[is_new], 0, dim or 0), inverse, counts, return_inverse, return_counts)


@offer()
def _bincount(input: Value, weights: Value = None, minlength: int = 0) -> Any:
    if input.dtype.kind not in "iu":
        raise RuntimeError(f"bincount: needs a tensor of integers, got one of {input.dtype}")
    counts = np.bincount(input.astype(np.intp), weights, minlength)
    return asarray(counts, np.int64 if weights is None else np.float32 if weights.dtype == np.float32 else None)


@offer()
def _histogram(input: Value, bins: Any = 100, *, range: Any = None, weight: Value = None, density: bool = False) -> Any:
    x = inexact("histogram", input).detach()
    return return_types.histogram(*(y.astype(x.dtype) for y in np.histogram(x, bins, range, density, weight)))


@offer()
def _histc(input: Value, bins: int = 100, min: float = 0, max: float = 0) -> Any:
    if min == max and input.size:
        min, max = input.min().item(), input.max().item()
    return _histogram(input, bins, range=(min - 1, max + 1) if min == max else (min, max)).hist
