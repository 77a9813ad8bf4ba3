"""Correlation, regression and t tests. Their results unpack as SciPy's do, and have its other attributes too."""

from __future__ import annotations

import collections
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from kaiten.core.array import asarray
from kaiten.core.peeking import rarely
from kaiten.guards.arguments import axes_of, choice, real
from kaiten.support.types import ArrayLike, Axes, Value

from ...operators.dispatch import NoRuleError
from ..special import sc
from ..standing import standing_for
from .stand_ins import by_rule, double
from .summaries import PROPAGATE, Sample

TESTS: dict[str, Any] = {}
BOTH = "two-sided"

ConfidenceInterval = collections.namedtuple("ConfidenceInterval", "low high")


def _test(rule: Callable[..., Any]) -> Any:
    """Enter a stand-in. `implements` would not do, since an interpreter rebuilds a tuple without its attributes."""
    name = rule.__name__

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        def checked() -> Any:
            try:
                inspect.signature(rule).bind(*args, **kwargs)
            except TypeError as mismatch:
                raise NoRuleError(f"kaiten has no derivative for these arguments ({mismatch})") from None
            return rule(*args, **kwargs)

        return by_rule(name, checked, lambda args, kwargs: getattr(stats, name)(*args, **kwargs), args, kwargs)

    TESTS[name] = standing_for(getattr(stats, name), stand_in)
    return rule


def _interval(centre: Value, error: Value, quantile: Callable[..., Any], level: float, alternative: str) -> Any:
    if not 0 <= level <= 1:
        raise ValueError(f"confidence_interval: confidence_level must be between 0 and 1, got {level}")
    reach, endless = (
        error * quantile((1 + level) / 2 if alternative == BOTH else level),
        asarray(np.full(centre.shape, np.inf)),
    )
    return (
        -endless if alternative == "less" else centre - reach,
        endless if alternative == "greater" else centre + reach,
    )


class TtestResult(collections.namedtuple("TtestResult", "statistic pvalue")):
    df: Value
    _parts: Any

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        estimate, error, alternative = self._parts
        quantile = functools.partial(sc.stdtrit, self.df)
        return ConfidenceInterval(*_interval(estimate, error, quantile, confidence_level, alternative))


class PearsonRResult(collections.namedtuple("PearsonRResult", "statistic pvalue")):
    _parts: Any

    @property
    def correlation(self) -> Value:
        return self.statistic

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """By Fisher's transformation."""
        n, alternative = self._parts
        error = (n - 3) ** -0.5 if n > 3 else np.inf
        bounds = _interval(np.arctanh(self.statistic), error, sc.ndtri, confidence_level, alternative)
        return ConfidenceInterval(*map(np.tanh, bounds))


class LinregressResult(collections.namedtuple("LinregressResult", "slope intercept rvalue pvalue stderr")):
    intercept_stderr: Value


def _pvalue(op: str, t: Value, df: Value, alternative: str) -> Value:
    if choice(op, "alternative", alternative, (BOTH, "less", "greater")) == BOTH:
        return 2 * sc.stdtr(df, -abs(t)).astype(t.dtype)
    return sc.stdtr(df, t if alternative == "less" else -t).astype(t.dtype)


def _t_test(op: str, s: Sample, parts: list[Value], null: Value, alternative: str, keepdims: bool) -> TtestResult:
    """`parts` are an estimate, its standard error, and the degrees of freedom of that."""
    t = (parts[0] - null) / parts[1]
    t, estimate, error, df = (s.result(x, keepdims) for x in np.broadcast_arrays(t, *parts))
    result = TtestResult(t, _pvalue(op, t, df, alternative))
    result.df, result._parts = df, (estimate, error, alternative)
    return result


def _of_a_mean(op: str, s: Sample, null: Value, alternative: str, keepdims: bool) -> TtestResult:
    return _t_test(op, s, [s.mean(s.a), s.std(s.a, 1) / np.sqrt(s.n), s.n - 1], null, alternative, keepdims)


def _lined_up(op: str, *xs: ArrayLike) -> list[Any]:
    """The samples with equally many axes, so that `axis` means the same in each."""
    arrays = [real(op, x) for x in xs]
    ndim = max(1, *(x.ndim for x in arrays))
    return [x.reshape((1,) * (ndim - x.ndim) + x.shape) for x in arrays]


def _paired(op: str, a: ArrayLike, b: ArrayLike, axis: Axes) -> list[Any]:
    a, b = _lined_up(op, *([np.ravel(real(op, x)) for x in (a, b)] if axis is None else [a, b]))
    if any(a.shape[i] != b.shape[i] for i in axes_of(op, axis, a.shape)):
        raise ValueError(f"{op}: the samples must be equally long along the axis, got shapes {a.shape} and {b.shape}")
    return [a, b]


