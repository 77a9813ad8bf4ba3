"""`Normalize`, the Function behind batch, layer and group normalisation."""

from typing import Any

import numpy as np

from kaiten.core.array import plain
from kaiten.core.call import Call
from kaiten.core.primitive import Primitive
from kaiten.core.types import Plain, Value
from kaiten.interrupts import errstate
from kaiten.runtime.layout import wants_kernel

from ..extremes import squares_badly

COLUMNS, ROWS = 0, 1  # the axis along which statistics are taken


class Normalize(Primitive):
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, on `x` seen as a matrix with a column for each weight.

    Batch norm has a column for each channel, and normalises the columns. Layer norm has the last axis of `x` for
    columns, and normalises the rows. Batch norm may be given fixed `statistics`; otherwise it appends its own to
    `report`.

    Statistics are float64, so a mean that is large beside the deviations loses nothing.
    """

    keeps_inputs = True

    def __init__(
        self,
        op: str,
        axis: int,
        eps: float,
        statistics: tuple[Plain, Plain] | None = None,
        report: list[Plain] | None = None,
    ) -> None:
        self.op, self.axis, self.eps, self.statistics, self.report = op, axis, eps, statistics, report
        self.local, self._reuses_grad = axis == ROWS, axis == COLUMNS

    @property
    def name(self) -> str:
        return self.op

    def to_matrix(self, x: Value) -> Value:
        x = x.transpose(0, *range(2, x.ndim), 1) if self.axis == COLUMNS else x
        return x.reshape(-1, x.shape[-1])

    def from_matrix(self, matrix: Value, shape: tuple[int, ...]) -> Value:
        if self.axis == ROWS:
            return matrix.reshape(shape)
        return matrix.reshape(shape[0], *shape[2:], shape[1]).transpose(0, -1, *range(1, len(shape) - 1))

    def forward(self, call: Call, x: Plain, weight: Plain, bias: Plain) -> Any:
        matrix = self.to_matrix(x)
        if fused := wants_kernel(x.size, x.dtype):
            from . import tuned

            normalize = tuned.normalize_rows if self.axis == ROWS else tuned.normalize_columns
            y, mean, variance = normalize(matrix, weight, bias, self.eps, self.statistics)
            # The kernels square in the dtype of `x`, which is safe only well inside the range of float32.
            fused = variance.max() < 1e24 and (self.eps > 1e-24 or variance.min() > 1e-24)
        if fused:
            call.stack += mean, variance
        else:
            with errstate(over="ignore", invalid="ignore"):
                normalized, mean, variance, _ = self.standardize(matrix)
            y = (normalized * weight + bias).astype(x.dtype)
        if self.report is not None:
            self.report += mean.ravel(), variance.ravel()
        return self.from_matrix(y, x.shape)

    def standardize(self, x: Value) -> tuple[Value, Value, Value, Value]:
        """The result, the mean, the variance, and what was divided by."""
        wide = x.astype(np.promote_types(x.dtype, np.float64))
        if self.statistics is None:
            mean = wide.mean(self.axis, keepdims=True)
            variance = ((wide - mean) ** 2).mean(self.axis, keepdims=True)
        else:
            mean, variance = self.statistics
        centred, spread = wide - mean, np.sqrt(variance + self.eps)
        if self.statistics is None and squares_badly(plain(spread)).any():
            unit = abs(plain(centred)).max(self.axis, keepdims=True, initial=self.eps**0.5)
            spread = unit * np.sqrt(((centred / unit) ** 2).mean(self.axis, keepdims=True) + self.eps / unit / unit)
        return centred / spread, mean, variance, spread

    def backward(self, call: Call, grad: Value) -> Any:
        x, weight, _ = call.inputs
        matrix, grad = self.to_matrix(x), self.to_matrix(grad)
        if call.stack and not call.is_recorded:
            from . import tuned

            mean, variance = call.stack
            if self.axis == ROWS:
                x_grad, *others = tuned.rows_backward(matrix, grad, weight, mean, variance + self.eps)
            else:
                x_grad, *others = tuned.columns_backward(
                    matrix, grad, weight, mean, variance + self.eps, self.statistics is None, call.owns_grad
                )
            return self.from_matrix(x_grad, x.shape), *others

        normalized, _, _, spread = self.standardize(matrix)
        g = grad * weight
        if self.statistics is None:  # moving one element also moves the mean and the variance that all the others see
            g = g - g.mean(self.axis, keepdims=True) - normalized * (g * normalized).mean(self.axis, keepdims=True)
        return self.from_matrix(g / spread, x.shape), (grad * normalized).sum(0), grad.sum(0)

    def usage(self, call: Call, used: Plain) -> Any:
        if self.axis == COLUMNS:
            return super().usage(call, used)
        per_column = self.to_matrix(used).sum(0)
        return np.broadcast_to(used.sum(-1, keepdims=True), used.shape), per_column, per_column

    def is_suspect(self, call: Call, grads: Any, record: bool) -> bool:
        return super().is_suspect(call, grads[1:2], record)  # a NaN in any row reaches the weight's gradient

    def mend(self, call: Call, grad: Value, used: Plain, grads: Any) -> Any:
        x, *parameters = call.inputs
        call.inputs = np.where(used.any(-1, keepdims=True), x, 0), *parameters
        if not call.is_recorded:  # the statistics on the stack hold the same NaN
            call.stack = []
            self.forward(call, *call.inputs)
        return super().mend(call, grad, used, self.backward(call, grad))
