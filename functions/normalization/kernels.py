"""The Numba kernels of normalisation, on a matrix.

A mean comes in two parts, a rounded one and the mean of what that leaves, so `x - mean` is accurate in float32 too.
"""

from typing import Any

from kaiten.runtime.jit import helper, kernel
from kaiten.runtime.kernels import clear, finished
from kaiten.runtime.vectors import first_lanes, lane_sum, lanes, load, multiply_add, select, splat, store


@helper
def _is_unsafe(variance: float, eps: float) -> bool:
    """The kernels square in the dtype of the input, which is safe only well inside the range of float32."""
    return not (variance < 1e24 and (eps > 1e-24 or variance > 1e-24))


@kernel
def column_moments(start: int, stop: int, x: Any, block: int, moments: Any) -> None:
    """For each block of rows: a rough mean, and the sums of the deviations from it and of their squares."""
    rows, width = x.shape
    for b in range(start, stop):
        first, end = b * block, min((b + 1) * block, rows)
        for c in range(0, width, lanes(x)):
            n = width - c
            total = deviations = squares = splat(x, 0)
            for row in range(first, end):
                total += load(x, row * width + c, n)
            mean = total / (end - first)
            for row in range(first, end):
                deviation = load(x, row * width + c, n) - mean
                deviations += deviation
                squares = multiply_add(deviation, deviation, squares)
            store(moments, 3 * b * width + c, n, mean)
            store(moments, (3 * b + 1) * width + c, n, deviations)
            store(moments, (3 * b + 2) * width + c, n, squares)


@helper
def _scaled(value: Any, factors: Any, c: int, n: int) -> Any:
    width = factors.shape[1]
    return multiply_add(value - load(factors, c, n), load(factors, width + c, n), load(factors, 2 * width + c, n))


@helper
def _gated(grad: Any, value: Any, gate: Any, c: int, n: int) -> Any:
    """A `gate` is the factors of the forward pass, and the cap of a ReLU that followed. With no factors it is open."""
    factors, high = gate
    if not factors.size:
        return grad
    y = _scaled(value, factors, c, n)
    return select((y <= 0) | (y >= high), 0, grad)


@kernel
def column_products(start: int, stop: int, x: Any, grad: Any, gate: Any, centre: Any, block: int, sums: Any) -> None:
    """For each block of rows: the sums of `grad` and of `grad * (x - centre)`."""
    rows, width = x.shape
    for b in range(start, stop):
        for c in range(0, width, lanes(x)):
            n = width - c
            total = products = splat(x, 0)
            mean = load(centre, c, n)
            for row in range(b * block, min((b + 1) * block, rows)):
                value = load(x, row * width + c, n)
                g = _gated(load(grad, row * width + c, n), value, gate, c, n)
                total += g
                products = multiply_add(g, value - mean, products)
            store(sums, 2 * b * width + c, n, total)
            store(sums, (2 * b + 1) * width + c, n, products)


@kernel
def scale_columns(start: int, stop: int, x: Any, factors: Any, finish: Any, y: Any) -> None:
    """`y = (x - factors[0]) * factors[1] + factors[2]`"""
    width = x.shape[1]
    for row in range(start, stop):
        for c in range(0, width, lanes(x)):
            n, at = width - c, row * width + c
            store(y, at, n, finished(_scaled(load(x, at, n), factors, c, n), at, c, n, finish))


@kernel
def columns_backward(start: int, stop: int, x: Any, grad: Any, gate: Any, factors: Any, result: Any) -> None:
    """`scale_columns`, plus `grad * factors[3]`."""
    width = x.shape[1]
    for row in range(start, stop):
        for c in range(0, width, lanes(x)):
            n, at = width - c, row * width + c
            value = load(x, at, n)
            g = _gated(load(grad, at, n), value, gate, c, n)
            store(result, at, n, multiply_add(g, load(factors, 3 * width + c, n), _scaled(value, factors, c, n)))


