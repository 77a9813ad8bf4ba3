"""Elliptic integrals and functions. Their slopes are in Carlson's symmetric forms, which have no 0 / 0 at m = 0."""

import math
from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.kinds import Elementwise
from kaiten.core.peeking import constant, maybe
from kaiten.core.tape import Call
from kaiten.support.interrupts import errstate
from kaiten.support.types import Plain, Value

from .op import Special, sc, several


class Carlson(Elementwise):
    """`∫ Π (t + z) ** -power dt` over t > 0, with a power for each input `z`.

    Every derivative of a symmetric form is one of these. The closed forms divide by differences of the arguments, and
    so fail at ties, while the trapezoid rule in log(t) is exact to rounding everywhere.
    """

    keeps_inputs = True

    def __init__(self, *powers: float) -> None:
        self.powers = powers

    def of(self, *zs: Value) -> Any:
        return self(*zs) if any(isinstance(z, NdArray) for z in zs) else self.integral(*zs)

    def forward(self, call: Call, *zs: Plain) -> Any:
        return self.integral(*zs)

    def integral(self, *given: Plain) -> Any:
        zs = np.stack(np.broadcast_arrays(*given)).astype(float)
        powers = np.reshape(self.powers, (-1, *[1] * (zs.ndim - 1)))
        with errstate(all="ignore"):
            logs = np.log(zs)
            ordinary = np.where(np.isfinite(logs), logs, np.nan)
            # The integrand falls at least like exp(-|u| / 2) to the left of the arguments, and faster to the right.
            first, last = np.fmin.reduce(ordinary) - 76, np.fmax.reduce(ordinary) + 76 / (2 * sum(self.powers) - 2)
            total = np.zeros(zs.shape[1:])
            for step in np.arange(0, np.fmax.reduce(last - first, None, initial=1), 0.4):
                total += np.exp(first + step - (powers * np.logaddexp(first + step, logs)).sum(0))
        return np.where((powers * (zs == 0)).sum(0) >= 1, np.inf, 0.4 * total)

    def backward(self, call: Call, grad: Value) -> Any:
        """z gets -g * power * (the integral with that power raised by 1)"""
        return tuple(parent and grad * _slope(self.powers, i, *call.inputs) for i, parent in enumerate(call.parents))


def _slope(powers: tuple[float, ...], place: int, *zs: Value) -> Any:
    return -powers[place] * Carlson(*[power + (i == place) for i, power in enumerate(powers)]).of(*zs)


def _rg_slope(x: Value, y: Value, z: Value) -> Any:
    return Carlson(0.5, 0.5, 1.5, -1).of(x, y, z, 0.0) / 8


def _rc_slope(place: int, x: Value, y: Value) -> Any:
    """For y < 0 the integral is a principal value, whose closed form is safe, since x and y cannot tie."""
    is_principal = y < 0
    slope = _slope((0.5, 1), place, x, np.where(is_principal, 1, y)) / 2
    if not maybe(is_principal):
        return slope
    x, y = np.where(is_principal, x, 1), np.where(is_principal, y, -1)
    excess = np.sqrt(x) / y - sc.elliprc(x, y) if place else sc.elliprc(x, y) - 1 / np.sqrt(x)
    return np.where(is_principal, excess / (2 * (y - x)), slope)


def _rj_slope(place: int) -> Any:
    def slope(x: Value, y: Value, z: Value, p: Value) -> Any:
        """the integral, differentiated under its sign"""
        return 1.5 * _slope((0.5, 0.5, 0.5, 1), place, x, y, z, p)

    return slope


