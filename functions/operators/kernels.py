"""The Numba kernels of indexing by rows, as an embedding does. A negative row counts from the end."""

from typing import Any

from kaiten.runtime.jit import kernel
from kaiten.runtime.vectors import lanes, load, store


@kernel
def is_any_outside(start: int, stop: int, rows: Any, length: int) -> bool:
    found = False
    for i in range(start, stop):
        found |= not -length <= rows[i] < length
    return found


@kernel
def take_rows(start: int, stop: int, x: Any, rows: Any, y: Any) -> None:
    length, width = x.shape
    for i in range(start, stop):
        at = (rows[i] + length * (rows[i] < 0)) * width
        for j in range(0, width, lanes(x)):
            store(y, i * width + j, width - j, load(x, at + j, width - j))


@kernel
def add_rows(start: int, stop: int, total: Any, rows: Any, values: Any) -> None:
    """It takes a range of the rows of `total`, so no two threads add to one."""
    length, width = total.shape
    for i in range(rows.size):
        row = rows[i] + length * (rows[i] < 0)
        for j in range(0, width if start <= row < stop else 0, lanes(total)):
            at, n = row * width + j, width - j
            store(total, at, n, load(total, at, n) + load(values, i * width + j, n))
