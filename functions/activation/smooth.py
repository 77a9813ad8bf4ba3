"""Smooth activations. No finite input overflows on the way."""

import math
from typing import Any

import numpy as np

from kaiten.core.arguments import choice, number, real
from kaiten.core.array import NdArray
from kaiten.core.call import Call
from kaiten.core.primitive import Elementwise
from kaiten.core.types import ArrayLike, Plain, Value
from kaiten.interrupts import errstate
from kaiten.runtime.layout import map_elements, wants_kernel

from ..extremes import surely_finite

FLAT = 40  # beyond this, Φ is exactly 0 or 1. Holding x there keeps an infinity from meeting a zero


class Sigmoid(Elementwise):
    keeps_output = True

    def forward(self, call: Call, x: Plain) -> Any:
        if wants_kernel(x.size / 2, x.dtype, only="f"):
            from . import kernels

            return map_elements(kernels.sigmoid, [x], cost=2)
        small = np.exp(-np.abs(x))
        return np.where(x > 0, 1, small) / (1 + small)

    def backward(self, call: Call, grad: Value) -> Value:
        y = call.output
        return grad * y * (1 - y)


class Bnll(Elementwise):
    keeps_inputs = True

    def forward(self, call: Call, x: Plain) -> Any:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

    def backward(self, call: Call, grad: Value) -> Value:
        return grad * sigmoid(call.inputs[0])


class NormalCdf(Elementwise):
    keeps_inputs = True

    def forward(self, call: Call, x: Plain) -> Any:
        if wants_kernel(x.size, x.dtype):
            from . import kernels

            return map_elements(kernels.normal_cdf, [x], cost=20)
        return np.array([math.erfc(-v / math.sqrt(2)) / 2 for v in x.ravel().tolist()], x.dtype).reshape(x.shape)

    def backward(self, call: Call, grad: Value) -> Value:
        return grad * _normal_density(call.inputs[0])


def _normal_density(x: Value) -> Value:
    return np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


class Gelu(Elementwise):
    keeps_inputs = True

    def forward(self, call: Call, x: Plain) -> Any:
        if wants_kernel(x.size, x.dtype, only="f"):
            from . import kernels

            return map_elements(kernels.gelu, [x], cost=3)
        return np.maximum(x, -FLAT) * NormalCdf().forward(call, x)

    def backward(self, call: Call, grad: Value) -> Value:
        (x,) = call.inputs
        if not call.is_recorded and wants_kernel(x.size, x.dtype, only="f"):
            from . import kernels

            return map_elements(kernels.gelu_backward, [x, grad], cost=3)
        x = np.clip(x, -FLAT, FLAT)
        return grad * (NormalCdf()(x) + x * _normal_density(x))


def sigmoid(x: ArrayLike) -> NdArray:
    """`1 / (1 + exp(-x))`.

    >>> F.sigmoid([-1000.0, 0.0, 1000.0])
    NdArray([0. , 0.5, 1. ])
    """
    return Sigmoid()(real("sigmoid", x))


def tanh(x: ArrayLike) -> Any:
    """`np.tanh`."""
    return np.tanh(real("tanh", x))


def bnll(x: ArrayLike) -> NdArray:
    """Caffe's binomial normal log-likelihood, `log(1 + exp(x))`, accurate far into both tails."""
    return Bnll()(real("bnll", x))


def softplus(x: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Any:
    """`bnll(beta * x) / beta`, and simply `x` where `beta * x > threshold`."""
    x, beta = real("softplus", x), number("softplus", "beta", beta)
    if not beta:
        raise ValueError("softplus: beta must not be 0")
    with errstate(over="ignore"):
        scaled = x * beta
    return np.where(scaled > number("softplus", "threshold", threshold), x, bnll(scaled) / beta)


def elu(x: ArrayLike, alpha: float = 1.0) -> Any:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    x = real("elu", x)
    return np.where(x > 0, x, number("elu", "alpha", alpha) * np.expm1(np.where(x > 0, 0, x)))


def silu(x: ArrayLike) -> Any:
    """`x * sigmoid(x)`, also called swish."""
    x = real("silu", x)
    if surely_finite(x):
        return x * sigmoid(x)
    finite = np.where(np.isinf(x), 0, x)
    return np.where(x == np.inf, x, finite * sigmoid(finite))


def gelu(x: ArrayLike, approximate: str = "none") -> Any:
    """`x * Φ(x)`, where Φ is the normal distribution function. `approximate="tanh"` is GPT-2's stand-in for it."""
    x = real("gelu", x)
    if choice("gelu", "approximate", approximate, ("none", "tanh")) == "none":
        return Gelu()(x)
    low = np.maximum(x, -FLAT)
    bounded = np.minimum(low, FLAT)
    return low * sigmoid(bounded * (1 + 0.044715 * bounded * bounded) * math.sqrt(8 / math.pi))


def power(x: ArrayLike, power: float = 1.0, scale: float = 1.0, shift: float = 0.0) -> Any:
    """Caffe's Power layer, `(shift + scale * x) ** power`. A negative base gives NaN unless `power` is whole.

    >>> F.power([1.0, 2.0], 2, scale=3, shift=1)
    NdArray([16., 49.])
    """
    x = real("power", x)
    p, a, b = number("power", "power", power), number("power", "scale", scale), number("power", "shift", shift)
    with errstate(divide="ignore", invalid="ignore"):
        if p == 0 or a == 0:  # a constant, even where x is NaN
            return np.where(False, x, x.dtype.type(np.power(b, p)))
        return (x * a + b) ** p
