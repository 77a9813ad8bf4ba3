"""The normal distribution, and those that are made of it. `univariate` says how to read one."""

import math
from typing import Any

import numpy as np

from kaiten.core.peeking import constant, maybe
from kaiten.support.types import Value

from ...densities import LOG_2, NORMAL_ENTROPY, log1mexp, normal, replaced
from ..special import sc
from .univariate import NODES, WEIGHTS, Continuous, Formula, log_of, symmetric

family = Continuous.family
PI, ROOT_2, POSITIVE = math.pi, math.sqrt(2), (0.0, np.inf)


def _log_ndtr(x: Value) -> Value:
    """With no slope at an infinite bound."""
    is_endless = abs(x) == np.inf
    return replaced(is_endless, np.minimum(constant(x), 0), sc.log_ndtr(replaced(is_endless, 0, x)))


def _log_between(a: Value, b: Value) -> Value:
    """The logarithm of the normal's mass between `a` and `b`. It is taken on the left, where the cdf is small."""
    is_right = a > 0
    lower, upper = _log_ndtr(np.where(is_right, -b, a)), _log_ndtr(np.where(is_right, -a, b))
    return upper + log1mexp(lower - upper)


def _log_below(z: Value, a: Value, b: Value) -> Value:
    return _log_between(a, z) - _log_between(a, b)


def _truncated_ppf(q: Value, rest: Value, a: Value, b: Value) -> Value:
    """The point with the share `q` below it and `rest` above, found from whichever of its tails is the smaller."""
    mass = _log_between(a, b)
    left, right = np.logaddexp(_log_ndtr(a), np.log(q) + mass), np.logaddexp(_log_ndtr(-b), np.log(rest) + mass)
    return np.where(left < right, 1, -1) * sc.ndtri_exp(np.where(left < right, left, right))


def _at_the_bounds(power: int, a: Value, b: Value) -> Value:
    """The fall of `z ** power * pdf(z)` from `a` to `b`, of which the truncated moments are made."""
    mass, terms = _log_between(a, b), []
    for z in a, b:
        z = np.where(is_endless := abs(z) == np.inf, 0, z)
        terms.append(np.where(is_endless, 0, z**power * np.exp(np.where(is_endless, 0, normal(z) - mass))))
    return terms[0] - terms[1]


def _skew_logpdf(z: Value, a: Value) -> Value:
    return LOG_2 + normal(z) + sc.log_ndtr(a * z)


def _skew_cdf(z: Value, a: Value, in_logs: bool = False) -> Value:
    is_short = (z < 0) & (a * z < -2)  # in the short tail the two terms cancel, so the density is integrated instead
    y = sc.ndtr(usual := replaced(is_short, 0, z)) - 2 * sc.owens_t(usual, a)
    y = np.log(y) if in_logs else y
    if not maybe(is_short):
        return y
    z, a = np.where(is_short, z, -3), np.where(is_short, a, 1)
    rate, peak = constant(-z * (1 + a * a)), constant(_skew_logpdf(z, a))
    logs = _skew_logpdf(z[..., None] - NODES / rate[..., None], a[..., None]) - peak[..., None]
    log = peak + np.log(np.exp(logs + NODES) @ WEIGHTS / rate)
    return np.where(is_short, log if in_logs else np.exp(log), y)


def _two_sided(cdf: Formula, log: Formula, turned: Formula) -> dict[str, Any]:
    """The four tails, where `-z` is of the same family with the `turned` parameters."""

    def above(formula: Formula) -> Formula:
        return lambda z, *shapes: formula(-z, *turned(*shapes))

    logcdf = log_of(above(cdf), log, is_log=True)
    return dict(cdf=cdf, logcdf=logcdf, sf=above(cdf), logsf=above(logcdf))


family(
    "norm",
    **symmetric(logpdf=normal, cdf=sc.ndtr, logcdf=sc.log_ndtr, ppf=sc.ndtri),
    mean=lambda: 0.0,
    var=lambda: 1.0,
    entropy=lambda: NORMAL_ENTROPY,
)
family(
    "lognorm",
    "s",
    POSITIVE,
    is_open=True,
    logpdf=lambda z, s: normal(np.log(z) / s) - np.log(z) - np.log(s),
    cdf=lambda z, s: sc.ndtr(np.log(z) / s),
    logcdf=lambda z, s: sc.log_ndtr(np.log(z) / s),
    sf=lambda z, s: sc.ndtr(-np.log(z) / s),
    logsf=lambda z, s: sc.log_ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * sc.ndtri(q)),
    isf=lambda q, s: np.exp(-s * sc.ndtri(q)),
    mean=lambda s: np.exp(s * s / 2),
    var=lambda s: np.expm1(s * s) * np.exp(s * s),
    entropy=lambda s: NORMAL_ENTROPY + np.log(s),
)
family(
    "halfnorm",
    support=POSITIVE,
    logpdf=lambda z: LOG_2 + normal(z),
    cdf=lambda z: sc.erf(z / ROOT_2),
    sf=lambda z: sc.erfc(z / ROOT_2),
    logsf=log_of(lambda z: sc.erf(z / ROOT_2), lambda z: LOG_2 + sc.log_ndtr(-z), is_log=True),
    ppf=lambda q: ROOT_2 * sc.erfinv(q),
    isf=lambda q: ROOT_2 * sc.erfcinv(q),
    mean=lambda: math.sqrt(2 / PI),
    var=lambda: 1 - 2 / PI,
    entropy=lambda: NORMAL_ENTROPY - LOG_2,
)
family(
    "truncnorm",
    "a b",
    lambda a, b: (a, b),
    lambda a, b: a < b,
    **_two_sided(lambda *xs: np.exp(_log_below(*xs)), _log_below, lambda a, b: (-b, -a)),
    logpdf=lambda z, a, b: normal(z) - _log_between(a, b),
    ppf=lambda q, a, b: _truncated_ppf(q, 1 - q, a, b),
    isf=lambda q, a, b: _truncated_ppf(1 - q, q, a, b),
    mean=lambda a, b: _at_the_bounds(0, a, b),
    var=lambda a, b: 1 + _at_the_bounds(1, a, b) - _at_the_bounds(0, a, b) ** 2,
)
family(
    "skewnorm",
    "a",
    valid=lambda a: abs(a) < np.inf,
    **_two_sided(_skew_cdf, lambda z, a: _skew_cdf(z, a, in_logs=True), lambda a: [-a]),
    logpdf=_skew_logpdf,
    mean=lambda a: math.sqrt(2 / PI) * a / np.hypot(1, a),
    var=lambda a: 1 - 2 / PI * a * a / (1 + a * a),
)
