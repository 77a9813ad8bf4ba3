"""The activations on the Numba kernels. Each function has the signature of its namesake, the NumPy reference."""

from typing import Any

from kaiten.runtime import buffers
from kaiten.runtime.elementwise import assign
from kaiten.runtime.layout import contiguous, map_elements, map_rows
from kaiten.runtime.planning import empty, planned
from kaiten.support.types import Plain

from . import kernels


@planned
def clamp(x: Plain, high: float) -> Plain:
    return map_elements(kernels.clamp, [x], 0.0, high)


@planned
def pass_between(y: Plain, grad: Plain, high: float, owns_grad: bool) -> Plain:
    return map_elements(kernels.pass_between, [y, grad], 0.0, high, reuse=owns_grad)


@planned
def clip(x: Plain, low: float, high: float) -> Plain:
    return map_elements(kernels.clamp, [x], low, high)


@planned
def pass_inside(y: Plain, grad: Plain, low: float, high: float) -> Plain:
    return map_elements(kernels.pass_between, [y, grad], low, high)


@planned
def leak(x: Plain, slopes: Plain) -> Plain:
    # In channels-last memory the slopes repeat. They are continued for one more vector, which may start anywhere.
    order = buffers.memory_order(x) if slopes.size == 1 else [0, *range(2, x.ndim), 1]
    repeated = assign(empty((32, slopes.size), x.dtype), contiguous(slopes).reshape(-1)).reshape(-1)
    repeated = repeated[: 16 * slopes.size + 16]
    return buffers.undo_order(map_elements(kernels.leak, [contiguous(x.transpose(order))], repeated), order)


@planned
def logistic(x: Plain) -> Plain:
    return map_elements(kernels.sigmoid, [x], cost=2)


@planned
def normal_cdf(x: Plain) -> Plain:
    return map_elements(kernels.normal_cdf, [x], cost=20)


@planned
def gelu_values(x: Plain) -> Plain:
    return map_elements(kernels.gelu, [x], cost=3)


@planned
def gelu_gradient(x: Plain, grad: Plain) -> Plain:
    return map_elements(kernels.gelu_backward, [x, grad], cost=3)


def _on_rows(kernel: Any, axis: int, *arrays: Plain) -> Plain:
    order = [*(other for other in range(arrays[0].ndim) if other != axis), axis]
    return buffers.undo_order(map_rows(kernel, *[a.transpose(order) for a in arrays]), order)


@planned
def probabilities(x: Plain, axis: int) -> Plain:
    return _on_rows(kernels.softmax, axis, x)


@planned
def softmax_gradient(y: Plain, grad: Plain, axis: int) -> Plain:
    return _on_rows(kernels.softmax_backward, axis, y, grad)
