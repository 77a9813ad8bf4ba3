"""Medians and quantiles: a sort, and then a step part of the way from one rank to the next."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.recording import is_grad_enabled
from kaiten.guards.arguments import axes_of
from kaiten.support.types import ArrayLike, Axes

from ..operators.dispatch import NoRuleError, fixed, implements
from .shapes import moveaxis


def _places(ordered: Any, counts: Any, shares: NdArray, method: Any, weights: Any) -> tuple[Any, bool]:
    """Where the quantiles lie among the first `counts` ranks, and whether the method only ever picks an element."""
    # The quantile of 0, 1, 2, ... is that place, by whichever method.
    probe = np.quantile(np.arange(len(ordered)), q := shares.data.astype(float), method=method)
    picks, spread = probe.dtype.kind == "i", (..., *[None] * (ordered.ndim - 1))
    if method == "linear" and weights is None:
        return asarray(shares, float)[spread] * np.maximum(counts - 1, 0), picks
    if shares.requires_grad and is_grad_enabled():
        raise NoRuleError(f"kaiten has no derivative with respect to q for method {method!r}")
    if isinstance(counts, int) and weights is None:
        return np.asarray(probe)[spread], picks
    ranks = np.arange(len(ordered))[spread]
    ranks = np.broadcast_to(np.where(ranks < np.maximum(asarray(counts).data, 1), ranks, np.nan), ordered.shape)
    return np.nanquantile(ranks, q, 0, method=method, weights=weights), picks


def _quantile(skips_nan: bool, scale: int) -> Callable[..., Any]:
    def quantile(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axes = None,
        *,
        overwrite_input: bool = False,
        method: Any = "linear",
        keepdims: bool = False,
        weights: ArrayLike = None,
    ) -> Any:
        x, shares = asarray(a), asarray(q) if scale == 1 else asarray(q) / scale
        axes = axes_of("quantile", axis, x.shape)
        kept, count = [n for k, n in enumerate(x.shape) if k not in axes], math.prod(x.shape[k] for k in axes)
        if not count:
            nothing = x.sum(axes, keepdims=keepdims) * np.nan
            return np.broadcast_to(nothing, shares.shape + nothing.shape)
        rows = moveaxis(x, axes, range(len(axes))).reshape(count, *kept)
        if weights is not None:
            w = np.asarray(fixed("weights", weights))
            w = np.moveaxis(w, axes, range(len(axes))) if w.shape == x.shape else w
            weights = np.take_along_axis(
                w.reshape(count, *(kept if w.size > count else [1] * len(kept))),
                np.argsort(rows.data, 0, stable=True),
                0,
            )
        ordered: Any = np.sort(rows, 0)  # with the NaNs last
        counts = (rows == rows).sum(0) if skips_nan else count
        places, picks = _places(ordered, counts, shares, method, weights)
        lower = np.minimum(places.astype(np.intp), np.maximum(counts - 2, 0))
        lower = lower.data if isinstance(lower, NdArray) and not skips_nan else lower
        dtype = x.dtype if picks else np.result_type(x.dtype, 1.0 if isinstance(q, int | float) else shares.dtype, 1.0)
        share = asarray(places - lower, dtype)
        grids = np.indices(kept, sparse=True)
        below, above = ordered[lower, *grids], ordered[np.minimum(lower + 1, np.maximum(counts - 1, 0)), *grids]
        # A neighbour with no share must not take part: it may be infinite.
        below, above = (
            np.where((share == 1) & np.isinf(below), 0, below),
            np.where((share == 0) & np.isinf(above), 0, above),
        )
        y = below * (1 - share) + above * share
        y = y if skips_nan else np.where(np.isnan(ordered[-1]), ordered[-1], y)
        return y.reshape(*shares.shape, *[1 if k in axes else n for k, n in enumerate(x.shape)]) if keepdims else y[()]

    return quantile


def _median(quantile: Callable[..., Any]) -> Callable[..., Any]:
    def median(a: ArrayLike, axis: Axes = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Any:
        return quantile(a, 0.5, axis, keepdims=keepdims)

    return median


implements(np.quantile)(_quantile(False, 1))
implements(np.percentile)(_quantile(False, 100))
implements(np.median)(_median(_quantile(False, 1)))
implements(np.nanquantile)(_quantile(True, 1))
implements(np.nanpercentile)(_quantile(True, 100))
implements(np.nanmedian)(_median(_quantile(True, 1)))
