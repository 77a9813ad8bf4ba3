"""Converters for elementwise operations, reductions and matrix products."""

import math
from typing import Any

import numpy as np

from ... import functions as F
from .converting import CONVERTERS, Site, converts, converts_by_name
from .graph import Size, Tensor

ops = F._ops

_SAME_DTYPE = dict(
    add="Add", subtract="Sub", multiply="Mul", divide="Div", power="Pow", negative="Neg", positive="Identity",
    absolute="Abs", fabs="Abs", reciprocal="Reciprocal", sqrt="Sqrt", exp="Exp", log="Log", sin="Sin", cos="Cos",
    tan="Tan", arcsin="Asin", arccos="Acos", arctan="Atan", sinh="Sinh", cosh="Cosh", tanh="Tanh", arcsinh="Asinh",
    arccosh="Acosh", arctanh="Atanh", floor="Floor", ceil="Ceil", rint="Round", sign="Sign", maximum="Max",
    minimum="Min", conjugate="Identity", logical_and="And", logical_or="Or", logical_xor="Xor", logical_not="Not",
)  # fmt: skip
_ON_BOOLEANS = dict(
    bitwise_and="And", bitwise_or="Or", bitwise_xor="Xor", invert="Not", add="Or", multiply="And", maximum="Or",
    minimum="And",
)  # fmt: skip
_COMPARISONS = dict(
    less="Less", less_equal="LessOrEqual", greater="Greater", greater_equal="GreaterOrEqual", equal="Equal",
    not_equal="Equal",
)  # fmt: skip


def _log1p(g: Any, c: Any, x: Any) -> Any:
    """Kahan's: the rounding of `1 + x` cancels in `log(u) * x / (u - 1)`."""
    u = g.Add(x, c(1))
    near = g.Where(g.Equal(u, c(1)), x, g.Div(g.Mul(g.Log(u), x), g.Sub(u, c(1))))
    return g.Where(g.Less(g.Abs(x), c(0.5)), near, g.Log(u))


def _expm1(g: Any, c: Any, x: Any) -> Any:
    half = g.Tanh(g.Mul(x, c(0.5)))
    return g.Where(g.Less(g.Abs(x), c(0.5)), g.Div(g.Add(half, half), g.Sub(c(1), half)), g.Sub(g.Exp(x), c(1)))


def _softplus(g: Any, c: Any, x: Any) -> Any:
    return g.Add(g.Max(x, c(0)), _log1p(g, c, g.Exp(g.Neg(g.Abs(x)))))


def _logaddexp(g: Any, c: Any, a: Any, b: Any) -> Any:
    gap = g.Where(g.Equal(a, b), c(0), g.Abs(g.Sub(a, b)))  # equal infinities have no difference
    return g.Add(g.Max(a, b), _log1p(g, c, g.Exp(g.Neg(gap))))


def _remainder(g: Any, c: Any, a: Any, b: Any) -> Any:
    rest = g.Mod(a, b, fmod=1)
    return g.Where(g.Less(g.Mul(g.Sign(rest), g.Sign(b)), c(0)), g.Add(rest, b), rest)


def _floor_divide(g: Any, c: Any, a: Any, b: Any) -> Any:
    rest = g.Mod(a, b, fmod=1)
    quotient = g.Add(g.Div(g.Sub(a, rest), b), g.Min(g.Mul(g.Sign(rest), g.Sign(b)), c(0)))
    return g.Where(g.Equal(b, c(0)), g.Div(a, b), g.Round(quotient)) if a.dtype.kind == "f" else quotient


def _binary_cross_entropy(g: Any, c: Any, p: Any, target: Any) -> Any:
    yes, no = (g.Max(log, c(-100)) for log in (g.Log(p), _log1p(g, c, g.Neg(p))))
    return g.Sub(g.Mul(g.Sub(target, c(1)), no), g.Mul(target, yes))


def _slope(g: Any, rise: Any, run: Any) -> Any:
    """`rise / run` for magnitudes, with 0 for two zeros and 1 for two infinities."""
    return g.Where(g.Equal(rise, run), g.Sign(rise), g.Div(rise, run))


def _hypot(g: Any, c: Any, a: Any, b: Any) -> Any:
    a, b = g.Abs(a), g.Abs(b)
    ratio = _slope(g, g.Min(a, b), larger := g.Max(a, b))  # whose square cannot overflow
    infinite = g.Or(g.Equal(a, c(np.inf)), g.Equal(b, c(np.inf)))
    return g.Where(infinite, c(np.inf), g.Mul(larger, g.Sqrt(g.Add(g.Mul(ratio, ratio), c(1)))))


