"""Softmax and its logarithms. Each has its own Function, since composing them of exp, sum and log would overflow."""

from typing import Any

import numpy as np

from kaiten.core.arguments import axes_of, axis_of, in_single_precision, real
from kaiten.core.array import NdArray
from kaiten.core.call import Call
from kaiten.core.habits import advising
from kaiten.core.primitive import AlongAxis
from kaiten.core.tracing import traceable
from kaiten.core.types import ArrayLike, Axes, Plain, Value
from kaiten.interrupts import errstate
from kaiten.runtime.buffers import undo_order
from kaiten.runtime.layout import map_rows, wants_kernel


def _shifted(x: Plain, axis: Axes) -> Any:
    """`x` less its maximum along `axis`, so that exp cannot overflow. A slice with no finite maximum gets a NaN."""
    with errstate(invalid="ignore", over="ignore"):
        return x - x.max(axis, keepdims=True, initial=-np.inf)


def log_probabilities(x: Plain, axis: Axes) -> Any:
    y = _shifted(x, axis)
    if y.size:
        y -= np.log(np.exp(y).sum(axis, keepdims=True))
    return y


class Softmax(AlongAxis):
    keeps_output = True
    axis: int

    def fuses(self, x: Plain) -> bool:
        """The kernels take rows: the last axis, or the channels of channels-last images."""
        wanted = x.size > 0 and wants_kernel(x.size / 2, x.dtype, only="f")
        return wanted and (self.axis == x.ndim - 1 or x.strides[self.axis] == x.itemsize)

    def on_rows(self, kernel: Any, *arrays: Plain) -> Any:
        order = [*(axis for axis in range(arrays[0].ndim) if axis != self.axis), self.axis]
        return undo_order(map_rows(kernel, *[a.transpose(order) for a in arrays]), order)

    def forward(self, call: Call, x: Plain) -> Any:
        if self.fuses(x):
            from . import kernels

            return self.on_rows(kernels.softmax, x)
        y = _shifted(x, self.axis)
        np.exp(y, out=y)
        y /= y.sum(self.axis, keepdims=True)
        return y

    def backward(self, call: Call, grad: Value) -> Value:
        y = call.output
        if not call.is_recorded and self.fuses(y):
            from . import kernels

            return self.on_rows(kernels.softmax_backward, y, grad)
        return y * (grad - (grad * y).sum(self.axis, keepdims=True))


class LogSoftmax(AlongAxis):
    keeps_output = True

    def forward(self, call: Call, x: Plain) -> Any:
        return log_probabilities(x, self.axis)

    def backward(self, call: Call, grad: Value) -> Value:
        return grad - np.exp(call.output) * grad.sum(self.axis, keepdims=True)


@in_single_precision
@advising
def softmax(x: ArrayLike, axis: int = -1) -> NdArray:
    """`exp(x) / Σ exp(x)` along `axis`. A slice with a NaN, a +inf or nothing but -inf becomes NaN.

    >>> F.softmax([1000.0, 1000.0])
    NdArray([0.5, 0.5])
    """
    x = real("softmax", x)
    return Softmax(axis_of("softmax", axis, x.shape))(x)


@in_single_precision
@advising
def log_softmax(x: ArrayLike, axis: int = -1) -> NdArray:
    """`log(softmax(x))`, accurate even where the probability itself would round to 0."""
    x = real("log_softmax", x)
    return LogSoftmax(axis_of("log_softmax", axis, x.shape))(x)


@traceable
@in_single_precision
@advising
def logsumexp(x: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Any:
    """`log(Σ exp(x))` over `axis`, or over everything, without overflow. An element of -inf gets no gradient.

    >>> print(F.logsumexp([1000.0, -np.inf]))
    1000.0
    """
    x = real("logsumexp", x)
    axes = axes_of("logsumexp", axis, x.shape)
    largest = x.data.max(axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(largest), largest, 0)  # any constant cancels, so it needs no gradient
    with errstate(divide="ignore", over="ignore"):
        infinite = np.isinf(largest)
        guarded = x.size and infinite.any()  # such a slice is its maximum, and the formula would give it 0 / 0
        y = np.log(np.exp((np.where(infinite, 0, x) if guarded else x) - shift).sum(axes, keepdims=True)) + shift
    if guarded:
        y = np.where(infinite, np.where(largest > 0, x.max(axes, keepdims=True), largest), y)
    return y if keepdims else y.squeeze(axes)[()]
