"""The Numba kernels of pooling, on (N, H, W, C) memory with a vector of channels at a time. Those
for *planes* take (N, C, H, W) memory as it is, and a vector of neighbouring windows at a time.

`rows` and `columns` are the `(starts, stops, step)` of the windows. Unless it says otherwise, a kernel fills a range of
the output rows of all images.
"""

import math
from typing import Any

import numpy as np

from kaiten.runtime.jit import helper, kernel
from kaiten.runtime.kernels import clear
from kaiten.runtime.vectors import every_other, lanes, load, multiply_add, prefetch, ramp, select, splat, store


@kernel
def pick_largest(start: int, stop: int, x: Any, rows: Any, columns: Any, y: Any, winners: Any) -> None:
    _, height, width, channels = x.shape
    for position in range(start, stop):
        image, i = position // y.shape[1] * height * width, position % y.shape[1]
        top, bottom = rows[0][i], rows[1][i]
        for j in range(y.shape[2]):
            left, right, to = columns[0][j], columns[1][j], (position * y.shape[2] + j) * channels
            for c in range(0, channels, lanes(x)):
                count = channels - c
                best, winner = splat(x, -math.inf), ramp(x, top * width + left, 0)
                h = top
                while h < bottom:
                    cell = h * width + left
                    while cell < h * width + right:
                        value = load(x, (image + cell) * channels + c, count)
                        keep = (value <= best) | (best != best)  # so the first of equals wins, or else the first NaN
                        best, winner = select(keep, best, value), select(keep, winner, cell)
                        cell += columns[2]
                    h += rows[2]
                store(y, to + c, count, best)
                store(winners, to + c, count, winner)


@helper
def _cell_of_windows(x: Any, at: int, stride: int, count: int) -> Any:
    """One cell from each of `count` windows, which are 1 or 2 apart."""
    prefetch(x, at + 1024)
    if stride == 1:
        return load(x, at, count)
    whole = min(2 * lanes(x), x.size - at)  # what lies past the last window is read too, and never stored
    return every_other(load(x, at, whole), load(x, at + lanes(x), whole - lanes(x)))


@kernel
def pick_largest_in_planes(start: int, stop: int, x: Any, rows: Any, columns: Any, y: Any, winners: Any) -> None:
    """On a range of planes. `columns` are the stride, the span and the step of windows that start from 0."""
    (_, height, width), (stride, span, step) = x.shape, columns
    for plane in range(start, stop):
        for i in range(y.shape[1]):
            for j in range(0, y.shape[2], lanes(x)):
                count, h = y.shape[2] - j, rows[0][i]
                best, winner = splat(x, -math.inf), ramp(x, h * width + j * stride, stride)
                while h < rows[1][i]:
                    cell = first = h * width + j * stride
                    while cell < first + span:
                        value = _cell_of_windows(x, plane * height * width + cell, stride, count)
                        keep = (value <= best) | (best != best)
                        best, winner = select(keep, best, value), select(keep, winner, ramp(x, cell, stride))
                        cell += step
                    h += rows[2]
                to = (plane * y.shape[1] + i) * y.shape[2] + j
                store(y, to, count, best)
                store(winners, to, count, winner)


@kernel
def average_in_planes(start: int, stop: int, x: Any, rows: Any, columns: Any, divisors: Any, y: Any) -> None:
    (_, height, width), (stride, span, _) = x.shape, columns
    for plane in range(start, stop):
        for i in range(y.shape[1]):
            for j in range(0, y.shape[2], lanes(x)):
                count, total = y.shape[2] - j, splat(x, 0)
                for h in range(rows[0][i], rows[1][i]):
                    at, row = (plane * height + h) * width + j * stride, splat(x, 0)
                    for k in range(span):
                        row += _cell_of_windows(x, at + k, stride, count)
                    total += row
                to = i * y.shape[2] + j
                store(y, plane * divisors.size + to, count, total / load(divisors, to, count))


@kernel
def pick_at_random(start: int, stop: int, x: Any, draws: Any, rows: Any, columns: Any, y: Any, winners: Any) -> None:
    _, height, width, channels = x.shape
    for position in range(start, stop):
        image, i = position // y.shape[1] * height * width, position % y.shape[1]
        top, bottom = rows[0][i], rows[1][i]
        for j in range(y.shape[2]):
            left, right, to = columns[0][j], columns[1][j], (position * y.shape[2] + j) * channels
            for c in range(0, channels, lanes(x)):
                count = channels - c
                total = running = chosen = splat(x, 0)
                for h in range(top, bottom):
                    for cell in range(h * width + left, h * width + right):
                        total += load(x, (image + cell) * channels + c, count)
                threshold, winner = load(draws, to + c, count) * total, ramp(x, top * width + left, 0)
                for h in range(top, bottom):
                    for cell in range(h * width + left, h * width + right):
                        value = load(x, (image + cell) * channels + c, count)
                        fits = (value > 0) & (running <= threshold) & (running < math.inf)
                        chosen, winner = select(fits, value, chosen), select(fits, cell, winner)
                        running += value
                store(y, to + c, count, select(total != total, total, chosen))
                store(winners, to + c, count, winner)


