"""Sums, products and extremes along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kaiten.core.array import NdArray, asarray
from kaiten.core.backend import LARGE, kernel_for
from kaiten.core.kinds import AlongAxis, Local, Routing, Selecting
from kaiten.core.peeking import constant, maybe, rarely
from kaiten.core.table import FUNCTIONS
from kaiten.core.tape import Call
from kaiten.guards.arguments import axes_of, axis_of
from kaiten.guards.cones import guard_tip
from kaiten.support.types import ArrayLike, Axes, Plain, Value

from ..extremes import in_units_of, squares_badly
from ..operators.dispatch import implements
from .elementwise import over_radius, squared_magnitude


def reduce_axes(reducer: Callable[..., Any], x: Plain, axes: tuple[int, ...], keepdims: bool) -> Any:
    return reducer(x, axes, keepdims=keepdims)


class Reduction(Local):
    """Applies `reducer`, a NumPy function, along `axes`."""

    def __init__(self, reducer: Callable[..., Any], x: NdArray, axis: Axes, keepdims: bool) -> None:
        self.reducer, self.keepdims = reducer, bool(keepdims)
        self.axes = axes_of(self.name, axis, x.shape)

    @property
    def name(self) -> str:
        return self.reducer.__name__

    def forward(self, call: Call, x: Plain) -> Any:
        reduce = reduce_axes if x.size < LARGE else kernel_for(reduce_axes, x, x.size)
        return reduce(self.reducer, x, self.axes, self.keepdims)

    def unreduced(self, call: Call, y: Value) -> Value:
        """`y` with each reduced axis back in place, at length 1."""
        return y.reshape([1 if axis in self.axes else n for axis, n in enumerate(call.input_shape())])

    def usage(self, call: Call, used: Value) -> Any:
        return self.unreduced(call, used)


class Sum(Routing, Reduction):
    def backward(self, call: Call, grad: Value) -> Value:
        """each element of x gets the g of its sum"""
        return np.broadcast_to(self.unreduced(call, grad), call.input_shape())


class Mean(Sum):
    def backward(self, call: Call, grad: Value) -> Value:
        """each element of x gets the g of its mean, over the number of elements in that"""
        count = math.prod(call.input_shape()[axis] for axis in self.axes)
        return super().backward(call, grad * (1 / max(count, 1)))


class Extreme(Selecting, Reduction):
    """Equal extremes share the gradient equally."""

    keeps_inputs = keeps_output = True

    def backward(self, call: Call, grad: Value) -> Value:
        """the extreme element gets g, and equal ones share it"""
        x, y = constant(call.inputs[0]), self.unreduced(call, constant(call.output))
        won = (x == y) | ((x != x) & (y != y))
        return np.where(
            won,
            self.unreduced(call, grad)
            / won.sum(self.axes, keepdims=True).astype(np.promote_types(y.dtype, np.float32)),
            0,
        )


class Radius(Reduction):
    """`sqrt(Σ |x|² / divisor)`: a norm or a standard deviation. At 0, the tip of its cone, the gradient is 0."""

    keeps_inputs = keeps_output = True

    def __init__(self, op: Callable[..., Any], x: NdArray, axis: Axes, keepdims: bool, divisor: Any = 1) -> None:
        super().__init__(op, x, axis, keepdims)
        self.divisor = divisor

    def squared(self, x: Value) -> Value:
        return squared_magnitude(x).sum(self.axes, keepdims=self.keepdims) / self.divisor

    def forward(self, call: Call, x: Plain) -> Any:
        return np.sqrt(self.squared(x))

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g * x / y, or 0 where y is 0; for std, that is divided by the degrees of freedom"""

        def spread(y: Value) -> Value:
            return np.broadcast_to(self.unreduced(call, y), call.input_shape())

        x, y = call.inputs[0], self.unreduced(call, call.output)
        if rarely(
            squares_badly(constant(y))
        ):  # `y` is NumPy's, 0 or inf perhaps, but the direction of `x` has no scale
            unit = abs(constant(x)).max(self.axes, keepdims=True, initial=0)
            if self.reducer is np.std:  # a deviation is infinite only by overflow, which has lost its direction too
                unit = np.where(np.isinf(unit), np.nan, unit)
            x = in_units_of(x, unit)
            y = np.sqrt(np.where(unit == 0, 1, self.unreduced(call, self.squared(x))))
            y = np.where(unit == 0, 0, y)
        return guard_tip(call, grad, [spread(grad / self.divisor) * over_radius(x.conj(), y)], spread)


