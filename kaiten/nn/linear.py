"""Fully connected layers."""

from .. import functions as F
from ..core.array import NdArray
from ..guards.arguments import integer
from ..support.types import ArrayLike
from .common import cast, uniform_parameter
from .module import Module


class Linear(Module):
    """`x @ weight.T + bias` over the last axis, with a weight (out_features, in_features)."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = integer("Linear", "in_features", in_features, 0)
        self.out_features = integer("Linear", "out_features", out_features, 1)
        self.weight = uniform_parameter((out_features, in_features), in_features)
        self.bias = uniform_parameter((out_features,), in_features) if bias else None

    def forward(self, x: ArrayLike) -> NdArray:
        return F.linear(cast(x, self.weight), self.weight, self.bias)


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

    def forward(self, x: ArrayLike) -> NdArray:
        return F.inner_product(cast(x, self.weight), self.weight, self.bias, self.axis, self.transpose)
