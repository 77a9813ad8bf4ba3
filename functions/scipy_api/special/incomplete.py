"""The incomplete gamma and beta functions, their inverses, and the distribution functions that are made of them.

The slope in `x` is a density. That in a shape parameter has no closed form: it is an integral over one tail, which a
fixed rule gives to about 12 digits. The rule is plain NumPy, and so is differentiated again like any other code.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core.peeking import constant, maybe
from kaiten.support.interrupts import errstate
from kaiten.support.types import Plain, Value

from .gamma import digamma_gap
from .op import Special, power_series, ratio, sc, times, widened

# The trapezoid rule in t, for s = exp(t - exp(-t)). It integrates over s > 0 whatever is smooth and dies away like
# exp(-s) or faster.
_STEPS = np.arange(-28, 36) / 8
NODES = np.exp(_STEPS - np.exp(-_STEPS))
WEIGHTS = NODES * (1 + np.exp(-_STEPS)) / 8


def _integrals(rate: Value, integrand: Callable[[Value], tuple[Value, Value]]) -> tuple[Value, Value]:
    """`∫ w` and `∫ w v` over s > 0, where `integrand(s)` is `w, v`, and `w` dies away at about this `rate`."""
    scale, plain, weighted = 1 / constant(rate), 0, 0
    count = max(1, 2**16 // max(1, rate.size))  # nodes at a time, so that a large array needs no more memory
    for start in range(0, len(NODES), count):
        nodes, weights = (x[start : start + count].reshape(-1, *[1] * rate.ndim) for x in (NODES, WEIGHTS))
        w, v = integrand(nodes * scale)
        w = w * weights
        plain, weighted = plain + w.sum(0), weighted + (w * v).sum(0)
    return plain * scale, weighted * scale


def _log_gamma_density(a: Plain, x: Plain) -> Any:
    """For a large `a`, the terms of the usual formula cancel, so Stirling's series takes their difference."""
    n = np.maximum(a - 1, 100)
    step = (x - n) / n
    shortfall = np.where(abs(step) < 0.5, np.log1p(step), np.log(x / n)) - step
    stirling = n * shortfall - np.log(2 * math.pi * n) / 2 - power_series(n**-2.0, [1 / 12, -1 / 360, 1 / 1260]) / n
    return np.where(x == np.inf, -np.inf, np.where(a > 101, stirling, sc.xlogy(a - 1, x) - x - sc.gammaln(a)))


def _gamma_density(a: Plain, x: Plain) -> Any:
    with errstate(all="ignore"):
        return np.exp(_log_gamma_density(a, x))


def _beta_density(a: Plain, b: Plain, x: Plain, y: Plain) -> Any:
    with errstate(all="ignore"):
        n = a + b
        return n * np.exp(_log_gamma_density(a, n * x) + _log_gamma_density(b, n * y) - _log_gamma_density(n, n))


def _over(x: Value, exponent: Value, f: Value, coefficient: Callable[[], Value]) -> Any:
    """The slope of `x ** exponent` in a density `f`, which near 0 is `coefficient() * x ** exponent`."""
    if not maybe(at_zero := x == 0):
        return f * exponent / x
    limit = times(exponent, np.where(exponent > 1, 0, np.where(exponent == 1, coefficient(), np.inf)))
    return np.where(at_zero, limit, f * exponent / np.where(at_zero, 1, x))


def _log(x: Value, y: Value) -> Any:
    """`log(x)`, given `y = 1 - x` as well."""
    return np.where(y < 0.5, np.log1p(-np.minimum(y, 0.75)), np.log(x))


gamma_density = Special(
    _gamma_density,
    "gamma density",
    a=lambda a, x, f: times(f, np.log(x) - sc.psi(a)),
    x=lambda a, x, f: _over(x, a - 1, f, lambda: 1) - f,
)
# It takes `y = 1 - x` too, since a caller may know that better than the subtraction would.
beta_density = Special(
    _beta_density,
    "beta density",
    a=lambda a, b, x, y, f: times(f, _log(x, y) + digamma_gap(a, b)),
    b=lambda a, b, x, y, f: times(f, _log(y, x) + digamma_gap(b, a)),
    x=lambda a, b, x, f: _over(x, a - 1, f, lambda: b * (b + 1)),
    y=lambda a, b, y, f: _over(y, b - 1, f, lambda: a * (a + 1)),
)


