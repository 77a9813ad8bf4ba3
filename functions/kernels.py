"""The kernels of resizing and of RMS normalisation. The NumPy code that each stands in for is at its caller."""

import math
from typing import Any

from kaiten.runtime.jit import helper, kernel
from kaiten.runtime.vectors import lane_sum, lanes, load, splat, store

SMALLEST_SQUARE, LARGEST_SQUARE = 1e-30, 1e38  # beyond these, a sum of float32 squares may have lost digits


@kernel
def resample(start: int, stop: int, x: Any, starts: Any, sources: Any, weights: Any, y: Any) -> None:
    """Along the middle axis of `x`, for a range of the rows of `y`."""
    (_, length, width), count = x.shape, y.shape[1]
    block, i = divmod(start, count)
    for row in range(start, stop):
        if width == 1:
            y[block, i, 0] = 0
            for k in range(starts[i], starts[i + 1]):
                y[block, i, 0] += weights[k] * x[block, sources[k], 0]
        else:
            for j in range(0, width, lanes(x)):
                total = splat(x, 0)
                for k in range(starts[i], starts[i + 1]):
                    total += load(x, (block * length + sources[k]) * width + j, width - j) * weights[k]
                store(y, row * width + j, width - j, total)
        block, i = (block, i + 1) if i + 1 < count else (block + 1, 0)


@helper
def _mean_product(a: Any, b: Any, first: int, end: int) -> Any:
    total = splat(a, 0)
    for i in range(first, end, lanes(a)):
        total += load(a, i, end - i) * load(b, i, end - i)
    return lane_sum(total) / (end - first)


@kernel
def over_rms(start: int, stop: int, x: Any, eps: float, y: Any) -> bool:
    for row in range(start, stop):
        first, end = row * x.shape[1], (row + 1) * x.shape[1]
        square = _mean_product(x, x, first, end) + eps
        if not SMALLEST_SQUARE < square < LARGEST_SQUARE:
            return True
        scale = 1 / math.sqrt(square)
        for i in range(first, end, lanes(x)):
            store(y, i, end - i, load(x, i, end - i) * scale)
    return False


@kernel
def over_rms_gradient(start: int, stop: int, x: Any, grad: Any, eps: float, result: Any) -> bool:
    for row in range(start, stop):
        first, end = row * x.shape[1], (row + 1) * x.shape[1]
        square = _mean_product(x, x, first, end) + eps
        if not SMALLEST_SQUARE < square < LARGEST_SQUARE:
            return True
        scale = 1 / math.sqrt(square)
        for i in range(first, end, lanes(x)):  # the normalised row waits in `result`
            store(result, i, end - i, load(x, i, end - i) * scale)
        overlap = _mean_product(result, grad, first, end)
        for i in range(first, end, lanes(x)):
            store(result, i, end - i, (load(grad, i, end - i) - load(result, i, end - i) * overlap) * scale)
    return False
