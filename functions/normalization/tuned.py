"""`reference` on the Numba kernels. They sum blocks of rows in the input's dtype, and join those in float64."""

from typing import Any

import numpy as np

from kaiten.runtime.elementwise import apply_loop, assign
from kaiten.runtime.layout import contiguous, finishing, total
from kaiten.runtime.planning import PerPart, empty, in_place_of, launch, planned
from kaiten.support.types import Plain

from . import kernels
from .reference import ROWS, Settings

BLOCK_BYTES = 32 << 10


def normalize(x: Plain, weight: Plain, bias: Plain, settings: Settings) -> tuple[Plain, Plain, Plain]:
    axis, eps, statistics = settings
    if axis == ROWS:
        return _normalize_rows(x, weight, bias, eps)
    fixed_mean, fixed_variance = statistics or (None, None)
    y, mean, variance, _ = normalize_columns(x, weight, bias, eps, fixed_mean, fixed_variance, None, None)
    return y, mean, variance


def gradients(
    x: Plain, grad: Plain, weight: Plain, settings: Settings, mean: Plain, variance: Plain, owns_grad: bool
) -> tuple[Plain, ...]:
    axis, eps, statistics = settings
    if axis == ROWS:
        return _rows_backward(x, grad, weight, mean, variance, eps)
    return columns_backward(x, grad, weight, mean, variance, eps, statistics is None, owns_grad, None, 0.0)


def _blocks(kernel: Any, results: int, x: Plain, *args: Any) -> tuple[Plain, int]:
    """Launch a kernel that gives `results` numbers for each block and column. Returns them, and a block's length."""
    block = max(BLOCK_BYTES // (x.shape[1] * x.itemsize), 32)
    sums = empty((-(-len(x) // block), results, x.shape[1]), x.dtype)
    launch(kernel, len(sums), x.size / 2, x, *args, block, sums)
    return sums, block


@planned
def normalize_columns(
    x: Plain, weight: Plain, bias: Plain, eps: float, mean: Any, variance: Any, addend: Any, high: float | None
) -> tuple[Plain, ...]:
    """The result, the mean, the variance, and the factors that it was made with. It ends as `finishing` says."""
    x, width = contiguous(x), x.shape[1]
    if mean is None:
        mean, variance = empty([width], np.float64), empty([width], np.float64)
        moments, block = _blocks(kernels.column_moments, 3, x)
        launch(kernels.join_moments, width, moments.size, moments, block, len(x), mean, variance)
    factors, y, statistics = (
        empty((3, width), x.dtype),
        empty(x.shape, x.dtype),
        (contiguous(mean), contiguous(variance)),
    )
    launch(kernels.forward_factors, width, 0, statistics, eps, contiguous(weight), contiguous(bias), factors)
    launch(kernels.scale_columns, len(x), x.size, x, factors, finishing(y, addend, None, high), y)
    return y, mean, variance, factors


@planned
def columns_backward(
    x: Plain,
    grad: Plain,
    weight: Plain,
    mean: Plain,
    variance: Plain,
    eps: float,
    are_own: bool,
    reuse: bool,
    *gate: Any,
) -> tuple[Plain, ...]:
    """With `reuse`, it may write over `grad`. A `gate` is as in `kernels._gated`, with None for no factors."""
    gate = np.empty((0, 0), x.dtype) if gate[0] is None else gate[0], gate[1]
    (rows, width), x, grad = x.shape, contiguous(x), contiguous(grad)
    factors, grads = empty((4, width), x.dtype), (empty([width], x.dtype), empty([width], x.dtype))
    sums, _ = _blocks(kernels.column_products, 2, x, grad, gate, assign(factors[0], mean))
    statistics = contiguous(mean), contiguous(variance)
    launch(
        kernels.backward_factors, width, sums.size, sums, 1 / rows, statistics, eps, contiguous(weight), factors, grads
    )
    x_grad = grad if reuse else empty(x.shape, x.dtype)
    if are_own:
        launch(kernels.columns_backward, rows, x.size, x, grad, gate, factors, x_grad)
    else:
        apply_loop(np.multiply, 0, x_grad, grad, factors[3])
    return in_place_of(x_grad, grad, x), *grads


@planned
def _normalize_rows(x: Plain, weight: Plain, bias: Plain, eps: float) -> tuple[Plain, Plain, Plain]:
    results = empty(x.shape, x.dtype), empty([len(x)], np.float64), empty([len(x)], np.float64)
    launch(kernels.normalize_rows, len(x), 2 * x.size, *map(contiguous, (x, weight, bias)), eps, *results)
    return results


@planned
def _rows_backward(x: Plain, grad: Plain, weight: Plain, mean: Plain, variance: Plain, eps: float) -> tuple[Plain, ...]:
    width, result, statistics = x.shape[1], empty(x.shape, x.dtype), (contiguous(mean), contiguous(variance))
    sums = PerPart([2 * width], x.dtype)
    launch(
        kernels.rows_backward, len(x), 3 * x.size, *map(contiguous, (x, grad, weight)), statistics, eps, result, sums
    )
    return result, total(sums, 0, width), total(sums, width, width)
