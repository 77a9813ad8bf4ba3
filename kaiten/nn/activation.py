"""Activation layers."""

from typing import Any

import numpy as np

from .. import functions as F
from ..guards.arguments import integer
from ..support.types import ArrayLike
from .common import Stateless, cast
from .init import constant_
from .module import Module, Parameter


class ReLU(Stateless, function=F.relu):
    pass


class ReLU6(Stateless, function=F.relu6):
    pass


class _AlongAxis(Stateless):
    def __init__(self, axis: int | None = None) -> None:
        self.axis = axis

    def forward(self, x: ArrayLike) -> Any:
        if self.axis is None and np.ndim(x) > 2:  # Caffe and PyTorch would take axis 1, and `F.softmax` the last
            raise ValueError(f"say which axis holds the classes of an input of shape {np.shape(x)}, as in axis=1")
        return type(self).function(x, -1 if self.axis is None else self.axis)


class Softmax(_AlongAxis, function=F.softmax):
    pass


class LogSoftmax(_AlongAxis, function=F.log_softmax):
    pass


class LeakyReLU(Stateless, function=F.leaky_relu, settings="negative_slope"):
    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope


class PReLU(Module):
    """`F.prelu` as a layer, with `num_parameters` slopes that start at `init`."""

    init = 0.25

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        self.num_parameters = integer("PReLU", "num_parameters", num_parameters, 1)
        self.init = init
        self.weight = Parameter(np.full(num_parameters, init, np.float32))

    def reset_parameters(self) -> None:
        constant_(self.weight, self.init)

    def forward(self, x: ArrayLike) -> Any:
        return F.prelu(cast(x, self.weight), self.weight)


class ELU(Stateless, function=F.elu, settings="alpha"):
    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha


class GELU(Stateless, function=F.gelu, settings="approximate"):
    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate


class SiLU(Stateless, function=F.silu):
    pass


class Sigmoid(Stateless, function=F.sigmoid):
    pass


class Tanh(Stateless, function=F.tanh):
    pass


TanH = Tanh  # Caffe's spelling


class Softplus(Stateless, function=F.softplus, settings="beta threshold"):
    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold


class CELU(Stateless, function=F.celu, settings="alpha"):
    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha


class SELU(Stateless, function=F.selu):
    pass


class Mish(Stateless, function=F.mish):
    pass


class GLU(Stateless, function=F.glu, settings="axis"):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis


class LogSigmoid(Stateless, function=F.logsigmoid):
    pass


class Softsign(Stateless, function=F.softsign):
    pass


class Tanhshrink(Stateless, function=F.tanhshrink):
    pass


class Hardtanh(Stateless, function=F.hardtanh, settings="min_val max_val"):
    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        self.min_val, self.max_val = min_val, max_val


class Hardsigmoid(Stateless, function=F.hardsigmoid):
    pass


class Hardswish(Stateless, function=F.hardswish):
    pass


class Hardshrink(Stateless, function=F.hardshrink, settings="lambd"):
    def __init__(self, lambd: float = 0.5) -> None:
        self.lambd = lambd


class Softshrink(Stateless, function=F.softshrink, settings="lambd"):
    def __init__(self, lambd: float = 0.5) -> None:
        self.lambd = lambd


class BNLL(Stateless, function=F.bnll):
    pass


class Power(Stateless, function=F.power, settings="power scale shift"):
    def __init__(self, power: float = 1.0, scale: float = 1.0, shift: float = 0.0) -> None:
        self.power, self.scale, self.shift = power, scale, shift


class Threshold(Stateless, function=F.threshold, settings="threshold value"):
    value: float | None = None

    def __init__(self, threshold: float = 0.0, value: float | None = None) -> None:
        self.threshold, self.value = threshold, value
