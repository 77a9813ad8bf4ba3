"""Transcendental functions on float32 vectors, as polynomials. Numba's own are scalar, and six times slower.

Each has a relative error under 1e-6 wherever its result is a normal number, and turns NaN into NaN.
"""

import math
from typing import Any

from .jit import helper
from .vectors import first_lanes, lane_max, lane_sum, lanes, load, multiply_add, power_of_two, select, splat, store

ROUNDER = 1.5 * 2**23  # adding this to a float32 leaves no bits for a fraction
LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469057e-4  # the first has so few bits that its multiples are exact

# A least-squares fit of (1 - Φ(x)) * exp(x² / 2) / t, in powers of t = 1 / (1 + x / 4), for x from 0 to 14.
NORMAL_TAIL = (
    0.01702597282,
    -0.06496063786,
    0.05614188418,
    0.02327372806,
    0.01630879945,
    0.08510551431,
    0.07240264074,
    0.09545826333,
    0.09949593192,
    0.09974791517,
)


@helper
def _split_exp(x: Any) -> tuple[Any, Any]:
    """`2 ** n` and `exp(r) - 1`, where `x = n * ln 2 + r` and `r` is small enough for a short Taylor series."""
    x = select(x < -88, -88, x)
    n = multiply_add(x, 1.4426950408889634, ROUNDER) - ROUNDER
    r = multiply_add(n, -LN2_LOW, multiply_add(n, -LN2_HIGH, x))
    series = multiply_add(multiply_add(r, 1 / 5040, 1 / 720), r, 1 / 120)
    series = multiply_add(multiply_add(multiply_add(series, r, 1 / 24), r, 1 / 6), r, 1 / 2)
    return power_of_two(select(n == n, n, 0)), multiply_add(series * r, r, r)


@helper
def exp_of_negative(x: Any) -> Any:
    """`exp(x)` for `x <= 0`."""
    scale, rest = _split_exp(x)
    return multiply_add(rest, scale, scale)


@helper
def exp(x: Any) -> Any:
    """The square of `exp(x / 2)`, which overflows and underflows just where `exp(x)` does."""
    scale, rest = _split_exp(select(x > 100, 100, x) * 0.5)
    root = multiply_add(rest, scale, scale)
    return root * root


@helper
def sigmoid(x: Any) -> Any:
    small = exp_of_negative(select(x > 0, 0 - x, x))
    return select(x > 0, 1, small) / (1 + small)


@helper
def tanh(x: Any) -> Any:
    scale, rest = _split_exp(select(x > 0, x * -2, x * 2))
    expm1 = multiply_add(rest, scale, scale - 1)
    return select(x > 0, 0 - expm1, expm1) / (2 + expm1)


@helper
def normal_distribution(x: Any) -> tuple[Any, Any]:
    """The standard normal's distribution function and density. Rounding `x * x` adds an error of 3e-8 x²."""
    bell = exp_of_negative(x * x * -0.5)
    t = 4 / (4 + select(x > 0, x, 0 - x))
    c = NORMAL_TAIL
    series = multiply_add(multiply_add(multiply_add(t, c[0], c[1]), t, c[2]), t, c[3])
    series = multiply_add(multiply_add(multiply_add(series, t, c[4]), t, c[5]), t, c[6])
    tail = multiply_add(multiply_add(multiply_add(series, t, c[7]), t, c[8]), t, c[9]) * t * bell
    return select(x > 0, 1 - tail, tail), bell * 0.3989422804014327


@helper
def row_maximum(x: Any, first: int, end: int) -> Any:
    """The largest of `x[first:end]`, on flat memory, that is not NaN."""
    largest = splat(x, -math.inf)
    for i in range(first, end, lanes(x)):
        value = load(x, i, end - i)
        largest = select(first_lanes(x, end - i) & (value > largest), value, largest)
    return lane_max(largest)


@helper
def softmax_row(x: Any, y: Any, first: int, end: int) -> None:
    """`y[first:end] = softmax(x[first:end])` on flat memory. The two may be one array."""
    shift, total = row_maximum(x, first, end), splat(x, 0)
    for i in range(first, end, lanes(x)):
        value = select(first_lanes(x, end - i), exp_of_negative(load(x, i, end - i) - shift), 0)
        store(y, i, end - i, value)
        total += value
    scale = 1 / lane_sum(total)
    for i in range(first, end, lanes(x)):
        store(y, i, end - i, load(y, i, end - i) * scale)


@helper
def softmax_row_backward(y: Any, grad: Any, result: Any, first: int, end: int, scale: float) -> None:
    """The gradient of `softmax_row`'s input, times `scale`. `grad` and `result` may be one array."""
    products = splat(y, 0)
    for i in range(first, end, lanes(y)):
        products = multiply_add(load(y, i, end - i), load(grad, i, end - i), products)
    mean = lane_sum(products)
    for i in range(first, end, lanes(y)):
        store(result, i, end - i, load(y, i, end - i) * (load(grad, i, end - i) - mean) * scale)
