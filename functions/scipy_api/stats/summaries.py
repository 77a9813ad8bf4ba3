"""Means, moments, spreads, z-scores and entropy."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from kaiten.core.array import asarray
from kaiten.core.peeking import constant, rarely
from kaiten.guards.arguments import axes_of, choice, number, real
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Axes, Value

from ...operators.dispatch import NoRuleError, fixed, implements
from ..special import sc

PROPAGATE = "propagate"


class Sample:
    """The slices of `a` along `axis`. Every statistic keeps that axis, until `result` drops it.

    With nan_policy="omit", 1 stands in for each NaN, or for each element whose partner in `others` is one, and no sum
    counts it.
    """

    def __init__(self, op: str, a: ArrayLike, axis: Axes, nan_policy: str, *others: ArrayLike) -> None:
        a, *others = np.broadcast_arrays(*[real(op, x) for x in (a, *others)]) if others else [real(op, a)]  # type: ignore[assignment]
        a = a if a.ndim else a[None]
        self.axes, self.absent = axes_of(op, axis, a.shape), None
        self.n: Any = a.dtype.type(math.prod(a.shape[i] for i in self.axes))
        if choice(op, "nan_policy", nan_policy, (PROPAGATE, "omit", "raise")) != PROPAGATE:
            absent = np.isnan(sum(others, a))
            if nan_policy == "raise" and rarely(absent):
                raise ValueError(f"{op}: the input contains nan values")
            if nan_policy == "omit":
                a, *others = (np.where(absent, 1, x) for x in (a, *others))  # type: ignore[assignment]
                self.absent, self.n = absent, (~absent).sum(self.axes, keepdims=True).astype(a.dtype)
        self.a, self.others = a, others

    def sum(self, x: Value) -> Value:
        return (x if self.absent is None else np.where(self.absent, 0, x)).sum(self.axes, keepdims=True)

    def mean(self, x: Value) -> Value:
        return self.sum(x) / self.n

    def average(self, x: Value) -> Value:
        """Weighted by the first of the others, if there is one."""
        return self.sum(x * self.others[0]) / self.sum(self.others[0]) if self.others else self.mean(x)

    def centred(self, x: Value) -> Value:
        return x - self.mean(x)

    def var(self, x: Value, ddof: float) -> Value:
        return self.sum(self.centred(x) ** 2) / np.maximum(self.n - ddof, 0)

    def std(self, x: Value, ddof: float) -> Value:
        """As a norm, whose gradient is 0 for constant data, and whose squares may overflow."""
        x = self.centred(x) if self.absent is None else np.where(self.absent, 0, self.centred(x))
        return np.linalg.vector_norm(x, axis=self.axes, keepdims=True) / np.sqrt(np.maximum(self.n - ddof, 0))

    def unless_constant(self, spread: Value) -> Value:
        """`spread`, and NaN where it is no more than the rounding of the mean."""
        return spread * np.where(spread <= np.finfo(spread.dtype).eps * abs(self.mean(self.a)), np.nan, 1).astype(
            spread.dtype
        )

    def standardised(self) -> Value:
        return self.centred(self.a) / self.unless_constant(self.std(self.a, 0))

    def result(self, y: Value, keepdims: bool) -> Value:
        y = y if keepdims else np.squeeze(y, tuple(axis - self.a.ndim for axis in self.axes))
        return y if y.ndim else y[()]


def _quietly(function: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`implements`, for a rule that gives NaN for a sample which is constant or too small, as SciPy does."""

    def enter(rule: Any) -> Any:
        @functools.wraps(rule)
        def quiet(*args: Any, **kwargs: Any) -> Any:
            with errstate(divide="ignore", invalid="ignore"):
                return rule(*args, **kwargs)

        return implements(function)(quiet)

    return enter


def _power_mean(
    op: str, a: Any, p: float, axis: Axes, dtype: Any, weights: Any, nan_policy: str, keepdims: bool
) -> Any:
    a = real(op, asarray(a, dtype))
    s = Sample(op, a, axis, nan_policy, *[] if weights is None else [asarray(weights, dtype)])
    if p == 0:
        return s.result(np.exp(s.average(np.log(s.a))), keepdims)
    return s.result(s.average((s.a * np.where(s.a < 0, np.nan, 1).astype(a.dtype)) ** p) ** (1 / p), keepdims)


@_quietly(stats.gmean)
def gmean(
    a: Any,
    axis: Axes = 0,
    dtype: Any = None,
    weights: Any = None,
    *,
    nan_policy: str = PROPAGATE,
    keepdims: bool = False,
) -> Any:
    return _power_mean("gmean", a, 0, axis, dtype, weights, nan_policy, keepdims)


