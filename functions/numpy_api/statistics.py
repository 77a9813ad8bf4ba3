"""Means, spreads and correlations."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kaiten.core.access import unwrap
from kaiten.core.array import NdArray, asarray, plain
from kaiten.core.peeking import constant
from kaiten.guards.arguments import axes_of, inexact
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Axes

from ..operators.dispatch import implements
from .reductions import Radius, mean, prod, sum_


def _spread(root: bool) -> Callable[..., Any]:
    def spread(
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: Any = True,
        mean: ArrayLike = None,
        correction: float | None = None,
    ) -> Any:
        given = inexact(asarray(a, dtype))
        x = asarray(given, np.promote_types(given.dtype, np.float32))  # sums in float16 overflow at 65504
        deviations: Any = x - (x.mean(axis, keepdims=True, where=where) if mean is None else mean)
        deviations = deviations if where is True else np.where(where, deviations, 0)
        count = np.broadcast_to(constant(where), x.shape).sum(axis, keepdims=keepdims)
        freedom = np.maximum(count - (ddof if correction is None else correction), 0).astype(np.finfo(x.dtype).dtype)
        radius = Radius(np.std, deviations, axis, keepdims, plain(freedom) if root else freedom)
        return asarray(radius(deviations) if root else radius.squared(deviations), np.finfo(given.dtype).dtype)

    return spread


var, std = implements(np.var)(_spread(root=False)), implements(np.std)(_spread(root=True))


def _skipping_nan(function: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def skip(a: ArrayLike, *args: Any, where: Any = True, **kwargs: Any) -> Any:
        x = asarray(a)
        present = x == x
        with errstate(invalid="ignore"):  # a slice with nothing in it gives NaN
            return function(np.where(present, x, 0), *args, where=present & constant(where), **kwargs)

    return skip


for _nan_aware, _rule in {np.nansum: sum_, np.nanprod: prod, np.nanmean: mean, np.nanvar: var, np.nanstd: std}.items():
    implements(_nan_aware)(_skipping_nan(_rule))


@implements(np.ptp)
def ptp(a: NdArray, axis: Axes = None, *, keepdims: bool = False) -> NdArray:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements(np.average)
def average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    x = inexact(a)
    w: Any = asarray(np.ones(x.shape, np.result_type(x.dtype, 1.0)) if weights is None else weights)
    if w.shape != x.shape:
        axes = axes_of("average", axis, x.shape)
        if axis is None or w.shape != tuple(x.shape[k] for k in axes):
            raise ValueError(f"average: weights of shape {w.shape} do not fit shape {x.shape} along axis {axis}")
        w = w.transpose(np.argsort(axes)).reshape([n if k in axes else 1 for k, n in enumerate(x.shape)])
    total = np.broadcast_to(asarray(w, np.result_type(x.dtype, w.dtype, 1.0)), x.shape).sum(axis, keepdims=keepdims)
    if weights is not None and not total.all():
        raise ZeroDivisionError("average: the weights sum to zero")
    y = (x * w).sum(axis, keepdims=keepdims) / total
    return (y, total) if returned else y


@implements(np.cov)
def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
    *,
    dtype: DTypeLike | None = None,
) -> Any:
    parts = [asarray(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ValueError(f"cov: needs vectors or matrices, got shapes {[part.shape for part in parts]}")
    rows = [np.atleast_2d(part if rowvar or part.ndim < 2 else part.T) for part in parts]
    x = asarray(np.concatenate(rows), np.result_type(*rows, np.float64) if dtype is None else dtype)
    ones = np.ones(x.shape[1], unwrap(x).real.dtype)
    frequencies, importances = (asarray(ones if w is None else w, ones.dtype) for w in (fweights, aweights))
    if not frequencies.shape == importances.shape == ones.shape or (frequencies < 0).any() or (importances < 0).any():
        raise ValueError(f"cov: the weights must be {len(ones)} non-negative numbers, one for each observation")
    w = frequencies * importances
    centred = x - average(x, 1, w, keepdims=True)
    freedom = w.sum() - ((not bias) if ddof is None else ddof) * (w * importances).sum() / w.sum()
    return ((centred * w) @ centred.conj().T / np.maximum(freedom, 0)).squeeze()


@implements(np.corrcoef)
def corrcoef(x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = np.sqrt(c.diagonal().real)
    r = c / deviations[:, None] / deviations
    return r + (np.clip(constant(r).real, -1, 1) - constant(r).real)  # NumPy clips what rounding pushed past ±1
