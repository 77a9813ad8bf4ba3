"""Layers without weights that keep the shape."""

import math
from typing import Any

import numpy as np

from .... import functions as F
from ....core.array import NdArray, asarray
from ....guards.arguments import drop_chance
from ....support.interrupts import errstate
from ....support.types import Shape
from ..layer import MANY, SameShape, register
from ..schema import Enum, Options


def _activation(kind: str, function: Any, block: str = "", **fields: Any) -> None:
    """Register `function(x, **fields)`."""

    def forward(self: SameShape, x: NdArray) -> Any:
        return function(x, **{name: getattr(self.options, name) for name in fields})

    def top_shapes(self: SameShape, bottom: Shape) -> list[Shape]:
        with errstate(all="ignore"):
            forward(self, asarray(np.ones((1,) * len(bottom))))  # so that bad options are found as the file loads
        return [bottom]

    settings = {block: fields} if block else {}
    globals()[kind] = register(kind)(
        type(kind, (SameShape,), dict(settings=settings, forward=forward, top_shapes=top_shapes))
    )  # for pickle


def _log_of(base: float) -> float:
    if base != -1 and (base <= 0 or base == 1):
        raise ValueError(f"the base must be positive and not 1, or -1 for e; got {base}")
    return 1 if base == -1 else math.log(base)


def _exp(x: Any, base: float, scale: float, shift: float) -> Any:
    return np.exp((x * scale + shift) * _log_of(base))


def _log(x: Any, base: float, scale: float, shift: float) -> Any:
    return np.log(x * scale + shift) / _log_of(base)


def _relu6(x: Any, negative_slope: float) -> Any:
    return F.relu6(x) - negative_slope * F.relu(-x) if negative_slope else F.relu6(x)


_activation("AbsVal", abs)
_activation("BNLL", F.bnll)
_activation("ELU", F.elu, "elu_param", alpha=1.0)
_activation("Exp", _exp, "exp_param", base=-1.0, scale=1.0, shift=0.0)
_activation("Log", _log, "log_param", base=-1.0, scale=1.0, shift=0.0)
_activation("Power", F.power, "power_param", power=1.0, scale=1.0, shift=0.0)
_activation("ReLU", F.leaky_relu, "relu_param", negative_slope=0.0)
_activation("ReLU6", _relu6, "relu6_param", negative_slope=0.0)
_activation("Sigmoid", F.sigmoid, "sigmoid_param")
_activation("Softmax", F.softmax, "softmax_param", axis=1)
_activation("TanH", F.tanh, "tanh_param")
_activation("Threshold", F.threshold, "threshold_param", threshold=0.0)


@register("Dropout")
class Dropout(SameShape):
    settings = {"dropout_param": dict(dropout_ratio=0.5, scale_train=True)}

    def __init__(self, description: Options) -> None:
        super().__init__(description)
        self.ratio = drop_chance("Dropout", self.options.dropout_ratio)

    def forward(self, x: NdArray) -> NdArray:
        y = F.dropout(x, self.ratio, self.in_training)
        return y if self.options.scale_train else y * (1 - self.ratio)  # Faster R-CNN's fork scales at test time


@register("Eltwise")
class Eltwise(SameShape):
    # Forks disagree on the numbers of the last three, so only their names are accepted.
    _operations = Enum(dict(PROD=0, SUM=1, MAX=2, MIN=-1, DIV=-2, SUB=-3), "SUM")
    settings = {"eltwise_param": dict(operation=_operations, coeff=[0.0], stable_prod_grad=True, coeff_blob=False)}
    bottom_counts = MANY[1:]

    def __init__(self, description: Options) -> None:
        super().__init__(description)
        options = self.options
        # Caffe ignores coefficients on a maximum.
        coeffs = None if options.operation == "MAX" else options.coeff
        self.function = F.Eltwise(options.operation.lower(), coeffs, options.coeff_blob, options.stable_prod_grad)

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        if len(set(bottoms[: len(bottoms) - self.options.coeff_blob])) > 1:
            raise ValueError(f"its bottoms must have one shape, got {', '.join(map(str, bottoms))}")
        return [bottoms[0]]

    def forward(self, *xs: NdArray) -> NdArray:
        return self.function(*xs)


@register("Axpy")
class Axpy(SameShape):
    """SENet's `a * x + y`, with one `a` for each channel of each sample."""

    bottom_counts = (3,)

    def top_shapes(self, *bottoms: Shape) -> list[Shape]:
        a, x, y = bottoms
        if x != y or a not in (x[:2], (*x[:2], 1, 1)):
            raise ValueError(f"its bottoms must be (N, C, 1, 1) and twice (N, C, H, W), got {a}, {x} and {y}")
        return [x]

    def forward(self, a: NdArray, x: NdArray, y: NdArray) -> NdArray:
        self.top_shapes(a.shape, x.shape, y.shape)
        return a.reshape(a.shape[:2] + (1,) * (x.ndim - 2)) * x + y
