"""Fully connected layers."""

from .. import functions as F
from ..core.array import NdArray
from ..guards.arguments import integer
from ..support.types import ArrayLike, Shape
from .common import cast, redraw, uniform_parameter
from .lazy import Lazy
from .module import Module


class Linear(Module):
    """`x @ weight.T + bias` over the last axis, with a weight (out_features, in_features)."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = integer("Linear", "in_features", in_features, 0)
        self.out_features = integer("Linear", "out_features", out_features, 1)
        self.weight = uniform_parameter((out_features, in_features), in_features)
        self.bias = uniform_parameter((out_features,), in_features) if bias else None

    def reset_parameters(self) -> None:
        redraw(self.in_features, self.weight, self.bias)

    def forward(self, x: ArrayLike) -> NdArray:
        return F.linear(cast(x, self.weight), self.weight, self.bias)


class LazyLinear(Lazy, Linear):
    """It turns into a `Linear` at its first call, or when a `state_dict` is loaded, and takes `in_features` from that.

    >>> layer = nn.LazyLinear(2)
    >>> layer(np.zeros((5, 3))).shape, layer
    ((5, 2), Linear(in_features=3, out_features=2))
    """

    _size = "in_features"

    def __init__(self, out_features: int, bias: bool = True) -> None:
        self._defer(1, integer("LazyLinear", "out_features", out_features, 1), bias)

    def _size_for(self, shape: Shape) -> int:
        if not shape:
            raise ValueError("needs an input with at least one axis, got a single number")
        return shape[-1]

    def _size_in(self, name: str, shape: Shape) -> int | None:
        return shape[1] if name == "weight" and len(shape) == 2 else None


class InnerProduct(Module):
    """Caffe's `Linear`, which flattens the axes from `axis` on. With `transpose` the weight is (in, out)."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, axis: int = 1, transpose: bool = False
    ) -> None:
        self.in_features = integer("InnerProduct", "in_features", in_features, 0)
        self.out_features = integer("InnerProduct", "out_features", out_features, 1)
        self.axis, self.transpose = axis, transpose
        self.weight = uniform_parameter(
            (in_features, out_features) if transpose else (out_features, in_features), in_features
        )
        self.bias = uniform_parameter((out_features,), in_features) if bias else None

    def reset_parameters(self) -> None:
        redraw(self.in_features, self.weight, self.bias)

    def forward(self, x: ArrayLike) -> NdArray:
        return F.inner_product(cast(x, self.weight), self.weight, self.bias, self.axis, self.transpose)
