"""The gamma function, its logarithm's derivatives, ratios of it, and zeta."""

import math
from typing import Any

import numpy as np
from scipy import special

from kaiten.core.array import asarray
from kaiten.core.peeking import constant, maybe
from kaiten.guards.arguments import inexact, integer
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Plain, Value

from ...operators.arithmetic import Choice, Ufunc, flat, saturating
from ...operators.dispatch import NoRuleError, implements
from .op import Special, either, sc

# B(2k) / (2k)!, which turn the tail of a sum into an integral (Euler and Maclaurin).
CORRECTIONS = [float(b) / math.factorial(2 * k) for k, b in enumerate(special.bernoulli(18)[2::2], 1)]


def _polygamma(n: Any, x: Any) -> Any:
    if np.iscomplexobj(x):
        raise NoRuleError("digamma: kaiten has no derivative in a complex `z`, since SciPy's polygamma is real")
    return special.polygamma(n, x)


polygamma: Special = Special(_polygamma, "polygamma", n=None, x=lambda n, x: polygamma(n + 1, x))


def _polygamma_gap(n: Any, a: Plain, b: Plain) -> Any:
    """`polygamma(n, a + b) - polygamma(n, a)`, without the cancellation of a short step or of two poles."""
    n, (a, b) = int(n), np.broadcast_arrays(np.asarray(a, float), np.asarray(b, float))
    function = (lambda x: special.polygamma(n, x)) if n else sc.psi
    with errstate(invalid="ignore"):
        gap = np.array(function(a + b) - function(a))
        if (short := abs(b) < 0.01 * a).any():  # the integral of the next derivative, by Gauss's rule on three points
            points = a[short, None] + b[short, None] * (0.5 + np.array([-1, 0, 1]) * math.sqrt(0.15))
            gap[short] = b[short] * (special.polygamma(n + 1, points) @ [5, 8, 5]) / 18
        if (mirrored := (np.maximum(a, a + b) <= 0) & (b == np.round(b))).any():
            gap[mirrored] = (-1) ** n * _polygamma_gap(n, 1 - a[mirrored], -b[mirrored])
    return gap


polygamma_gap: Special = Special(
    _polygamma_gap,
    "polygamma gap",
    n=None,
    a=lambda n, a, b: polygamma_gap(int(n) + 1, a, b),
    b=lambda n, a, b: polygamma(n + 1, a + b),
)


def digamma_gap(a: Value, b: Value) -> Any:
    """`digamma(a + b) - digamma(a)`"""
    return polygamma_gap(0, a, b)


def _rgamma_slope(z: Value) -> Any:
    """-rgamma(z) * digamma(z)"""

    def reflected(z: Value) -> Any:  # which has no 0 * inf at the poles of gamma
        return sc.gamma(1 - z) * np.cos(math.pi * z) - sc.rgamma(z) * sc.psi(1 - z)

    return either(z.real < 0.5, z, reflected, lambda z: -sc.rgamma(z) * sc.psi(z), (0, 1))


def _over_gamma(z: Value, usual: Any, at_a_pole: Any) -> Any:
    """The slope of a ratio with gamma(z) below. Where that has a pole, the ratio is 0 and its logarithm is no help."""
    pole = (z <= 0) & (z == np.round(constant(z)))
    return np.where(pole, at_a_pole(), usual) if maybe(pole) else usual


def _poch_z(z: Value, m: Value, f: Value) -> Any:
    """f * (digamma(z + m) - digamma(z))"""
    usual = f * digamma_gap(z, m)
    return _over_gamma(z, usual, lambda: np.where(f == 0, sc.gamma(z + m) * _rgamma_slope(z) + _zero(f, z + m), usual))


def _zero(f: Value, z: Value) -> Any:
    """The term of the product rule that is 0 at a pole, though its own derivative is not."""
    return f * sc.psi(z)


def _binom_x(x: Value, y: Value, f: Value) -> Any:
    """f * (digamma(x + 1) - digamma(x - y + 1))"""
    rest = x - y + 1
    return _over_gamma(
        rest,
        f * digamma_gap(rest, y),
        lambda: sc.gamma(x + 1) * sc.rgamma(y + 1) * _rgamma_slope(rest) + _zero(f, x + 1),
    )


def _binom_y(x: Value, y: Value, f: Value) -> Any:
    """f * (digamma(x - y + 1) - digamma(y + 1))"""
    a, b = y + 1, x - y + 1
    return _over_gamma(
        np.minimum(a, b),
        f * digamma_gap(a, b - a),
        lambda: sc.gamma(x + 1) * (_rgamma_slope(a) * sc.rgamma(b) - sc.rgamma(a) * _rgamma_slope(b)),
    )