@_test
def ttest_1samp(
    a: Any,
    popmean: Any,
    axis: Axes = 0,
    nan_policy: str = PROPAGATE,
    alternative: str = BOTH,
    *,
    keepdims: bool = False,
) -> TtestResult:
    a, null = _lined_up("ttest_1samp", a, popmean)
    s = Sample("ttest_1samp", a, axis, nan_policy)
    if any(null.shape[i] != 1 for i in s.axes):
        raise ValueError(f"ttest_1samp: popmean must have length 1 along the axis, got shape {null.shape}")
    return _of_a_mean("ttest_1samp", s, popmean if type(popmean) in (int, float) else null, alternative, keepdims)


@_test
def ttest_rel(
    a: Any, b: Any, axis: Axes = 0, nan_policy: str = PROPAGATE, alternative: str = BOTH, *, keepdims: bool = False
) -> TtestResult:
    a, b = _paired("ttest_rel", a, b, axis)
    return _of_a_mean("ttest_rel", Sample("ttest_rel", a - b, axis, nan_policy), 0, alternative, keepdims)


@_test
def ttest_ind(
    a: ArrayLike,
    b: ArrayLike,
    axis: Axes = 0,
    equal_var: bool = True,
    nan_policy: str = PROPAGATE,
    *,
    alternative: str = BOTH,
    keepdims: bool = False,
) -> TtestResult:
    first, second = (Sample("ttest_ind", x, axis, nan_policy) for x in _lined_up("ttest_ind", a, b))
    squares = [s.sum(s.centred(s.a) ** 2) for s in (first, second)]
    (n, m), estimate = (first.n, second.n), first.mean(first.a) - second.mean(second.a)
    if equal_var:
        variance, df = sum(squares) / (n + m - 2) * (1 / n + 1 / m), n + m - 2
    else:  # Welch's. If both samples are constant, the degrees of freedom make no difference.
        u, v = squares[0] / (n - 1) / n, squares[1] / (m - 1) / m
        variance, df = u + v, np.where(u + v == 0, 1, (u + v) ** 2 / (u * u / (n - 1) + v * v / (m - 1)))
    return _t_test("ttest_ind", first, [estimate, np.sqrt(variance), df], 0, alternative, keepdims)


def _correlation(op: str, s: Sample, alternative: str) -> tuple[Value, Value]:
    """Pearson's, of a sample and its partner, with its p-value."""
    (x, y), n = (s.a, *s.others), s.n
    r: Value = s.mean(s.centred(x) / s.std(x, 0) * (s.centred(y) / s.std(y, 0)))
    r = np.where(abs(r) > 1, np.sign(r), r)
    half = np.maximum(n / 2 - 1, 0.5)  # if there is no correlation, (1 + r) / 2 is beta(half, half)
    side = {BOTH: -abs(r), "less": r, "greater": -r}[choice(op, "alternative", alternative, (BOTH, "less", "greater"))]
    p = sc.betainc(half, half, (1 + side) / 2) * (1 + (alternative == BOTH))
    return r, np.where(p > 1, 1, p).astype(r.dtype)


@_test
def pearsonr(x: ArrayLike, y: ArrayLike, *, alternative: str = BOTH, axis: Axes = 0) -> PearsonRResult:
    x, y = _paired("pearsonr", x, y, axis)
    if (s := Sample("pearsonr", x, axis, PROPAGATE, y)).n < 2:
        raise ValueError(f"pearsonr: needs at least 2 pairs, got {s.n:.0f}")
    r, p = _correlation("pearsonr", s, alternative)
    is_constant = (np.ptp(s.a, s.axes, keepdims=True) == 0) | (np.ptp(s.others[0], s.axes, keepdims=True) == 0)
    one = np.where(is_constant, np.nan, 1).astype(r.dtype)
    result = PearsonRResult(s.result(r * one, False), s.result(np.where(s.n == 2, 1, p) * one, False))
    result._parts = float(s.n), alternative
    return result


@_test
def linregress(
    x: Any, y: Any, alternative: str = BOTH, *, axis: Axes = 0, nan_policy: str = PROPAGATE, keepdims: bool = False
) -> LinregressResult:
    x, y = _paired("linregress", double("x", x), double("y", y), axis)
    s = Sample("linregress", x, axis, nan_policy, y)
    (x, y), (r, p) = (s.a, *s.others), _correlation("linregress", s, alternative)
    if rarely((x == x.max(s.axes, keepdims=True)).all(s.axes) & (x.size > 1)):
        raise ValueError("linregress: cannot fit a line if all x values are identical")
    spread = s.sum(s.centred(x) ** 2)
    slope = s.sum(s.centred(x) * s.centred(y)) / spread
    # From the residuals, since 1 - r² has few digits left where the fit is good.
    error = np.where(s.n == 2, 0, s.std(y - slope * x, np.minimum(s.n - 1, 2)) / np.sqrt(spread))
    p = np.where(s.n == 2, (slope == 0).astype(p.dtype), p)
    fit = slope, s.mean(y) - slope * s.mean(x), r, p, error, error * np.sqrt(s.mean(x * x))
    *fields, intercept_error = (s.result(part, keepdims) for part in fit)
    result = LinregressResult(*fields)
    result.intercept_stderr = intercept_error
    return result
