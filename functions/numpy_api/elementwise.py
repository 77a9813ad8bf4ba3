"""NumPy's ufuncs, a line each. `operators.arithmetic` has those with an operator, and says how to read a rule."""

import math
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.kinds import Elementwise
from kaiten.core.peeking import constant, maybe
from kaiten.core.tape import Call
from kaiten.support.types import ArrayLike, Plain, Value

from ..extremes import in_units_of
from ..operators.arithmetic import Choice, Cone, Ufunc, flat, power, saturating
from ..operators.dispatch import implements

LN2, LN10 = math.log(2), math.log(10)


def _is_complex(x: Value) -> bool:
    return bool(x.dtype.kind == "c")


def _arctan(g: Value, x: Value) -> Value:
    square = 1 + x * x
    overflowed = np.isinf(square)
    if not maybe(overflowed):
        return g / square
    large, small = np.where(overflowed, x, 1), np.where(overflowed, 0, x)
    return g / large / large / (1 + small * small)


Ufunc(np.reciprocal, lambda g, y: -g * y * y)
Ufunc(np.sqrt, lambda g, x, y: g / (2 * y), squared=lambda x: x)
Ufunc(np.cbrt, lambda g, y: g / (3 * y * y))

Ufunc(np.exp, lambda g, y: saturating(g, y), means=["g * y"])
Ufunc(np.exp2, lambda g, y: saturating(g, y) * LN2, means=["g * y * log(2)"])
Ufunc(np.expm1, lambda g, x: saturating(g, np.exp(x)), means=["g * exp(x)"])  # y + 1 would round to 0 far to the left
Ufunc(np.log, lambda g, x: g / x)
Ufunc(np.log2, lambda g, x: g / x / LN2, means=["g / x / log(2)"])
Ufunc(np.log10, lambda g, x: g / x / LN10, means=["g / x / log(10)"])
Ufunc(np.log1p, lambda g, x: g / (1 + x))

Ufunc(np.sin, lambda g, x: g * np.cos(x))
Ufunc(np.cos, lambda g, x: -g * np.sin(x))
Ufunc(np.tan, lambda g, y: g * (1 + y * y))
Ufunc(np.arcsin, lambda g, x: g / np.sqrt(1 - x) / np.sqrt(1 + x))
Ufunc(np.arccos, lambda g, x: -g / np.sqrt(1 - x) / np.sqrt(1 + x))
Ufunc(np.arctan, _arctan, means=["g / (1 + x * x)"])
Ufunc(np.sinh, lambda g, x: saturating(g, np.cosh(x)), means=["g * cosh(x)"])
Ufunc(np.cosh, lambda g, x: saturating(g, np.sinh(x)), means=["g * sinh(x)"])
Ufunc(np.tanh, lambda g, y: g * (1 - y * y))
Ufunc(
    np.arcsinh,
    lambda g, x: g / (np.sqrt(1 + 1j * x) * np.sqrt(1 - 1j * x) if _is_complex(x) else np.hypot(1, x)),
    means=["g / sqrt(1 + x * x)"],
)
Ufunc(np.arccosh, lambda g, x: g / np.sqrt(x - 1) / np.sqrt(x + 1))
Ufunc(np.arctanh, lambda g, x: g / (1 - x) / (1 + x))
for _to_radians in (np.deg2rad, np.radians):
    Ufunc(_to_radians, lambda g: g * (math.pi / 180))
for _to_degrees in (np.rad2deg, np.degrees):
    Ufunc(_to_degrees, lambda g: g * (180 / math.pi))

for _step in (np.floor, np.ceil, np.trunc, np.rint):
    Choice(_step, flat)
Choice(np.heaviside, flat, lambda g, a: np.where(a == 0, g, 0))
Cone(np.fabs, lambda g, x, y: g * np.sign(constant(x)), squared=lambda x: x * x)
Ufunc(np.copysign, lambda g, a, y: g * (np.sign(constant(a)) * np.sign(constant(y))), flat)
Ufunc(np.fmod, lambda g: g, lambda g, a, b, y: -g * np.rint((constant(a) - constant(y)) / constant(b)))
Ufunc(np.ldexp, lambda g, b: np.ldexp(g, b), flat)
Ufunc(np.nextafter, lambda g: g, flat)
Ufunc(np.conjugate, lambda g: np.conjugate(g))


def over_radius(x: Value, radius: Value) -> Value:
    """`x / radius`, and 0 at the tip of the cone."""
    return np.where(radius == 0, 0, x / np.where(radius == 0, 1, radius))


