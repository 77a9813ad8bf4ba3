"""The float32 kernels of cross-entropy, on a range of rows. They decline a label that is out of range."""

import math
from typing import Any

from kaiten.runtime.jit import kernel
from kaiten.runtime.special import exp_of_negative, row_maximum
from kaiten.runtime.vectors import first_lanes, lane_sum, lanes, load, select, splat, store


@kernel
def surprise(start: int, stop: int, x: Any, labels: Any, divisor: float, logs: Any, loss: Any) -> bool:
    loss[0], width = 0, x.shape[1]
    for row in range(start, stop):
        if not 0 <= labels[row] < width:
            return True
        first, end = row * width, (row + 1) * width
        shift, total = row_maximum(x, first, end), splat(x, 0)
        for i in range(first, end, lanes(x)):
            total += select(first_lanes(x, end - i), exp_of_negative(load(x, i, end - i) - shift), 0)
        rest = math.log(lane_sum(total))
        for i in range(first, end, lanes(x)):
            store(logs, i, end - i, load(x, i, end - i) - shift - rest)
        loss[0] -= logs[row, labels[row]] / divisor
    return False


@kernel
def surprise_gradient(start: int, stop: int, logs: Any, labels: Any, grad: Any, divisor: int, result: Any) -> bool:
    share, width = grad[0] / divisor, logs.shape[1]
    for row in range(start, stop):
        if not 0 <= labels[row] < width:
            return True
        end = (row + 1) * width
        for i in range(row * width, end, lanes(logs)):
            store(result, i, end - i, exp_of_negative(load(logs, i, end - i)) * share)
        result[row, labels[row]] = (math.exp(logs[row, labels[row]]) - 1) * share
    return False