def _arctan2(g: Any, c: Any, y: Any, x: Any) -> Any:
    below, left = (g.Less(g.Add(v, g.Reciprocal(v)), c(0)) for v in (y, x))  # true for -0.0 too
    angle = g.Atan(_slope(g, g.Abs(y), g.Abs(x)))
    return g.Mul(g.Where(left, g.Sub(c(math.pi), angle), angle), g.Where(below, c(-1), c(1)))


# Each takes the graph, a maker of constants, and its inputs in the dtype of its result.
_COMPOSED: dict[Any, Any] = {
    np.square: lambda g, c, x: g.Mul(x, x),
    np.exp2: lambda g, c, x: g.Pow(c(2), x),
    np.log2: lambda g, c, x: g.Div(g.Log(x), c(math.log(2))),
    np.log10: lambda g, c, x: g.Div(g.Log(x), c(math.log(10))),
    np.log1p: _log1p,
    np.expm1: _expm1,
    np.trunc: lambda g, c, x: g.Mul(g.Sign(x), g.Floor(g.Abs(x))),
    np.hypot: _hypot,
    np.logaddexp: _logaddexp,
    np.fmod: lambda g, c, a, b: g.Mod(a, b, fmod=1),
    np.remainder: _remainder,
    np.floor_divide: _floor_divide,
    **dict.fromkeys((np.deg2rad, np.radians), lambda g, c, x: g.Mul(x, c(math.pi / 180))),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda g, c, x: g.Mul(x, c(180 / math.pi))),
    np.arctan2: _arctan2,
    "erf": lambda g, c, x: g.Erf(x),
    "expit": lambda g, c, x: g.Sigmoid(x),
    ops.Sigmoid: lambda g, c, x: g.Sigmoid(x),
    ops.Bnll: _softplus,
    ops.BinaryCrossEntropy: _binary_cross_entropy,
    ops.Gelu: lambda g, c, x: g.Mul(g.Mul(g.Max(x, c(-40)), c(0.5)), g.Add(g.Erf(g.Mul(x, c(0.5**0.5))), c(1))),
    ops.MatMul: lambda g, c, a, b: g.MatMul(a, b),
}


def _composed(build: Any) -> Any:
    def convert(s: Site, *xs: Any) -> Any:
        return build(s.g, lambda number: s.g.cast(number, s.dtype), *[s.g.cast(x, s.dtype) for x in xs])

    return convert


def _ufunc(name: str) -> Any:
    def convert(s: Site, *xs: Any) -> Any:
        op = (_ON_BOOLEANS.get(name) if s.dtype.kind == "b" else None) or _SAME_DTYPE.get(name)
        return NotImplemented if op is None else getattr(s.g, op)(*[s.g.cast(x, s.dtype) for x in xs])

    return convert


def _comparison(name: str) -> Any:
    def convert(s: Site, a: Any, b: Any) -> Any:
        dtype = np.result_type(*[x.dtype if isinstance(x, Tensor) else 0 if isinstance(x, Size) else x for x in (a, b)])
        dtype = dtype if dtype.kind == "f" else np.dtype(np.int64)
        result = getattr(s.g, _COMPARISONS[name])(s.g.cast(a, dtype), s.g.cast(b, dtype))
        return s.g.Not(result) if name == "not_equal" else result

    return convert


CONVERTERS.update({getattr(np, name): _ufunc(name) for name in _SAME_DTYPE | _ON_BOOLEANS})
CONVERTERS.update({getattr(np, name): _comparison(name) for name in _COMPARISONS})
CONVERTERS.update({op: _composed(build) for op, build in _COMPOSED.items()})


@converts(np.isnan, np.isinf, np.isfinite)
def _classify(s: Site, x: Tensor) -> Any:
    x = x if x.dtype.kind == "f" else s.g.cast(x, np.float32)
    nan, infinite = s.g.IsNaN(x), s.g.IsInf(x)
    return nan if s.op is np.isnan else infinite if s.op is np.isinf else s.g.Not(s.g.Or(nan, infinite))


@converts(ops.Relu)
def _relu(s: Site, x: Tensor) -> Any:
    return s.g.Relu(x) if math.isnan(s.op.high) else _clip(s, x, 0, s.op.high)


