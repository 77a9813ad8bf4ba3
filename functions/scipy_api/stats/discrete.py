"""The discrete distributions. `univariate` says how to read one."""

from typing import Any

import numpy as np

from kaiten.support.types import Value

from ...densities import betaln, log_choose, trials
from ..special import sc
from .univariate import Discrete, Formula


def _family(name: str, shapes: str, support: Any, valid: Formula, counts: str = "", **formulas: Formula) -> None:
    Discrete.family(name, shapes, support, valid, counts=("loc", *counts.split()), **formulas)


def _is_count(n: Value) -> Value:
    return (n >= 0) & (np.floor(n) == n)


_family(
    "bernoulli",
    "p",
    (0, 1),
    lambda p: (p >= 0) & (p <= 1),
    terms=lambda k, p: (0, k, p, 1 - k),
    cdf=lambda k, p: 1 - p + k,  # k is 0 or NaN
    sf=lambda k, p: p + k,
    mean=lambda p: p,
    var=lambda p: p * (1 - p),
    entropy=lambda p: -trials(p, 1 - p, p),
)
_family(
    "binom",
    "n p",
    lambda n, p: (0, n),
    lambda n, p: _is_count(n) & (p >= 0) & (p <= 1),
    counts="n",
    terms=lambda k, n, p: (log_choose(n, k), k, p, n - k),
    cdf=lambda k, n, p: sc.betaincc(k + 1, np.maximum(n - k, 1), p),
    sf=lambda k, n, p: sc.betainc(k + 1, np.maximum(n - k, 1), p),
    mean=lambda n, p: n * p,
    var=lambda n, p: n * p * (1 - p),
)
_family(
    "poisson",
    "mu",
    (0, np.inf),
    lambda mu: mu >= 0,
    terms=lambda k, mu: (-mu - sc.gammaln(k + 1), k, mu, None),
    cdf=lambda k, mu: sc.gammaincc(k + 1, mu),
    sf=lambda k, mu: sc.gammainc(k + 1, mu),
    mean=lambda mu: mu,
    var=lambda mu: mu,
)
_family(
    "nbinom",
    "n p",
    (0, np.inf),
    lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    terms=lambda k, n, p: (-np.log(n + k) - betaln(n, k + 1), n, p, k),
    cdf=lambda k, n, p: sc.betainc(n, k + 1, p),
    sf=lambda k, n, p: sc.betaincc(n, k + 1, p),
    mean=lambda n, p: n * (1 - p) / p,
    var=lambda n, p: n * (1 - p) / (p * p),
)
_family(
    "geom",
    "p",
    (1, np.inf),
    lambda p: (p > 0) & (p <= 1),
    terms=lambda k, p: (0, 1, p, k - 1),
    cdf=lambda k, p: sc.betainc(1, k, p),
    sf=lambda k, p: sc.betaincc(1, k, p),
    logsf=lambda k, p: k * np.log1p(-p),
    mean=lambda p: 1 / p,
    var=lambda p: (1 - p) / (p * p),
    entropy=lambda p: -trials(p, 1 - p, p) / p,
)
_family(
    "betabinom",
    "n a b",
    lambda n, a, b: (0, n),
    lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
    counts="n",
    terms=lambda k, n, a, b: (log_choose(n, k) + betaln(k + a, n - k + b) - betaln(a, b), 0, 0.5, None),
    mean=lambda n, a, b: n * a / (a + b),
    var=lambda n, a, b: n * a * b * (a + b + n) / ((a + b) ** 2 * (a + b + 1)),
)