Special(sc.elliprc, only_real=True, x=lambda x, y: _rc_slope(0, x, y), y=lambda x, y: _rc_slope(1, x, y))
Special(
    sc.elliprf,
    only_real=True,
    x=lambda x, y, z: -sc.elliprd(y, z, x) / 6,
    y=lambda x, y, z: -sc.elliprd(z, x, y) / 6,
    z=lambda x, y, z: -sc.elliprd(x, y, z) / 6,
)
Special(
    sc.elliprd,
    only_real=True,
    x=lambda x, y, z: 1.5 * _slope((0.5, 0.5, 1.5), 0, x, y, z),
    y=lambda x, y, z: 1.5 * _slope((0.5, 0.5, 1.5), 1, x, y, z),
    z=lambda x, y, z: 1.5 * _slope((0.5, 0.5, 1.5), 2, x, y, z),
)
Special(
    sc.elliprg,
    only_real=True,
    x=lambda x, y, z: _rg_slope(y, z, x),
    y=lambda x, y, z: _rg_slope(z, x, y),
    z=lambda x, y, z: _rg_slope(x, y, z),
)
Special(sc.elliprj, only_real=True, **{name: _rj_slope(place) for place, name in enumerate("xyzp")})


def _agm_slope(a: Value, b: Value, f: Value) -> Any:
    """(f / a) ** 2 * elliprd(0, (b / a) ** 2, 1) * 2 / (3π)"""
    return 2 / (3 * math.pi) * (f / a) ** 2 * sc.elliprd(0, (b / a) ** 2, 1)


Special(sc.agm, a=_agm_slope, b=lambda a, b, f: _agm_slope(b, a, f))
Special(sc.ellipk, m=lambda m: sc.elliprd(0, 1, 1 - m) / 6)
Special(sc.ellipkm1, p=lambda p: -sc.elliprd(0, 1, p) / 6)
Special(sc.ellipe, m=lambda m: np.where(m == 1, -np.inf, -sc.elliprd(0, np.where(m == 1, 1, 1 - m), 1) / 6))


def _delta_squared(phi: Value, m: Value) -> Any:
    """`1 - m sin(phi) ** 2`, in a form that does not cancel near m = 1."""
    return np.cos(phi) ** 2 + (1 - m) * np.sin(phi) ** 2


def _in_m(phi: Value, m: Value, is_first_kind: bool) -> Any:
    """The slope in `m` of an incomplete integral, as whole half turns and the part of one that is left."""

    def part(sine: Any, cosine_squared: Any, delta_squared: Any) -> Any:
        if is_first_kind:
            return sine**3 * sc.elliprd(cosine_squared, 1, delta_squared) / 6
        return -(sine**3) * sc.elliprd(cosine_squared, delta_squared, 1) / 6

    turns = np.round((constant(phi) - np.arctan(np.tan(constant(phi)))) / math.pi)
    slope = part(np.sin(phi) * (1 - 2 * (turns % 2)), np.cos(phi) ** 2, _delta_squared(phi, m))
    return slope + 2 * turns * part(1, 0, np.where(turns == 0, 1, 1 - m)) if maybe(turns != 0) else slope


Special(sc.ellipkinc, phi=lambda phi, m: _delta_squared(phi, m) ** -0.5, m=lambda phi, m: _in_m(phi, m, True))
Special(sc.ellipeinc, phi=lambda phi, m: _delta_squared(phi, m) ** 0.5, m=lambda phi, m: _in_m(phi, m, False))


def _jacobi(in_u: Any, besides: Any = lambda sn, dn: 0) -> dict[str, Any]:
    """The slopes of one of Jacobi's functions. Since `ellipkinc(ph, m)` stays at `u`, `m` acts through `u`."""

    def slope_u(u: Value, m: Value) -> Any:
        """by sn' = cn dn, cn' = -sn dn, dn' = -m sn cn and ph' = dn"""
        return in_u(m, *sc.ellipj(u, m)[:3])

    def slope_m(u: Value, m: Value) -> Any:
        """the slope in u, times minus that of ellipkinc(ph, m) in m"""
        sn, cn, dn, ph = sc.ellipj(u, m)
        return besides(sn, dn) - in_u(m, sn, cn, dn) * _in_m(ph, m, True)

    return dict(u=slope_u, m=slope_m)


several(
    sc.ellipj,
    sn=_jacobi(lambda m, sn, cn, dn: cn * dn),
    cn=_jacobi(lambda m, sn, cn, dn: -sn * dn),
    dn=_jacobi(lambda m, sn, cn, dn: -m * sn * cn, lambda sn, dn: -sn * sn / (2 * dn)),
    ph=_jacobi(lambda m, sn, cn, dn: dn),
)