def _gamma_tail(a: Value, x: Value) -> Any:
    """The slope of `gammainc` in `a`, in units of `x ** a * exp(-x) / gamma(a + 1)`, which may underflow."""
    at_an_end = (x == 0) | (x == np.inf)
    x = np.where(at_an_end, 1, x)
    # The whole integral is 0, so either tail serves. We take the one in which the density falls, along t = x exp(±s).
    # The lower is first integrated by parts, which raises `a` by 1, since for a small `a` it falls too slowly.
    is_lower = x < a + 1
    sign, power = np.where(is_lower, -1.0, 1.0), a + is_lower
    mass, moment = _integrals(
        abs(x - power) + np.sqrt(x), lambda s: (np.exp(power * (sign * s) - x * np.expm1(sign * s)), s)
    )
    log = np.log(x) - sc.psi(a + 1)
    slope = np.where(is_lower, log + x * (log * mass - moment), -mass - a * (log * mass + moment))
    return np.where(at_an_end, 0, slope)


def gammainc_a(a: Value, x: Value) -> Any:
    return gamma_density(a + 1, x) * _gamma_tail(a, x)


def gamma_quantile_slope(a: Value, x: Value) -> Any:
    """How a quantile `x` of the gamma distribution moves with `a`."""
    a, x = widened(a), widened(x)
    return -times(_gamma_tail(a, x), x) / a


def _beta_tail(a: Value, b: Value, x: Value, y: Value) -> Any:
    """The slope of `betainc` in `a`, in units of `x ** a * y ** b / beta(a, b)`, where `y = 1 - x`."""
    at_an_end = (x == 0) | (y == 0)
    x, y = np.where(at_an_end, 0.5, x), np.where(at_an_end, 0.5, y)
    # As for gamma, along logit(t) = logit(x) - s. An upper tail is the lower tail of the mirror image.
    is_lower = x * (b + 1) < y * (a + 1)
    a, b, x, y = (np.where(is_lower, mine, other) for mine, other in [(a, b), (b, a), (x, y), (y, x)])
    n, is_small = a + b, x < 0.5

    def integrand(s: Value) -> tuple[Value, Value]:
        step = np.where(is_small, -s, s)
        near = np.log1p(np.where(is_small, x, y) * np.expm1(step))
        p, q = np.where(is_small, near + s, near), np.where(is_small, near, near - s)  # log(x / t), log(y / (1 - t))
        return np.exp(-(a + 1) * p - b * q), np.where(is_lower, p, q)

    mass, moment = _integrals(abs((a + 1) * y - b * x) + np.sqrt((n + 1) * x * y), integrand)
    log = np.where(is_lower, _log(x, y) + digamma_gap(a + 1, b) - 1 / n, _log(y, x) + digamma_gap(b, a))
    slope = (log + x * (mass + n * (log * mass - moment))) / a
    return np.where(at_an_end, 0, np.where(is_lower, slope, -slope))


def betainc_a(a: Value, b: Value, x: Value, y: Value) -> Any:
    """The slope of `betainc` in `a`, where `y = 1 - x`. That in `b` is `-betainc_a(b, a, y, x)`."""
    return beta_density(a + 1, b + 1, x, y) * (a / (a + b)) * (b / (a + b + 1)) * _beta_tail(a, b, x, y)


def beta_quantile_slopes(a: Value, b: Value, x: Value) -> tuple[Any, Any]:
    """How a quantile `x` of the beta distribution moves with `a`, and with `b`."""
    a, b, x = widened(a), widened(b), widened(x)
    y = 1 - x
    return -x * y * _beta_tail(a, b, x, y), x * y * _beta_tail(b, a, y, x)


def _student_density(df: Value, t: Value) -> Any:
    finite = np.where(df == np.inf, 1, df)
    density = np.exp(-(finite + 1) / 2 * np.log1p(t * t / finite) - sc.betaln(finite / 2, 0.5)) / np.sqrt(finite)
    return np.where(df == np.inf, np.exp(-t * t / 2) / math.sqrt(2 * math.pi), density)


def _student_df(df: Value, t: Value) -> Any:
    is_flat = np.isinf(t) | np.isinf(df)
    df, t = np.where(is_flat, 1, df), np.where(is_flat, 1, t)
    tails = betainc_a(df / 2, np.array(0.5), df / (df + t * t), t * t / (df + t * t))
    density = _student_density(df, t)
    # At 0 the sign hides the slope in t, so the first term of the series stands in.
    part = np.where(t * t == 0, t * density * digamma_gap(df / 2, 0.5) / 2, -np.sign(t) * tails / 4)
    return np.where(is_flat, 0, part - t * density / (2 * df))


