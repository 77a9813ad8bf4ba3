"""Functions that work element by element."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import functions as F
from ..core.access import unwrap
from ..core.array import NdArray, asarray
from ..core.peeking import maybe, rarely
from ..core.table import FUNCTIONS, UFUNCS
from ..support.interrupts import quietly
from ..support.types import Value
from . import return_types
from ._dtypes import as_float, promoted, result_type
from ._tables import enter, mirror, offer
from ._tensor import Tensor, box
from ._writing import note_false_view

_REAL = float, int


def tensor_only(name: str, input: Any) -> Value:
    if not isinstance(input, NdArray):
        raise TypeError(f"{name}: needs a tensor, got {type(input).__name__}")
    return input


def pair(a: Value, b: Value, floating: bool = False) -> Any:
    """`promoted`, but quick where there is nothing to do."""
    own = unwrap(a).dtype if isinstance(a, NdArray) else None
    if own is not None and own.kind == "f" and (unwrap(b).dtype is own if isinstance(b, NdArray) else type(b) in _REAL):
        return a, b
    return promoted(a, b, floating=floating)


def unary(names: str, op: Callable[..., Any], other: Callable[[Value], Any] | None = None, **how: bool) -> None:
    """Offer `op`. What is no real float goes to `other`, which by default makes floats of integers first."""
    name = names.split()[0]

    def function(input: Value) -> Any:
        if tensor_only(name, input).dtype.kind == "f":
            return op(input)
        return other(input) if other else op(as_float(input))

    general = mirror(function, name)

    def quick(input: Any, **options: Any) -> Any:
        if options or type(input) is not Tensor or unwrap(input._x).dtype.kind != "f":
            return general(input, **options)
        return box(quietly(op, input._x))

    quick.__name__ = quick.__qualname__ = name
    enter(quick, *names.split(), **{"in_place": True} | how)


def binary(names: str, op: Callable[..., Any], floating: bool = False, in_place: bool = True) -> None:
    op = UFUNCS.get(op, op)

    def function(input: Value, other: Value) -> Any:
        return op(*pair(input, other, floating))

    enter(mirror(function, names.split()[0]), *names.split(), in_place=in_place)


for _name in "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "reciprocal", "deg2rad", "rad2deg":
    unary(_name, UFUNCS[getattr(np, _name)])
for _name in "sin", "cos", "tan", "sinh", "cosh", "tanh":
    unary(_name, UFUNCS[getattr(np, _name)])
    unary(f"a{_name} arc{_name}", UFUNCS[getattr(np, f"arc{_name}")])
for _names in "floor", "ceil", "trunc fix":
    unary(_names, UFUNCS[getattr(np, _names.split()[0])], np.copy)
for _names, _ufunc in {"abs absolute": np.absolute, "neg negative": np.negative, "square": np.square}.items():
    unary(_names, UFUNCS[_ufunc], lambda x, f=_ufunc: f(x * 1 if f is np.square else x))  # type: ignore[misc]
unary("sign sgn", lambda x: np.sign(np.where(x == x, x, 0)), lambda x: x.copy() if x.dtype == bool else np.sign(x))
unary("sigmoid", F.sigmoid, lambda x: 1 / (1 + np.exp(-x)) if x.dtype.kind == "c" else F.sigmoid(as_float(x)))
unary("relu", F.relu, lambda x: np.maximum(x, 0))
unary("rsqrt", lambda x: np.reciprocal(np.sqrt(x)))
unary("frac", lambda x: x - np.trunc(x))
unary("sinc", np.sinc)
unary("i0", np.i0)
unary("angle", lambda x: np.angle(x + 0), in_place=False)

binary("mul multiply", np.multiply)
binary("true_divide", np.divide, floating=True)
binary("atan2 arctan2", np.arctan2, floating=True)
for _name in "hypot", "copysign", "nextafter":
    binary(_name, getattr(np, _name), floating=True)
for _name in "logaddexp", "logaddexp2":
    binary(_name, getattr(np, _name), floating=True, in_place=False)
for _name in "maximum", "minimum":
    binary(_name, getattr(np, _name), in_place=False)
binary("fmax", lambda a, b: np.where((a >= b) | (b != b), a, b), in_place=False)  # a tie goes to the first
binary("fmin", lambda a, b: np.where((a <= b) | (b != b), a, b), in_place=False)
binary("ldexp", lambda a, b: a * 2.0**b, floating=True)


def _whole_division(op: Callable[..., Any]) -> Callable[..., Any]:
    def divide(a: Value, b: Value) -> Any:
        if result_type(a, b).kind not in "fc" and rarely(b == 0):
            raise RuntimeError("ZeroDivisionError")
        return op(a, b)

    return divide


_floor_divide, _fmod = _whole_division(np.floor_divide), _whole_division(np.fmod)
binary("floor_divide", _floor_divide)
binary("remainder", _whole_division(np.remainder))
binary("fmod", _fmod)


def scaled(x: Value, factor: Any) -> Any:
    """`x * factor` in the dtype of `x`."""
    if isinstance(factor, NdArray):
        return x * factor.astype(result_type(x))
    if factor == 1:
        return x
    if isinstance(factor, float) and result_type(x).kind not in "fc":
        raise RuntimeError(f"a tensor of integers cannot be scaled by the float {factor} here")
    return x * (bool(factor) if result_type(x).kind == "b" else factor)


def _with_alpha(names: str, op: Callable[..., Any]) -> None:
    def function(input: Value, other: Value, old: Value = None, *, alpha: Any = 1) -> Any:
        if old is not None:  # add(input, alpha, other)
            alpha, other = other, old
        a, b = pair(input, other)
        return op(a, b if type(alpha) is int and alpha == 1 else scaled(asarray(b, result_type(a, b)), alpha))

    enter(mirror(function, names.split()[0]), *names.split(), in_place=True)


_with_alpha("add", UFUNCS[np.add])
_with_alpha("sub subtract", UFUNCS[np.subtract])


@offer(method=False)
def _rsub(input: Value, other: Value, *, alpha: Any = 1) -> Any:
    a, b = pair(input, other)
    return b - scaled(a, alpha)


@offer("divide", in_place=True)
def _div(input: Value, other: Value, *, rounding_mode: str | None = None) -> Any:
    a, b = pair(input, other, floating=rounding_mode is None)
    if rounding_mode is None:
        return a / b
    if rounding_mode == "floor":
        return _floor_divide(a, b)
    if rounding_mode != "trunc":
        raise ValueError(f"div: rounding_mode must be None, 'trunc' or 'floor', got {rounding_mode!r}")
    return np.trunc(a / b) if result_type(a, b).kind == "f" else (a - _fmod(a, b)) // b


@offer(in_place=True)
def _pow(input: Value, exponent: Value) -> Any:
    a, b = pair(input, exponent)
    if isinstance(b, NdArray) and b.dtype.kind == "i":  # a negative power is rounded towards 0; NumPy refuses it
        return np.where((b < 0) & (abs(a) != 1), 0, a ** abs(b))
    return a**b


@offer(in_place=True)
def _float_power(input: Value, exponent: Value) -> Any:
    return np.float_power(input, exponent)


@offer(in_place=True)
def _heaviside(input: Value, values: Value) -> Any:
    return np.where(input == 0, values, (input > 0).astype(input.dtype))


def _add_scaled(name: str, op: Callable[..., Any]) -> None:
    def function(input: Value, tensor1: Value, tensor2: Value, old: Value = None, *, value: Any = 1) -> Any:
        if old is not None:  # addcmul(input, value, tensor1, tensor2)
            value, tensor1, tensor2 = tensor1, tensor2, old
        x, a, b = promoted(input, tensor1, tensor2, floating=op is np.divide)
        return x + op(scaled(a, value if x.dtype.kind in "fc" else int(value)), b)

    enter(mirror(function, name), name, in_place=True)


_add_scaled("addcmul", np.multiply)
_add_scaled("addcdiv", np.divide)


@offer(in_place=True)
def _lerp(input: Value, end: Value, weight: Value) -> Any:
    """It is measured from the nearer end, so that both ends are met exactly."""
    start, end, weight = promoted(input, end, weight, floating=True)
    gap = end - start
    if isinstance(weight, NdArray):
        return np.where(abs(weight) < 0.5, start + weight * gap, end - gap * (1 - weight))
    return start + weight * gap if abs(weight) < 0.5 else end - gap * (1 - weight)


@offer("clip", in_place=True)
def clamp(input: Value, min: Value = None, max: Value = None) -> Any:
    """An element that lies on a bound keeps all of its gradient."""
    if min is None and max is None:
        raise ValueError("clamp: at least one of 'min' and 'max' must not be None")
    y = tensor_only("clamp", input)
    for bound, beyond in (min, operator.lt), (max, operator.gt):
        if bound is not None:
            y, bound = pair(y, bound)
            is_nan = bound != bound
            y = FUNCTIONS[np.where](beyond(y, bound) if is_nan is False else beyond(y, bound) | is_nan, bound, y)
    return y


@offer(in_place=True)
def _clamp_min(input: Value, min: Value) -> Any:
    return clamp(input, min)


@offer(in_place=True)
def _clamp_max(input: Value, max: Value) -> Any:
    return clamp(input, None, max)


@offer(in_place=True)
def _round(input: Value, *, decimals: int = 0) -> Any:
    return np.round(tensor_only("round", input), decimals) if input.dtype.kind in "fc" else input.copy()


@offer(in_place=True)
def _nan_to_num(input: Value, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None) -> Any:
    return np.nan_to_num(input, nan=nan or 0.0, posinf=posinf, neginf=neginf)


@offer(in_place=True)
def _logit(input: Value, eps: float | None = None) -> Any:
    x = as_float(input) if eps is None else clamp(as_float(input), eps, 1 - eps)
    return np.log(x / (1 - x))


def times_log(log: Callable[..., Any], edge: int) -> Callable[..., Any]:
    """`a * log(b)`, which is 0 where `a` is 0 and `b` is any number. `log` is finite above `edge`."""

    def product(a: Value, b: Value) -> Any:
        b = asarray(b, result_type(a, b))
        return a * log(np.where((a == 0) & ((b <= edge) | (b == np.inf)), edge + 1, b))

    return product


binary("xlogy", times_log(np.log, 0), floating=True)


@offer()
def _frexp(input: Value) -> Any:
    return return_types.frexp(*np.frexp(input))


@offer("resolve_conj", "resolve_neg")  # nothing is ever left to resolve
def _positive(input: Value) -> Any:
    return input


@offer("conj_physical", in_place=True)
def _conj(input: Value) -> Any:
    return np.conjugate(input) if input.dtype.kind == "c" else input


@offer(method=False)
def _real(input: Value) -> Any:
    return input.real if input.dtype.kind == "c" else input


@offer(method=False)
def _imag(input: Value) -> Any:
    if input.dtype.kind != "c":
        raise RuntimeError(f"imag: needs a complex tensor, got one of {input.dtype}")
    return input.imag


for _name, _part in dict(real=_real, imag=_imag).items():
    setattr(Tensor, _name, property(mirror(_part), lambda self, new, name=_name: getattr(self, name).copy_(new)))  # type: ignore[misc]


@offer(method=False)
def _complex(real: Value, imag: Value) -> Any:
    real, imag = np.broadcast_arrays(*promoted(real, imag, floating=True))
    if not maybe(is_odd := ~np.isfinite(imag)):
        return real + 1j * imag
    z = real + 1j * np.where(is_odd, 0, imag)  # `1j * inf` has a NaN for its real part
    for is_there, part in (imag == np.inf, np.inf), (imag == -np.inf, -np.inf), (imag != imag, np.nan):
        z = np.where(is_there, z + complex(0, part), z)
    return z


@offer(method=False)
def _polar(abs: Value, angle: Value) -> Any:
    return _complex(abs * np.cos(angle), abs * np.sin(angle))


@offer(method=False)
def view_as_real(input: Value) -> Any:
    """A copy, which therefore refuses to be written to. So does that of `view_as_complex`."""
    pairs: Value = np.stack([input.real, _imag(input)], -1)
    note_false_view(pairs, input)
    return pairs


@offer(method=False)
def _view_as_complex(input: Value) -> Any:
    if input.dtype.kind != "f" or input.shape[-1:] != (2,):
        raise ValueError(f"view_as_complex: needs pairs of floats, got {input.dtype} of shape {input.shape}")
    note_false_view(z := _complex(input[..., 0], input[..., 1]), input)
    return z
