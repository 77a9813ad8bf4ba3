"""Exponentials and logarithms: their integrals, the logistic family, entropies, Box-Cox and Lambert's W."""

import math
from typing import Any

import numpy as np
from scipy import special

from kaiten.core.peeking import maybe
from kaiten.support.types import ArrayLike, Value

from ...operators.arithmetic import Choice, Ufunc, flat, saturating
from ...operators.dispatch import implements
from .op import Special, either, power_series, ratio, sc, several, times

DEGREE = math.pi / 180

Ufunc(sc.expm1, lambda g, x: saturating(g, np.exp(x)), means=["g * exp(x)"])
Ufunc(sc.exp2, lambda g, y: saturating(g, y) * math.log(2), means=["g * y * log(2)"])
Ufunc(sc.exp10, lambda g, y: saturating(g, y) * math.log(10), means=["g * y * log(10)"])
Ufunc(sc.log1p, lambda g, x: g / (1 + x))
Ufunc(sc.cbrt, lambda g, y: g / (3 * y * y))
Ufunc(sc.cosm1, lambda g, x: -g * np.sin(x))
Ufunc(sc.sindg, lambda g, x: g * sc.cosdg(x) * DEGREE)
Ufunc(sc.cosdg, lambda g, x: -g * sc.sindg(x) * DEGREE)
Ufunc(sc.tandg, lambda g, y: g * (1 + y * y) * DEGREE)
Ufunc(sc.cotdg, lambda g, y: -g * (1 + y * y) * DEGREE)
Choice(sc.round, flat)
Special(sc.radian, d=lambda: DEGREE, m=lambda: DEGREE / 60, s=lambda: DEGREE / 3600)
Special(sc.powm1, x=lambda x, y: times(y, x ** (y - 1)), y=lambda x, y: sc.xlogy(x**y, x))

Ufunc(sc.expit, lambda g, x, y: g * y * sc.expit(-x))
Ufunc(sc.logit, lambda g, x: g / (x * (1 - x)))
Ufunc(sc.log_expit, lambda g, x: g * sc.expit(-x))
implements(special.softplus)(lambda x: -sc.log_expit(-x if x.dtype.kind in "fc" else -1.0 * x))

# Where the factor is 0 the result is 0 whatever the logarithm is of, even 0.
Ufunc(sc.xlogy, lambda g, b: g * np.log(b), lambda g, a, b: g * ratio(a, b), means=["g * log(b)", "g * a / b"])
Ufunc(
    sc.xlog1py,
    lambda g, b: g * sc.log1p(b),
    lambda g, a, b: g * ratio(a, 1 + b),
    means=["g * log1p(b)", "g * a / (1 + b)"],
)
Ufunc(sc.entr, lambda g, x: -g * (np.log(x) + 1))


def _log_ratio(x: Value, y: Value) -> Any:
    """log(x / y)"""
    is_close = abs(x - y) < y / 2  # elsewhere the quotient might overflow
    return np.where(is_close, np.log1p(np.where(is_close, x - y, 0) / y), np.log(x) - np.log(y))


def _pseudo_huber_r(delta: Value, r: Value) -> Any:
    """r / sqrt(1 + (r / delta) ** 2)"""
    return either(
        abs(r) > delta,  # where the derivative of the plain formula cancels
        r,
        lambda r: delta * np.sign(r) / np.sqrt(1 + (delta / r) ** 2),
        lambda r: r / np.sqrt(1 + ratio(r, delta) ** 2),
        (1, 0),
    )


def _pseudo_huber_delta(delta: Value, r: Value) -> Any:
    """(hypot(delta, r) - delta) ** 2 / hypot(delta, r)"""
    radius = np.hypot(delta, r)
    excess = r * ratio(r, radius + delta)
    return excess * ratio(excess, radius)


Special(sc.rel_entr, x=lambda x, y: _log_ratio(x, y) + 1, y=lambda x, y: -ratio(x, y))
Special(sc.kl_div, x=_log_ratio, y=lambda x, y: np.where(y == 0, 1 - ratio(x, y), (y - x) / np.where(y == 0, 1, y)))
Special(sc.huber, delta=lambda delta, r: np.maximum(abs(r) - delta, 0), r=lambda delta, r: np.clip(r, -delta, delta))
Special(sc.pseudo_huber, delta=_pseudo_huber_delta, r=_pseudo_huber_r)


