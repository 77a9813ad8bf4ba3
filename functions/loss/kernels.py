"""The kernels of cross-entropy, on a range of float32 rows, and of CTC, on a range of sequences."""

import math
from typing import Any

from kaiten.runtime.jit import kernel
from kaiten.runtime.special import exp_of_negative, row_maximum
from kaiten.runtime.vectors import first_lanes, lane_sum, lanes, load, select, splat, store


@kernel
def surprise(start: int, stop: int, x: Any, labels: Any, divisor: float, logs: Any, loss: Any) -> bool:
    """It declines a label that is out of range, as its gradient does."""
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


@kernel
def path_sums(start: int, stop: int, scores: Any, skips: Any, sums: Any) -> None:
    for n in range(start, stop):
        for s in range(scores.shape[2]):
            sums[n, 0, s] = -math.inf if s else 0.0
        for t in range(scores.shape[1]):
            for s in range(scores.shape[2]):
                a = sums[n, t, s]
                b = sums[n, t, s - 1] if s > 0 else -math.inf
                c = sums[n, t, s - 2] if s > 1 and skips[n, s] else -math.inf
                a, b = (b, a) if b > a or b != b else (a, b)
                a, c = (c, a) if c > a or c != c else (a, c)
                if scores[n, t, s] == -math.inf:
                    a = -math.inf
                elif math.isfinite(a):  # it is the largest of the three
                    a += math.log(1 + math.exp(b - a) + math.exp(c - a))
                sums[n, t + 1, s] = a + scores[n, t, s]


@kernel
def path_sums_gradient(start: int, stop: int, scores: Any, skips: Any, sums: Any, grad: Any, result: Any) -> None:
    for n in range(start, stop):
        for t in range(scores.shape[1]):
            for s in range(scores.shape[2]):
                result[n, t, s] = grad[n, t + 1, s]
        for t in range(scores.shape[1] - 1, -1, -1):
            for s in range(scores.shape[2]):
                if sums[n, t + 1, s] == -math.inf:
                    result[n, t, s] = 0
                elif t and result[n, t, s] != 0:
                    arriving = sums[n, t + 1, s] - scores[n, t, s]
                    for source in range(max(s - 1 - skips[n, s], 0), s + 1):
                        result[n, t - 1, source] += result[n, t, s] * math.exp(sums[n, t, source] - arriving)