@converts(np.clip)
def _clip(s: Site, x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x = s.g.cast(x, s.dtype)
    for op, bound in (s.g.Max, a_min if min is None else min), (s.g.Min, a_max if max is None else max):
        x = x if bound is None else op(x, s.g.cast(bound, s.dtype))
    return x


@converts(ops.Where)
def _where(s: Site, condition: Any, a: Any, b: Any) -> Any:
    g, dtype = s.g, np.dtype(np.int32) if s.dtype.kind == "b" else s.dtype
    return g.cast(Tensor(g.Where(g.cast(condition, bool), g.cast(a, dtype), g.cast(b, dtype)), s.shape, dtype), s.dtype)


@converts(ops.Round)
def _round(s: Site, x: Tensor) -> Any:
    scale = s.g.cast(10.0**s.op.decimals, s.dtype)
    return s.g.Div(s.g.Round(s.g.Mul(x, scale)), scale) if s.dtype.kind == "f" else NotImplemented


@converts(F.Eltwise)
def _eltwise(s: Site, *xs: Tensor) -> Any:
    g, operation = s.g, s.op.operation
    if operation in ("sum", "sub"):
        terms = zip(xs, s.op.signed_coeffs(len(xs)))
        xs = tuple(x if factor == 1 else g.Mul(x, g.cast(factor, s.dtype)) for x, factor in terms if factor)
        xs = xs or (g.Expand(g.cast(0, s.dtype), g.integers(s.shape)),)
    result = xs[0]
    for x in xs[1:]:
        result = dict(prod=g.Mul, div=g.Div, max=g.Max, min=g.Min).get(operation, g.Add)(result, x)
    return result


@converts(ops.Softmax, ops.LogSoftmax)
def _softmax(s: Site, x: Tensor) -> Any:
    return getattr(s.g, type(s.op).__name__)(x, axis=s.op.axis)


def reduce(s: Site, op: str, x: Any, axis: Any, keepdims: bool) -> Any:
    if axis is not None and not np.size(axis):
        return x
    axes = None if axis is None else s.g.integers(np.ravel(axis).tolist())
    return getattr(s.g, f"Reduce{op}")(x, axes, keepdims=int(keepdims))


@converts(ops.Sum, ops.Mean, ops.Prod, ops.Extreme)
def _reduction(s: Site, x: Tensor) -> Any:
    if s.op.name.startswith("nan") or s.dtype.kind == "b":
        return NotImplemented
    return reduce(s, s.op.name.capitalize(), s.g.cast(x, s.dtype), s.op.axes, s.op.keepdims)


@converts(ops.Radius)
def _radius(s: Site, x: Tensor) -> Any:
    squares = reduce(s, "Sum", s.g.Mul(x, x), s.op.axes, s.op.keepdims)
    return s.g.Sqrt(s.g.Div(squares, s.g.cast(s.setting(lambda op: op.divisor), s.dtype)))


@converts(ops.RmsNorm)
def _rms_norm(s: Site, x: Tensor) -> Any:
    square = reduce(s, "Mean", s.g.Mul(x, x), s.op.axis, True)
    return s.g.Div(x, s.g.Sqrt(s.g.Add(square, s.g.cast(s.op.eps, s.dtype))))


@converts_by_name(F.logsumexp)
def _logsumexp(s: Site, a: Any) -> Any:
    g, x = s.g, s.g.cast(a.x, s.dtype)  # ONNX Runtime's ReduceLogSumExp underflows beside a -inf

    def shift(keepdims: bool) -> Any:
        largest = reduce(s, "Max", x, a.axis, keepdims)
        return g.Where(g.Less(g.Abs(largest), g.cast(np.inf, s.dtype)), largest, g.cast(0, s.dtype))

    return g.Add(g.Log(reduce(s, "Sum", g.Exp(g.Sub(x, shift(True))), a.axis, a.keepdims)), shift(a.keepdims))


@converts(np.any, np.all)
def _any_or_all(s: Site, x: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
    flags = s.g.cast(s.g.cast(x, bool), np.int32)
    return s.g.Greater(reduce(s, "Max" if s.op is np.any else "Min", flags, axis, keepdims), s.g.cast(0, np.int32))


@converts(ops.Cumsum)
def _cumsum(s: Site, x: Tensor) -> Any:
    return s.g.CumSum(s.g.cast(x, s.dtype), s.g.cast(s.op.axis, np.int64))


@converts(np.argmax, np.argmin)
def _arg_extreme(s: Site, x: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Any:
    values = x if x.dtype.kind == "f" else s.g.cast(x, np.float64)
    flat = s.g.reshape(values, [-1]) if axis is None else values
    places = (s.g.ArgMax if s.op is np.argmax else s.g.ArgMin)(flat, axis=axis or 0, keepdims=int(keepdims))
    return s.g.reshape(places, s.shape) if axis is None else places


@converts(np.sort, np.argsort)
def _sort(s: Site, x: Tensor, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if axis is None:
        return NotImplemented
    return s.g.TopK(x, s.g.integers([x.shape[axis]]), axis=axis, largest=0, outputs=2)[s.op is np.argsort]
