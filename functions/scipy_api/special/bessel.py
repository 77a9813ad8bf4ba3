"""Bessel's functions and their relatives. Each one's slope is a mean of its neighbours in order, which has no 0 / 0."""

import math
from typing import Any

import numpy as np
from scipy import special

from kaiten.core.peeking import constant
from kaiten.guards.arguments import integer
from kaiten.support.types import ArrayLike, Value

from ...operators.dispatch import implements
from .op import Special, either, power_series, sc, several


def _neighbours(function: Any, below: int, above: int) -> Any:
    def slope(v: Value, z: Value) -> Any:
        return (below * function(v - 1, z) + above * function(v + 1, z)) / 2

    name = function.__name__
    slope.__doc__ = f"({'-' * (below < 0)}{name}(v - 1, z) {'-+'[above > 0]} {name}(v + 1, z)) / 2"
    return slope


def _far_out(v: Any, z: Value, sign: int) -> Any:
    """The slope of Hankel's series in 1 / z, which is `√(2π) ive` for the sign -1 and `√(2 / π) kve` for 1."""
    terms = [1.0]
    for k in range(1, 18):
        terms.append(terms[-1] * sign * (4.0 * v * v - (2 * k - 1) ** 2) / (8 * k))
    return -power_series(1 / z, [(k + 0.5) * term for k, term in enumerate(terms)]) / z / np.sqrt(z)


def _ive_slope(v: Any, z: Value) -> Any:
    """(ive(v - 1, z) + ive(v + 1, z)) / 2 - sign(z) * f"""
    sign, start = np.sign(constant(z)), 40.0 + v * v  # from there on the three terms cancel
    return either(
        abs(z) > start,
        z,
        lambda z: np.where(z < 0, -((-1.0) ** v), 1) * _far_out(v, abs(z), -1) / math.sqrt(2 * math.pi),
        lambda z: (sc.ive(v - 1, z) + sc.ive(v + 1, z)) / 2 - sign * sc.ive(v, z),
        (start, 1),
    )


def _kve_slope(v: Any, z: Value) -> Any:
    """f - (kve(v - 1, z) + kve(v + 1, z)) / 2"""
    start = 40.0 + v * v
    return either(
        z.real > start,
        z,
        lambda z: _far_out(v, z, 1) * math.sqrt(math.pi / 2),
        lambda z: sc.kve(v, z) - (sc.kve(v - 1, z) + sc.kve(v + 1, z)) / 2,
        (start, 1),
    )


def _derivatives(function: Any, below: int, above: int) -> Any:
    """The rule for `jvp` and its like, which give the `n`th derivative of `function`."""

    def derivative(v: ArrayLike, z: ArrayLike, n: int = 1) -> Any:
        n, v = integer(f"the derivative of {function.__name__}", "n", n, 0), np.add(v, 0.0)
        terms = [math.comb(n, k) * below ** (n - k) * above**k * function(v - n + 2 * k, z) for k in range(n + 1)]
        return sum(terms) / 2**n

    return derivative


for _function, _derivative, _signs in [
    (sc.jv, special.jvp, (1, -1)),
    (sc.yv, special.yvp, (1, -1)),
    (sc.iv, special.ivp, (1, 1)),
    (sc.kv, special.kvp, (-1, -1)),
    (sc.hankel1, special.h1vp, (1, -1)),
    (sc.hankel2, special.h2vp, (1, -1)),
]:
    Special(_function, v=None, z=_neighbours(_function, *_signs))
    implements(_derivative)(_derivatives(_function, *_signs))

Special(sc.j0, x=lambda x: -sc.j1(x))
Special(sc.y0, x=lambda x: -sc.y1(x))
Special(sc.i0, x=lambda x: sc.i1(x))
Special(sc.k0, x=lambda x: -sc.k1(x))
Special(sc.j1, x=lambda x: (sc.j0(x) - sc.jv(2, x)) / 2)
Special(sc.y1, x=lambda x: sc.y0(x) - sc.y1(x) / x)
Special(sc.i1, x=lambda x: (sc.i0(x) + sc.iv(2, x)) / 2)
Special(sc.k1, x=lambda x: -sc.k0(x) - sc.k1(x) / x)
Special(sc.yn, n=None, x=lambda n, x: _neighbours(sc.yv, 1, -1)(np.trunc(n), x))
Special(sc.kn, n=None, x=lambda n, x: _neighbours(sc.kv, -1, -1)(np.trunc(n), x))

Special(sc.i0e, x=lambda x: _ive_slope(0, x))
Special(sc.i1e, x=lambda x: _ive_slope(1, x))
Special(sc.k0e, x=lambda x: _kve_slope(0, x))
Special(sc.k1e, x=lambda x: _kve_slope(1, x))
Special(sc.kve, v=None, z=_kve_slope)
Special(sc.hankel1e, v=None, z=lambda v, z, f: _neighbours(sc.hankel1e, 1, -1)(v, z) - 1j * f)
Special(sc.hankel2e, v=None, z=lambda v, z, f: _neighbours(sc.hankel2e, 1, -1)(v, z) + 1j * f)
# The scale of these is not holomorphic.
Special(sc.ive, only_real=True, v=None, z=_ive_slope)
Special(sc.jve, only_real=True, v=None, z=_neighbours(sc.jv, 1, -1))
Special(sc.yve, only_real=True, v=None, z=_neighbours(sc.yv, 1, -1))


def _spherical(function: Any, below: int, above: int) -> None:
    def slope(n: Any, z: Value) -> Any:
        """(±n * f(n - 1, z) ± (n + 1) * f(n + 1, z)) / (2 * n + 1)"""
        return (below * n * op(np.maximum(n - 1, 0), z) + above * (n + 1) * op(n + 1, z)) / (2 * n + 1)

    op = Special(function, n=None, z=slope)
    derivative_op = Special(
        lambda n, z: function(n, z, derivative=True),
        f"the derivative of {function.__name__}",
        n=None,
        z=lambda n, z: (below * n * slope(np.maximum(n - 1, 0), z) + above * (n + 1) * slope(n + 1, z)) / (2 * n + 1),
    )
    implements(function)(lambda n, z, derivative=False: (derivative_op if derivative else op)(n, z))


_spherical(special.spherical_jn, 1, -1)
_spherical(special.spherical_yn, 1, -1)
_spherical(special.spherical_in, 1, 1)
_spherical(special.spherical_kn, -1, -1)


def _struve(function: Any, sign: int) -> None:
    def slope(v: Value, x: Value) -> Any:
        """(f(v - 1, x) ± f(v + 1, x) + (x / 2) ** v / √π / gamma(v + 1.5)) / 2"""
        rest = (x / 2) ** v * sc.rgamma(v + 1.5) / math.sqrt(math.pi)
        return (function(v - 1, x) + sign * function(v + 1, x) + rest) / 2

    Special(function, v=None, x=slope)


_struve(sc.struve, -1)
_struve(sc.modstruve, 1)

several(
    sc.airy,
    Ai=dict(z=lambda z: sc.airy(z)[1]),
    Aip=dict(z=lambda z: z * sc.airy(z)[0]),
    Bi=dict(z=lambda z: sc.airy(z)[3]),
    Bip=dict(z=lambda z: z * sc.airy(z)[2]),
)