@kernel
def gather(start: int, stop: int, x: Any, winners: Any, y: Any) -> None:
    """On a range of images, each shaped (cells, C)."""
    for n in range(start, stop):
        for i in range(y.shape[1]):
            for c in range(y.shape[2]):
                y[n, i, c] = x[n, winners[n, i, c], c]


@kernel
def scatter(start: int, stop: int, y: Any, winners: Any, x: Any) -> None:
    """On a range of images, each shaped (cells, C)."""
    size = x.shape[1] * x.shape[2]
    for n in range(start, stop):
        for k in range(0, size, lanes(x)):
            store(x, n * size + k, size - k, splat(x, 0))
        for i in range(y.shape[1]):
            for c in range(y.shape[2]):
                x[n, np.uint32(winners[n, i, c]), c] += y[n, i, c]  # unsigned, to spare the test for a negative index


@kernel
def scatter_in_planes(start: int, stop: int, y: Any, winners: Any, x: Any) -> None:
    """On a range of planes, each of them flat."""
    for n in range(start, stop):
        clear(x, n * x.shape[1], (n + 1) * x.shape[1])
        for i in range(y.shape[1]):
            prefetch(x, (n + 1) * x.shape[1] + 4 * i)
            x[n, np.uint32(winners[n, i])] += y[n, i]


@kernel
def sum_windows(start: int, stop: int, x: Any, rows: Any, columns: Any, weights: Any, divisors: Any, y: Any) -> None:
    """`y[i, j] = Σ x[h, w] * weights[h, w] / divisors[i, j]`, which serves an average and its transpose alike."""
    _, height, width, channels = x.shape
    for position in range(start, stop):
        image, i = position // y.shape[1] * height * width, position % y.shape[1]
        top, bottom = rows[0][i], rows[1][i]
        for j in range(y.shape[2]):
            left, right, divisor = columns[0][j], columns[1][j], divisors[i, j]
            # With small windows the loops cost more than the arithmetic, so take four vectors at once while there are
            # four.
            n, to = lanes(x), (position * y.shape[2] + j) * channels
            wide = channels - channels % (4 * n) if (bottom - top) * (right - left) <= 64 else 0
            for c in range(0, wide, 4 * n):
                s0 = s1 = s2 = s3 = splat(x, 0)
                for h in range(top, bottom):
                    for w in range(left, right):
                        at, weight = (image + h * width + w) * channels + c, weights[h, w]
                        s0, s1 = multiply_add(load(x, at, n), weight, s0), multiply_add(load(x, at + n, n), weight, s1)
                        s2 = multiply_add(load(x, at + 2 * n, n), weight, s2)
                        s3 = multiply_add(load(x, at + 3 * n, n), weight, s3)
                if divisor != 1:
                    s0, s1, s2, s3 = s0 / divisor, s1 / divisor, s2 / divisor, s3 / divisor
                store(y, to + c, n, s0)
                store(y, to + c + n, n, s1)
                store(y, to + c + 2 * n, n, s2)
                store(y, to + c + 3 * n, n, s3)
            for c in range(wide, channels, n):
                count = channels - c
                total = splat(x, 0)
                for h in range(top, bottom):
                    row = splat(x, 0)  # one long running sum would lose the small terms of a large window
                    for w in range(left, right):
                        value = load(x, (image + h * width + w) * channels + c, count)
                        row = multiply_add(value, weights[h, w], row)
                    total += row
                store(y, to + c, count, total if divisor == 1 else total / divisor)


@kernel
def sequence(length: int, pseudo_random: bool, draws: Any, boundaries: Any) -> None:
    count = boundaries.size - 1
    short = length // count
    boundaries[0] = 0
    if pseudo_random and length % count:
        alpha = length / count
        u = min(draws[0], 1 - 1e-9) * min((short + 2) / alpha - 1, (length + 1 - short) / alpha - (count - 1))
        for i in range(1, count):
            boundaries[i] = math.ceil(alpha * (i + u)) - 1
        boundaries[count] = length
        return
    for i in range(count):  # first the steps, then their running sum
        boundaries[i + 1] = short + (i < length % count)
    if not pseudo_random:
        for i in range(count - 1, 0, -1):
            j = min(int(draws[i - 1] * (i + 1)), i)
            boundaries[i + 1], boundaries[j + 1] = boundaries[j + 1], boundaries[i + 1]
    for i in range(count):
        boundaries[i + 1] += boundaries[i]
