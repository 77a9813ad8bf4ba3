"""Pooling in plain NumPy, on (N, C, H, W) images. A winner is the number `h * W + w` of a cell within its plane."""

from typing import Any

import numpy as np

from kaiten.support.types import Plain

from .windows import Windows


def _cell_numbers(rows: Windows, columns: Windows) -> tuple[Plain, Plain]:
    """The cells of each window in row-major order, shaped (out_h, out_w, cells), and which of them are real."""
    (h, real_h), (w, real_w) = rows.cells(), columns.cells()
    shape = len(h), len(w), -1
    numbers = h[:, None, :, None] * columns.length + w[None, :, None, :]
    return numbers.reshape(shape), (real_h[:, None, :, None] & real_w[None, :, None, :]).reshape(shape)


def _planes(x: Plain) -> Plain:
    return x.reshape(*x.shape[:2], x.shape[2] * x.shape[3])


def _winners(numbers: Plain, choices: Plain) -> Plain:
    return np.take_along_axis(numbers[None, None], choices[..., None], -1)[..., 0]


def pick_largest(x: Plain, rows: Windows, columns: Windows) -> tuple[Plain, Plain]:
    """Each window's largest cell, and its number. `argmax` takes the first of equals, and lets a NaN win."""
    numbers, real = _cell_numbers(rows, columns)
    winners = _winners(numbers, np.where(real, _planes(x)[..., numbers], -np.inf).argmax(-1))
    return gather(x, winners), winners


def pick_at_random(x: Plain, draws: Plain, rows: Windows, columns: Windows) -> tuple[Plain, Plain]:
    """The first cell of each window whose running sum exceeds `draws` times the window's sum, and its number."""
    numbers, real = _cell_numbers(rows, columns)
    cells = np.where(real, _planes(x)[..., numbers], 0)
    running = cells.cumsum(-1)
    before = np.concatenate([np.zeros_like(running[..., :1]), running[..., :-1]], -1)
    # That cell is the last positive one whose predecessors stay within the threshold, which rounding cannot upset.
    fits = (cells > 0) & (before <= draws[..., None] * running[..., -1:]) & (before < np.inf)
    winners = _winners(numbers, (fits * np.arange(cells.shape[-1])).argmax(-1))
    return np.where(np.isnan(running[..., -1]), running[..., -1], gather(x, winners)), winners


def gather(x: Plain, winners: Plain) -> Plain:
    return np.take_along_axis(_planes(x), _planes(winners), -1).reshape(winners.shape)


def scatter(y: Plain, winners: Plain, size: tuple[int, int]) -> Plain:
    """The transpose of `gather`: add each element of `y` to its winner's cell in a blank image."""
    x = np.zeros((*y.shape[:2], *size), y.dtype)
    n, c = np.ogrid[: y.shape[0], : y.shape[1]]
    np.add.at(_planes(x), (n[..., None], c[..., None], _planes(winners)), _planes(y))
    return x


def average(x: Plain, rows: Windows, columns: Windows) -> Plain:
    numbers, real = _cell_numbers(rows, columns)
    sums = np.where(real, _planes(x)[..., numbers], 0).sum(-1, dtype=np.promote_types(x.dtype, np.float32))
    result: Plain = sums / np.outer(rows.divisors, columns.divisors).astype(sums.dtype)
    return result.astype(x.dtype, copy=False)


def spread(y: Plain, rows: Windows, columns: Windows) -> Plain:
    """The transpose of `average`: give every cell its share of each window that holds it."""
    numbers, real = _cell_numbers(rows, columns)
    shares = (y / np.outer(rows.divisors, columns.divisors)).astype(y.dtype)
    x = np.zeros((*y.shape[:2], rows.length, columns.length), y.dtype)
    cells: Any = ..., numbers
    np.add.at(_planes(x), cells, np.where(real, shares[..., None], 0))
    return x


def sequence(length: int, count: int, pseudo_random: bool, draws: Plain) -> Plain:
    return pseudo_random_sequence(length, count, draws[0]) if pseudo_random else random_sequence(length, count, draws)


def random_sequence(length: int, count: int, draws: Plain) -> Plain:
    """Boundaries whose short and long steps are shuffled (Fisher-Yates) by `count - 1` draws from [0, 1)."""
    steps = np.full(count, length // count)
    steps[: length % count] += 1
    for i in range(count - 1, 0, -1):
        j = min(int(draws[i - 1] * (i + 1)), i)
        steps[[i, j]] = steps[[j, i]]
    return np.concatenate([[0], steps.cumsum()])


def pseudo_random_sequence(length: int, count: int, draw: float) -> Plain:
    """Boundaries `ceil(α * (i + u)) - 1`, where `u` is scaled so that the first and last steps are legal too."""
    short, alpha, i = length // count, length / count, np.arange(count + 1)
    if length % count == 0:
        return i * short
    u = min(draw, 1 - 1e-9) * min((short + 2) / alpha - 1, (length + 1 - short) / alpha - (count - 1))
    return np.concatenate([[0], np.ceil(alpha * (i[1:-1] + u)).astype(int) - 1, [length]])
