"""The continuous distributions of one number, apart from the `normals`. `univariate` says how to read one."""

import math
from typing import Any

import numpy as np

from kaiten.support.types import Value

from ... import densities
from ...densities import LOG_2, xlogy
from ..special import sc
from .univariate import Continuous, Formula, mirrored, symmetric

family = Continuous.family
INF, PI, EULER = np.inf, math.pi, np.euler_gamma
POSITIVE = 0.0, INF


def _by_hazard(hazard: Formula, inverse: Formula) -> dict[str, Any]:
    """The tails and quantiles where the survival function is `exp(-hazard(z))`."""
    return dict(
        cdf=lambda *xs: -np.expm1(-hazard(*xs)),
        sf=lambda *xs: np.exp(-hazard(*xs)),
        logsf=lambda *xs: -hazard(*xs),
        ppf=lambda q, *shapes: inverse(-np.log1p(-q), *shapes),
        isf=lambda q, *shapes: inverse(-np.log(q), *shapes),
    )


def _by_gamma(forth: Formula, back: Formula, shape: Formula = lambda a: a, falls: bool = False) -> dict[str, Any]:
    """The tails and quantiles where `forth(z)` is a gamma variable."""
    step = -1 if falls else 1
    lower, upper = (sc.gammainc, sc.gammaincc)[::step]
    of_lower, of_upper = (sc.gammaincinv, sc.gammainccinv)[::step]
    return dict(
        cdf=lambda z, a: lower(shape(a), forth(z)),
        sf=lambda z, a: upper(shape(a), forth(z)),
        ppf=lambda q, a: back(of_lower(shape(a), q)),
        isf=lambda q, a: back(of_upper(shape(a), q)),
    )


def _beyond(least: float, a: Value, moment: Formula, otherwise: Value = INF) -> Value:
    """A moment that exists only where the parameter `a` is over `least`."""
    return np.where(a > least, moment(np.where(a > least, a, least + 1)), otherwise)


def _cot(angle: Value) -> Value:
    return np.cos(angle) / np.sin(angle)


def _gennorm_cdf(z: Value, beta: Value) -> Value:
    is_central = abs(z) ** beta < 1e-17  # where the power's slope of 0 would meet the infinite one of the gamma cdf
    tail = sc.gammaincc(1 / beta, abs(np.where(is_central, 1, z)) ** beta) / 2
    return np.where(is_central, 0.5 + z / 2 / sc.gamma(1 + 1 / beta), np.where(z < 0, tail, 1 - tail))


def _log_i0e(kappa: Value) -> Value:
    is_small = kappa < 1  # i0e has a kink at 0
    return np.log(np.where(is_small, sc.i0(np.where(is_small, kappa, 0)) * np.exp(-kappa), sc.i0e(kappa)))


def _fisher_ppf(part: Formula, rest: Formula) -> Formula:
    return lambda q, n, m: m / n * part(n / 2, m / 2, q) / rest(m / 2, n / 2, q)


