"""`logsumexp` and the softmaxes, with SciPy's arguments."""

import math
from typing import Any

import numpy as np
from scipy import special

from kaiten.core.peeking import constant, rarely
from kaiten.guards.arguments import axes_of, inexact
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Axes

from ...activation.softmax import log_softmax, softmax
from ...operators.dispatch import implements


@implements(special.logsumexp)
def logsumexp(
    a: ArrayLike, axis: Axes = None, b: ArrayLike | None = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """As in `F.logsumexp`, an element of -inf gets no gradient, and elements of +inf share all of it."""
    weights: Any = 1
    if b is None:
        x = np.atleast_1d(inexact(a))
    else:
        dtype = np.result_type(*[v if isinstance(v, int | float) else inexact(v).dtype for v in (a, b)], 1.0)
        x, weights = np.broadcast_arrays(*[np.atleast_1d(inexact(v)).astype(dtype, copy=False) for v in (a, b)])
        x = np.where((weights == 0) & ~np.isfinite(x), -np.inf, x)
    axes = axes_of("logsumexp", axis, x.shape)
    heights = constant(x).real if b is None else np.where(weights == 0, -np.inf, constant(x).real)
    largest = heights.max(axes, keepdims=True, initial=-np.inf)
    is_top, is_infinite = heights == largest, np.isinf(largest)
    with errstate(all="ignore"):
        if guarded := rarely(is_infinite):  # such a slice is its maximum, and the formula would give it 0 / 0
            extreme = np.where(is_top & (largest > 0), x, -np.inf).real.max(axes, keepdims=True, initial=-np.inf)
            x, largest = np.where(is_infinite, np.where(is_top, 0, -np.inf), x), np.where(is_infinite, 0, largest)
        if b is None and x.dtype.kind == "f":  # the 1 of the largest term would round the others away
            rest = np.where(is_top, np.expm1(x - largest), np.exp(x - largest)).sum(axes, keepdims=True)
            rest = rest + (is_top.sum(axes, keepdims=True) - 1).astype(x.dtype)
            y, sign = np.log1p(rest) + largest, np.sign(constant(rest) + 1)
        else:
            if b is not None:  # a term with no weight may be too large to compute
                x = np.where((x - largest).real > math.log(np.finfo(x.dtype).max) - 1, -np.inf, x)
            total = (weights * np.exp(x - largest)).sum(axes, keepdims=True)
            y, sign = np.log(abs(total) if return_sign else total) + largest, np.sign(total)
        if guarded:
            y = np.where(is_infinite & ~(np.isnan(y) & (extreme > 0)), extreme, y)
            sign = np.where(is_infinite & (extreme < 0), 0, sign)
    y, sign = (inexact(v) if keepdims else inexact(v).squeeze(axes)[()] for v in (y, sign))
    return (y, sign) if return_sign else y


def _over_axes(function: Any) -> Any:
    def rule(x: ArrayLike, axis: Axes = None) -> Any:
        x = inexact(x)
        axes = axes_of(function.__name__, axis, x.shape)
        if len(axes) == 1:
            return function(x, axes[0])
        ends = range(-len(axes), 0)
        moved = np.moveaxis(x, axes, ends)
        rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], math.prod(x.shape[k] for k in axes))
        return np.moveaxis(function(rows).reshape(moved.shape), ends, axes)

    return rule


implements(special.softmax)(_over_axes(softmax))
implements(special.log_softmax)(_over_axes(log_softmax))