class Prod(Reduction):
    keeps_inputs = True

    def backward(self, call: Call, grad: Value) -> Value:
        """each element of x gets g times the product of the others"""
        # The product of the others is that of those before times that of those after. `y / x` would fail at a zero.
        (x,) = call.inputs
        ends = tuple(range(-len(self.axes), 0))
        moved = np.moveaxis(x, self.axes, ends)
        kept = moved.shape[: x.ndim - len(ends)]
        rows = moved.reshape(*kept, math.prod(moved.shape[len(kept) :]))
        others = _product_of_others(rows)
        if x.dtype.kind == "f" and maybe(~np.isfinite(others) | (abs(others) < np.finfo(x.dtype).tiny)):
            # A partial product may have left the dtype's range. Take out powers of two that keep them all near 1.
            logs = np.log2(abs(constant(rows)), dtype=float)
            logs = np.where(np.isfinite(logs), logs, 0)
            powers = np.diff(np.rint(logs.cumsum(-1)).astype(int), prepend=0)
            others = np.ldexp(_product_of_others(np.ldexp(rows, -powers)), powers.sum(-1, keepdims=True) - powers)
        return self.unreduced(call, grad) * np.moveaxis(others.reshape(moved.shape), ends, self.axes)


def _product_before(x: Value) -> Value:
    return np.concatenate([np.ones_like(x[..., :1]), np.cumprod(x[..., :-1], -1)], -1)


def _product_of_others(x: Value) -> Value:
    return _product_before(x) * _product_before(x[..., ::-1])[..., ::-1]


class Cumsum(Routing):
    def __init__(self, axis: int) -> None:
        self.axis = axis

    def forward(self, call: Call, x: Plain) -> Any:
        return np.cumsum(x, self.axis)

    def backward(self, call: Call, grad: Value) -> Value:
        """each element of x gets the sum of g from there on"""
        return np.flip(np.cumsum(np.flip(grad, self.axis), self.axis), self.axis)


class Cumprod(AlongAxis):
    keeps_inputs = True
    axis: int

    def forward(self, call: Call, x: Plain) -> Any:
        return np.cumprod(x, self.axis)

    def backward(self, call: Call, grad: Value) -> Value:
        # The gradient is the product before i times s[i], where s[i] = grad[i] + x[i + 1] * s[i + 1]. That recurrence
        # is solved in log(n) rounds that each double its reach, with no division to fail at a zero.
        x, s = np.moveaxis(call.inputs[0], self.axis, -1), np.moveaxis(grad, self.axis, -1)
        factors, reach = x[..., 1:], 1
        while reach < x.shape[-1]:
            carried = np.where((s[..., reach:] == 0) & ~np.isfinite(factors), 0, factors) * s[..., reach:]
            s = np.concatenate([s[..., :-reach] + carried, s[..., -reach:]], -1)
            factors, reach = factors[..., :-reach] * factors[..., reach:], 2 * reach
        return np.moveaxis(_product_before(x) * s, -1, self.axis)

    def usage(self, call: Call, used: Plain) -> Any:
        return Cumsum(self.axis).backward(call, used)


def _operand(a: ArrayLike, dtype: DTypeLike | None, where: ArrayLike, neutral: Any) -> Any:
    x: Any = asarray(a, dtype)
    return x if where is True else np.where(np.broadcast_to(constant(where), x.shape), x, x.dtype.type(neutral))


