"""`reference` on the Numba kernels. They sum blocks of rows in the input's dtype, and join those in float64."""

from typing import Any

import numpy as np

from kaiten.runtime import buffers
from kaiten.runtime.layout import contiguous
from kaiten.runtime.threads import parallel
from kaiten.support.types import Plain

from . import kernels, reference
from .reference import ROWS, Settings

BLOCK_BYTES = 32 << 10


def _is_safe(variance: Plain, eps: float) -> bool:
    """The kernels square in the dtype of the input, which is safe only well inside the range of float32."""
    return bool(variance.max() < 1e24 and (eps > 1e-24 or variance.min() > 1e-24))


def normalize(x: Plain, weight: Plain, bias: Plain, settings: Settings) -> tuple[Plain, Plain, Plain]:
    axis, eps, statistics = settings
    results = (
        _normalize_rows(x, weight, bias, eps) if axis == ROWS else _normalize_columns(x, weight, bias, eps, statistics)
    )
    return results if _is_safe(results[2], eps) else reference.normalize(x, weight, bias, settings)


def gradients(
    x: Plain, grad: Plain, weight: Plain, settings: Settings, mean: Plain, variance: Plain, owns_grad: bool
) -> tuple[Plain, ...]:
    axis, eps, statistics = settings
    if not _is_safe(variance, eps):
        return reference.gradients(x, grad, weight, settings, mean, variance, owns_grad)
    if axis == ROWS:
        return _rows_backward(x, grad, weight, mean, variance + eps)
    return _columns_backward(x, grad, weight, mean, variance + eps, statistics is None, owns_grad)


def _blocks(kernel: Any, results: int, x: Plain, *args: Plain) -> tuple[Plain, int]:
    """Run a kernel that gives `results` numbers for each block and column. Returns them, and a block's length."""
    block = max(BLOCK_BYTES // (x.shape[1] * x.itemsize), 32)
    sums = np.empty((-(-len(x) // block), results, x.shape[1]), x.dtype)
    parallel(kernel, len(sums), x.size / 2, x, *args, block, sums)
    return sums, block


def _normalize_columns(x: Plain, weight: Plain, bias: Plain, eps: float, statistics: Any) -> tuple[Plain, Plain, Plain]:
    x, width = contiguous(x), x.shape[1]
    mean, variance = statistics or (np.empty(width), np.empty(width))
    if statistics is None:
        kernels.join_moments(*_blocks(kernels.column_moments, 3, x), len(x), mean, variance)
    factors, y = np.empty((3, width), x.dtype), buffers.empty(x.shape, x.dtype)
    kernels.forward_factors(mean, variance, eps, contiguous(weight), contiguous(bias), factors)
    parallel(kernels.scale_columns, len(x), x.size, x, None, factors, y)
    return y, mean, variance


def _columns_backward(
    x: Plain, grad: Plain, weight: Plain, mean: Plain, variance: Plain, own_statistics: bool, reuse_grad: bool
) -> tuple[Plain, ...]:
    x, grad, factors = contiguous(x), contiguous(grad), np.empty((6, x.shape[1]), x.dtype)
    factors[0] = mean
    sums, _ = _blocks(kernels.column_products, 2, x, grad, factors[0])
    kernels.backward_factors(sums, len(x), mean, variance, contiguous(weight), factors)
    x_grad = grad if reuse_grad else buffers.empty(x.shape, x.dtype)
    if own_statistics:
        parallel(kernels.scale_columns, len(x), x.size, x, grad, factors, x_grad)
    else:
        np.multiply(grad, factors[3], out=x_grad)
    return x_grad, factors[4].copy(), factors[5].copy()


def _normalize_rows(x: Plain, weight: Plain, bias: Plain, eps: float) -> tuple[Plain, Plain, Plain]:
    y, moments = buffers.empty(x.shape, x.dtype), np.empty((2, len(x)))
    parallel(kernels.normalize_rows, len(x), 2 * x.size, *map(contiguous, (x, weight, bias)), eps, y, moments)
    return y, moments[0], moments[1]


def _rows_backward(x: Plain, grad: Plain, weight: Plain, mean: Plain, variance: Plain) -> tuple[Plain, ...]:
    arrays = *map(contiguous, (x, grad, weight)), mean, variance**-0.5, buffers.empty(x.shape, x.dtype)

    def some_rows(start: int, stop: int) -> Plain:
        sums = np.zeros((2, x.shape[1]), x.dtype)
        kernels.rows_backward(start, stop, *arrays, sums)
        return sums

    weight_grad, bias_grad = np.sum(parallel(some_rows, len(x), 3 * x.size), axis=0)
    return arrays[-1], weight_grad, bias_grad
