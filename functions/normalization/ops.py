"""The ops behind batch, layer and group normalisation."""

from typing import Any

from kaiten.core.backend import kernel_for
from kaiten.core.function import Op
from kaiten.core.kinds import AlongAxis
from kaiten.core.tape import Call
from kaiten.support.types import Plain, Shape, Value

from .reference import COLUMNS, ROWS, Settings, gradients, normalize


class Normalize(Op):
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, on `x` seen as a matrix with a column for each weight."""

    keeps_inputs = True
    pushes = "mean", "variance"
    settings: Settings

    def to_matrix(self, x: Value) -> Value:
        return x.reshape(-1, x.shape[-1])

    def from_matrix(self, matrix: Value, shape: Shape) -> Value:
        return matrix.reshape(shape)

    def given(self, statistics: Any) -> Settings:
        return self.settings._replace(statistics=tuple(statistics)) if statistics else self.settings

    def forward(self, call: Call, x: Plain, weight: Plain, bias: Plain, *fixed: Plain) -> Any:
        y, *statistics = kernel_for(normalize, x, x.size)(self.to_matrix(x), weight, bias, self.given(fixed))
        call.stack += statistics
        return self.from_matrix(y, x.shape)

    def backward(self, call: Call, grad: Value) -> Any:
        """with normalized = (x - mean) / std, where std = sqrt(variance + eps), and scaled = g * weight:
        x gets (scaled - mean(scaled) - normalized * mean(scaled * normalized)) / std, or scaled / std in eval mode
        weight gets sum(g * normalized)
        bias gets sum(g)
        """
        (x, weight, _, *fixed), (mean, variance) = call.inputs, call.stack
        grad = grad[0] if type(grad) is tuple else grad
        x_grad, *others = kernel_for(gradients, x, x.size)(
            self.to_matrix(x), self.to_matrix(grad), weight, self.given(fixed), mean, variance, call.owns_grad
        )
        return self.from_matrix(x_grad, x.shape), *others, *[None] * len(fixed)


class LayerNorm(Normalize, AlongAxis):
    """Normalises along the last axis."""

    def __init__(self, eps: float) -> None:
        self.axis, self.settings = -1, Settings(ROWS, eps)

    def usage(self, call: Call, used: Value) -> Any:
        per_column = self.to_matrix(used).sum(0)
        return super().usage(call, used), per_column, per_column


class BatchNorm(Normalize):
    """Normalises each channel. Two more inputs are a fixed mean and variance. Without them, it also returns its own.

    Either way those are constants, in float64.
    """

    def __init__(self, eps: float) -> None:
        self.settings = Settings(COLUMNS, eps)

    def to_matrix(self, x: Value) -> Value:
        return super().to_matrix(x.transpose(0, *range(2, x.ndim), 1))

    def from_matrix(self, matrix: Value, shape: Shape) -> Value:
        return matrix.reshape(shape[0], *shape[2:], shape[1]).transpose(0, -1, *range(1, len(shape) - 1))

    def forward(self, call: Call, x: Plain, weight: Plain, bias: Plain, *fixed: Plain) -> Any:
        y = super().forward(call, x, weight, bias, *fixed)
        return y if fixed else (y, *call.stack)
