"""The log-densities and entropies that `kaiten.scipy.stats` and `kaiten.distributions` share.

Each is of the standard member of its family, with location 0 and scale 1, and takes its arguments to be in range. Only
those that need a special function need SciPy.
"""

import contextlib
import functools
import inspect
import math
from typing import Any

import numpy as np

from kaiten.core.array import plain
from kaiten.core.peeking import maybe, rarely
from kaiten.support.extras import require
from kaiten.support.types import Value

LOG_2, LOG_2PI = math.log(2), math.log(2 * math.pi)
NORMAL_ENTROPY = (1 + LOG_2PI) / 2


@functools.cache
def special(name: str) -> Any:
    """One of SciPy's ufuncs, without the wrapper that SCIPY_ARRAY_API=1 puts round it."""
    return inspect.unwrap(getattr(require("scipy.special", "scipy"), name))


def gammaln(x: Value) -> Value:
    return special("gammaln")(x)


def digamma(x: Value) -> Value:
    return special("digamma")(x)


def betaln(a: Value, b: Value) -> Value:
    return special("betaln")(a, b)


def refuse(is_bad: Value, message: str, x: Value) -> None:
    """Raise a ValueError if `is_bad` holds anywhere. It has the shape of `x`, or of its leading axes."""
    if rarely(is_bad):
        with contextlib.suppress(TypeError):  # the numbers of a mapped value cannot be read
            bad, numbers = np.asarray(plain(is_bad)), np.asarray(plain(x))
            message += f", got {numbers[bad][0] if bad.shape == numbers.shape[: bad.ndim] else numbers}"
        raise ValueError(message)


def replaced(condition: Value, new: Value, x: Value) -> Value:
    """`np.where`, at no cost if `condition` is known to hold nowhere. The result then has the shape of `x`."""
    return np.where(condition, new, x) if maybe(condition) else x


def xlogy(x: Value, y: Value) -> Value:
    """`x * log(y)`, and 0 where both are 0."""
    return x * np.log(np.where((x == 0) & (y == 0), 1, y) if maybe(x == 0) else y)


def xlog1py(x: Value, y: Value) -> Value:
    """`x * log(1 + y)`, and 0 where `x` and `1 + y` are 0."""
    return x * np.log1p(np.where((x == 0) & (y == -1), 0, y) if maybe(x == 0) else y)


def log1mexp(x: Value) -> Value:
    """`log(1 - exp(x))`, accurate both near 0 and far below it."""
    is_near = x > -LOG_2
    return np.where(is_near, np.log(-np.expm1(np.where(is_near, x, -1))), np.log1p(-np.exp(np.where(is_near, -1, x))))


def normal(z: Value) -> Value:
    return -0.5 * z * z - LOG_2PI / 2


def gamma(z: Value, a: Value, rate: Value = None) -> Value:
    """A `rate` is best given here, since a tiny `z` could underflow if it were scaled first."""
    return xlogy(a - 1, z) - gammaln(a) - (z if rate is None else rate * z - a * np.log(rate))


def gamma_entropy(a: Value) -> Value:
    is_large = a > 300  # where the terms of the formula cancel, and Stirling's series is exact to rounding
    small, large = np.where(is_large, 1, a), np.where(is_large, a, 1)
    series = (
        NORMAL_ENTROPY + np.log(large) / 2 - (1 / 3 + (1 / 12 + (1 / 90 - 1 / 120 / large) / large) / large) / large
    )
    return np.where(is_large, series, small + gammaln(small) + (1 - small) * digamma(small))


def beta(z: Value, a: Value, b: Value) -> Value:
    return xlogy(a - 1, z) + xlog1py(b - 1, -z) - betaln(a, b)


def beta_entropy(a: Value, b: Value) -> Value:
    return gamma_entropy(a) + gamma_entropy(b) - gamma_entropy(a + b) - digamma(a + b)


