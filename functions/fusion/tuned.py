"""Convolution and batch norm, each together with the steps that follow it.

With `adds`, an input after the parameters is added to the result. A ReLU with the cap `high` follows, unless that is
None. The rules serve first derivatives only.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kaiten.core.function import OUTPUT, Op
from kaiten.core.tape import Call
from kaiten.runtime.planning import Declined
from kaiten.support.types import Plain, Value

from ..activation.tuned import pass_between
from ..convolution.geometry import Geometry
from ..convolution.ops import Conv2d
from ..convolution.tuned import convolve, pack
from ..normalization.ops import BatchNorm
from ..normalization.tuned import columns_backward, normalize_columns


class FinishedConv2d(Conv2d):
    def __init__(self, geometry: Geometry, adds: bool, high: float | None) -> None:
        self.geometry, self.adds, self.high = geometry, adds, high

    def keeps(self, call: Call) -> Iterable[int]:
        return 0, 1, OUTPUT

    def forward(self, call: Call, x: Plain, weight: Plain, *others: Any) -> Any:
        (*bias, addend) = others if self.adds else (*others, None)
        packed = pack(weight, bias[0] if bias else None, self.geometry, len(x))
        return convolve(x, packed, self.geometry, addend, None, self.high)

    def backward(self, call: Call, grad: Value) -> Any:
        grad = grad if self.high is None else pass_between(call.output, grad, self.high, False)
        parents, call.parents = call.parents, call.parents[: len(call.parents) - self.adds]
        grads = super().backward(call, grad)[: len(call.parents)]
        call.parents = parents
        return *grads, grad


class PackedConv2d(Op):
    """For inference. Its second input comes from `Pack`, and a last one may be the slopes of a PReLU."""

    def __init__(self, geometry: Geometry, adds: bool, high: float | None) -> None:
        self.geometry, self.adds, self.high = geometry, adds, high

    def forward(self, call: Call, x: Plain, packed: Plain, *others: Plain) -> Any:
        addend, slopes = (*[None] * (not self.adds), *others, None)[:2]
        return convolve(x, packed, self.geometry, addend, slopes, self.high)


class Pack(Op):
    """A weight and a bias, in the order in which the kernel for such a `batch` reads them."""

    prepares_weights = True

    def __init__(self, geometry: Geometry, batch: int) -> None:
        self.geometry, self.batch = geometry, batch

    def forward(self, call: Call, weight: Plain, bias: Plain | None = None) -> Any:
        return pack(weight, bias, self.geometry, self.batch if weight.all() else 0)


class Fold(Op):
    """The weight and the bias of a convolution that includes a batch norm with fixed statistics."""

    prepares_weights = True

    def __init__(self, eps: float) -> None:
        self.eps = eps

    def forward(self, call: Call, weight: Plain, bias: Plain, *norm: Plain) -> Any:
        gain, shift, mean, variance = norm
        scale = gain / np.sqrt(variance + self.eps)  # in float64, as the statistics are
        folded = weight * scale.reshape(-1, *[1] * (weight.ndim - 1)), (bias - mean) * scale + shift
        results = tuple(a.astype(weight.dtype) for a in folded)
        if not all(np.isfinite(a).all() for a in results):
            raise Declined
        return results


class RectifiedBatchNorm(BatchNorm):
    def __init__(self, eps: float, adds: bool, high: float) -> None:
        super().__init__(eps)
        self.adds, self.high = adds, high

    def keeps(self, call: Call) -> Iterable[int]:
        return 0, 1, OUTPUT

    def forward(self, call: Call, x: Plain, weight: Plain, bias: Plain, *others: Any) -> Any:
        *fixed, addend = (*others[:-1], self.to_matrix(others[-1])) if self.adds else (*others, None)
        given: Any = self.settings.eps, *(fixed or (None, None)), addend, self.high
        y, mean, variance, factors = normalize_columns(self.to_matrix(x), weight, bias, *given)
        call.stack += mean, variance, factors
        return self.from_matrix(y, x.shape) if fixed else (self.from_matrix(y, x.shape), mean, variance)

    def backward(self, call: Call, grad: Value) -> Any:
        (x, weight, *_), (mean, variance, factors), are_own = call.inputs, call.stack, type(grad) is tuple
        y, grad = (call.output[0], grad[0]) if are_own else (call.output, grad)
        if self.adds or not are_own:  # otherwise the kernels tell from `x` where the ReLU was flat, and never read `y`
            grad, factors = pass_between(y, grad, self.high, False), None
        given = mean, variance, self.settings.eps, are_own, False, factors, self.high
        x_grad, *others = columns_backward(self.to_matrix(x), self.to_matrix(grad), weight, *given)
        return self.from_matrix(x_grad, x.shape), *others, *[None] * (0 if are_own else 2), grad