@kernel
def normalize_rows(
    start: int, stop: int, x: Any, weight: Any, bias: Any, eps: float, y: Any, means: Any, variances: Any
) -> bool:
    width = x.shape[1]
    for row in range(start, stop):
        at = row * width
        total = deviations = squares = splat(x, 0)
        for c in range(0, width, lanes(x)):
            total += load(x, at + c, width - c)
        rough = x.dtype.type(lane_sum(total) / width)
        for c in range(0, width, lanes(x)):
            deviation = select(first_lanes(x, width - c), load(x, at + c, width - c) - rough, 0)
            deviations += deviation
            squares = multiply_add(deviation, deviation, squares)
        rest = lane_sum(deviations) / width
        variance = abs(lane_sum(squares) / width - rest * rest)
        if _is_unsafe(variance, eps):
            return True
        means[row], variances[row] = rough + rest, variance
        scale = 1 / (variance + eps) ** 0.5
        for c in range(0, width, lanes(x)):
            n = width - c
            normalized = (load(x, at + c, n) - rough - rest) * scale
            store(y, at + c, n, multiply_add(normalized, load(weight, c, n), load(bias, c, n)))
    return False


@kernel
def rows_backward(
    start: int, stop: int, x: Any, grad: Any, weight: Any, statistics: Any, eps: float, result: Any, sums: Any
) -> bool:
    """The two rows of `sums` get the gradients of weight and bias."""
    width, (means, variances) = x.shape[1], statistics
    clear(sums, 0, 2 * width)
    for row in range(start, stop):
        if _is_unsafe(variances[row], eps):
            return True
        at, rough, scale = row * width, x.dtype.type(means[row]), 1 / (variances[row] + eps) ** 0.5
        rest = means[row] - rough
        total = products = splat(x, 0)
        for c in range(0, width, lanes(x)):
            n = width - c
            g, normalized = load(grad, at + c, n), (load(x, at + c, n) - rough - rest) * scale
            store(sums, c, n, multiply_add(g, normalized, load(sums, c, n)))
            store(sums, width + c, n, load(sums, width + c, n) + g)
            g *= load(weight, c, n)
            total += g
            products = multiply_add(g, select(first_lanes(x, n), normalized, 0), products)
        mean, slope = lane_sum(total) / width, lane_sum(products) / width
        for c in range(0, width, lanes(x)):
            n = width - c
            g, normalized = load(grad, at + c, n) * load(weight, c, n), (load(x, at + c, n) - rough - rest) * scale
            store(result, at + c, n, (g - mean - normalized * slope) * scale)
    return False


@kernel
def join_moments(start: int, stop: int, moments: Any, block: int, rows: int, mean: Any, variance: Any) -> None:
    """The columns' statistics in float64, from the blocks of `column_moments`."""
    for c in range(start, stop):
        total = squares = 0.0
        for b in range(len(moments)):
            total += moments[b, 0, c] * min(block, rows - b * block) + moments[b, 1, c]
        mean[c] = total / rows
        for b in range(len(moments)):
            shift = moments[b, 0, c] - mean[c]
            squares += moments[b, 2, c] + shift * (2 * moments[b, 1, c] + shift * min(block, rows - b * block))
        variance[c] = abs(squares) / rows


@kernel
def forward_factors(start: int, stop: int, statistics: Any, eps: float, weight: Any, bias: Any, factors: Any) -> bool:
    mean, variance = statistics
    for c in range(start, stop):
        if _is_unsafe(variance[c], eps):
            return True
        slope = weight[c] / (variance[c] + eps) ** 0.5
        factors[0, c], factors[1, c] = mean[c], slope
        factors[2, c] = bias[c] - (mean[c] - factors[0, c]) * slope
    return False


@kernel
def backward_factors(
    start: int, stop: int, sums: Any, share: float, statistics: Any, eps: float, weight: Any, factors: Any, grads: Any
) -> bool:
    """From the blocks of `column_products`. `share` is that of one row in the statistics."""
    mean, variance = statistics
    for c in range(start, stop):
        if _is_unsafe(variance[c], eps):
            return True
        total = products = 0.0
        for b in range(len(sums)):
            total, products = total + sums[b, 0, c], products + sums[b, 1, c]
        rest, scale = mean[c] - factors[0, c], 1 / (variance[c] + eps) ** 0.5
        weight_grad, gain = (products - rest * total) * scale, weight[c] * scale
        slope = gain * scale * weight_grad * -share
        factors[1, c], factors[2, c], factors[3, c] = slope, gain * total * -share - rest * slope, gain
        grads[0][c], grads[1][c] = weight_grad, total
    return False