def log1p_square(z: Value) -> Value:
    if not maybe(is_huge := abs(z) > np.finfo(z.dtype).max ** 0.25):
        return np.log1p(z * z)
    return np.where(is_huge, 2 * np.log(abs(np.where(is_huge, z, 1))), np.log1p(np.where(is_huge, 0, z) ** 2))


def student(z: Value, df: Value) -> Value:
    n = replaced(is_normal := df == np.inf, 1.0, df)
    log = np.log(special("poch")(n / 2, 0.5) / np.sqrt(n * math.pi)) - (n + 1) / 2 * log1p_square(z / np.sqrt(n))
    return np.where(is_normal, normal(z), log) if maybe(is_normal) else log


def student_entropy(df: Value) -> Value:
    require("scipy.special", "scipy")
    from .scipy_api.special.gamma import digamma_gap

    n = np.where(df == np.inf, 1, df)
    entropy = (n + 1) / 2 * digamma_gap(n / 2, 0.5) - np.log(special("poch")(n / 2, 0.5) / np.sqrt(n * math.pi))
    return np.where(df == np.inf, NORMAL_ENTROPY, entropy)


def laplace(z: Value) -> Value:
    return -abs(z) - LOG_2


def laplace_quantile(q: Value) -> Value:
    return np.where(q < 0.5, 1, -1).astype(q.dtype) * np.log(np.where(q < 0.5, 2 * q, 2 - 2 * q))


def laplace_logcdf(z: Value) -> Value:
    return np.where(z < 0, z - LOG_2, np.log1p(-np.exp(-np.where(z < 0, 0, z)) / 2))  # abs would hide the slope at 0


def log_choose(n: Value, k: Value) -> Value:
    return -np.log1p(n) - betaln(n - k + 1, k + 1)


def log_orders(counts: Value) -> Value:
    """The logarithm of the number of sequences with these counts of each outcome, along the last axis."""
    return gammaln(counts.sum(-1) + 1) - gammaln(counts + 1).sum(-1)


def trials(successes: Value, failures: Value, p: Value) -> Value:
    """The log-chance of one sequence of outcomes."""
    return xlogy(successes, p) + xlog1py(failures, -p)


def log_beta(alpha: Value) -> Value:
    """The logarithm of the Dirichlet's normaliser. Here and below, vectors lie along the last axis."""
    return gammaln(alpha).sum(-1) - gammaln(alpha.sum(-1))


def dirichlet(x: Value, alpha: Value) -> Value:
    return xlogy(alpha - 1, x).sum(-1) - log_beta(alpha)


def dirichlet_entropy(alpha: Value) -> Value:
    total = alpha.sum(-1)  # independent gamma draws are a Dirichlet draw times an independent gamma(total) one
    return gamma_entropy(alpha).sum(-1) - gamma_entropy(total) - (alpha.shape[-1] - 1) * digamma(total)


def dirichlet_variance(alpha: Value) -> Value:
    total = alpha.sum(-1, keepdims=True)
    return alpha * (total - alpha) / (total * total * (total + 1))


def half_log_det(lower: Value) -> Value:
    """Of the matrix whose Cholesky factor is `lower`."""
    return np.log(np.linalg.diagonal(lower)).sum(-1)


def squared_distance(x: Value, lower: Value) -> Value:
    """Mahalanobis's, for a covariance whose Cholesky factor is `lower`. Each matrix is solved for only once."""
    if lower.ndim > 2:
        return ((np.linalg.inv(lower) @ x[..., None]) ** 2).sum((-2, -1))
    whitened = np.linalg.solve(lower, x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).T)
    return (whitened**2).sum(0).reshape(x.shape[:-1])


def multivariate_normal(x: Value, lower: Value) -> Value:
    """With mean 0."""
    return -(squared_distance(x, lower) + x.shape[-1] * LOG_2PI) / 2 - half_log_det(lower)


def multivariate_normal_entropy(lower: Value) -> Value:
    return lower.shape[-1] * NORMAL_ENTROPY + half_log_det(lower)