Ufunc(sc.gamma, lambda g, x, y: saturating(g, y) * sc.psi(x), means=["g * y * digamma(x)"])
Ufunc(sc.gammaln, lambda g, x: g * sc.psi(x), means=["g * digamma(x)"])
Ufunc(sc.loggamma, lambda g, x: g * sc.psi(x), means=["g * digamma(x)"])
Choice(sc.gammasgn, flat)
Special(sc.psi, z=lambda z: polygamma(1, z))
Special(sc.rgamma, z=_rgamma_slope)
Special(sc.poch, z=_poch_z, m=lambda z, m, f: f * sc.psi(z + m))
Special(sc.binom, x=_binom_x, y=_binom_y)
Special(sc.beta, a=lambda a, b, f: -f * digamma_gap(a, b), b=lambda a, b, f: -f * digamma_gap(b, a))
Special(sc.betaln, a=lambda a, b: -digamma_gap(a, b), b=lambda a, b: -digamma_gap(b, a))
implements(special.polygamma)(lambda n, x: polygamma(n, x))


@implements(special.multigammaln)
def multigammaln(a: ArrayLike, d: float) -> Any:
    if isinstance(d, float) and d.is_integer():
        d = int(d)
    return _multigammaln(a, integer("multigammaln", "d", d, 1))


_multigammaln = Special(
    lambda a, d: special.multigammaln(a, int(d)),
    "multigammaln",
    a=lambda a, d: sc.psi(a[..., None] - np.arange(d) / 2).sum(-1),
    d=None,
)


def _inexactly(exact: bool) -> None:
    if exact:
        raise NoRuleError("kaiten has no derivative with exact=True")


@implements(special.factorial)
def factorial(n: ArrayLike, exact: bool = False, extend: str = "zero") -> Any:
    _inexactly(exact)
    special.factorial(np.ones((), asarray(n).dtype), extend=extend)  # for SciPy's checks
    x = inexact(n)
    x = x.astype(np.promote_types(x.dtype, np.float64), copy=False)
    return sc.gamma(x + 1) if extend == "complex" else np.where(x < 0, 0, sc.gamma(np.where(x < 0, 0, x) + 1))[()]


@implements(special.comb)
def comb(N: ArrayLike, k: ArrayLike, *, exact: bool = False, repetition: bool = False) -> Any:
    _inexactly(exact)
    n, k = asarray(N), asarray(k)
    if repetition:
        return np.where((k == 0) & (n == 0), 1, comb(n + k - 1, k))[()]
    fits = (k <= n) & (k >= 0)
    return np.where(fits, sc.binom(np.where(fits, n, 0), np.where(fits, k, 0)), 0)[()]


@implements(special.perm)
def perm(N: ArrayLike, k: ArrayLike, exact: bool = False) -> Any:
    _inexactly(exact)
    n, k = asarray(N), asarray(k)
    fits = (k <= n) & (k >= 0)
    return np.where(fits, sc.poch(np.where(fits, n - k + 1, 1), np.where(fits, k, 0)), 0)[()]


def _hurwitz_slope(x: Value, q: Value) -> Any:
    """-Σ log(q + k) / (q + k) ** x"""
    bases, end = q[..., None] + np.arange(12), q + 12
    log = np.log(end)
    tail = -end / (x - 1) * (log + 1 / (x - 1)) - log / 2
    rising, slope = x / end, 1 / end  # x (x + 1) ... (x + 2k - 2) / end ** (2k - 1), and its derivative
    for k, correction in enumerate(CORRECTIONS, 1):
        tail = tail + correction * (slope - rising * log)
        for step in 2 * k - 1, 2 * k:
            rising, slope = rising * (x + step) / end, (slope * (x + step) + rising) / end
    return tail * end**-x - (np.log(bases) * bases ** -x[..., None]).sum(-1)


def _riemann_slope(x: Value) -> Any:
    """-Σ log(k) / k ** x"""

    def reflected(x: Value) -> Any:  # on the left the terms of the sum grow, and cancel
        sine, cosine = np.sin(math.pi / 2 * x), np.cos(math.pi / 2 * x)
        others = (math.log(2 * math.pi) - sc.psi(1 - x)) * sine + math.pi / 2 * cosine
        slope = riemann(1 - x) * others - _hurwitz_slope(1 - x, np.array(2.0)) * sine
        return 2 * (2 * math.pi) ** (x - 1) * sc.gamma(1 - x) * slope

    return either(x < -0.5, x, reflected, lambda x: _hurwitz_slope(x, np.array(2.0)), (-1, 2))


riemann = Special(special.zeta, "Riemann zeta", only_real=True, x=_riemann_slope)
hurwitz: Special = Special(special.zeta, only_real=True, x=_hurwitz_slope, q=lambda x, q: -x * hurwitz(x + 1, q))
Special(sc.zetac, x=_riemann_slope)
implements(special.zeta)(lambda x, q=None: riemann(x) if q is None else hurwitz(x, q))