def _fisher(dfn: Value, dfd: Value, x: Value) -> tuple[Value, ...]:
    """The arguments of the beta distribution that an F distribution comes down to."""
    is_infinite = x == np.inf
    above, below = np.where(is_infinite, 1, dfn * x), np.where(is_infinite, 0, dfd)
    return dfn / 2, dfd / 2, above / (above + below), below / (above + below)


def _fisher_df(a: Value, b: Value, x: Value, y: Value) -> Any:
    return (betainc_a(a, b, x, y) + times(x * y, beta_density(a, b, x, y)) / a) / 2


def _fisher_density(dfn: Value, dfd: Value, x: Value) -> Any:
    a, b, x, y = _fisher(dfn, dfd, x)
    return times(y * y, beta_density(a, b, x, y)) * a / b


def _distribution(names: str, /, **slopes: Any) -> None:
    """Enter a distribution function, given its slopes, with its complement and their inverses in the last argument.

    `names` lists those four, with - for one that SciPy lacks. Each slope takes all the arguments. An inverse `x` keeps
    `cdf(..., x)` at `p`, so it moves with `p` by `1 / density`, and with a parameter by `-slope / density`.
    """
    *parameters, last = slopes

    def of_cdf(slope: Any, sign: int) -> Any:
        return slope and _reading([*slopes], lambda *xs: sign * slope(*xs), f"{'-' * (sign < 0)}the cdf's slope")

    def of_inverse(slope: Any) -> Any:
        return slope and _reading(
            [*parameters, "f"], lambda *xs: -ratio(slope(*xs), slopes[last](*xs)), "-the cdf's slope / density(f)"
        )

    def in_probability(sign: int) -> Any:
        return _reading([*parameters, "f"], lambda *xs: sign / slopes[last](*xs), f"{sign} / density(f)")

    for name, sign, is_inverse in zip(names.split(), (1, -1, 1, -1), (False, False, True, True)):
        if name != "-" and is_inverse:
            given = {key: of_inverse(slopes[key]) for key in parameters} | {"probability": in_probability(sign)}
            Special(getattr(sc, name), **given)
        elif name != "-":
            Special(getattr(sc, name), **{key: of_cdf(slope, sign) for key, slope in slopes.items()})


def _reading(names: list[str], slope: Any, meaning: str) -> Any:
    slope.reads, slope.__doc__ = names, meaning
    return slope


_distribution("gammainc gammaincc gammaincinv gammainccinv", a=gammainc_a, x=gamma_density)
_distribution(
    "betainc betaincc betaincinv betainccinv",
    a=lambda a, b, x: betainc_a(a, b, x, 1 - x),
    b=lambda a, b, x: -betainc_a(b, a, 1 - x, x),
    x=lambda a, b, x: beta_density(a, b, x, 1 - x),
)
_distribution(
    "chdtr chdtrc - chdtri",
    v=lambda v, x: gammainc_a(v / 2, x / 2) / 2,
    x=lambda v, x: gamma_density(v / 2, x / 2) / 2,
)
_distribution(
    "gdtr gdtrc gdtrix",
    a=lambda a, b, x: b / a * gamma_density(b + 1, a * x),
    b=lambda a, b, x: gammainc_a(b, a * x),
    x=lambda a, b, x: a * gamma_density(b, a * x),
)
_distribution("stdtr - stdtrit", df=_student_df, t=_student_density)
_distribution(
    "fdtr fdtrc fdtri",
    dfn=lambda dfn, dfd, x: _fisher_df(*_fisher(dfn, dfd, x)),
    dfd=lambda dfn, dfd, x: -_fisher_df(*[_fisher(dfn, dfd, x)[i] for i in (1, 0, 3, 2)]),
    x=_fisher_density,
)
# SciPy rounds these counts down.
_distribution("pdtr pdtrc pdtri", k=None, m=lambda k, m: -gamma_density(k // 1 + 1.0, m))
_distribution(
    "bdtr bdtrc bdtri",
    k=None,
    n=None,
    p=lambda k, n, p: np.where(
        fits := (k >= 0) & (k // 1 < n // 1),
        -beta_density(np.where(fits, k // 1 + 1.0, 1), np.where(fits, n // 1 - k // 1, 1.0), p, 1 - p),
        0,
    ),
)
_distribution("nbdtr nbdtrc nbdtri", k=None, n=None, p=lambda k, n, p: beta_density(n // 1.0, k // 1 + 1.0, p, 1 - p))
