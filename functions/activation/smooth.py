"""Smooth activations. No finite input overflows on the way."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kaiten.core.array import NdArray, asarray
from kaiten.core.backend import kernel_for
from kaiten.core.interpreter import composite
from kaiten.core.kinds import Elementwise
from kaiten.core.tape import Call
from kaiten.guards.arguments import axis_of, choice, number, real
from kaiten.support.interrupts import errstate
from kaiten.support.torch_hints import advising
from kaiten.support.types import ArrayLike, Plain, Value

from ..extremes import surely_finite

FLAT = 40  # beyond this, Φ is exactly 0 or 1. Holding x there keeps an infinity from meeting a zero
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def logistic(x: Plain) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x > 0, 1, small) / (1 + small)


class Sigmoid(Elementwise):
    keeps_output = True

    def forward(self, call: Call, x: Plain) -> Any:
        return kernel_for(logistic, x, x.size / 2, "f")(x)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g * y * (1 - y)"""
        y = call.output
        return grad * y * (1 - y)


class Bnll(Elementwise):
    keeps_inputs = True

    def forward(self, call: Call, x: Plain) -> Any:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g * sigmoid(x)"""
        return grad * sigmoid(call.inputs[0])


class Softsign(Elementwise):
    """Composed, its slope would be a difference of two terms that cancel in the tails."""

    keeps_inputs = True

    def forward(self, call: Call, x: Plain) -> Any:
        x = np.clip(x, -(most := np.finfo(x.dtype).max), most)
        return x / (1 + np.abs(x))

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g / (1 + |x|) ** 2"""
        size = 1 + np.abs(call.inputs[0])
        return grad / size / size


def normal_cdf(x: Plain) -> Any:
    return np.array([math.erfc(-v / math.sqrt(2)) / 2 for v in x.ravel().tolist()], x.dtype).reshape(x.shape)


class NormalCdf(Elementwise):
    keeps_inputs = True

    def forward(self, call: Call, x: Plain) -> Any:
        return kernel_for(normal_cdf, x, x.size)(x)

    def backward(self, call: Call, grad: Value) -> Value:
        return grad * _normal_density(call.inputs[0])


def _normal_density(x: Value) -> Value:
    return np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


def gelu_values(x: Plain) -> Any:
    return np.maximum(x, -FLAT) * kernel_for(normal_cdf, x, x.size)(x)


def gelu_gradient(x: Value, grad: Value) -> Value:
    x = np.clip(x, -FLAT, FLAT)
    return grad * (NormalCdf()(asarray(x)) + x * _normal_density(x))


class Gelu(Elementwise):
    keeps_inputs = True

    def forward(self, call: Call, x: Plain) -> Any:
        return kernel_for(gelu_values, x, x.size, "f")(x)

    def backward(self, call: Call, grad: Value) -> Value:
        """x gets g * (Φ(x) + x * φ(x)), with the normal distribution Φ and its density φ"""
        return kernel_for(gelu_gradient, grad, grad.size, "f")(call.inputs[0], grad)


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


@composite
def celu(x: ArrayLike, alpha: float = 1.0) -> Any:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere, so that the slope at 0 is 1."""
    x, alpha = real("celu", x), number("celu", "alpha", alpha)
    if not alpha:
        raise ValueError("celu: alpha must not be 0")
    with errstate(over="ignore"):
        return np.where(x > 0, x, alpha * np.expm1(np.where(x > 0, 0, x) / alpha))


@composite
def selu(x: ArrayLike) -> Any:
    """`1.0507 * elu(x, 1.6733)`, which takes standard normal numbers to ones with mean 0 and variance 1."""
    return SELU_SCALE * elu(real("selu", x), SELU_ALPHA)


def gated(x: NdArray, gate: Callable[[Any], Any]) -> Any:
    """`x * gate(x)` for a gate that rises from 0 to 1, with its limits at the infinities."""
    if surely_finite(x):
        return x * gate(x)
    finite = np.where(np.isinf(x), 0, x)
    return np.where(x == np.inf, x, finite * gate(finite))


def silu(x: ArrayLike) -> Any:
    """`x * sigmoid(x)`, also called swish."""
    return gated(real("silu", x), sigmoid)


@composite
def mish(x: ArrayLike) -> Any:
    """`x * tanh(softplus(x))`."""
    return gated(real("mish", x), lambda x: np.tanh(bnll(x)))


@advising
def glu(x: ArrayLike, axis: int = -1) -> Any:
    """The gated linear unit: `a * sigmoid(b)`, where `a` and `b` are the two halves of `x` along `axis`."""
    x = real("glu", x)
    if x.shape[axis_of("glu", axis, x.shape)] % 2:
        raise ValueError(f"glu: axis {axis} of shape {x.shape} does not divide into halves")
    a, b = np.split(x, 2, axis)
    return a * sigmoid(b)


def logsigmoid(x: ArrayLike) -> NdArray:
    """`log(sigmoid(x))`, accurate even where the sigmoid itself would round to 0 or 1.

    >>> print(F.logsigmoid(-1000.0))
    -1000.0
    """
    return -bnll(-real("logsigmoid", x))


def softsign(x: ArrayLike) -> NdArray:
    """`x / (1 + |x|)`, which tends to ±1 more slowly than tanh."""
    return Softsign()(real("softsign", x))


def tanhshrink(x: ArrayLike) -> Any:
    """`x - tanh(x)`."""
    x = real("tanhshrink", x)
    return x - np.tanh(x)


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
