"""ReLU and its piecewise linear relatives."""

import math
from typing import Any

import numpy as np

from kaiten.core.arguments import number, real, same_dtype
from kaiten.core.array import NdArray, array, asarray, plain
from kaiten.core.call import Call
from kaiten.core.primitive import Elementwise
from kaiten.core.tracing import traceable
from kaiten.core.types import ArrayLike, Plain, Value
from kaiten.runtime import buffers
from kaiten.runtime.layout import contiguous, map_elements, wants_kernel


class Relu(Elementwise):
    """`max(x, 0)`, capped at `high` unless that is NaN, which no comparison is true of."""

    keeps_output = routes = selects = _reuses_grad = True

    def __init__(self, high: float = math.nan) -> None:
        self.high = high

    def forward(self, call: Call, x: Plain) -> Any:
        if wants_kernel(2 * x.size, x.dtype):
            from . import kernels

            return map_elements(kernels.clamp, [x], 0.0, self.high)
        return np.maximum(x, 0) if math.isnan(self.high) else np.clip(x, 0, self.high)

    def backward(self, call: Call, grad: Value) -> Any:
        y = plain(call.output)
        if not call.is_recorded and wants_kernel(2 * y.size, y.dtype):
            from . import kernels

            return map_elements(kernels.pass_between, [y, grad], 0.0, self.high, reuse=call.owns_grad)
        return np.where(y <= 0 if math.isnan(self.high) else (y <= 0) | (y >= self.high), 0, grad)


class Prelu(Elementwise):
    """The kernel for `_leak`. The slopes are one number, or lie along axis 1."""

    keeps_inputs = True

    def forward(self, call: Call, x: Plain, slopes: Plain) -> Any:
        from . import kernels

        # In channels-last memory the slopes repeat. They are continued for one more vector, which may start anywhere.
        order = buffers.memory_order(x) if slopes.size == 1 else [0, *range(2, x.ndim), 1]
        repeated = np.resize(slopes, 16 * slopes.size + 16)
        return buffers.undo_order(map_elements(kernels.leak, [contiguous(x.transpose(order))], repeated), order)

    def backward(self, call: Call, grad: Value) -> Any:
        (x, slopes), positive = call.inputs, plain(call.inputs[0]) > 0
        need_x, need_slopes = call.parents
        return need_x and grad * np.where(positive, 1, slopes), need_slopes and np.where(positive, 0, grad * x)


def _leak(x: NdArray, slopes: Any) -> Any:
    return Prelu()(x, slopes) if x.size and wants_kernel(x.size, x.dtype) else x * np.where(x > 0, 1, slopes)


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


@traceable
def leaky_relu(x: ArrayLike, negative_slope: float = 0.01) -> Any:
    """`x` where it is positive, and `negative_slope * x` elsewhere. At 0 the slope is `negative_slope`."""
    x, slope = real("leaky_relu", x), number("leaky_relu", "negative_slope", negative_slope)
    return _leak(x, x.dtype.type(slope)) if slope else relu(x)


@traceable
def prelu(x: ArrayLike, weight: ArrayLike) -> Any:
    """`leaky_relu` with a learned slope: one for all, or one for each channel (axis 1)."""
    x, weight = same_dtype("prelu", x, weight)
    channels = x.shape[1] if x.ndim > 1 else 1
    if weight.ndim > 1 or weight.size not in (1, channels):
        raise ValueError(f"prelu: input {x.shape} has {channels} channels, but the weight has shape {weight.shape}")
    slopes = weight.reshape((weight.size,) + (1,) * (x.ndim - 2) if weight.size > 1 else ())
    return _leak(x if slopes.all() else asarray(np.where((slopes == 0) & (x == -np.inf), 0, x)), slopes)


def threshold(x: ArrayLike, threshold: float = 0.0) -> NdArray:
    """Caffe's step: 1 where `x > threshold`, and 0 elsewhere, NaN included. The result is a constant.

    >>> F.threshold([0.0, 2.0, np.nan])
    NdArray([0., 1., 0.])
    """
    x = real("threshold", x)
    return array(x > number("threshold", "threshold", threshold), x.dtype)