@_quietly(stats.hmean)
def hmean(
    a: Any,
    axis: Axes = 0,
    dtype: Any = None,
    *,
    weights: Any = None,
    nan_policy: str = PROPAGATE,
    keepdims: bool = False,
) -> Any:
    return _power_mean("hmean", a, -1, axis, dtype, weights, nan_policy, keepdims)


@_quietly(stats.pmean)
def pmean(
    a: ArrayLike,
    p: float,
    *,
    axis: Axes = 0,
    dtype: Any = None,
    weights: ArrayLike = None,
    nan_policy: str = PROPAGATE,
    keepdims: bool = False,
) -> Any:
    if not math.isfinite(p := number("pmean", "p", fixed("p", p))):
        raise ValueError(f"pmean: p must be finite, got {p}")
    return _power_mean("pmean", a, p, axis, dtype, weights, nan_policy, keepdims)


@_quietly(stats.trim_mean)
def trim_mean(
    a: ArrayLike, proportiontocut: float, axis: Axes = 0, *, nan_policy: str = PROPAGATE, keepdims: bool = False
) -> Any:
    share = number("trim_mean", "proportiontocut", fixed("proportiontocut", proportiontocut), 0)
    s = Sample("trim_mean", a, axis, nan_policy)
    if s.absent is not None:
        raise NoRuleError("kaiten has no derivative with nan_policy='omit'")
    shape = [1 if i in s.axes else n for i, n in enumerate(s.a.shape)]
    count = math.prod(s.a.shape[i] for i in s.axes)
    if 2 * (cut := int(share * count)) > count:
        raise ValueError(f"trim_mean: cannot cut {share} of the sample from each end")
    ordered = np.sort(np.moveaxis(s.a, s.axes, range(len(s.axes))).reshape(count, *shape), 0)
    mean = ordered[cut : count - cut].sum(0) / (count - 2 * cut)
    return s.result(np.where(np.isnan(s.a).any(s.axes, keepdims=True), np.nan, mean), keepdims)


@_quietly(stats.moment)
def moment(
    a: Any, order: Any = 1, axis: Axes = 0, nan_policy: str = PROPAGATE, *, center: Any = None, keepdims: bool = False
) -> Any:
    s, orders = Sample("moment", a, axis, nan_policy), np.asarray(fixed("order", order))
    if orders.ndim > 1 or not orders.size or (orders != np.round(orders)).any():
        raise ValueError(f"moment: order must be an integer or a list of them, got {order!r}")
    gaps = s.centred(s.a) if center is None else s.a - center
    powers = [0 * gaps if k == 1 and center is None else gaps ** int(k) for k in orders.flat]
    moments = [s.result(s.mean(power), keepdims) for power in powers]
    return np.stack(moments) if orders.ndim else moments[0]


@_quietly(stats.skew)
def skew(a: Any, axis: Axes = 0, bias: bool = True, nan_policy: str = PROPAGATE, *, keepdims: bool = False) -> Any:
    s = Sample("skew", a, axis, nan_policy)
    y, n = s.mean(s.standardised() ** 3), np.maximum(s.n, 3)
    return s.result(y if bias else np.where(s.n > 2, y * np.sqrt(n * (n - 1)) / (n - 2), y), keepdims)


@_quietly(stats.kurtosis)
def kurtosis(
    a: Any,
    axis: Axes = 0,
    fisher: bool = True,
    bias: bool = True,
    nan_policy: str = PROPAGATE,
    *,
    keepdims: bool = False,
) -> Any:
    s = Sample("kurtosis", a, axis, nan_policy)
    y, n = s.mean(s.standardised() ** 4) - 3, np.maximum(s.n, 4)
    y = y if bias else np.where(s.n > 3, ((n + 1) * y + 6) * (n - 1) / (n - 2) / (n - 3), y)
    return s.result(y if fisher else y + 3, keepdims)


@_quietly(stats.sem)
def sem(a: Any, axis: Axes = 0, ddof: int = 1, nan_policy: str = PROPAGATE, *, keepdims: bool = False) -> Any:
    s = Sample("sem", a, axis, nan_policy)
    return s.result(s.std(s.a, ddof) / np.sqrt(s.n), keepdims)


@_quietly(stats.variation)
def variation(a: Any, axis: Axes = 0, nan_policy: str = PROPAGATE, ddof: int = 0, *, keepdims: bool = False) -> Any:
    s = Sample("variation", a, axis, nan_policy)
    return s.result(s.std(s.a, ddof) / s.mean(s.a), keepdims)


