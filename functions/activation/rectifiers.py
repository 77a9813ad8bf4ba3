"""ReLU and the other activations that have kinks."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, array, asarray
from kaiten.core.backend import kernel_for
from kaiten.core.interpreter import composite
from kaiten.core.kinds import Elementwise, Selecting
from kaiten.core.peeking import constant, rarely
from kaiten.core.tape import Call
from kaiten.guards.arguments import number, real, same_dtype
from kaiten.support.interrupts import errstate
from kaiten.support.types import ArrayLike, Plain, Value

from .smooth import gated


def clamp(x: Plain, high: float) -> Any:
    return np.maximum(x, 0) if math.isnan(high) else np.clip(x, 0, high)


def pass_between(y: Plain, grad: Value, high: float, owns_grad: bool) -> Value:
    return np.where(y <= 0 if math.isnan(high) else (y <= 0) | (y >= high), 0, grad)


class Relu(Selecting, Elementwise):
    """`max(x, 0)`, capped at `high` unless that is NaN, which no comparison is true of."""

    keeps_output = True

    def __init__(self, high: float = math.nan) -> None:
        self.high = high

    def forward(self, call: Call, x: Plain) -> Any:
        return kernel_for(clamp, x, 2 * x.size)(x, self.high)

    def backward(self, call: Call, grad: Value) -> Any:
        """x gets g where it passed unchanged, and 0 where it was clipped"""
        y = call.output
        if call.is_recorded:
            return Gate(self.high)(constant(y), grad)
        return kernel_for(pass_between, grad, 2 * y.size)(y, grad, self.high, call.owns_grad)


class Gate(Selecting, Elementwise):
    """The gradient of a `Relu`, from its output `y` and the gradient that arrives there."""

    def __init__(self, high: float) -> None:
        self.high = high

    def keeps(self, call: Call) -> Iterable[int]:
        return (0,)

    def forward(self, call: Call, y: Plain, grad: Plain) -> Any:
        is_alike = (type(y), y.shape, y.dtype) == (type(grad), grad.shape, grad.dtype)
        return kernel_for(pass_between, grad, 2 * y.size * is_alike)(y, grad, self.high, False)

    def backward(self, call: Call, grad: Value) -> Any:
        """g passes where the first gradient did"""
        return None, self(call.inputs[0], grad)


def clip(x: Plain, low: float, high: float) -> Any:
    return np.clip(x, low, high)


def pass_inside(y: Value, grad: Value, low: float, high: float) -> Value:
    return np.where((y <= low) | (y >= high), 0, grad)


class Hardtanh(Selecting, Elementwise):
    """The bounds must be numbers of the input's dtype, so that the output shows where they were reached."""

    keeps_output = True

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = low, high

    def forward(self, call: Call, x: Plain) -> Any:
        return kernel_for(clip, x, 2 * x.size)(x, self.low, self.high)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g where it passed unchanged, and 0 where it was clipped"""
        y = call.output
        return kernel_for(pass_inside, y, 2 * y.size)(y, grad, self.low, self.high)


def leak(x: Plain, slopes: Plain) -> Any:
    return x * np.where(x > 0, 1, slopes)


class Prelu(Elementwise):
    """The slopes are one number, or lie along axis 1."""

    keeps_inputs = True

    def forward(self, call: Call, x: Plain, slopes: Plain) -> Any:
        return kernel_for(leak, x, x.size)(x, slopes)

    def backward(self, call: Call, grad: Value) -> Any:
        """x gets g where it is positive, and g * slopes elsewhere
        slopes gets g * x where x is not positive
        """
        (x, slopes), (need_x, need_slopes) = call.inputs, call.parents
        return need_x and grad * np.where(x > 0, 1, slopes), need_slopes and np.where(x > 0, 0, grad * x)


_RELU, _RELU6 = Relu(), Relu(6.0)


def relu(x: ArrayLike) -> NdArray:
    """`max(x, 0)`. The slope at 0 is 0, and a NaN stays a NaN.

    >>> F.relu([-1.0, 2.0])
    NdArray([0., 2.])
    """
    return _RELU(real("relu", x))


def relu6(x: ArrayLike) -> NdArray:
    """`x` clamped to [0, 6]. The gradient passes only strictly between the two."""
    return _RELU6(real("relu6", x))


@composite
def leaky_relu(x: ArrayLike, negative_slope: float = 0.01) -> Any:
    """`x` where it is positive, and `negative_slope * x` elsewhere. At 0 the slope is `negative_slope`."""
    x, slope = real("leaky_relu", x), number("leaky_relu", "negative_slope", negative_slope)
    return Prelu()(x, np.array(slope, x.dtype)) if slope else relu(x)


@composite
def prelu(x: ArrayLike, weight: ArrayLike) -> Any:
    """`leaky_relu` with a learned slope: one for all, or one for each channel (axis 1)."""
    x, weight = same_dtype("prelu", x, weight)
    channels = x.shape[1] if x.ndim > 1 else 1
    if weight.ndim > 1 or weight.size not in (1, channels):
        raise ValueError(f"prelu: input {x.shape} has {channels} channels, but the weight has shape {weight.shape}")
    slopes = weight.reshape((weight.size,) + (1,) * (x.ndim - 2) if weight.size > 1 else ())
    return Prelu()(asarray(np.where((slopes == 0) & (x == -np.inf), 0, x)) if rarely(slopes == 0) else x, slopes)


def threshold(x: ArrayLike, threshold: float = 0.0, value: float | None = None) -> Any:
    """Caffe's step: 1 where `x > threshold`, and 0 elsewhere, NaN included. The result is a constant.

    With a `value` it is PyTorch's: that value where `x <= threshold`, and `x` elsewhere.

    >>> F.threshold([0.0, 2.0, np.nan])
    NdArray([0., 1., 0.])
    """
    x, limit = real("threshold", x), number("threshold", "threshold", threshold)
    if value is None:
        return array(x > limit, x.dtype)
    return np.where(x <= limit, number("threshold", "value", value), x)


def hardtanh(x: ArrayLike, min_val: float = -1.0, max_val: float = 1.0) -> NdArray:
    """`x` clamped to [`min_val`, `max_val`]. The gradient passes only strictly between the two."""
    x, low = real("hardtanh", x), number("hardtanh", "min_val", min_val)
    with errstate(over="ignore"):
        bounds = np.array([low, number("hardtanh", "max_val", max_val, low)]).astype(x.dtype)
    return Hardtanh(*bounds.tolist())(x)


@composite
def hardsigmoid(x: ArrayLike) -> Any:
    """`x / 6 + 1 / 2`, clamped to [0, 1]. The slope at ±3 is 0."""
    return (hardtanh(real("hardsigmoid", x), -3, 3) + 3) / 6


@composite
def hardswish(x: ArrayLike) -> Any:
    """`x * hardsigmoid(x)`. The slope is 0 at -3, and 1 at 3."""
    return gated(real("hardswish", x), hardsigmoid)


def hardshrink(x: ArrayLike, lambd: float = 0.5) -> Any:
    """0 where `|x| <= lambd`, and `x` elsewhere."""
    x = real("hardshrink", x)
    return np.where(abs(x) <= number("hardshrink", "lambd", lambd), 0, x)


def softshrink(x: ArrayLike, lambd: float = 0.5) -> Any:
    """`x` moved towards 0 by `lambd`, and no further. The slope at `±lambd` is 0.

    >>> F.softshrink([-2.0, 0.25, 1.0])
    NdArray([-1.5,  0. ,  0.5])
    """
    x, lambd = real("softshrink", x), number("softshrink", "lambd", lambd, 0)
    return np.where(abs(x) <= lambd, 0, np.where(x > 0, x - lambd, x + lambd))
