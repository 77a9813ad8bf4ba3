"""The instruction loop: one kernel for each float dtype, which runs any program.

Every buffer is padded to whole vectors, so a result is stored with no mask.
"""

import math
from typing import Any

from ..runtime.jit import helper, kernel  # it must be the one to import Numba

# isort: split
import numpy as np
from numba.core import types
from numba.extending import overload

from ..runtime import special
from ..runtime.kernels import multiply_small
from ..runtime.native import pointer, vector_at
from ..runtime.vectors import first_lanes, lane_max, lane_sum, lanes, load, select, splat, sqrt, store
from . import instructions as i

# NumPy's rounding decides whether a matrix is singular. So it gets any whose pivot is this small beside its column.
LEAST_PIVOT = 1e-10


def _polynomial(code: int, x: Any) -> Any:
    """exp or tanh of a float32 vector. float64 takes the C library's, a number at a time."""


@overload(_polynomial)
def _polynomial_by_dtype(code, x):  # type: ignore[no-untyped-def]
    if x.dtype == types.float32:
        return lambda code, x: special.exp(x) if code == i.EXP else special.tanh(x)
    return lambda code, x: x


@helper
def _on_vectors(code: int, x: Any, y: Any, z: Any, one: Any) -> Any:
    if code == i.MULTIPLY:
        return x * y
    if code == i.ADD:
        return x + y
    if code == i.SUBTRACT:
        return x - y
    if code == i.DIVIDE:
        return x / y
    if code == i.WHERE:
        return select(x != 0, y, z)
    if code == i.LESS:
        return select(x < y, one, 0)
    if code == i.LESS_EQUAL:
        return select(x <= y, one, 0)
    if code == i.EQUAL:
        return select(x == y, one, 0)
    if code == i.MAXIMUM:
        return select((x > y) | (x != x), x, y)
    if code == i.MINIMUM:
        return select((x < y) | (x != x), x, y)
    if code == i.ABSOLUTE:
        return select(x <= 0, 0 - x, x)
    if code == i.SQRT:
        return sqrt(x)
    return x if code == i.COPY else _polynomial(code, x)


@kernel
def _on_numbers(code: int, x: float, y: float) -> float:
    if code == i.EXP:
        return math.exp(x)
    if code == i.TANH:
        return math.tanh(x)
    if code == i.LOG:
        return math.log(x)
    if code == i.LOG1P:
        return math.log1p(x)
    if code == i.EXPM1:
        return math.expm1(x)
    if code == i.SIN:
        return math.sin(x)
    if code == i.COS:
        return math.cos(x)
    if code == i.TAN:
        return math.tan(x)
    if code == i.ARCTAN:
        return math.atan(x)
    if code == i.SINH:
        return math.sinh(x)
    if code == i.COSH:
        return math.cosh(x)
    return np.floor(x) if code == i.FLOOR else math.pow(x, y)


@helper
def _reduce_rows(code: int, m: Any, to: int, count: int, at: int, length: int) -> None:
    for row in range(count):
        total, largest = splat(m, 0), splat(m, -math.inf)
        for k in range(0, length, lanes(m)):
            x = load(m, at + row * length + k, length - k)
            total += x if code == i.SUM_ROWS else select(x != x, x, 0)  # a maximum is NaN if any element is
            largest = select(first_lanes(m, length - k) & (x > largest), x, largest)
        m[to + row] = lane_sum(total) if code == i.SUM_ROWS else lane_max(largest) + lane_sum(total)


@helper
def _factorise(code: int, m: Any, to: int, count: int, a: int, n: int, work: Any) -> bool:
    """Gaussian elimination of the `n` rows at `a`, which end in the right-hand sides. False if a pivot fails.

    Like NumPy, it works in float64 for either dtype. Cholesky's factor comes of it with no exchange of rows.
    """
    width = count // n if code == i.SOLVE else 0
    end, sign, log = n + width, 1.0, 0.0
    for k in range(n * end):
        work[k] = m[a + k]
    for k in range(n):
        best, scale = k, abs(m[a + k * end + k])
        for row in range(0 if code == i.CHOLESKY else n):
            if abs(m[a + row * end + k]) > scale:
                scale = abs(m[a + row * end + k])
            if row > k and abs(work[row * end + k]) > abs(work[best * end + k]):
                best = row
        pivot = work[best * end + k]
        if not abs(pivot) > LEAST_PIVOT * scale or (code == i.CHOLESKY and pivot < 0):
            return False
        for j in range(end):
            work[k * end + j], work[best * end + j] = work[best * end + j], work[k * end + j]
        for row in range(n):
            factor = work[row * end + k] / pivot if row >= k else 0.0
            if code == i.CHOLESKY:
                m[to + row * n + k] = factor * math.sqrt(pivot)
            for j in range(k + 1, end if row > k else 0):
                other = j * end + k if code == i.CHOLESKY else k * end + j  # Cholesky reads only the lower triangle
                work[row * end + j] -= factor * work[other]
        if code == i.DETERMINANT:
            sign, log = sign if (pivot > 0) == (best == k) else -sign, log + math.log(abs(pivot))
            m[to], m[to + 1], m[to + 2] = sign, log, sign * math.exp(log)
    for k in range(n * width - 1, -1, -1):
        row, j = k // width, n + k % width
        for known in range(row + 1, n):
            work[row * end + j] -= work[row * end + known] * work[known * end + j]
        m[to + k] = work[row * end + j] = work[row * end + j] / work[row * end + row]
    return True


