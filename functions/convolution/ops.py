"""Convolution and its two gradients.

The sum of `grad * conv(x, weight)` is linear in each of `x`, `weight` and `grad`. The three Functions here are its
three partial derivatives, so the derivative of each is made of the other two, to any order. They take images or
volumes, as their geometry says.
"""

from typing import Any

from kaiten.core.backend import kernel_for
from kaiten.core.kinds import Bilinear
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Value

from . import reference
from .geometry import Geometry

MULTIPLY_ADDS_PER_COST = 32


class _Convolution(Bilinear):
    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry

    @property
    def name(self) -> str:
        return super().name.replace("2d", f"{len(self.geometry.axes)}d")

    def run(self, reference: Any, images: Plain, *others: Any) -> Any:
        cost = self.geometry.multiply_adds(len(images)) / MULTIPLY_ADDS_PER_COST
        return kernel_for(reference, images, cost)(images, *others, self.geometry)


class Conv2d(_Convolution):
    def forward(self, call: Call, x: Plain, weight: Plain, bias: Plain | None = None) -> Any:
        return self.run(reference.forward, x, weight, bias)

    def backward(self, call: Call, grad: Value) -> Any:
        """x gets each element of g times its filter, added up where the filter lay
        weight gets each element of g times its window of x, added up
        bias gets g, summed over all axes but that of the channels
        """
        (x, weight, *_), (need_x, need_weight, *need_bias) = call.inputs, call.needs
        x_grad = ConvTranspose2d(self.geometry)(grad, weight) if need_x else None
        if need_weight and not call.is_recorded:  # one pass over `grad` gives both
            return x_grad, *self.run(reference.parameter_gradients, x, grad)
        weight_grad = Conv2dWeightGradient(self.geometry)(x, grad) if need_weight else None
        return x_grad, weight_grad, grad.sum((0, *range(2, grad.ndim))) if any(need_bias) else None


class ConvTranspose2d(_Convolution):
    """The gradient of a convolution's input, from that of its output."""

    def forward(self, call: Call, x: Plain, weight: Plain) -> Any:
        return self.run(reference.input_gradient, x, weight)

    def backward(self, call: Call, grad: Value) -> Any:
        """x gets conv2d(g, weight)
        weight gets each element of x times its window of g
        """
        (y, weight), (need_y, need_weight) = call.inputs, call.needs
        return (
            Conv2d(self.geometry)(grad, weight) if need_y else None,
            Conv2dWeightGradient(self.geometry)(grad, y) if need_weight else None,
        )


class Conv2dWeightGradient(_Convolution):
    """The gradient of a convolution's weight, from its input and the gradient of its output."""

    def forward(self, call: Call, x: Plain, y: Plain) -> Any:
        return self.run(reference.parameter_gradients, x, y)[0]

    def backward(self, call: Call, grad: Value) -> Any:
        (x, y), (need_x, need_y) = call.inputs, call.needs
        return (
            ConvTranspose2d(self.geometry)(y, grad) if need_x else None,
            Conv2d(self.geometry)(x, grad) if need_y else None,
        )
