"""The activations on the Numba kernels. Each function has the signature of its namesake, the NumPy reference."""

from typing import Any

import numpy as np

from kaiten.runtime import buffers
from kaiten.runtime.layout import contiguous, map_elements, map_rows
from kaiten.support.types import Plain

from . import kernels


def clamp(x: Plain, high: float) -> Plain:
    return map_elements(kernels.clamp, [x], 0.0, high)


def pass_between(y: Plain, grad: Plain, high: float, owns_grad: bool) -> Plain:
    return map_elements(kernels.pass_between, [y, grad], 0.0, high, reuse=owns_grad)


def leak(x: Plain, slopes: Plain) -> Plain:
    # In channels-last memory the slopes repeat. They are continued for one more vector, which may start anywhere.
    order = buffers.memory_order(x) if slopes.size == 1 else [0, *range(2, x.ndim), 1]
    repeated = np.resize(slopes, 16 * slopes.size + 16)
    return buffers.undo_order(map_elements(kernels.leak, [contiguous(x.transpose(order))], repeated), order)


def logistic(x: Plain) -> Plain:
    return map_elements(kernels.sigmoid, [x], cost=2)


def normal_cdf(x: Plain) -> Plain:
    return map_elements(kernels.normal_cdf, [x], cost=20)


def gelu_values(x: Plain) -> Plain:
    return map_elements(kernels.gelu, [x], cost=3)


def gelu_gradient(x: Plain, grad: Plain) -> Plain:
    return map_elements(kernels.gelu_backward, [x, grad], cost=3)


def _on_rows(kernel: Any, axis: int, *arrays: Plain) -> Plain:
    order = [*(other for other in range(arrays[0].ndim) if other != axis), axis]
    return buffers.undo_order(map_rows(kernel, *[a.transpose(order) for a in arrays]), order)


def probabilities(x: Plain, axis: int) -> Plain:
    return _on_rows(kernels.softmax, axis, x)


def softmax_gradient(y: Plain, grad: Plain, axis: int) -> Plain:
    return _on_rows(kernels.softmax_backward, axis, y, grad)