@kernel
def run(m: Any, rows: Any, first: int, end: int, tables: Any, scratch: Any) -> bool:
    """Run the instructions from `first` to `end` on the frame `m`. False means that a check failed."""
    one, last_on_vectors = splat(m, 1), i.TANH if m.itemsize == 4 else i.COPY
    for number in range(first, end):
        at = np.uint64(number)  # Numba tests a signed index for being negative
        code, count, to, extra = rows[at, 0], np.int64(rows[at, 1]), np.int64(rows[at, 2]), np.int64(rows[at, 6])
        a, b, c = np.int64(rows[at, 3]), np.int64(rows[at, 4]), np.int64(rows[at, 5])
        if code <= last_on_vectors:
            k = 0
            while k < count:
                x = splat(m, m[np.uint64(a)]) if extra & 1 else load(m, a + k, count - k)
                y = splat(m, m[np.uint64(b)]) if extra & 2 else load(m, b + k, count - k)
                z = y if code != i.WHERE else splat(m, m[np.uint64(c)]) if extra & 4 else load(m, c + k, count - k)
                store(m, to + k, lanes(m), _on_vectors(code, x, y, z, one))
                k += lanes(m)
        elif code <= i.POWER:
            for k in range(count):
                m[to + k] = _on_numbers(
                    code, float(m[a + k * (1 - (extra & 1))]), float(m[b + k * (1 - (extra >> 1 & 1))])
                )
        elif code == i.GATHER:  # runs of `extra` elements, each from a place in the table
            table = np.int64(rows[at, 7])
            if extra == 1:
                for k in range(count):
                    m[np.uint64(to + k)] = m[np.uint32(tables[np.uint64(table + k)])]
            else:
                for row in range(count // extra):
                    for k in range(0, extra, lanes(m)):
                        store(m, to + row * extra + k, extra - k, load(m, np.int64(tables[table + row]) + k, extra - k))
        elif code == i.SUM_COLUMNS:
            for k in range(0, count, lanes(m)):
                total = splat(m, 0)
                for row in range(extra):
                    total += load(m, a + row * count + k, count - k)
                store(m, to + k, lanes(m), total)
        elif code == i.PRODUCT:
            t = tables[rows[at, 7] :]
            height, depth, width = np.int64(t[0]), np.int64(t[1]), np.int64(t[2])
            left, right = (
                (m, a, height, depth, np.int64(t[3]), np.int64(t[4])),
                (m, b, depth, width, np.int64(t[5]), np.int64(t[6])),
            )
            multiply_small(left, right, (m, to, height, width, width, 1), m[c:], scratch)
        elif code == i.CHECK:
            total = splat(m, 0)
            for k in range(0, extra, lanes(m)):
                total += load(m, a + k, extra - k) * 0
            if lane_sum(total) != 0:
                return False
        elif code > i.CHECK:
            address = np.int64(m.ctypes.data)  # bare pointers compile faster than arrays
            if not _factorise(code, pointer(m, address), to, count, a, extra, pointer(0.0, address + b * m.itemsize)):
                return False
        else:
            _reduce_rows(code, m, to, count, a, extra)
    return True


@helper
def _copy(source: Any, at: int, target: Any, to: int, count: int) -> None:
    for k in range(0, count, lanes(source)):
        store(target, to + k, count - k, load(source, at + k, count - k))


@helper
def _read(source: Any, at: int, m: Any, to: int, count: int, rows: int, repeats: int, width: int) -> None:
    """Copy `count` elements, from `at` on, of a cycle of `rows` rows of `width`, each there `repeats` times."""
    run = width if width > 1 else repeats
    row, repeat, column = at // (repeats * width) % rows, at // width % repeats, at % run
    while count:
        length = min(run - column, count)
        if width > 1:
            _copy(source, row * width + column, m, to, length)
        else:
            for k in range(0, length, lanes(m)):
                store(m, to + k, length - k, splat(m, source[row]))
        to, count, column, repeat = to + length, count - length, 0, repeat + 1 if width > 1 else repeats
        if repeat == repeats:
            row, repeat = row + 1 if row + 1 < rows else 0, 0


@kernel
def run_in_blocks(start: int, stop: int, m: Any, code: Any, reads: Any, writes: Any, block: int, size: int) -> bool:
    """Run an elementwise program on a range of the blocks of flat arrays of `size` elements, until a check fails.

    A row of `reads` or `writes` holds an array's address in memory, and that of its block in the frame. One of `reads`
    goes on to say how the array is broadcast, as `fusing._repetition` does.
    """
    frame, rows, end, tables, scratch = code
    _copy(frame, 0, m, 0, m.size)
    for number in range(start, stop):
        at = min(number * block, size - block)  # the last block overlaps the one before
        for port in reads:
            _read(vector_at(m, port[0], size), at, m, port[1], block, port[2], port[3], port[4])
        if not run(m, rows, np.int64(0), end, tables, scratch):
            return True
        for port in writes:
            _copy(m, port[1], vector_at(m, port[0], size), at, block)
    return False
