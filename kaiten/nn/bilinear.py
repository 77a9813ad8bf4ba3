"""The layer that is linear in each of two inputs."""

from typing import Any

from .. import functions as F
from ..guards.arguments import integer
from ..support.types import ArrayLike
from .common import cast, redraw, uniform_parameter
from .module import Module


class Bilinear(Module):
    """`x1 @ weight[k] @ x2 + bias[k]` for each output `k`, with a weight (out_features, in1_features, in2_features)."""

    def __init__(self, in1_features: int, in2_features: int, out_features: int, bias: bool = True) -> None:
        self.in1_features = integer("Bilinear", "in1_features", in1_features, 1)
        self.in2_features = integer("Bilinear", "in2_features", in2_features, 1)
        self.out_features = integer("Bilinear", "out_features", out_features, 1)
        self.weight = uniform_parameter((out_features, in1_features, in2_features), in1_features)
        self.bias = uniform_parameter((out_features,), in1_features) if bias else None

    def reset_parameters(self) -> None:
        redraw(self.in1_features, self.weight, self.bias)

    def forward(self, x1: ArrayLike, x2: ArrayLike) -> Any:
        return F.bilinear(cast(x1, self.weight), cast(x2, self.weight), self.weight, self.bias)