@implements(np.sum)
def sum_(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> NdArray:
    x = _operand(a, dtype, where, 0)
    y = asarray(Sum(np.sum, x, axis, keepdims)(x), dtype)
    return y if initial is None else y + initial


@implements(np.mean)
def mean(
    a: ArrayLike, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False, where: Any = True
) -> NdArray:
    x = asarray(a, dtype)
    if where is True:
        return asarray(Mean(np.mean, x, axis, keepdims)(x), dtype)
    total = sum_(x, axis, keepdims=keepdims, where=where)
    counts = np.broadcast_to(constant(where), x.shape).sum(axis, keepdims=keepdims)
    return total / asarray(counts, np.result_type(total.dtype, 1.0))


@implements(np.prod)
def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> NdArray:
    x = _operand(a, dtype, where, 1)
    y = asarray(Prod(np.prod, x, axis, keepdims)(x), dtype)
    return y if initial is None else y * initial


def _extreme(reducer: Callable[..., Any]) -> Callable[..., NdArray]:
    def extreme(
        a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> NdArray:
        if isinstance(axis, NdArray | np.ndarray) and axis.dtype.kind == "f":
            raise TypeError(f"{reducer.__name__}: axis is an array of floats; use np.maximum or np.minimum for a pair")
        x: Any = asarray(a)
        if where is not True:
            if initial is None:
                raise ValueError(f"np.{reducer.__name__}: `where` needs `initial` too")
            x = np.where(where, x, initial)
        if initial is not None:
            for k in axes_of(reducer.__name__, axis, x.shape):
                x = np.concatenate(
                    [x, np.broadcast_to(asarray(initial, x.dtype), (*x.shape[:k], 1, *x.shape[k + 1 :]))], k
                )
        return Extreme(reducer, x, axis, keepdims)(x)

    return extreme


implements(np.max, np.amax)(_extreme(np.max))
implements(np.min, np.amin)(_extreme(np.min))
implements(np.nanmax)(_extreme(np.nanmax))
implements(np.nanmin)(_extreme(np.nanmin))


def _running(op: str, function: type[Cumsum | Cumprod]) -> Callable[..., NdArray]:
    def running(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> NdArray:
        x = asarray(a, dtype)
        x = x.ravel() if axis is None or not x.ndim else x
        return asarray(function(axis_of(op, axis or 0, x.shape))(x), dtype)

    return running


implements(np.cumsum)(_running("cumsum", Cumsum))
implements(np.cumprod)(_running("cumprod", Cumprod))


def _cumulative(function: Any, neutral: int) -> Callable[..., Any]:
    def cumulative(x: NdArray, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Any:
        if axis is None and x.ndim > 1:
            raise ValueError(f"an array of shape {x.shape} needs an axis to run along")
        y = function(x, axis, dtype)
        widths = [(int(k == (axis or 0) % y.ndim), 0) for k in range(y.ndim)]
        return np.pad(y, widths, constant_values=neutral) if include_initial else y

    return cumulative


def _past_nans(function: Any, neutral: int) -> Callable[..., Any]:
    return lambda a, axis=None, dtype=None: function(_operand(a, None, a == a, neutral), axis, dtype)


implements(np.cumulative_sum)(_cumulative(np.cumsum, 0))
implements(np.cumulative_prod)(_cumulative(np.cumprod, 1))
implements(np.nancumsum)(_past_nans(np.cumsum, 0))
implements(np.nancumprod)(_past_nans(np.cumprod, 1))


def _from_first_axis(function: Any) -> Callable[..., Any]:
    """A ufunc's method, which differs from the function only in its default axis."""
    return lambda array, axis=0, **options: function(array, axis, **{k: v for k, v in options.items() if v is not None})


for _method, _function in {
    np.add.reduce: np.sum,
    np.multiply.reduce: np.prod,
    np.maximum.reduce: np.max,
    np.minimum.reduce: np.min,
    np.add.accumulate: np.cumsum,
    np.multiply.accumulate: np.cumprod,
}.items():
    FUNCTIONS[_method] = _from_first_axis(_function)