def _exprel_slope(x: Value) -> Any:
    """(exp(x) - exprel(x)) / x"""
    series = [(k + 1) / math.factorial(k + 2) for k in range(20)]
    return either(
        abs(x) < 1, x, lambda x: power_series(x, series), lambda x: (np.exp(x) * (1 - 1 / x) + 1 / x) / x, (0, 1)
    )


def _boxcox_lmbda(log: Value, lmbda: Value) -> Any:
    """The slope in `lmbda` of `log * exprel(lmbda * log)`, which is the transform, and is smooth through 0."""
    vanishes = lmbda * log == -np.inf  # as at x = 0, where the transform is -1 / lmbda
    return either(
        vanishes, log, lambda _: np.where(vanishes, lmbda, 1) ** -2, lambda t: t * t * _exprel_slope(lmbda * t), (0, 0)
    )


def _unboxed(y: Value, lmbda: Value) -> Any:
    """The logarithm of the number whose transform is `y`."""
    return y / sc.exprel(np.log1p(lmbda * y))


def _inverse_boxcox_y(y: Value, lmbda: Value) -> Any:
    """(1 + lmbda * y) ** (1 / lmbda - 1)"""
    is_edge = lmbda * y == -1  # where the logarithm is infinite
    return either(
        is_edge,
        y,
        lambda y: (1 + lmbda * y) ** (1 / np.where(is_edge, lmbda, 1) - 1),
        lambda y: np.exp(_unboxed(y, lmbda)) / (1 + lmbda * y),
        (0, 0),
    )


def _inverse_boxcox_lmbda(y: Value, lmbda: Value) -> Any:
    """-(the slope of boxcox in lmbda) / (its slope in x)"""
    return -_boxcox_lmbda(_unboxed(y, lmbda), lmbda) * _inverse_boxcox_y(y, lmbda)


Special(sc.exprel, x=_exprel_slope)
Special(sc.boxcox, x=lambda x, lmbda: x ** (lmbda - 1), lmbda=lambda x, lmbda: _boxcox_lmbda(np.log(x), lmbda))
Special(
    sc.boxcox1p, x=lambda x, lmbda: (1 + x) ** (lmbda - 1), lmbda=lambda x, lmbda: _boxcox_lmbda(np.log1p(x), lmbda)
)
for _inverse in sc.inv_boxcox, sc.inv_boxcox1p:
    Special(_inverse, y=_inverse_boxcox_y, lmbda=_inverse_boxcox_lmbda)


def _sinc(x: Value, sign: int) -> Any:
    """`sin(x) / x` for the sign -1, and `sinh(x) / x` for 1."""
    series, sine = [sign**k / math.factorial(2 * k + 1) for k in range(11)], np.sin if sign < 0 else np.sinh
    return either(abs(x) < 1, x, lambda x: power_series(x * x, series), lambda x: sine(x) / x, (0, 1))


def _spence_slope(z: Value) -> Any:
    """log(z) / (1 - z)"""
    series = [-1 / (k + 1) for k in range(22)]
    return either(abs(1 - z) < 0.125, z, lambda z: power_series(1 - z, series), lambda z: np.log(z) / (1 - z), (1, 2))


def _expn_slope(n: Value, x: Value) -> Any:
    """-expn(n - 1, x)"""
    higher = -sc.expn(np.maximum(n - 1, 0), x)
    return np.where(n < 1, -np.exp(-x) * (1 + 1 / x) / x, higher) if maybe(n < 1) else higher


Special(sc.exp1, z=lambda z: -np.exp(-z) / z)
Special(sc.expi, x=lambda x: np.exp(x) / x)
Special(sc.expn, n=None, x=_expn_slope)
Special(sc.spence, z=_spence_slope)
several(sc.sici, Si=dict(x=lambda x: _sinc(x, -1)), Ci=dict(x=lambda x: np.cos(x) / x))
several(sc.shichi, Shi=dict(x=lambda x: _sinc(x, 1)), Chi=dict(x=lambda x: np.cosh(x) / x))

Special(sc.wrightomega, z=lambda f: either(abs(f) > 1, f, lambda f: 1 / (1 + 1 / f), lambda f: f / (1 + f), (1, 0)))
_lambertw = Special(special.lambertw, z=lambda f: np.exp(-f) / (1 + f), k=None, tol=None)


@implements(special.lambertw)
def lambertw(z: ArrayLike, k: ArrayLike = 0, tol: float = 1e-8) -> Any:
    return _lambertw(z, k, tol)
