"""The error function and its relatives, and the normal distribution's."""

import math
from typing import Any

import numpy as np

from kaiten.support.types import Value

from ...operators.arithmetic import Ufunc
from .op import Special, either, power_series, sc, several, times

ROOT_PI, ROOT_2, ROOT_2PI = math.sqrt(math.pi), math.sqrt(2), math.sqrt(2 * math.pi)
ODD_FACTORIALS = [float(math.prod(range(1, 2 * k + 2, 2))) for k in range(24)]  # 1, 3, 15, 105, ...


def _bell(x: Value, rate: float) -> Any:
    """`exp(-rate * x * x)`. Beyond the cut it is 0 already, and an infinite `x` would make its slope NaN."""
    x = x if x.dtype.kind == "c" else np.clip(x, -200, 200)
    return np.exp(-rate * x * x)


def _far_out(x: Value, sign: int) -> Any:
    """The series in 1 / x of `2 x dawsn(x) - 1` (sign 1) or `√π x erfcx(x) - 1` (sign -1), where those terms cancel."""
    small = sign / 2 * (1 / x) ** 2
    return small * power_series(small, ODD_FACTORIALS)


def _erfcx_slope(x: Value) -> Any:
    """2 * x * f - 2 / √π"""
    is_far = (abs(x) > 8) & (x.real >= 0)
    return 2 / ROOT_PI * either(is_far, x, lambda x: _far_out(x, -1), lambda x: ROOT_PI * x * sc.erfcx(x) - 1, (9, 0))


def _dawsn_slope(x: Value) -> Any:
    """1 - 2 * x * f"""
    is_far = abs(x.real) > 8 + abs(x.imag)
    return -either(is_far, x, lambda x: _far_out(x, 1), lambda x: 2 * x * sc.dawsn(x) - 1, (9, 0))


def _log_ndtr_slope(x: Value) -> Any:
    """exp(-x * x / 2) / √(2π) / ndtr(x)"""
    return either(
        x.real < -3,  # where the density and the tail go to 0 together
        x,
        lambda x: 2 / ROOT_2PI / sc.erfcx(-x / ROOT_2),
        lambda x: _bell(x, 0.5) / ROOT_2PI / sc.ndtr(x),
        (0, 0),
    )


def _voigt_slope(place: int) -> Any:
    def slope(x: Value, sigma: Value, gamma: Value, f: Value) -> Any:
        """the slope of wofz((x + 1j * gamma) / (√2 sigma)).real / (√(2π) sigma)"""
        z = (gamma - 1j * x) / (ROOT_2 * sigma)
        change = _erfcx_slope(z) / (2 * ROOT_PI * sigma * sigma)
        return -ROOT_2 * (z * change).real - f / sigma if place == 1 else change.real if place else change.imag

    return slope


Ufunc(sc.erf, lambda g, x: g * _bell(x, 1) * (2 / ROOT_PI), means=["g * exp(-x * x) * 2 / √π"])
Ufunc(sc.erfc, lambda g, x: g * _bell(x, 1) * (-2 / ROOT_PI), means=["-g * exp(-x * x) * 2 / √π"])
Ufunc(sc.ndtr, lambda g, x: g * _bell(x, 0.5) / ROOT_2PI, means=["g * exp(-x * x / 2) / √(2π)"])
Special(sc.erfi, z=lambda z: np.exp(z * z) * (2 / ROOT_PI))
Special(sc.erfinv, y=lambda f: np.exp(f * f) * (ROOT_PI / 2))
Special(sc.erfcinv, y=lambda f: np.exp(f * f) * (-ROOT_PI / 2))
Special(sc.erfcx, x=_erfcx_slope)
Special(sc.dawsn, x=_dawsn_slope)
Special(sc.wofz, z=lambda z: -1j * _erfcx_slope(-1j * z))
Special(sc.voigt_profile, x=_voigt_slope(0), sigma=_voigt_slope(1), gamma=_voigt_slope(2))
Special(sc.log_ndtr, x=_log_ndtr_slope)
Special(sc.ndtri, p=lambda f: np.exp(f * f / 2) * ROOT_2PI)
Special(sc.ndtri_exp, y=lambda f: 1 / _log_ndtr_slope(f))
Special(
    sc.owens_t,
    h=lambda h, a: -_bell(h, 0.5) * sc.erf(times(h, a) / ROOT_2) / (2 * ROOT_2PI),
    a=lambda h, a: _bell(h, 0.5) * _bell(times(h, a), 0.5) / (1 + a * a) / (2 * math.pi),
)
several(sc.fresnel, S=dict(z=lambda z: np.sin(math.pi / 2 * z * z)), C=dict(z=lambda z: np.cos(math.pi / 2 * z * z)))