def _sign(g: Value, x: Value, y: Value) -> Value:
    if not _is_complex(x):
        return np.zeros_like(g)
    return over_radius(1j * np.conjugate(y) * (g * y).imag, abs(x))  # only a turn about the origin moves x / |x|


def _turn(g: Value, side: Value, a: Value, b: Value) -> Value:
    radius = np.hypot(a, b)  # dividing by it twice cannot overflow, as a * a + b * b can
    return np.where(np.isinf(radius), 0, g * over_radius(over_radius(side, radius), radius))


def _hypot(g: Value, mine: Value, other: Value, y: Value) -> Value:
    if maybe(np.isinf(y)):
        unit = np.maximum(abs(constant(mine)), abs(constant(other)), dtype=y.dtype)
        mine, other = in_units_of(mine, unit), in_units_of(other, unit)
        y = np.hypot(mine, other)
    return g * over_radius(mine, y)


Ufunc(np.sign, _sign, means=["0, for a real number"])
Cone(
    np.hypot,
    lambda g, a, b, y: _hypot(g, a, b, y),
    lambda g, a, b, y: _hypot(g, b, a, y),
    means=["g * a / y", "g * b / y"],
    squared=lambda a, b: a * a + b * b,
)
Ufunc(
    np.arctan2,
    lambda g, a, b: _turn(g, b, a, b),
    lambda g, a, b: _turn(g, -a, a, b),
    means=["g * b / (a * a + b * b)", "-g * a / (a * a + b * b)"],
)


def _log_share(mine: Value, other: Value, log_base: float = 1.0) -> Value:
    """This term's share of a sum of two exponentials, from their difference, which is exact where `y` is rounded."""
    gap = np.where((mine == other) & np.isinf(mine), 0, (other - mine) * log_base)
    return np.exp(-np.logaddexp(0, gap))


Ufunc(
    np.logaddexp,
    lambda g, a, b: g * _log_share(a, b),
    lambda g, a, b: g * _log_share(b, a),
    means=["g * exp(a - y)", "g * exp(b - y)"],
)
Ufunc(
    np.logaddexp2,
    lambda g, a, b: g * _log_share(a, b, LN2),
    lambda g, a, b: g * _log_share(b, a, LN2),
    means=["g * exp2(a - y)", "g * exp2(b - y)"],
)


def _winnings(g: Value, mine: Value, other: Value, y: Value) -> Value:
    """The gradient goes to the input that the result came from, or half to each."""
    y, mine, other = constant(y), constant(mine), constant(other)
    won, also = ((x == y) | ((x != x) & (y != y)) for x in (mine, other))
    return np.where(won, g / (1 + also).astype(y.dtype) if maybe(won & also) else g, 0)


for _extreme in (np.maximum, np.minimum, np.fmax, np.fmin):
    Choice(
        _extreme,
        lambda g, a, b, y: _winnings(g, a, b, y),
        lambda g, a, b, y: _winnings(g, b, a, y),
        means=["g where it won, and g / 2 where they tie"] * 2,
    )


@implements(np.float_power)
def float_power(x1: ArrayLike, x2: ArrayLike) -> NdArray:
    a, b = asarray(x1), asarray(x2)
    dtype = np.result_type(a.dtype, b.dtype, np.float64)
    return power(asarray(a, dtype), asarray(b, dtype))


@implements(np.divmod)
def divmod_(x1: ArrayLike, x2: ArrayLike) -> tuple[NdArray, NdArray]:
    return x1 // x2, x1 % x2


@implements(np.modf)
def modf(x: Any) -> tuple[NdArray, NdArray]:
    return np.fmod(x, 1.0), np.trunc(x)


class Exponent(Elementwise):
    """The power of two in a float. It is an integer, and so is never on the tape."""

    def forward(self, call: Call, x: Plain) -> Any:
        return np.frexp(x)[1]


@implements(np.frexp)
def frexp(x: ArrayLike) -> tuple[Any, Any]:
    exponent = constant(Exponent()(x))
    return np.ldexp(x, -exponent), exponent


@implements(np.sinc)
def sinc(x: ArrayLike) -> Any:
    angle = math.pi * asarray(x)
    near = abs(constant(angle)) < 1  # where the derivatives of sin(t) / t cancel, and are 0 / 0 at last
    small, large = np.where(near, angle, 0), np.where(near, 1, angle)
    series: Any = 1
    for k in range(22, 0, -2):
        series = 1 - small * small * series / (k * (k + 1))
    return np.where(near, series, np.sin(large) / large)


def squared_magnitude(x: Any) -> Any:
    return (x * x.conj()).real
