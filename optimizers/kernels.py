"""Updates fused into one pass over a range of flat memory. The NumPy code is each optimizer's `update`."""

from typing import Any

from kaiten.runtime.jit import helper, kernel
from kaiten.runtime.vectors import lane_sum, lanes, load, multiply_add, select, splat, sqrt, store


@helper
def _flushed(mean: Any, tiny: float) -> Any:
    """A dead unit's running mean would decay into the subnormal numbers, which are very slow, and stay there."""
    return select((mean < tiny) & (mean > -tiny), 0, mean)


@kernel
def adam(start: int, stop: int, p: Any, grad: Any, m: Any, v: Any, settings: Any, tiny: float) -> None:
    beta1, beta2, rate, eps, shrink, penalty = settings
    for i in range(start, stop, lanes(p)):
        n = stop - i
        value, g, mean, square = load(p, i, n), load(grad, i, n), load(m, i, n), load(v, i, n)
        if penalty:
            g = multiply_add(value, penalty, g)
        mean = multiply_add(g - mean, 1 - beta1, mean)
        square = multiply_add(g * g - square, 1 - beta2, square)
        store(m, i, n, _flushed(mean, tiny * 2**24))
        store(v, i, n, _flushed(square, tiny * 1024))
        store(p, i, n, value * shrink - rate * mean / (sqrt(square) + eps))


@kernel
def momentum(start: int, stop: int, p: Any, grad: Any, v: Any, settings: Any, tiny: float) -> None:
    lr, momentum, dampening, penalty, nesterov = settings
    for i in range(start, stop, lanes(p)):
        n = stop - i
        value, g = load(p, i, n), load(grad, i, n)
        if penalty:
            g = multiply_add(value, penalty, g)
        velocity = multiply_add(load(v, i, n), momentum, g * (1 - dampening))
        store(v, i, n, _flushed(velocity, tiny * 2**24))
        store(p, i, n, value - lr * (multiply_add(velocity, momentum, g) if nesterov else velocity))


@kernel
def descend(start: int, stop: int, p: Any, grad: Any, settings: Any, tiny: float) -> None:
    lr, penalty = settings
    for i in range(start, stop, lanes(p)):
        value, g = load(p, i, stop - i), load(grad, i, stop - i)
        store(p, i, stop - i, value - lr * (multiply_add(value, penalty, g) if penalty else g))


@kernel
def sum_squares(start: int, stop: int, x: Any, total: Any) -> None:
    """Short blocks are added up in the dtype of `x`, and those in float64."""
    total[0] = 0
    for first in range(start, stop, 16 * lanes(x)):
        block = splat(x, 0)
        for i in range(first, min(first + 16 * lanes(x), stop), lanes(x)):
            block = multiply_add(load(x, i, stop - i), load(x, i, stop - i), block)
        total[0] += lane_sum(block)