@_quietly(stats.gstd)
def gstd(a: Any, axis: Axes = 0, ddof: int = 1, *, keepdims: bool = False, nan_policy: str = PROPAGATE) -> Any:
    s = Sample("gstd", a, axis, nan_policy)
    return s.result(np.exp(s.std(np.log(s.a), ddof)), keepdims)


def _scale(op: str, scale: Any, normal: float) -> Any:
    """What a spread is divided by. "normal" makes it an estimate of a normal's standard deviation."""
    return normal if isinstance(scale, str) and choice(op, "scale", scale.lower(), ["normal"]) else scale


@implements(stats.iqr)
def iqr(
    x: ArrayLike,
    axis: Axes = None,
    rng: Any = (25, 75),
    scale: Any = 1.0,
    nan_policy: str = PROPAGATE,
    interpolation: str = "linear",
    keepdims: bool = False,
) -> Any:
    s, quantile = Sample("iqr", x, axis, nan_policy), np.nanquantile if nan_policy == "omit" else np.quantile
    if len(rng := fixed("rng", rng)) != 2:
        raise TypeError(f"iqr: rng must be two percentiles, got {rng!r}")
    x = real("iqr", x).reshape(s.a.shape)
    low, high = (quantile(x, float(q) / 100, s.axes, method=interpolation, keepdims=True) for q in sorted(rng))  # type: ignore[call-overload]
    return s.result((high - low) / _scale("iqr", scale, 2 * float(sc.ndtri(0.75))), keepdims)


@implements(stats.median_abs_deviation)
def median_abs_deviation(
    x: Any, axis: Axes = 0, center: Any = None, scale: Any = 1.0, nan_policy: str = PROPAGATE, *, keepdims: bool = False
) -> Any:
    op = "median_abs_deviation"
    s, median = Sample(op, x, axis, nan_policy), np.nanmedian if nan_policy == "omit" else np.median
    if center not in (None, np.median) and s.absent is not None:
        raise NoRuleError("kaiten has no derivative with both center= and nan_policy='omit'")
    x, center = real(op, x).reshape(s.a.shape), median if center in (None, np.median) else center
    gaps = abs(x - np.expand_dims(center(x, axis=axis), s.axes))
    return s.result(median(gaps, s.axes, keepdims=True) / _scale(op, scale, float(sc.ndtri(0.75))), keepdims)


@_quietly(stats.zmap)
def zmap(scores: ArrayLike, compare: ArrayLike, axis: Axes = 0, ddof: int = 0, nan_policy: str = PROPAGATE) -> Any:
    s = Sample("zmap", compare, axis, nan_policy)
    spread = s.std(s.a, ddof)
    mean, spread = s.mean(s.a), s.unless_constant(spread) if scores is compare else spread
    return (scores - mean) / spread if np.ndim(compare) else s.result((scores - mean) / spread, np.ndim(scores) > 0)


@implements(stats.zscore)
def zscore(a: ArrayLike, axis: Axes = 0, ddof: int = 0, nan_policy: str = PROPAGATE) -> Any:
    return zmap(a := real("zscore", a), a, axis, ddof, nan_policy)


@implements(stats.gzscore)
def gzscore(a: ArrayLike, *, axis: Axes = 0, ddof: int = 0, nan_policy: str = PROPAGATE) -> Any:
    return zscore(np.log(real("gzscore", a)), axis, ddof, nan_policy)


@_quietly(stats.entropy)
def entropy(
    pk: Any, qk: Any = None, base: Any = None, axis: Axes = 0, *, nan_policy: str = PROPAGATE, keepdims: bool = False
) -> Any:
    if base is not None and (base := number("entropy", "base", fixed("base", base))) <= 0:
        raise ValueError(f"entropy: base must be positive, got {base}")
    s = Sample("entropy", pk, axis, nan_policy, *[] if qk is None else [qk])
    # The slope at a share of 0 is infinite, and must not reach the others through their sum.
    p, *q = (x / np.where(x == 0, constant(s.sum(x)), s.sum(x)) for x in (s.a, *s.others))
    total = s.sum(sc.rel_entr(p, *q) if q else sc.entr(p))
    return s.result(total if base is None else total / math.log(base), keepdims)


@implements(stats.boxcox)
def boxcox(x: ArrayLike, lmbda: ArrayLike = None, alpha: Any = None, optimizer: Any = None) -> Any:
    if lmbda is None:
        raise NoRuleError("kaiten has no derivative through the search for lmbda; give one")
    return sc.boxcox(asarray(x), lmbda)
