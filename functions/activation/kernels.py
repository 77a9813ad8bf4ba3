"""Fused kernels, on a range of flat memory or of rows. The NumPy code that each stands in for is at its caller."""

import math
from typing import Any

from kaiten.runtime import special
from kaiten.runtime.jit import kernel
from kaiten.runtime.vectors import lanes, load, multiply_add, select, store


@kernel
def clamp(start: int, stop: int, y: Any, x: Any, low: float, high: float) -> None:
    for i in range(start, stop, lanes(x)):
        value = load(x, i, stop - i)
        store(y, i, stop - i, select(value <= low, low, select(value >= high, high, value)))


@kernel
def pass_between(start: int, stop: int, result: Any, y: Any, grad: Any, low: float, high: float) -> None:
    for i in range(start, stop, lanes(y)):
        value = load(y, i, stop - i)
        store(result, i, stop - i, select((value <= low) | (value >= high), 0, load(grad, i, stop - i)))


@kernel
def leak(start: int, stop: int, y: Any, x: Any, slopes: Any) -> None:
    period = slopes.size - 16
    at = start % period
    for i in range(start, stop, lanes(x)):
        value = load(x, i, stop - i)
        store(y, i, stop - i, select(value > 0, value, value * load(slopes, at, lanes(x))))
        at += lanes(x) - (period if at + lanes(x) >= period else 0)


@kernel
def sigmoid(start: int, stop: int, y: Any, x: Any) -> None:
    for i in range(start, stop, lanes(x)):
        store(y, i, stop - i, special.sigmoid(load(x, i, stop - i)))


@kernel
def gelu(start: int, stop: int, y: Any, x: Any) -> None:
    for i in range(start, stop, lanes(x)):
        value = load(x, i, stop - i)
        store(y, i, stop - i, select(value == -math.inf, 0, value) * special.normal_distribution(value)[0])


@kernel
def gelu_backward(start: int, stop: int, result: Any, x: Any, grad: Any) -> None:
    for i in range(start, stop, lanes(x)):
        value = load(x, i, stop - i)
        cdf, density = special.normal_distribution(value)
        store(
            result, i, stop - i, load(grad, i, stop - i) * select(density == 0, cdf, multiply_add(value, density, cdf))
        )


@kernel
def normal_cdf(start: int, stop: int, y: Any, x: Any) -> None:
    for i in range(start, stop):
        y[i] = math.erfc(-x[i] / math.sqrt(2)) / 2


@kernel
def softmax(start: int, stop: int, x: Any, y: Any) -> None:
    for row in range(start, stop):
        special.softmax_row(x, y, row * x.shape[1], (row + 1) * x.shape[1])


@kernel
def softmax_backward(start: int, stop: int, y: Any, grad: Any, result: Any) -> None:
    for row in range(start, stop):
        special.softmax_row_backward(y, grad, result, row * y.shape[1], (row + 1) * y.shape[1], 1.0)