family(
    "t",
    "df",
    **symmetric(logpdf=densities.student, cdf=lambda z, df: sc.stdtr(df, z), ppf=lambda q, df: sc.stdtrit(df, q)),
    mean=lambda df: np.where(df > 1, 0, INF),
    var=lambda df: _beyond(2, df, lambda df: 1 + 2 / (df - 2), np.where(df > 1, INF, np.nan)),
    entropy=densities.student_entropy,
)
family(
    "cauchy",
    **symmetric(cdf=lambda z: np.arctan2(1, -z) / PI, ppf=lambda q: -_cot(PI * q)),
    logpdf=lambda z: -densities.log1p_square(z) - math.log(PI),
    entropy=lambda: math.log(4 * PI),
)
family(
    "halfcauchy",
    support=POSITIVE,
    logpdf=lambda z: math.log(2 / PI) - densities.log1p_square(z),
    cdf=lambda z: np.arctan(z) * (2 / PI),
    sf=lambda z: np.arctan2(1, z) * (2 / PI),
    ppf=lambda q: np.tan(PI / 2 * q),
    isf=lambda q: _cot(PI / 2 * q),
    entropy=lambda: math.log(2 * PI),
)
family(
    "laplace",
    **symmetric(
        logpdf=densities.laplace,
        cdf=lambda z: np.exp(densities.laplace_logcdf(z)),
        logcdf=densities.laplace_logcdf,
        ppf=densities.laplace_quantile,
    ),
    mean=lambda: 0.0,
    var=lambda: 2.0,
    entropy=lambda: 1 + LOG_2,
)
family(
    "logistic",
    **symmetric(cdf=sc.expit, logcdf=sc.log_expit, ppf=sc.logit),
    logpdf=lambda z: sc.log_expit(z) + sc.log_expit(-z),
    mean=lambda: 0.0,
    var=lambda: PI**2 / 3,
    entropy=lambda: 2.0,
)
family(
    "gennorm",
    "beta",
    **symmetric(cdf=_gennorm_cdf),
    logpdf=lambda z, beta: -LOG_2 - sc.gammaln(1 + 1 / beta) - abs(z) ** beta,
    mean=lambda beta: 0.0,
    var=lambda beta: sc.poch(1 / beta, 2 / beta),
    entropy=lambda beta: 1 / beta + LOG_2 + sc.gammaln(1 + 1 / beta),
)
family(
    "uniform",
    support=(0.0, 1.0),
    logpdf=lambda z: 0 * z,
    cdf=lambda z: z,
    sf=lambda z: 1 - z,
    ppf=lambda q: q,
    isf=lambda q: 1 - q,
    mean=lambda: 0.5,
    var=lambda: 1 / 12,
    entropy=lambda: 0.0,
)
family(
    "expon",
    support=POSITIVE,
    **_by_hazard(lambda z: z, lambda h: h),
    logpdf=lambda z: -z,
    mean=lambda: 1.0,
    var=lambda: 1.0,
    entropy=lambda: 1.0,
)
family(
    "weibull_min",
    "c",
    POSITIVE,
    **_by_hazard(lambda z, c: z**c, lambda h, c: h ** (1 / c)),
    logpdf=lambda z, c: np.log(c) + xlogy(c - 1, z) - z**c,
    mean=lambda c: sc.gamma(1 + 1 / c),
    var=lambda c: sc.gamma(1 + 2 / c) - sc.gamma(1 + 1 / c) ** 2,
    entropy=lambda c: EULER * (1 - 1 / c) - np.log(c) + 1,
)
family(
    "rayleigh",
    support=POSITIVE,
    is_open=True,
    **_by_hazard(lambda z: z * z / 2, lambda h: np.sqrt(2 * h)),
    logpdf=lambda z: np.log(z) - z * z / 2,
    mean=lambda: math.sqrt(PI / 2),
    var=lambda: 2 - PI / 2,
    entropy=lambda: 1 + (EULER - LOG_2) / 2,
)
family(
    "pareto",
    "b",
    (1.0, INF),
    **_by_hazard(lambda z, b: b * np.log(z), lambda h, b: np.exp(h / b)),
    logpdf=lambda z, b: np.log(b) - (b + 1) * np.log(z),
    mean=lambda b: _beyond(1, b, lambda b: b / (b - 1)),
    var=lambda b: _beyond(2, b, lambda b: b / (b - 2) / (b - 1) ** 2),
    entropy=lambda b: 1 + 1 / b - np.log(b),
)
_GUMBEL: dict[str, Any] = dict(var=lambda: PI**2 / 6, entropy=lambda: 1 + EULER)
family("gumbel_l", **_GUMBEL, **_by_hazard(np.exp, np.log), logpdf=lambda z: z - np.exp(z), mean=lambda: -EULER)
family(
    "gumbel_r",
    **_GUMBEL,
    **mirrored(**_by_hazard(np.exp, np.log)),
    logpdf=lambda z: -z - np.exp(-z),
    mean=lambda: EULER,
)
family(
    "gamma",
    "a",
    POSITIVE,
    **_by_gamma(lambda z: z, lambda g: g),
    logpdf=densities.gamma,
    mean=lambda a: a,
    var=lambda a: a,
    entropy=densities.gamma_entropy,
)
family(
    "chi2",
    "df",
    POSITIVE,
    **_by_gamma(lambda z: z / 2, lambda g: 2 * g, lambda df: df / 2),
    logpdf=lambda z, df: densities.gamma(z / 2, df / 2) - LOG_2,
    mean=lambda df: df,
    var=lambda df: 2 * df,
    entropy=lambda df: densities.gamma_entropy(df / 2) + LOG_2,
)
family(
    "invgamma",
    "a",
    POSITIVE,
    is_open=True,
    **_by_gamma(lambda z: 1 / z, lambda g: 1 / g, falls=True),
    logpdf=lambda z, a: -(a + 1) * np.log(z) - 1 / z - sc.gammaln(a),
    mean=lambda a: _beyond(1, a, lambda a: 1 / (a - 1)),
    var=lambda a: _beyond(2, a, lambda a: 1 / (a - 2) / (a - 1) ** 2),
    entropy=lambda a: densities.gamma_entropy(a) - 2 * sc.digamma(a),
)
family(
    "beta",
    "a b",
    (0.0, 1.0),
    logpdf=densities.beta,
    cdf=lambda z, a, b: sc.betainc(a, b, z),
    sf=lambda z, a, b: sc.betaincc(a, b, z),
    ppf=lambda q, a, b: sc.betaincinv(a, b, q),
    isf=lambda q, a, b: sc.betainccinv(a, b, q),
    mean=lambda a, b: a / (a + b),
    var=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
    entropy=densities.beta_entropy,
)
family(
    "f",
    "dfn dfd",
    POSITIVE,
    logpdf=lambda z, n, m: (
        n / 2 * np.log(n / m) + xlogy(n / 2 - 1, z) - (n + m) / 2 * np.log1p(n * z / m) - sc.betaln(n / 2, m / 2)
    ),
    cdf=lambda z, n, m: sc.fdtr(n, m, z),
    sf=lambda z, n, m: sc.fdtrc(n, m, z),
    ppf=_fisher_ppf(sc.betaincinv, sc.betainccinv),
    isf=_fisher_ppf(sc.betainccinv, sc.betaincinv),
    mean=lambda n, m: _beyond(2, m, lambda m: m / (m - 2)),
    var=lambda n, m: _beyond(4, m, lambda m: 2 * m * m * (n + m - 2) / (n * (m - 2) ** 2 * (m - 4))),
)
family(
    "vonmises",
    "kappa",
    valid=lambda kappa: kappa >= 0,
    logpdf=lambda z, kappa: -2 * kappa * np.sin(z / 2) ** 2 - densities.LOG_2PI - _log_i0e(kappa),
)
