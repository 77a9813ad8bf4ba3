"""Softmax and its logarithms. Each has its own Function, since composing them of exp, sum and log would overflow."""

from typing import Any

import numpy as np

from kaiten.core.array import NdArray
from kaiten.core.backend import BACKENDS, kernel_for
from kaiten.core.interpreter import composite
from kaiten.core.kinds import AlongAxis
from kaiten.core.peeking import constant, rarely
from kaiten.core.tape import Call
from kaiten.guards.arguments import axes_of, axis_of, in_single_precision, real
from kaiten.support.interrupts import errstate
from kaiten.support.torch_hints import advising
from kaiten.support.types import ArrayLike, Axes, Plain, Value


def _shifted(x: Plain, axis: Axes) -> Any:
    """`x` less its maximum along `axis`, so that exp cannot overflow. A slice with no finite maximum gets a NaN."""
    with errstate(invalid="ignore", over="ignore"):
        return x - x.max(axis, keepdims=True, initial=-np.inf)


def log_probabilities(x: Plain, axis: Axes) -> Any:
    y = _shifted(x, axis)
    if y.size:
        y -= np.log(np.exp(y).sum(axis, keepdims=True))
    return y


def probabilities(x: Plain, axis: int) -> Any:
    y = _shifted(x, axis)
    np.exp(y, out=y)
    y /= y.sum(axis, keepdims=True)
    return y


def softmax_gradient(y: Value, grad: Value, axis: int) -> Value:
    return y * (grad - (grad * y).sum(axis, keepdims=True))


class Softmax(AlongAxis):
    keeps_output = True
    axis: int

    def choose(self, reference: Any, x: Value) -> Any:
        """Kernels take rows: the last axis, or the channels of channels-last images."""
        in_rows = self.axis == x.ndim - 1 or (type(x) in BACKENDS and x.strides[self.axis] == x.itemsize)
        return kernel_for(reference, x, in_rows * x.size / 2, "f")

    def forward(self, call: Call, x: Plain) -> Any:
        return self.choose(probabilities, x)(x, self.axis)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets y * (g - sum(g * y)), summed along the axis"""
        return self.choose(softmax_gradient, call.output)(call.output, grad, self.axis)


class LogSoftmax(AlongAxis):
    keeps_output = True

    def forward(self, call: Call, x: Plain) -> Any:
        return log_probabilities(x, self.axis)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g - exp(y) * sum(g), summed along the axis"""
        return grad - np.exp(call.output) * grad.sum(self.axis, keepdims=True)


@in_single_precision
def _along(x: NdArray, op: str, kind: type[AlongAxis], axis: int) -> NdArray:
    function = kind(axis_of(op, axis, x.shape or (1,)))
    return function(x) if x.ndim else function(x.reshape(1))[0]


@advising
def softmax(x: ArrayLike, axis: int = -1, *, dtype: Any = None) -> NdArray:
    """`exp(x) / Σ exp(x)` along `axis`, in `dtype` if given. A slice with a NaN, a +inf or nothing but -inf is NaN.

    >>> F.softmax([1000.0, 1000.0])
    NdArray([0.5, 0.5])
    """
    return _along(_real_as("softmax", x, dtype), "softmax", Softmax, axis)


@advising
def log_softmax(x: ArrayLike, axis: int = -1, *, dtype: Any = None) -> NdArray:
    """`log(softmax(x))`, accurate even where the probability itself would round to 0."""
    return _along(_real_as("log_softmax", x, dtype), "log_softmax", LogSoftmax, axis)


def _real_as(op: str, x: ArrayLike, dtype: Any) -> NdArray:
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise TypeError(f"{op}: dtype must be a real float, got {np.dtype(dtype)}")
    return real(op, x) if dtype is None else real(op, x).astype(dtype, copy=False)


@composite
@in_single_precision
@advising
def logsumexp(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Any:
    """`log(Σ exp(x))` over `axis`, or over everything, without overflow. An element of -inf gets no gradient.

    >>> print(F.logsumexp([1000.0, -np.inf]))
    1000.0
    """
    x = real("logsumexp", x)
    axes = axes_of("logsumexp", axis, x.shape or (1,))[: x.ndim]
    largest = constant(x).max(axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(largest), largest, 0)  # any constant cancels, so it needs no gradient
    with errstate(divide="ignore", over="ignore"):
        infinite = np.isinf(largest)
        guarded = x.size and rarely(infinite)  # such a slice is its maximum, and the formula would give it 0 / 0
        y = np.log(np.exp((np.where(infinite, 0, x) if guarded else x) - shift).sum(axes, keepdims=True)) + shift
    if guarded:
        y = np.where(infinite, np.where(largest > 0, x.max(axes, keepdims=True), largest), y)
    return y if keepdims else y.squeeze(axes)[()]
